// Every atomic operation, in global and in shared memory.
#include "check.h"

struct Totals {
    int add, sub, low, high;
    unsigned all, any, parity, up, down, unsigned_low, swapped, swapped_out, counted;
    float single;
    double wide;
    unsigned long long big_add, big_high, big_counted;
};

const Totals START = {0, 0, INT32_MAX, INT32_MIN, ~0u, 0, 0, 0, 0, ~0u};
const int N = 300;

__device__ void contribute(Totals *t, int i) {
    uint32_t r = scramble(i);
    atomicAdd(&t->add, i), atomicSub(&t->sub, i), atomicMin(&t->low, (int)r), atomicMax(&t->high, (int)r);
    atomicAnd(&t->all, r | 0xf0f0), atomicOr(&t->any, r & 0xf0f0), atomicXor(&t->parity, r);
    atomicInc(&t->up, 16), atomicDec(&t->down, 16), atomicMin(&t->unsigned_low, r);
    atomicAdd(&t->swapped_out, atomicExch(&t->swapped, i));
    atomicAdd(&t->single, 0.5f), atomicAdd(&t->wide, 0.25 * i);
    atomicAdd(&t->big_add, (unsigned long long)scramble64(i)), atomicMax(&t->big_high, (unsigned long long)scramble64(i));
    for (unsigned seen = 0, old; (old = atomicCAS(&t->counted, seen, seen + 3)) != seen;) seen = old;
    for (unsigned long long seen = 0, old; (old = atomicCAS(&t->big_counted, seen, seen + (1ull << 31))) != seen;) seen = old;
}

__global__ void in_global(Totals *totals) { contribute(totals, blockIdx.x * blockDim.x + threadIdx.x); }

__global__ void in_shared(Totals *totals) {
    __shared__ Totals local;
    if (threadIdx.x == 0) local = *totals;
    __syncthreads();
    contribute(&local, threadIdx.x);
    __syncthreads();
    if (threadIdx.x == 0) *totals = local;
}

int main() {
    Array<Totals> totals(2, [](int) { return START; });
    in_global<<<N / 50, 50>>>(totals.device);
    in_shared<<<1, N>>>(totals.device + 1);
    totals.download();
    Totals w = START;
    for (int i = 0; i < N; i++) {
        uint32_t r = scramble(i);
        w.add += i, w.all &= r | 0xf0f0, w.any |= r & 0xf0f0, w.parity ^= r, w.big_add += scramble64(i);
        if ((int)r < w.low) w.low = r;
        if ((int)r > w.high) w.high = r;
        if (r < w.unsigned_low) w.unsigned_low = r;
        if (scramble64(i) > w.big_high) w.big_high = scramble64(i);
    }
    for (int space = 0; space < 2; space++) {
        Totals t = totals[space];
        EXPECT(t.add == w.add && t.sub == -w.add && t.big_add == w.big_add, "sums in space %d", space);
        EXPECT(t.low == w.low && t.high == w.high && t.unsigned_low == w.unsigned_low && t.big_high == w.big_high, "extremes in space %d", space);
        EXPECT(t.all == w.all && t.any == w.any && t.parity == w.parity, "bits in space %d", space);
        EXPECT(t.up == N % 17 && t.down == (17 - N % 17) % 17, "wrapping counters in space %d", space);
        EXPECT(t.swapped + t.swapped_out == (unsigned)w.add, "exchanges in space %d", space);
        EXPECT(t.single == N / 2 && t.wide == w.add / 4.0, "floats in space %d", space);
        EXPECT(t.counted == 3 * N && t.big_counted == (unsigned long long)N << 31, "compare and swap in space %d", space);
    }
    return report();
}
