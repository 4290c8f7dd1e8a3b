// Kernels that never end, each in its own way. The argument picks one.
#include <hip/hip_runtime.h>
#include <cstdio>
#include <string>

__device__ int lock = 7;

__global__ void flag(volatile int *ready, int *out) {
  while (ready[2] == 0) {} // @flag
  out[threadIdx.x] = 1;
}

__global__ void mutex(int *, int *out) {
  if (threadIdx.x == 0) {
    while (atomicCAS(&lock, 0, 1) != 0) {} // @mutex
    out[blockIdx.x] = 1;
  }
  __syncthreads(); // @barrier
  out[threadIdx.x] = 2;
}

__global__ void shared(int *, int *out) {
  __shared__ volatile int turns[8];
  turns[threadIdx.x % 8] = 40;
  __syncthreads();
  int tries = 0;
  while (turns[3] != 1) tries++; // @shared
  out[threadIdx.x] = tries;
}

__global__ void busy(int *, volatile int *out) {
  for (unsigned i = 0;; i++) out[threadIdx.x] = i * 3; // @busy
}

int main(int, char **arguments) {
  int *ready, *out;
  if (hipMalloc(&ready, 4096) != hipSuccess || hipMalloc(&out, 4096) != hipSuccess) return 2;
  (void)hipMemset(ready, 0, 4096);
  std::string name = arguments[1];
  if (name == "flag") flag<<<2, 128>>>(ready, out);
  if (name == "mutex") mutex<<<2, 128>>>(ready, out);
  if (name == "shared") shared<<<2, 128>>>(ready, out);
  if (name == "busy") busy<<<2, 128>>>(ready, out);
  return hipDeviceSynchronize(); // @wait
}
