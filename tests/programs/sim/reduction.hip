// A tree reduction in shared memory, over a grid-stride loop.
#include "check.h"

__global__ void sum(const uint32_t *in, unsigned long long *total, int n) {
    __shared__ unsigned long long partial[256];
    unsigned long long mine = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) mine += in[i];
    partial[threadIdx.x] = mine;
    for (int step = blockDim.x / 2; step > 0; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
    }
    if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}

int main() {
    const int n = 100003;
    Array<uint32_t> in(n, scramble);
    Array<unsigned long long> total(1);
    sum<<<13, 256>>>(in.device, total.device, n);
    total.download();
    unsigned long long wanted = 0;
    for (int i = 0; i < n; i++) wanted += in[i];
    EXPECT(total[0] == wanted, "%llu, not %llu", total[0], wanted);
    return report();
}
