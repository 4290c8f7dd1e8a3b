// Recursion, results of several kinds, a barrier and a printf.
#include <hip/hip_runtime.h>

struct Pair {
    short low;
    float high;
};

__device__ int descend(int depth) {
    if (depth == 0) return threadIdx.x;  // @bottom
    return descend(depth - 1) + 1;
}

__device__ Pair pair_of(int n) {
    return {static_cast<short>(n), n / 4.0f};
}

__device__ double half_of(long n) {
    return n / 2.0;
}

__global__ void frames(int *out) {
    __shared__ short squares[128];
    short own = threadIdx.x * threadIdx.x;  // @start
    short *to_own = &own, *to_shared = &squares[threadIdx.x];
    *to_shared = *to_own;  // @pointers
    int depth = descend(11);
    Pair pair = pair_of(depth);
    double half = half_of(pair.low);
    if (threadIdx.x == 3) printf("half is %.1f\n", half);  // @printf
    __syncthreads();  // @barrier
    out[threadIdx.x] = squares[127 - threadIdx.x];  // @after
}

int main() {
    int *out, first = 0;
    (void)hipMalloc(&out, 128 * sizeof *out);
    frames<<<1, 128>>>(out);
    (void)hipMemcpy(&first, out, sizeof first, hipMemcpyDeviceToHost);
    printf("first is %d\n", first);
}
