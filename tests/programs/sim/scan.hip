// A prefix sum in one pass: each work-group waits for the total of the one before it.
#include "check.h"

const int BLOCK = 192;

__global__ void scan(int *data, int *ticket, volatile int *totals, int *ready) {
    __shared__ int buffer[2][BLOCK], block, before;
    int t = threadIdx.x, side = 0;
    if (t == 0) block = atomicAdd(ticket, 1);
    __syncthreads();
    buffer[0][t] = data[block * BLOCK + t];
    for (int step = 1; step < BLOCK; step *= 2, side ^= 1) {
        __syncthreads();
        buffer[side ^ 1][t] = buffer[side][t] + (t >= step ? buffer[side][t - step] : 0);
    }
    if (t == BLOCK - 1) {
        while (block > 0 && atomicAdd(&ready[block - 1], 0) == 0) {}
        __threadfence();
        before = block > 0 ? totals[block - 1] : 0;
        totals[block] = before + buffer[side][t];
        __threadfence();
        atomicExch(&ready[block], 1);
    }
    __syncthreads();
    data[block * BLOCK + t] = before + buffer[side][t];
}

int main() {
    const int blocks = 60;
    auto value = [](int i) { return (int)(scramble(i) % 201) - 100; };
    Array<int> data(blocks * BLOCK, value), ticket(1), totals(blocks), ready(blocks);
    scan<<<blocks, BLOCK>>>(data.device, ticket.device, totals.device, ready.device);
    data.download();
    for (int i = 0, sum = 0; i < blocks * BLOCK; i++) {
        sum += value(i);
        EXPECT(data[i] == sum, "element %d is %d, not %d", i, data[i], sum);
    }
    return report();
}
