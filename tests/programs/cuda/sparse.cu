// Most blocks end at once, so that multiprocessors often have room for another when one stops.
#include <cstdio>

__global__ void pick(int *total, int every) {
    if (blockIdx.x % every == 0 && threadIdx.x == 0) {  // @test
        int amount = blockIdx.x / every;  // @picked
        atomicAdd(total, amount);  // @add
    }
}  // @end

int main() {
    int *total, found = 0;
    cudaMalloc(&total, sizeof found);
    cudaMemset(total, 0, sizeof found);
    pick<<<400 * 251, 256>>>(total, 251);
    int status = cudaMemcpy(&found, total, sizeof found, cudaMemcpyDeviceToHost);
    std::printf("status %d, total %d\n", status, found);
}
