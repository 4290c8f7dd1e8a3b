// Many waves, on two streams, that each add one to a counter.
#include <hip/hip_runtime.h>
#include <cstdio>

__device__ int taken;

__global__ void take(int rounds) {
    // Enough rounds make the dispatch long enough to be shared among the simulator's threads.
    for (volatile int round = 0; round < rounds; round = round + 1) {}
    if (threadIdx.x % 64 == 0)
        atomicAdd(&taken, 1);  // @take
}

int main() {
    hipStream_t streams[2];
    for (hipStream_t &stream : streams)
        if (hipStreamCreate(&stream) != hipSuccess) return 1;
    for (hipStream_t stream : streams) take<<<25, 64, 0, stream>>>(0);  // @launch
    if (hipDeviceSynchronize() != hipSuccess) return 1;
    for (hipStream_t stream : streams) take<<<25, 256, 0, stream>>>(500);
    if (hipDeviceSynchronize() != hipSuccess) return 1;
    int total = 0;
    if (hipMemcpyFromSymbol(&total, HIP_SYMBOL(taken), sizeof total) != hipSuccess) return 1;
    printf("taken %d\n", total);
}
