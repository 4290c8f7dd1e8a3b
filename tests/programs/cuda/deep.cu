// A kernel that needs more stack than threads usually have, with a variable at the far end of its frame.
#include <cstdio>
#include <vector>

__device__ void accumulate(const int *values, int count, int &sum) {
    int copies[32];
    for (int i = 0; i < 32; i++) copies[i] = values[i % count];
    for (int i = 0; i < count; i++) sum += copies[i];
}

__global__ void deep(int *out) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    int values[300];
    int sum = 0;
    for (int i = 0; i < 4; i++) values[i] = id + i;
    accumulate(values, 4, sum);
    out[id] = sum;  // @store
}

int main() {
    int n = 1 << 22, wrong = 0, *out;
    cudaMalloc(&out, n * sizeof *out);
    deep<<<n / 256, 256>>>(out);
    int status = cudaDeviceSynchronize();
    std::vector<int> got(n);
    cudaMemcpy(got.data(), out, n * sizeof *out, cudaMemcpyDeviceToHost);
    for (int i = 0; i < n; i++) wrong += got[i] != 4 * i + 6;
    std::printf("status %d, wrong %d\n", status, wrong);
}
