// A cooperative launch, whose kernel also has inlined functions that begin with inlined calls.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cstdio>

__device__ __forceinline__ int plus_one(int value) {
    return value + 1;
}

__device__ __forceinline__ int label(int block) {
    return plus_one(block * 3) * 10; // @label
}

__global__ void rotate(int *values) {
    cooperative_groups::grid_group grid = cooperative_groups::this_grid(); // @first
    int rank = grid.thread_rank();
    values[rank] = label(blockIdx.x); // @store
    cooperative_groups::sync(grid); // @sync
    int next = values[(rank + 64) % 384];
    values[384 + rank] = next;
}

__global__ void lead(int *values) {
    cooperative_groups::coalesced_group group = cooperative_groups::coalesced_threads();
    int sum = cooperative_groups::reduce(group, values[1], cooperative_groups::plus<int>());
    if (group.thread_rank() == 0) // @leader
        values[0] = sum;
}

int main() {
    int *values, result = 0;
    cudaMalloc(&values, 768 * sizeof *values);
    void *arguments[] = {&values};
    cudaLaunchCooperativeKernel(rotate, dim3(3, 2), 64, arguments);
    cudaMemcpy(&result, values + 384, sizeof result, cudaMemcpyDeviceToHost);
    std::printf("result %d\n", result);
}
