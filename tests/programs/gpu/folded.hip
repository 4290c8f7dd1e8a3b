// Lines that an optimiser leaves without code of their own, or starts early.
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void rounds(int *total, int count) {
  for (int round = 0; round < count; round++) {
    __syncthreads(); // @barrier
    *total += round;
  }
  total[1] = count;
}

__constant__ float weights[25];

__global__ void weigh(const float *in, float *out, uint2 size) {
  const size_t x = blockDim.x * blockIdx.x + threadIdx.x;
  const size_t y = blockDim.y * blockIdx.y + threadIdx.y;
  float sum = 0;
  for (size_t row = 0; row < 5; row++)
    for (size_t column = 0; column < 5; column++)
      sum += in[(y + row) * (size.x + 4) + x + column] * weights[row * 5 + column]; // @adds
  out[y * size.x + x] = sum; // @store
}

volatile int ticks;

static inline void tick() {
  ticks = ticks + 1;
}

int main() {
  for (int i = 0; ticks < 4; i++) {
    tick(); // @tick
  }
  int *total, sum;
  float *cells, weight = 3, weighed;
  (void)hipMalloc(&total, 8);
  (void)hipMemset(total, 0, 8);
  (void)hipMalloc(&cells, 128);
  (void)hipMemsetD32(cells, 0x3f800000, 32);
  (void)hipMemcpyToSymbol(weights, &weight, sizeof weight);
  rounds<<<1, 1>>>(total, 5);
  weigh<<<1, 1>>>(cells, cells + 31, uint2(1, 1));
  (void)hipMemcpy(&sum, total, sizeof sum, hipMemcpyDeviceToHost);
  (void)hipMemcpy(&weighed, cells + 31, sizeof weighed, hipMemcpyDeviceToHost);
  std::printf("%d %d %g\n", ticks, sum, weighed);
}
