// Blocks of 32 warps that go round a loop with a barrier. A warp that met it once too often would be out of step.
#include <cstdio>
#include <vector>

constexpr int size = 1024;
constexpr int rounds = 12;

__global__ void rotate(int *out) {
    __shared__ int ring[2][size];
    int own = threadIdx.x;
    ring[0][own] = blockIdx.x + own;
    for (int round = 0; round < rounds; round++) {
        __syncthreads();  // @barrier
        int next = (own + 33) % size;  // @after
        ring[~round & 1][own] = ring[round & 1][next] + round;
        if (own < 40)
            next = 0;
        next *= 2;  // @end
    }
    out[blockIdx.x * size + own] = ring[rounds & 1][own];
}

int main() {
    int blocks = 1024, n = blocks * size, wrong = 0, *out;
    cudaMalloc(&out, n * sizeof *out);
    rotate<<<blocks, size>>>(out);
    int status = cudaDeviceSynchronize();
    std::vector<int> got(n);
    cudaMemcpy(got.data(), out, n * sizeof *out, cudaMemcpyDeviceToHost);
    for (int i = 0; i < n; i++)
        wrong += got[i] != i / size + (i + 33 * rounds) % size + rounds * (rounds - 1) / 2;
    std::printf("status %d, wrong %d\n", status, wrong);
}
