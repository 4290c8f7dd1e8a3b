// Variables in every kind of storage, and each way in which a warp can go wrong. The argument picks a kernel.
#include <cassert>
#include <cstdio>
#include <string>

struct Sample {
    float weight;
    double sum;
    short tag;
};

__constant__ int table[4] = {1, 2, 3, 4};
__device__ int counter = 5;
__managed__ int shared_with_host = 3;

namespace maths {
template <class T> __device__ T twice(T value) { return value + value; }
}

__device__ __forceinline__ int triple(int value) {
    int product = value * 3;  // @triple
    return product + table[value & 3];
}

__global__ void storage(int *out, Sample given, char letter) {
    extern __shared__ float dynamic[];
    int array[4];
    short small = 7;
    long large = 1L << 40 | threadIdx.x;
    for (int j = 0; j < 4; j++) {
        array[j] = triple(j + threadIdx.x);  // @inline
    }
    dynamic[threadIdx.x] = array[1];
    double doubled = maths::twice(given.sum);  // @template
    int changing = threadIdx.x;
    if (threadIdx.x & 1) {
        changing += 100;  // @odd
    } else {
        out[1] = changing;  // @even
        changing += 200;
    }
    out[threadIdx.x] = changing + doubled + counter + shared_with_host + letter + small + large;  // @sum
}

__global__ void laps(int *out) {
    int total = 0;
    if (threadIdx.x == 1) return;  // @leave
    for (int i = 0; i < 100000; i++) total += i % 7;  // @laps
    if (threadIdx.x >= 32) for (int i = 0; i < 100000; i++) total -= i % 7;
    __syncthreads();  // @meet
    out[threadIdx.x] = total;  // @met
}

__global__ void stray(int *out, long offset) {
    char *target = reinterpret_cast<char *>(out) + (threadIdx.x == 9 ? offset : 0);
    *reinterpret_cast<int *>(target) = 1;  // @stray
}

__global__ void load(int *out, long offset) {
    int value = out[threadIdx.x == 9 ? offset : 0];  // @load
    out[1] = value;
}

__global__ void overrun(int *out, int index) {
    __shared__ int tile[32];
    tile[threadIdx.x == 9 ? index : 0] = 1;  // @overrun
    __syncthreads();
    out[0] = tile[0];
}

__global__ void give_up(int lane) {
    if (threadIdx.x == lane) __trap();  // @trap
}

int main(int, char **argv) {
    std::string what = argv[1];
    int *out;
    cudaMalloc(&out, 1024);
    cudaMemset(out, 1, 1024);
    if (what == "storage") storage<<<1, 32, 128>>>(out, {1, 2.5, 3}, 'a');  // @launch
    if (what == "laps") laps<<<1, 64>>>(out);
    if (what == "stray") stray<<<1, 32>>>(out, 1L << 40);
    if (what == "misaligned") stray<<<1, 32>>>(out, 2);
    if (what == "load") load<<<1, 32>>>(out, 1L << 38);
    if (what == "zeros") cudaMemset(out, 0, 1024), load<<<1, 32>>>(out, 1L << 38);
    if (what == "overrun") overrun<<<1, 32>>>(out, 1 << 20);
    if (what == "trap") give_up<<<1, 32>>>(9);
    int status = cudaDeviceSynchronize();
    std::printf("status %d\n", status);  // @report
}
