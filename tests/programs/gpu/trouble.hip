#include <hip/hip_runtime.h>
#include <cassert>
#include <csignal>
#include <cstdio>
#include <string>
#include <unistd.h>

__global__ void stray(int *data) {
    int *target = threadIdx.x == 37 ? reinterpret_cast<int *>(0x1230) : data + threadIdx.x;
    *target = 1;  // @stray
}

__global__ void insist(int limit) {
    assert(threadIdx.x < limit);  // @assert
}

__global__ void spin(volatile int *flag) {
    if (threadIdx.x == 0) flag[1] = 1;
    while (flag[0] == 0) {
        flag[3] = flag[3] + 1;  // @spin
    }
    flag[2] = 7;
}

static volatile sig_atomic_t signals;

int main(int, char **argv) {  // Each argument picks one way to go wrong.
    std::string what = argv[1];
    int *data;
    (void)hipHostMalloc(&data, 64 * sizeof *data);
    data[0] = data[1] = data[2] = 0;
    if (what == "stray") stray<<<1, 64>>>(data);
    if (what == "assert") insist<<<1, 8>>>(5);
    if (what == "device") (void)hipSetDevice(99);  // @device
    if (what == "launch") stray<<<1, 4096>>>(data);
    if (what == "spin") {
        spin<<<1, 64>>>(data);
        while (static_cast<volatile int *>(data)[1] == 0) usleep(1000);
        std::puts("spinning");
        std::fflush(stdout);
    }
    if (what == "signals") {
        for (int number : {SIGUSR1, SIGUSR2}) std::signal(number, [](int) { signals = signals + 1; });
        insist<<<1, 1>>>(1);
        for (int number : {SIGUSR1, SIGUSR2}) std::raise(number);
    }
    (void)hipDeviceSynchronize();
    std::printf("done: %d, %d signals\n", data[2], signals);
}
