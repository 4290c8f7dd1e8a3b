// One warp of each block waits for a flag that nobody sets, and the other waits for it at a barrier.
#include <cstdio>
#include <unistd.h>

__global__ void stuck(volatile int *flag) {
    if (threadIdx.x >= 32) {
        while (*flag == 0) {}  // @spin
    }
    __syncthreads();  // @barrier
    flag[1] = 5;  // @after
}

int main() {
    int *flag;
    cudaMalloc(&flag, 2 * sizeof *flag);
    cudaMemset(flag, 0, 2 * sizeof *flag);
    stuck<<<2, 64>>>(flag);
    usleep(100000);
    std::puts("launched");
    std::fflush(stdout);
    std::printf("status %d\n", cudaDeviceSynchronize());
}
