#include <hip/hip_runtime.h>

__shared__ int everywhere[8];

__device__ __forceinline__ int neighbour(int value) {
    __shared__ int exchange[64];
    exchange[threadIdx.x] = value;
    __syncthreads();
    return exchange[(threadIdx.x + 1) % 64];  // @exchange
}

template <typename T, int N> __global__ void tiles(T *out, int one) {
    __shared__ T right[N], left[N];
    __shared__ char small[3];
    extern __shared__ float staged[];
    int t = threadIdx.x;
    left[t % N] = 100 * one + t % N;
    right[t % N] = 200 * one + t % N;
    small[t % 3] = 'a' * one + t % 3;
    everywhere[t % 8] = 300 * one + t % 8;
    staged[t] = t / 2.0f;
    int next = neighbour(t * one * 3);
    out[t] = left[one + t % 2] * right[one + t % 3] + small[one] + everywhere[one + t % 4] + staged[63 - t] + next;  // @use
}

int main() {
    void *out;
    if (hipMalloc(&out, 64 * sizeof(double)) != hipSuccess) return 1;
    tiles<int, 4><<<1, 64, 256>>>((int *)out, 1);
    tiles<double, 8><<<1, 64, 256>>>((double *)out, 1);
    return hipDeviceSynchronize() != hipSuccess;
}
