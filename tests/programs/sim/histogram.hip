// Counts bytes with atomics in shared memory, then merges with atomics in global memory.
#include "check.h"

__global__ void count(const unsigned char *bytes, int n, unsigned *bins) {
    __shared__ unsigned local[256];
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) local[bin] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&local[bytes[i]], 1);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&bins[bin], local[bin]);
}

int main() {
    const int n = 50001;
    Array<unsigned char> bytes(n, [](int i) { return scramble(i) & scramble(i) >> 8; });
    Array<unsigned> bins(256);
    count<<<9, 100>>>(bytes.device, n, bins.device);
    bins.download();
    for (int i = 0; i < n; i++) bins[bytes[i]]--;
    for (int bin = 0; bin < 256; bin++) EXPECT(bins[bin] == 0, "bin %d is off by %d", bin, bins[bin]);
    return report();
}
