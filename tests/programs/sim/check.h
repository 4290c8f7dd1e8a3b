// What the self-checking programs share. Each prints its failures and returns report().
#pragma once
#include <hip/hip_runtime.h>
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp16.h>
#include <hip/hiprtc.h>
#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

#define BOTH __host__ __device__

inline int checks, failures;

#define EXPECT(condition, ...)                               \
    do {                                                     \
        checks++;                                            \
        if (!(condition) && failures++ < 20) {               \
            printf("%s:%d: ", __FILE__, __LINE__);           \
            printf(__VA_ARGS__);                             \
            printf("\n");                                    \
        }                                                    \
    } while (0)

#define HIP(call)                                                         \
    do {                                                                  \
        hipError_t error = (call);                                        \
        if (error != hipSuccess) {                                        \
            printf("%s: %s\n", #call, hipGetErrorString(error));          \
            exit(2);                                                      \
        }                                                                 \
    } while (0)

inline int report() {
    printf("%d of %d checks failed\n", failures, checks);
    return failures != 0 || checks == 0;
}

BOTH inline uint32_t scramble(uint32_t x) {
    x = (x ^ x >> 16) * 0x7feb352du + 1;
    x = (x ^ x >> 15) * 0x846ca68bu;
    return x ^ x >> 16;
}

BOTH inline uint64_t scramble64(uint32_t x) { return (uint64_t)scramble(2 * x) << 32 | scramble(2 * x + 1); }

// A number from -1 to 1.
BOTH inline float noise(uint32_t x) { return (int)(scramble(x) >> 8) / 8388608.0f - 1; }

template <class To, class From> BOTH To bits_as(From from) {
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

// An array on the host with a twin on the device.
template <class T> struct Array {
    T *host, *device;
    size_t size;

    explicit Array(size_t size) : host((T *)calloc(size, sizeof(T))), size(size) {
        HIP(hipMalloc(&device, size * sizeof(T)));
        upload();
    }
    template <class Fill> Array(size_t size, Fill fill) : Array(size) {
        for (size_t i = 0; i < size; i++) host[i] = fill(i);
        upload();
    }
    Array(const Array &) = delete;
    ~Array() {
        HIP(hipFree(device));
        free(host);
    }
    void upload() { HIP(hipMemcpy(device, host, size * sizeof(T), hipMemcpyHostToDevice)); }
    void download() {
        HIP(hipGetLastError());
        HIP(hipMemcpy(host, device, size * sizeof(T), hipMemcpyDeviceToHost));
    }
    T &operator[](size_t i) { return host[i]; }
};

template <class Function, class T> __global__ void tabulate(Function function, T *out, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = function(i);
}

template <class T> bool identical(T a, T b) { return memcmp(&a, &b, sizeof a) == 0 || (a != a && b != b); }

// Runs a function of an index on both processors, and expects the same bits.
template <class Function> void expect_same(const char *what, int count, Function function) {
    using T = decltype(function(0));
    Array<T> out(count);
    tabulate<<<(count + 127) / 128, 128>>>(function, out.device, count);
    out.download();
    for (int i = 0; i < count; i++) {
        T wanted = function(i);
        unsigned long long got_bits = 0, wanted_bits = 0;
        memcpy(&got_bits, &out[i], sizeof(T));
        memcpy(&wanted_bits, &wanted, sizeof(T));
        EXPECT(identical(out[i], wanted), "%s at %d: %#llx, not %#llx", what, i, got_bits, wanted_bits);
    }
}

// The same for one expression of `i` and of the variables that `setup` declares.
#define SAME(count, setup, ...) expect_same(#__VA_ARGS__, count, [] BOTH(int i) { setup; return __VA_ARGS__; })

// The size that this code was compiled for, which the card's properties do not say.
inline int wave_size() {
    Array<int> size(1);
    tabulate<<<1, 1>>>([] __device__(int) { return (int)warpSize; }, size.device, 1);
    size.download();
    return size[0];
}
