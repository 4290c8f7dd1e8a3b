// A library for examples/total.py: adds up floats on the GPU.
#include <hip/hip_runtime.h>

__global__ void add_up(const float *values, int count, float *sum) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) atomicAdd(sum, values[i]);
}

extern "C" float total(const float *values, int count) {
  float *copy, *sum, result = 0;
  (void)hipMalloc(&copy, count * sizeof(float));
  (void)hipMalloc(&sum, sizeof(float));
  (void)hipMemcpy(copy, values, count * sizeof(float), hipMemcpyHostToDevice);
  (void)hipMemset(sum, 0, sizeof(float));
  add_up<<<(count + 63) / 64, 64>>>(copy, count, sum);
  (void)hipMemcpy(&result, sum, sizeof(float), hipMemcpyDeviceToHost);
  (void)hipFree(copy);
  (void)hipFree(sum);
  return result;
}
