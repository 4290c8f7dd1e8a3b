// Functions for the debugger to call, with arguments and results of many kinds.
#include <hip/hip_runtime.h>

#define KEPT __device__ __attribute__((used, noinline))

struct Mixed {
    char tag;
    double weight;
    short count;
};

struct Large {
    int values[20];
};

struct Counter {
    int total;
    KEPT int add(int amount) { return total += amount; }
};

__device__ int calls;

KEPT int square(int n) { return n * n; }
KEPT double blend(float a, double b, signed char c, bool negate) { return (negate ? -1 : 1) * (a + b + c); }
KEPT int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
KEPT int position() { return blockIdx.x * blockDim.x + threadIdx.x; }
KEPT int count_call() { return ++calls; }
KEPT void store(int *to, int value) { *to = value; }
KEPT long next(const long &n) { return n + 1; }
KEPT int length(const char *text) { return *text ? 1 + length(text + 1) : 0; }
KEPT Mixed mixed(int n) { return {'m', n / 2.0, short(-n)}; }
KEPT double weigh(Mixed m, int times) { return m.weight * times + m.count; }
KEPT float4 scale(float4 v, float by) { return v * by; }
KEPT Large ramp(int step) {
    Large result;
    for (int i = 0; i < 20; i++) result.values[i] = i * step;
    return result;
}
KEPT int pick(int before, Large large, int index) { return before + large.values[index]; }
KEPT void greet(int n) { printf("hello %d\n", n); }
KEPT int spin(volatile int *flag) {
    while (!*flag) {}
    return 1;
}

__global__ void kernel(int *out) {
    __shared__ int tile[128];
    int own = threadIdx.x;
    float4 v = {1, 2, 3, 4};
    Counter counter = {10};
    tile[threadIdx.x] = 0;
    if (own < 0) greet(position());
    out[blockIdx.x * 128 + threadIdx.x] = own + tile[threadIdx.x] + counter.total + v.x;  // @store
}

int main() {
    int *out, result[256];
    (void)hipMalloc(&out, sizeof result);
    kernel<<<2, 128>>>(out);
    (void)hipMemcpy(result, out, sizeof result, hipMemcpyDeviceToHost);
    printf("results %d %d %d\n", result[197], result[198], result[199]);
}
