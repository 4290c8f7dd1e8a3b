// Each way in which a checked run can end. The argument chooses one.
#include <cassert>
#include <csignal>
#include <cstdio>
#include <hip/hip_runtime.h>
#include <string>
#include <unistd.h>

__global__ void fill(int *out, int count) {
    assert(count > 0);  // @assert
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = i;  // @store
}

__global__ void refused() { asm volatile("s_setvskip s0, s0"); }

__global__ void announce(int *flag) {
    __threadfence_system();
    *flag = 1;
}

__global__ void slow(volatile int *out, int rounds) {
    for (int round = 0; round < rounds; round++) *out = round;
    out[100] = 1;  // @late
}

int main(int, char **argv) {
    std::string way = argv[1];
    int *out, last = 0;
    (void)hipMalloc(&out, 100 * sizeof *out);
    (void)hipMemset(out, 0, 100 * sizeof *out);
    int count = way == "assert" ? 0 : way == "overrun" ? 101 : 100;
    if (way != "idle") fill<<<2, 64>>>(way == "null" ? nullptr : out, count);
    if (way == "signalling") {
        int *flag;
        (void)hipHostMalloc(&flag, sizeof *flag);
        announce<<<1, 1>>>(flag);
    }
    if (way == "refused") refused<<<1, 1>>>();
    (void)hipMemcpy(&last, out + 99, sizeof last, hipMemcpyDeviceToHost);
    std::printf("last %d\n", last);
    std::fflush(stdout);
    if (way == "unawaited") slow<<<1, 1>>>(out, 200000);
    if (way == "abandoned") slow<<<1, 1>>>(out, 2000000000), sleep(2), _exit(0);
    if (way == "crash") *(volatile int *)nullptr = 1;  // @crash
    if (way == "killed") raise(SIGKILL);
    return way == "failing" ? 7 : 0;
}
