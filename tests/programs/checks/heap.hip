// Blocks that kernels allocate.
#include "planted.h"

__global__ void allocate(int **blocks, int count) {
    blocks[T] = (int *)malloc(count * sizeof(int));
    for (int k = 0; k < count; k++) blocks[T][k] = k;
}
__global__ void release(int **blocks) { free(blocks[T]); }

KERNEL past_the_end(int **blocks, int count) {
    blocks[T][count - !BUG] = 1; // @out-of-bounds
}
KERNEL read_after_free(int **blocks, int *out) {
    out[T] = blocks[T][1]; // @use-after-free
}
KERNEL from_new(int *out, int count) {
    volatile int *block = new int[count];
    for (int k = 0; k < count + BUG; k++) block[k] = k; // @out-of-bounds
    out[T] = block[count - 1];
    delete[] block;
}

KERNEL never_set(int *out) {
    int *volatile block = (int *)malloc(4 * sizeof(int));
    if (!BUG) block[1] = 2;
    out[T] = 3 * block[1]; // @uninitialised
}

template <bool BUG> void run() {
    int **blocks = fresh<int *>(64), *out = fresh(64);
    from_new<BUG><<<1, 64>>>(out, 8);
    EXPECT(fetch(out + 63) == 7);
    never_set<BUG><<<1, 1>>>(out);
    allocate<<<1, 64>>>(blocks, 4);
    past_the_end<BUG><<<1, 64>>>(blocks, 4);
    if (BUG) release<<<1, 64>>>(blocks);
    read_after_free<BUG><<<1, 64>>>(blocks, out);
    RESULT(fetch(out + 63) == 1);
    if (!BUG) release<<<1, 64>>>(blocks);
}
