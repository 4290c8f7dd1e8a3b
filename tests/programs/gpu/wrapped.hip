// The toolkit's small floats and short vectors, and parameters that the optimiser has no use for.
#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
#include <cstdio>

struct Range { char tag; double low, high; };

__device__ __half gain;
__device__ __half2 pair;
__device__ float3 corner;

__global__ void scale(char, const Range range, float *out, const int count, int first) {
  first += threadIdx.x;
  gain = __float2half(range.low), pair = __floats2half2_rn(1, range.high), corner = make_float3(1, 2, count);
  __syncthreads();
  out[threadIdx.x] = __half2float(gain) * corner.z + first;
  __syncthreads();
  __builtin_amdgcn_s_sleep(1); // @done
}

int main() {
  float *out, first;
  if (hipMalloc(&out, 64 * sizeof *out)) return 2;
  scale<<<1, 64>>>('a', {'r', 1.5, 8}, out, 3, 100);
  return hipMemcpy(&first, out, sizeof first, hipMemcpyDeviceToHost) || printf("first %g\n", first) < 0;
}
