// Launches one kernel from many places. As a library, it serves python/launches.py.
#include <hip/hip_runtime.h>
#include <cassert>
#include <cstdio>
#include <cstring>
#include <thread>

__device__ int turn;

// Each launch gets the next turn, which tells a debugger which launch it is in.
__global__ void add(int *total, int amount) {
    int own_turn = ++turn;
    assert(amount != 13);
    *total += amount * own_turn;  // @add
    __threadfence_system();
}

__global__ void twice(int *total) {
    *total *= 2;  // @twice
}

static int *total;
static hipStream_t stream;

extern "C" void prepare() {
    hipMalloc(&total, sizeof(int));
    hipMemset(total, 0, sizeof(int));
    hipStreamCreate(&stream);
    hipDeviceSynchronize();
}

extern "C" __attribute__((noinline)) void launch(int amount) {
    add<<<1, 1, 0, stream>>>(amount < 0 ? nullptr : total, amount);  // @launch
    hipGetLastError();
}

extern "C" int finish() {
    int result = 0;
    hipDeviceSynchronize();
    hipMemcpy(&result, total, sizeof result, hipMemcpyDeviceToHost);
    return result;
}

static void in_graph() {
    hipGraph_t graph;
    hipGraphExec_t runnable;
    hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal);
    launch(5);                           // @capture-add
    twice<<<1, 1, 0, stream>>>(total);   // @capture-twice
    hipStreamEndCapture(stream, &graph);
    hipGraphInstantiateWithFlags(&runnable, graph, 0);
    hipGraphLaunch(runnable, stream);  // @graph
}

int main(int count, char **words) {
    prepare();
    if (count > 1) {
        launch(1);
        launch(strcmp(words[1], "assert") ? -1 : 13);  // @bad
        launch(1);
        return finish();
    }
    for (int round = 0; round < 2; round++) {
        launch(1);  // @first
        launch(1);  // @second
    }
    launch(2);  // @other
    std::thread([] { launch(3); }).join();  // @thread
    in_graph();  // @in-graph
    printf("total is %d\n", finish());
}
