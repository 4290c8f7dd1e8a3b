// Kernels whose lambdas use their static and shared variables.
#include <hip/hip_runtime.h>

#include <cstdio>

__device__ int base = 1;

template <int N> __global__ void fill(int *out) {
    __shared__ int tile[N];
    static int base = N * 100;
    tile[threadIdx.x % N] = N;
    __syncthreads();
    auto sum = [] {
        return tile[1] + base; // @lambda
    };
    out[N] = sum(); // @kernel
}

__global__ void plain(int *out) {
    out[0] = base; // @plain
}

int main() {
    int *out, host[7];
    (void)hipMalloc(&out, sizeof host);
    fill<4><<<1, 16>>>(out);
    fill<6><<<1, 16>>>(out);
    plain<<<1, 1>>>(out);
    (void)hipMemcpy(host, out, sizeof host, hipMemcpyDeviceToHost);
    std::printf("%d %d %d\n", host[0], host[4], host[6]);
}
