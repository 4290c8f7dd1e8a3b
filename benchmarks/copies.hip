// Copies to, from and within the device, and a fill, beside `memcpy`.
//
// usage: copies [MEGABYTES]. Prints `NAME SECONDS` for each: the best of three, once its result is found to be right.
#include <hip/hip_runtime.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

double now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

template <class Work, class Check> void measure(const char *name, Work work, Check is_right) {
    double best = INFINITY;
    for (int run = 0; run < 3; run++) {
        double before = now();
        work();
        if (hipDeviceSynchronize() != hipSuccess) exit(1);
        best = fmin(best, now() - before);
    }
    if (!is_right()) printf("%s is wrong\n", name), exit(1);
    printf("%s %.6f\n", name, best);
}

int main(int argc, char **argv) {
    size_t size = (size_t)(argc > 1 ? atoi(argv[1]) : 1024) << 20;
    hipSetDeviceFlags(hipDeviceScheduleBlockingSync);
    char *in = (char *)malloc(size), *out = (char *)malloc(size), *first, *second;
    if (hipMalloc(&first, size) != hipSuccess || hipMalloc(&second, size) != hipSuccess) return 1;
    for (size_t i = 0; i < size / sizeof(size_t); i++) ((size_t *)in)[i] = i * 0x9e3779b97f4a7c15;
    auto holds_input = [&](const char *device) {
        memset(out, 0, size);
        hipMemcpy(out, device, size, hipMemcpyDeviceToHost);
        return !memcmp(in, out, size);
    };
    measure("memcpy", [&] { memcpy(out, in, size); }, [&] { return !memcmp(in, out, size); });
    measure("to", [&] { hipMemcpy(first, in, size, hipMemcpyHostToDevice); }, [&] { return holds_input(first); });
    memset(out, 0, size);
    measure("from", [&] { hipMemcpy(out, first, size, hipMemcpyDeviceToHost); }, [&] { return !memcmp(in, out, size); });
    measure("within", [&] { hipMemcpy(second, first, size, hipMemcpyDeviceToDevice); }, [&] { return holds_input(second); });
    memset(in, 7, size);
    measure("fill", [&] { hipMemset(second, 7, size); }, [&] { return holds_input(second); });
    puts("done");
}
