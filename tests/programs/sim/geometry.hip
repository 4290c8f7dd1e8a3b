// Every work-item of odd-shaped grids runs once and knows where it is.
#include "check.h"

__global__ void sign(unsigned *slots) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned item = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    // Waves that have ended no longer count at a barrier.
    if (item >= 128) return;
    __syncthreads();
    atomicAdd(&slots[block * 128 + item], 1 + item % warpSize + 64 * gridDim.z);
}

int main() {
    const dim3 shapes[][2] = {{{1}, {1}}, {{5}, {65}}, {{2, 3}, {9, 11}}, {{3, 2, 4}, {3, 5, 7}}, {{1, 1, 7}, {1, 1, 64}}, {{2}, {8, 8, 16}}};
    const unsigned size = wave_size();
    for (auto [grid, block] : shapes) {
        Array<unsigned> slots(grid.x * grid.y * grid.z * 128);
        sign<<<grid, block>>>(slots.device);
        slots.download();
        for (unsigned i = 0; i < slots.size; i++) {
            unsigned wanted = i % 128 < block.x * block.y * block.z ? 1 + i % size + 64 * grid.z : 0;
            EXPECT(slots[i] == wanted, "slot %u of %ux%ux%u is %u, not %u", i, block.x, block.y, block.z, slots[i], wanted);
        }
    }
    return report();
}
