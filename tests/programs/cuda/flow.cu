// Variables that are assigned along many paths. Each assignment is also written to memory, so that what the debugger
// says of a variable can be checked at every line.
#include <cstdio>

struct Truth {
    int a, b, i;
    long wide;
    double real;
    short narrow;
};
__device__ volatile Truth truth[32];
#define SET(name, value) (name = (value), truth[threadIdx.x].name = name)

__device__ __noinline__ int mix(int x, long y) {
    int local = x * 3;
    if (y & 1) local += y;
    return local;
}

__global__ void flow(int *out) {
    int a, b, i;
    long wide;
    double real;
    short narrow;
    SET(a, threadIdx.x), SET(b, 1), SET(i, 0), SET(wide, 1L << 33), SET(real, 0.5), SET(narrow, -3);
    int edge = threadIdx.x == 0 ? a : out[threadIdx.x];  // @start
    int other = threadIdx.x == 5 ? b : edge + 7;
    for (SET(i, 0); i < 3; SET(i, i + 1)) {
        if ((a + i) & 1) {
            SET(b, b + a);
            SET(wide, wide * 3 + b);
        } else {
            SET(real, real / 3 + b);
            if (a % 3 == 0) continue;
            SET(a, b);
        }
        switch (b & 7) {
        case 0: SET(narrow, narrow * 2); break;
        case 1: SET(b, a);
        case 2: SET(a, mix(a, wide)); break;
        case 3: SET(wide, a); break;
        case 5: SET(real, -real); break;
        case 6: SET(narrow, a); break;
        }
        int old = a;
        SET(a, b);
        SET(b, old);
    }
    while (a > 10) {
        SET(a, a / 4);
    }
    __syncthreads();
    out[threadIdx.x] = a + other + real;
    out[32 + threadIdx.x] = __shfl_xor_sync(~0u, narrow + wide, 1);  // @last
}

int main() {
    int *out;
    cudaMalloc(&out, 64 * sizeof *out);
    cudaMemset(out, 1, 64 * sizeof *out);
    flow<<<1, 32>>>(out);
    std::printf("status %d\n", cudaDeviceSynchronize());
}
