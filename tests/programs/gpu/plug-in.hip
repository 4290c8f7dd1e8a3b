#include <hip/hip_runtime.h>

__global__ void plant(int *out, int value) { *out = value; }

extern "C" int work() {
  int *out, result = 0;
  (void)hipMalloc(&out, sizeof result);
  plant<<<1, 1>>>(out, 7);
  (void)hipMemcpy(&result, out, sizeof result, hipMemcpyDeviceToHost);
  return result;
}
