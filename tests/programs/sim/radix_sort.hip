// A stable sort, a bit at a time, that ranks keys by ballots.
#include "check.h"

__global__ void sort(uint16_t *keys) {
    __shared__ uint16_t tile[256];
    __shared__ int zeros[8];
    int t = threadIdx.x, wave = t / warpSize, lane = t % warpSize;
    uint16_t key = keys[blockIdx.x * 256 + t];
    for (int bit = 0; bit < 16; bit++) {
        bool is_zero = !(key >> bit & 1);
        unsigned long long mask = __ballot(is_zero);
        if (lane == 0) zeros[wave] = __popcll(mask);
        __syncthreads();
        int before = __popcll(mask & ((1ull << lane) - 1)), all = 0;
        for (int w = 0; w < 256 / warpSize; w++) {
            before += w < wave ? zeros[w] : 0;
            all += zeros[w];
        }
        tile[is_zero ? before : all + t - before] = key;
        __syncthreads();
        key = tile[t];
    }
    keys[blockIdx.x * 256 + t] = key;
}

int main() {
    Array<uint16_t> keys(4 * 256, scramble);
    sort<<<4, 256>>>(keys.device);
    keys.download();
    for (int block = 0; block < 4; block++) {
        uint32_t difference = 0;
        for (int i = block * 256; i < block * 256 + 256; i++) {
            EXPECT(i % 256 == 0 || keys[i - 1] <= keys[i], "out of order at %d", i);
            difference += scramble(keys[i]) - scramble((uint16_t)scramble(i));
        }
        EXPECT(difference == 0, "block %d has other keys than it was given", block);
    }
    return report();
}
