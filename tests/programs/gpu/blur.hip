// A one-dimensional blur, with a little of everything that a debugger has to show.
#include <hip/hip_runtime.h>
#include <cstdio>

constexpr int kSize = 1024;
constexpr int kGroup = 256;

struct Weights {
    int taps[3];
    int divisor;
};

__device__ __attribute__((noinline)) int weigh(int left, int middle, int right, Weights weights) {
    int total = left * weights.taps[0];  // @weigh
    total += middle * weights.taps[1];
    total += right * weights.taps[2];
    return total;
}

__global__ void blur(const int *in, int *out, Weights weights) {
    __shared__ int tile[kGroup];
    int i = blockIdx.x * blockDim.x + threadIdx.x;  // @index
    int pixel = in[i];
    tile[threadIdx.x] = pixel;
    __syncthreads();  // @barrier
    int left = threadIdx.x == 0 ? pixel : tile[threadIdx.x - 1];
    int right = threadIdx.x == kGroup - 1 ? pixel : tile[threadIdx.x + 1];
    int sum = weigh(left, pixel, right, weights);  // @call
    out[i] = sum / weights.divisor;  // @store
}  // @end

int main() {
    static int image[kSize], result[kSize];
    for (int i = 0; i < kSize; ++i) image[i] = 3 * i;  // @fill
    int *in, *out;
    (void)hipMalloc(&in, sizeof image);
    (void)hipMalloc(&out, sizeof image);
    (void)hipMemcpy(in, image, sizeof image, hipMemcpyHostToDevice);
    blur<<<kSize / kGroup, kGroup>>>(in, out, Weights{{1, 2, 1}, 4});  // @launch
    (void)hipMemcpy(result, out, sizeof result, hipMemcpyDeviceToHost);
    std::printf("result[326] = %d, result[327] = %d\n", result[326], result[327]);  // @report
    return 0;
}
