// Shared memory sized at launch, beside a fixed array, and reached through a generic pointer.
#include "check.h"

__attribute__((noinline)) __device__ void add_to(double *anywhere, double amount) { *anywhere += amount; }

__global__ void reverse(double *data, int n) {
    extern __shared__ double staged[];
    __shared__ char marks[7];
    for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = data[i];
    if (threadIdx.x < 7) marks[threadIdx.x] = -threadIdx.x;
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        // One instruction reaches private, shared and global memory at once.
        double mine = 0;
        data[i] = 0;
        add_to(i % 3 == 0 ? &mine : i % 3 == 1 ? &staged[n - 1 - i] : &data[i], marks[i % 7]);
        data[i] += mine + staged[n - 1 - i];
    }
}

int main() {
    for (int n : {10, 1000, 8000}) {
        Array<double> data(n, [](int i) { return 0.25 * i; });
        reverse<<<1, 96, n * sizeof(double)>>>(data.device, n);
        data.download();
        for (int i = 0; i < n; i++) EXPECT(data[i] == 0.25 * (n - 1 - i) - i % 7, "element %d of %d is %g", i, n, data[i]);
    }
    return report();
}
