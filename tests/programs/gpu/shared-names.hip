// Shared arrays that only their source tells apart.
#include <hip/hip_runtime.h>
#include <stdio.h>

__constant__ float weights[4] = {1, 2, 3, 4};

template <int Tag> __device__ float reduce(float value) {
  __shared__ float part[4];
  part[threadIdx.x] = value + Tag;
  __syncthreads();
  return part[(threadIdx.x + 1) & 3]; // @part
}

__global__ void parts(float *out) {
  HIP_DYNAMIC_SHARED(float, staged)
  staged[threadIdx.x] = 7;
  float first = reduce<100>(threadIdx.x);
  float second = reduce<200>(threadIdx.x);
  out[threadIdx.x] = first + second + staged[0]; // @staged
}

__global__ void rows(float *out) {
  __shared__ float row[4]; extern __shared__ int spill[];
  row[threadIdx.x] = weights[threadIdx.x]; spill[threadIdx.x] = 10 * threadIdx.x;
  __syncthreads();
  out[threadIdx.x] += row[3] + spill[3]; // @row
}

// The compiler lays shared arrays out by name, and this function's sorts before its caller's.
__device__ __forceinline__ float early() {
  __shared__ float cells[4];
  cells[threadIdx.x] = 50;
  __syncthreads();
  return cells[0]; // @inlined
}

__global__ void later(float *out) {
  __shared__ float cells[4];
  cells[threadIdx.x] = 60;
  out[threadIdx.x] += early();
  out[threadIdx.x] += cells[0];
}

int main() {
  float *out, first;
  (void)hipMalloc(&out, 16);
  parts<<<1, 4, 16>>>(out);
  rows<<<1, 4, 16>>>(out);
  later<<<1, 4>>>(out);
  (void)hipMemcpy(&first, out, sizeof first, hipMemcpyDeviceToHost);
  printf("first %g\n", first);
}
