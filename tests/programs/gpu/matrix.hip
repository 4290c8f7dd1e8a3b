// Matrix instructions whose element (r, c) comes out as 100 * r + c.
#include <hip/hip_runtime.h>
#include <stdio.h>

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));

// Gives the two factors of a lane that holds step k of row or column j.
#define FACTORS(j, k) (k == 0 ? 100.f * (j) : k == 1), (k == 0 ? 1.f : k == 1 ? (j) : 0)

__global__ void tiles(float *out) {
  int lane = threadIdx.x;
  Vector<float, 4> small = 0;
  Vector<float, 16> large = 0;
  Vector<double, 4> wide = 0;
  small = __builtin_amdgcn_mfma_f32_16x16x4f32(FACTORS(lane % 16, lane / 16), small, 0, 0, 0);
  large = __builtin_amdgcn_mfma_f32_32x32x2f32(FACTORS(lane % 32, lane / 32), large, 0, 0, 0);
  wide = __builtin_amdgcn_mfma_f64_16x16x4f64(FACTORS(lane % 16, lane / 16), wide, 0, 0, 0);
  out[lane] = small[1] + large[1] + wide[1]; // @done
}

int main() {
  float *out, first;
  (void)hipMalloc(&out, 256);
  tiles<<<1, 64>>>(out);
  (void)hipMemcpy(&first, out, sizeof first, hipMemcpyDeviceToHost);
  printf("first %g\n", first);
}
