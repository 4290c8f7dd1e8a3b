// Shared and static variables of one name in several blocks of a function.
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void twice(int *out) {
    {
        __shared__ int tile[2];
        tile[threadIdx.x] = 5 + threadIdx.x;
        __syncthreads();
        out[0] = tile[1]; // @first
    }
    {
        __shared__ int tile[2];
        tile[threadIdx.x] = 8 + threadIdx.x;
        __syncthreads();
        out[1] = tile[1]; // @second
    }
}

int nested(int count) {
    if (count > 0) {
        static int count = 40;
        count++; // @inner
    }
    return count; // @outer
}

int main() {
    int *out, host[2];
    (void)hipMalloc(&out, sizeof host);
    twice<<<1, 2>>>(out);
    (void)hipMemcpy(host, out, sizeof host, hipMemcpyDeviceToHost);
    std::printf("%d %d %d\n", host[0], host[1], nested(3));
}
