// Kernels of a million work-items, each beside the same work as a plain loop on the host.
//
// usage: kernels NAME [SCALE]. Prints the best time of each, in seconds, once the results are found to agree.
#include <hip/hip_runtime.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define BOTH __host__ __device__

const int SIDE = 1024, BLOCK = 256, TILE = 16, INNER = 64;

BOTH uint32_t scramble(uint32_t x) {
    x = (x ^ x >> 16) * 0x7feb352du + 1;
    x = (x ^ x >> 15) * 0x846ca68bu;
    return x ^ x >> 16;
}

// How soon a point of the Mandelbrot set escapes, which differs from lane to lane.
BOTH float escape(int i) {
    float cx = i % SIDE * (3.0f / SIDE) - 2, cy = i / SIDE % SIDE * (2.5f / SIDE) - 1.25f, x = 0, y = 0;
    int steps = 0;
    for (; steps < 64 && x * x + y * y < 4; steps++) {
        float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
    }
    return steps;
}

BOTH float smooth(const float *in, int i, int n) {
    int x = i % SIDE;
    if (x == 0 || x == SIDE - 1 || i < SIDE || i >= n - SIDE) return in[i];
    return 0.25f * (in[i - 1] + in[i + 1] + in[i - SIDE] + in[i + SIDE]);
}

__global__ void arithmetic(float *out) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    out[i] = escape(i);
}

__global__ void stencil(const float *in, float *out, int n) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    float value = smooth(in, i, n);
    out[i] = value; // @store
}

__global__ void gather(const float *in, const int *from, float *out) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    out[i] = in[from[i]];
}

__global__ void reduction(const float *in, float *out) {
    __shared__ float partial[BLOCK];
    partial[threadIdx.x] = in[blockIdx.x * BLOCK + threadIdx.x];
    for (int step = BLOCK / 2; step > 0; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
    }
    if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}

__global__ void product(const float *a, const float *b, float *out) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < INNER; start += TILE) {
        tile_a[y][x] = a[row * INNER + start + x];
        tile_b[y][x] = b[(start + y) * SIDE + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += tile_a[y][k] * tile_b[k][x];
        __syncthreads();
    }
    out[row * SIDE + column] = sum;
}

typedef _Float16 Half4 __attribute__((ext_vector_type(4)));
typedef float Float16 __attribute__((ext_vector_type(16)));

__global__ void narrow(const float *in, _Float16 *out) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    out[i] = in[i];
}

// A square matrix times its transpose, a wave for each tile of 32 by 32.
__global__ void __launch_bounds__(64) matrix(const Half4 *a, float *out) {
    int lane = threadIdx.x, row = blockIdx.y * 32, column = blockIdx.x * 32 + lane % 32;
    Float16 sums = 0;
    for (int k = lane / 32; k < SIDE / 4; k += 2)
        sums = __builtin_amdgcn_mfma_f32_32x32x8f16(a[(row + lane % 32) * (SIDE / 4) + k], a[column * (SIDE / 4) + k], sums, 0, 0, 0);
    for (int i = 0; i < 16; i++) out[(row + i / 4 * 8 + lane / 32 * 4 + i % 4) * SIDE + column] = sums[i];
}

double now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

// The best of the runs that fit in half a second, and of at least three.
template <class Work> double best_time(Work work) {
    double best = INFINITY, start = now();
    for (int run = 0; run < 3 || now() - start < 0.5; run++) {
        double before = now();
        work();
        best = fmin(best, now() - before);
    }
    return best;
}

float *device_in, *device_out, *in, *out;
int *device_from, *from, n;

// `item` gives one of `count` results on the host. Compilers may fuse differently, so a few of them may differ.
template <class Launch, class Item> int measure(int count, Launch launch, Item item) {
    double device = best_time([&] { launch(), hipDeviceSynchronize(); });
    double host = best_time([&] {
        for (int i = 0; i < count; i++) out[i] = item(i);
        asm volatile("" : : : "memory");
    });
    hipMemcpy(in, device_out, count * sizeof(float), hipMemcpyDeviceToHost);
    int different = 0;
    for (int i = 0; i < count; i++) different += in[i] != out[i];
    if (different > count / 200) return printf("%d results differ\n", different), 1;
    printf("device %.6f host %.6f\n", device, host);
    return 0;
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    n = SIDE * SIDE * (argc > 2 ? atoi(argv[2]) : 1);
    hipSetDeviceFlags(hipDeviceScheduleBlockingSync);
    size_t bytes = n * sizeof(float);
    in = (float *)malloc(bytes), out = (float *)malloc(bytes), from = (int *)malloc(bytes);
    for (int i = 0; i < n; i++) in[i] = scramble(i) % 16, from[i] = scramble(~i) % n;
    hipMalloc(&device_in, bytes), hipMalloc(&device_out, bytes), hipMalloc(&device_from, bytes);
    hipMemcpy(device_from, from, bytes, hipMemcpyHostToDevice);
    hipMemcpy(device_in, in, bytes, hipMemcpyHostToDevice); // @allocated

    const int blocks = n / BLOCK, count = n;
    const float *values = in;
    const int *indices = from;
    auto dot = [=](int steps, int a, int b, int b_stride) {
        float sum = 0;
        for (int k = 0; k < steps; k++) sum += values[a + k] * values[b + k * b_stride];
        return sum;
    };
    if (!strcmp(name, "arithmetic")) return measure(n, [=] { arithmetic<<<blocks, BLOCK>>>(device_out); }, [](int i) { return escape(i); });
    if (!strcmp(name, "stencil"))
        return measure(n, [=] { stencil<<<blocks, BLOCK>>>(device_in, device_out, n); }, [=](int i) { return smooth(values, i, count); });
    if (!strcmp(name, "gather"))
        return measure(n, [=] { gather<<<blocks, BLOCK>>>(device_in, device_from, device_out); }, [=](int i) { return values[indices[i]]; });
    if (!strcmp(name, "reduction"))
        return measure(blocks, [=] { reduction<<<blocks, BLOCK>>>(device_in, device_out); }, [=](int block) {
            float sum = 0;
            for (int i = 0; i < BLOCK; i++) sum += values[block * BLOCK + i];
            return sum;
        });
    if (!strcmp(name, "product"))
        return measure(n, [=] { product<<<dim3(SIDE / TILE, n / SIDE / TILE), dim3(TILE, TILE)>>>(device_in, device_in, device_out); },
                       [=](int i) { return dot(INNER, i / SIDE * INNER, i % SIDE, SIDE); });
    if (!strcmp(name, "matrix")) {
        narrow<<<blocks, BLOCK>>>(device_in, (_Float16 *)device_from);
        return measure(SIDE * SIDE, [=] { matrix<<<dim3(SIDE / 32, SIDE / 32), 64>>>((Half4 *)device_from, device_out); },
                       [=](int i) { return dot(SIDE, i / SIDE * SIDE, i % SIDE * SIDE, 1); });
    }
    return puts("usage: kernels arithmetic|stencil|gather|reduction|product|matrix [SCALE]"), 2;
}
