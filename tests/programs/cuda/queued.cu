// Small launches in many streams, most of which are made while the first is stopped.
#include <cstdio>
#include <unistd.h>

constexpr int streams = 8, rounds = 3, blocks = 16, threads = 64;

__global__ void count(int *total, int step) {
    int amount = step;  // @amount
    atomicAdd(total, amount);
}

int main() {
    int *total, found = 0;
    cudaMalloc(&total, sizeof found);
    cudaMemset(total, 0, sizeof found);
    cudaStream_t all[streams];
    for (cudaStream_t &stream : all) cudaStreamCreate(&stream);
    for (int round = 0; round < rounds; round++)
        for (cudaStream_t stream : all) {
            count<<<blocks, threads, 0, stream>>>(total, 1);
            usleep(5000);
        }
    int status = cudaDeviceSynchronize();
    cudaMemcpy(&found, total, sizeof found, cudaMemcpyDeviceToHost);
    std::printf("status %d, threads %d\n", status, found);
}
