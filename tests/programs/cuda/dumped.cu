// Faults with something in every kind of memory. With the argument "assert", it fails an assertion instead.
#include <cassert>
#include <cstdio>
#include <cstring>

__device__ int total = 41;
__constant__ float weights[4] = {1, 2, 3, 4};

__device__ void poke(char *target, int value) {
    int copy[3] = {value, value + 1, value + 2};
    *reinterpret_cast<int *>(target) = copy[value % 3];  // @poke
    for (int i = 0; i < 100; i++) __nanosleep(1000);
}

__global__ void stray(int *out, bool asserts) {
    __shared__ int tile[64];
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    tile[threadIdx.x] = id * weights[1];
    __syncthreads();
    assert(!asserts || id != 37);  // @assert
    poke(reinterpret_cast<char *>(out + id) + (id == 37), tile[63 - threadIdx.x] + total);  // @call
}

int main(int, char **argv) {
    int *out;
    cudaMalloc(&out, 1024);
    cudaMemset(out, 1, 1024);
    stray<<<2, 64>>>(out, !std::strcmp(argv[1], "assert"));
    std::printf("status %d\n", cudaDeviceSynchronize());
}
