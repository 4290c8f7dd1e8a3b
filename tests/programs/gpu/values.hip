#include <hip/hip_runtime.h>

struct Sample {
  float weight;
  int index;
  double sum;
};
struct Mixed {
  char letter;
  short small;
  long large;
};
struct Table {
  int entries[40];
};

__device__ int counter = 7;
__constant__ float factors[3] = {1.5f, 2.5f, 3.5f};

__device__ __noinline__ Sample sample(int i) { return {i * 0.5f, i, i * 2.0}; }

__device__ __noinline__ Mixed mixed(int i) { return {'a', (short)i, i * 1000000000L}; }

__device__ __noinline__ Table table(int first) {
  Table made;
  for (int k = 0; k < 40; k++) made.entries[k] = first + k;
  return made; // @epilogue
}

__device__ __noinline__ int pick(Table from, int &index, bool odd, const float *extra) {
  return from.entries[index] + odd + *extra; // @pick
}

__global__ void gather(float *out, Sample seed) {
  __shared__ float tile[64];
  int i = threadIdx.x;
  tile[i] = i + factors[1] + counter;
  __syncthreads();
  Sample first = sample(i);
  Mixed second = mixed(i);
  int index = i % 32;
  int picked = pick(table(i), index, i & 1, &tile[i]);
  out[i] = picked + first.sum + second.large + seed.sum; // @store
}

int main() {
  float *out;
  if (hipMalloc(&out, 256) != hipSuccess) return 1;
  gather<<<1, 64>>>(out, Sample{1, 2, 3});
  return hipDeviceSynchronize(); // @host
}
