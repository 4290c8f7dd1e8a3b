// Things that the driver says little or nothing of. The argument picks one.
#include <cstdio>
#include <string>
#include <unistd.h>

__global__ void tail(int *out, long far) {
    out[threadIdx.x + (threadIdx.x == 9 ? far : 0)] = 1;  // @store
}  // @brace

__global__ void pause_here(int *out) {
    if (threadIdx.x % 32 == 5) __brkpt();  // @brkpt
    out[threadIdx.x] = 1;
}

__global__ void __cluster_dims__(2) meet(int *out) {
    asm volatile("barrier.cluster.arrive;");  // @arrive
    asm volatile("barrier.cluster.wait;");
    out[blockIdx.x] = 1;  // @met
}

int main(int, char **argv) {
    std::string what = argv[1];
    int *out, first = 0;
    cudaMalloc(&out, 1024);
    if (what == "brkpt") pause_here<<<1, 64>>>(out);
    else if (what == "meet") meet<<<2, 64>>>(out);
    else if (what == "refused") {
        void *huge;
        cudaMalloc(&huge, 1L << 50);  // @malloc
        tail<<<1, 4096>>>(out, 0);  // @launch
    } else tail<<<1, 32>>>(out, what == "fine" ? 0 : 1L << 36);
    if (what == "attached") {
        std::puts("launched");
        std::fflush(stdout);
    }
    int status = cudaDeviceSynchronize();
    cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);  // @after
    if (what == "sleep") sleep(30);
    if (what == "reset") cudaDeviceReset();
    std::printf("status %d, first %d\n", status, first);
    std::fflush(stdout);
    if (what == "abruptly") _exit(0);
    if (what == "exec") execlp("true", "true", nullptr);
}
