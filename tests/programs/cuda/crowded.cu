// A launch with more warps than a card holds, in which an instruction that ran twice, or a jump that was
// not taken, would show in the result. The arguments are the rows of 2,048 warps, and "wait" to be attached to.
#include <cstdio>
#include <cstdlib>
#include <unistd.h>
#include <vector>

constexpr int width = 4096;
volatile bool waits;

__device__ int steps(int x, int y) {
    int total = x;  // @first
    for (int i = 0; i < 9; i++) {
        if (i == 3 + y % 4)  // @test
            break;  // @break
        total = total * 3 + i;  // @product
    }
    return total;
}

__global__ void shade(int *out, int pitch) {
    __shared__ int tile[256];
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    int own = threadIdx.y * 16 + threadIdx.x;
    tile[own] = steps(x, y);  // @call
    __syncthreads();  // @barrier
    int level = tile[255 - own];  // @mirror
    pitch *= y;  // @twice
    atomicAdd(out + pitch + x, level);
}  // @last

int expected(int x, int y) {
    for (int i = 0; i < 3 + y % 4; i++) x = x * 3 + i;
    return x;
}

int main(int count, char **argv) {
    int rows = atoi(argv[1]), n = rows * 16 * width, wrong = 0, *out;
    cudaMalloc(&out, n * sizeof *out);
    if (count > 2) {
        shade<<<1, dim3(16, 16)>>>(out, width);
        cudaDeviceSynchronize();
        std::puts("waiting");
        std::fflush(stdout);
        for (waits = true; waits;) usleep(1000);
    }
    cudaMemset(out, 0, n * sizeof *out);
    shade<<<dim3(width / 16, rows), dim3(16, 16)>>>(out, width);
    int status = cudaDeviceSynchronize();
    std::vector<int> got(n);
    cudaMemcpy(got.data(), out, n * sizeof *out, cudaMemcpyDeviceToHost);
    for (int i = 0; i < n; i++) wrong += got[i] != expected(i % width ^ 15, i / width ^ 15);
    if (count == 2) std::printf("status %d, wrong %d\n", status, wrong);
    return status != 0 || wrong != 0;
}
