// One warp of each block waits for a flag that nobody sets, and the other waits for it at a barrier.
// With an argument, only one lane waits for the flag.
#include <cstdio>
#include <unistd.h>

__global__ void stuck(volatile int *flag) {
    if (threadIdx.x >= 32) {
        while (*flag == 0) {}  // @spin
    }
    __syncthreads();  // @barrier
    flag[1] = 5;  // @after
}

__global__ void lone(volatile int *flag) {
    if (threadIdx.x == 37) while (*flag == 0) {}  // @lone
    __syncthreads();
    flag[1] = 5;
}

int main(int count, char **) {
    int *flag;
    cudaMalloc(&flag, 2 * sizeof *flag);
    cudaMemset(flag, 0, 2 * sizeof *flag);
    (count > 1 ? lone : stuck)<<<2, 64>>>(flag);
    usleep(100000);
    std::puts("launched");
    std::fflush(stdout);
    std::printf("status %d\n", cudaDeviceSynchronize());
}
