// What `wavebreak doctor --self-test` debugs. Its argument picks a kernel.
#include <hip/hip_runtime.h>
#include <cassert>
#include <cstdio>
#include <string>
#include <sys/prctl.h>
#include <unistd.h>

constexpr int GROUPS = 4, WIDTH = 128;

__device__ int bias = 5;

__device__ __attribute__((noinline)) int weigh(int value, int weight) {
    int product = value * weight;
    return product + bias;
}

__global__ void mirror(const int *in, int *out) {
    __shared__ int tile[WIDTH];
    int id = blockIdx.x * WIDTH + threadIdx.x;
    tile[threadIdx.x] = in[id];
    __syncthreads();
    int other = tile[WIDTH - 1 - threadIdx.x];
    int result = weigh(other, 3);  // @weigh
    out[id] = result;  // @store
}

__global__ void count(int *counter) {
    for (int round = 1; round <= 2; round++) {
        *counter = 10 * round;
        __threadfence_system();
    }
}

__global__ void stray(int *nowhere, volatile int *flag) {
    *nowhere = 1;
    while (flag[0] == 0) {}
}

__global__ void insist(int limit) {
    assert(threadIdx.x < limit);
}

__global__ void spin(volatile int *flag) {
    flag[1] = 1;
    while (flag[0] == 0) {
        flag[2] = flag[2] + 1;  // @spin
    }
}

int main(int, char **argv) {
    alarm(100);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    std::string what = argv[1];
    static int values[GROUPS * WIDTH];
    for (int i = 0; i < GROUPS * WIDTH; i++) values[i] = i;
    int *in, *out, *flag;
    if (hipMalloc(&in, sizeof values) != hipSuccess) return std::puts("no GPU"), 1;
    (void)hipMalloc(&out, sizeof values);
    (void)hipHostMalloc(&flag, 4 * sizeof *flag, hipHostMallocCoherent);
    flag[0] = flag[1] = 0;
    (void)hipMemcpy(in, values, sizeof values, hipMemcpyHostToDevice);
    (void)hipMemset(out, 0, sizeof values);
    if (what == "mirror") mirror<<<GROUPS, WIDTH>>>(in, out);
    if (what == "count") count<<<1, 1>>>(out);
    if (what == "stray") stray<<<1, 1>>>(reinterpret_cast<int *>(0x1230), flag);
    if (what == "insist") insist<<<1, 8>>>(5);
    if (what == "spin") {
        spin<<<1, 1>>>(flag);
        while (static_cast<volatile int *>(flag)[1] == 0) usleep(1000);
        std::puts("spinning");
    }
    hipError_t status = hipMemcpy(values, out, sizeof values, hipMemcpyDeviceToHost);
    long sum = 0;
    for (int value : values) sum += value;
    std::printf("status %d, sum %ld\n", status, sum);
}
