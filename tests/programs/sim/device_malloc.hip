// Blocks that one kernel allocates and another reads and frees.
#include "check.h"

const int N = 192;

BOTH int length(int i) { return i == 7 ? 5000 : 1 + i % 40; }

__global__ void allocate(unsigned **blocks) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    blocks[i] = (unsigned *)malloc(length(i) * sizeof(unsigned));
    for (int k = 0; blocks[i] && k < length(i); k++) blocks[i][k] = i + k;
}

__global__ void release(unsigned **blocks, unsigned *sums) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int k = 0; blocks[i] && k < length(i); k++) sums[i] += blocks[i][k];
    free(blocks[i]);
}

int main() {
    Array<unsigned *> blocks(N);
    Array<unsigned> sums(N);
    allocate<<<N / 64, 64>>>(blocks.device);
    release<<<N / 64, 64>>>(blocks.device, sums.device);
    sums.download();
    for (int i = 0; i < N; i++) EXPECT(sums[i] == length(i) * i + length(i) * (length(i) - 1) / 2, "sum %d is %u", i, sums[i]);
    return report();
}
