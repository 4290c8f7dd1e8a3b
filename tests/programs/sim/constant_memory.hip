// Constant and device variables, tables in read-only data, and a large argument.
#include "check.h"

__constant__ int weights[9];
__device__ int calls = 40;
__device__ const short PRIMES[] = {2, 3, 5, 7, 11, 13, 17, -19};

struct Settings {
    char shift;
    int offsets[100];
};

__global__ void filter(const int *in, int *out, Settings settings) {
    int i = threadIdx.x, sum = settings.offsets[i] + settings.shift;
    for (int k = 0; k < 9; k++) sum += weights[k] * in[i + k];
    out[i] = sum + weights[i % 9] * PRIMES[i % 8];
    atomicAdd(&calls, 1);
}

int main() {
    const int table[9] = {1, -2, 3, -4, 5, -6, 7, -8, 9}, primes[] = {2, 3, 5, 7, 11, 13, 17, -19};
    HIP(hipMemcpyToSymbol(HIP_SYMBOL(weights), table, sizeof table));
    Settings settings = {-7};
    for (int i = 0; i < 100; i++) settings.offsets[i] = i * i;
    Array<int> in(108, [](int i) { return scramble(i) % 100; }), out(100);
    filter<<<1, 100>>>(in.device, out.device, settings);
    out.download();
    for (int i = 0; i < 100; i++) {
        int wanted = i * i - 7 + table[i % 9] * primes[i % 8];
        for (int k = 0; k < 9; k++) wanted += table[k] * in[i + k];
        EXPECT(out[i] == wanted, "element %d is %d, not %d", i, out[i], wanted);
    }
    int counted;
    HIP(hipMemcpyFromSymbol(&counted, HIP_SYMBOL(calls), sizeof counted));
    EXPECT(counted == 140, "%d calls", counted);
    return report();
}
