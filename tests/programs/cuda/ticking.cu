// Launches a kernel every 10 ms until its input ends, then one that has yet to be loaded.
#include <cstdio>
#include <poll.h>

__global__ void bump(int *count) {
    *count += 1;
}

__global__ void negate(int *count) {
    *count = -*count;
}

__attribute__((noinline)) bool has_input(int launches) {
    pollfd input = {0, POLLIN, 0};
    return poll(&input, 1, 10) == 1;
}

int main() {
    int *count, launches = 0, result = 0;
    cudaMalloc(&count, sizeof(int));
    cudaMemset(count, 0, sizeof(int));
    do {
        bump<<<1, 1>>>(count);
        cudaDeviceSynchronize();
        if (++launches == 1) {
            puts("ready");
            fflush(stdout);
        }
    } while (!has_input(launches));
    negate<<<1, 1>>>(count);
    int status = cudaMemcpy(&result, count, sizeof(int), cudaMemcpyDeviceToHost);
    printf("status %d, wrong %d\n", status, launches + result);
}
