// A graph that is captured from a stream, and one that is built node by node.
#include "check.h"

__global__ void step(unsigned *data, unsigned addend) {
    unsigned &item = data[blockIdx.x * blockDim.x + threadIdx.x];
    item = item * 3 + addend;
}

void launch(hipGraph_t graph, hipStream_t stream, int times) {
    hipGraphExec_t ready;
    HIP(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    for (int i = 0; i < times; i++) HIP(hipGraphLaunch(ready, stream));
    HIP(hipStreamSynchronize(stream));
    HIP(hipGraphExecDestroy(ready));
    HIP(hipGraphDestroy(graph));
}

int main() {
    const int n = 512;
    Array<unsigned> data(n, scramble);
    hipStream_t stream;
    hipGraph_t graph;
    HIP(hipStreamCreate(&stream));
    HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    step<<<n / 128, 128, 0, stream>>>(data.device, 1);
    step<<<n / 128, 128, 0, stream>>>(data.device, 2);
    HIP(hipStreamEndCapture(stream, &graph));
    launch(graph, stream, 2);

    unsigned addend = 5;
    void *arguments[] = {&data.device, &addend};
    hipKernelNodeParams kernel = {};
    kernel.func = (void *)step, kernel.gridDim = n / 128, kernel.blockDim = 128, kernel.kernelParams = arguments;
    hipGraphNode_t compute, copy;
    HIP(hipGraphCreate(&graph, 0));
    HIP(hipGraphAddKernelNode(&compute, graph, nullptr, 0, &kernel));
    HIP(hipGraphAddMemcpyNode1D(&copy, graph, &compute, 1, data.host, data.device, n * 4, hipMemcpyDeviceToHost));
    launch(graph, stream, 1);

    for (int i = 0; i < n; i++) {
        unsigned wanted = scramble(i);
        for (unsigned added : {1, 2, 1, 2, 5}) wanted = wanted * 3 + added;
        EXPECT(data[i] == wanted, "element %d", i);
    }
    return report();
}
