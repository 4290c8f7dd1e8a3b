// Sixteen work-groups of one half-used wave each. With an argument, that many groups.
#include <hip/hip_runtime.h>
#include <cstdio>
#include <cstdlib>

__device__ __attribute__((noinline)) int collatz(int n) {
    if (n % 2 == 0) {  // @if
        n = n / 2;  // @even
    } else {
        n = 3 * n + 1;  // @odd
    }
    return n;  // @return
}

__global__ void walk(int *steps) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;  // @start
    int n = id % 32 + 1, count = 0;  // @init
    while (n != 1) {  // @loop
        n = collatz(n);  // @call
        count++;  // @count
    }
    atomicAdd(steps, count);  // @add
}  // @end

int main(int argc, char **argv) {
    int groups = argc > 1 ? std::atoi(argv[1]) : 16;  // @main
    int *steps, total = 0;
    (void)hipMalloc(&steps, sizeof total);
    (void)hipMemcpy(steps, &total, sizeof total, hipMemcpyHostToDevice);
    walk<<<groups, 32>>>(steps);  // @launch
    (void)hipMemcpy(&total, steps, sizeof total, hipMemcpyDeviceToHost);
    std::printf("%d steps in each group\n", total / groups);  // @report
    return total % groups;
}
