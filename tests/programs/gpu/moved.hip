// What an optimiser does to lines and arguments.
#include <hip/hip_runtime.h>
#include <stdio.h>

__device__ int unused(int value) {
  return value + 1; // @unused
}

__global__ void product(const float *in, float *out, int shift) { // @kernel
  __shared__ float a[256];
  __shared__ float b[256];
  int x = threadIdx.x, y = threadIdx.y;
  a[y * 16 + x] = in[y * 16 + x];
  b[y * 16 + x] = in[256 + y * 16 + x];
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < 16; i++)
    sum += a[y * 16 + i] * b[i * 16 + x]; // @sum
  out[y * 16 + x] = sum + shift;
}

int main() {
  float *in, *out, last;
  (void)hipMalloc(&in, 2048);
  (void)hipMalloc(&out, 1024);
  (void)hipMemsetD32(in, 0x3f800000, 512);
  product<<<1, dim3(16, 16)>>>(in, out, 11);
  (void)hipMemcpy(&last, out + 255, sizeof last, hipMemcpyDeviceToHost);
  printf("last %g\n", last);
}
