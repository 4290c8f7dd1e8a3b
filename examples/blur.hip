// Blurs a row of pixels with the mean of three neighbours, and checks the result on the host.
// It has a bug: two pixels in every tile come out too dark. `cargo xtask demo` finds out why.
#include <hip/hip_runtime.h>
#include <cstdio>
#include <vector>

constexpr int TILE = 64;

__host__ __device__ int mean(int left, int centre, int right) {
  int sum = left + centre + right;
  return sum / 3;
}

__global__ void blur(const int *in, int *out, int width) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int pixel = in[i];
  int left = threadIdx.x > 0 ? in[i - 1] : 0;
  int right = threadIdx.x < TILE - 1 && i < width - 1 ? in[i + 1] : 0;
  out[i] = mean(left, pixel, right);
}

int main() {
  const int width = 8 * TILE;
  const size_t bytes = width * sizeof(int);
  std::vector<int> image(width), blurred(width);
  for (int i = 0; i < width; i++) image[i] = 90 + i % 7 * 15;

  int *in, *out;
  if (hipMalloc(&in, bytes) != hipSuccess || hipMalloc(&out, bytes) != hipSuccess) return 2;
  (void)hipMemcpy(in, image.data(), bytes, hipMemcpyHostToDevice);
  blur<<<width / TILE, TILE>>>(in, out, width);
  (void)hipMemcpy(blurred.data(), out, bytes, hipMemcpyDeviceToHost);

  for (int i = 0; i < width; i++) {
    int expected = mean(i > 0 ? image[i - 1] : 0, image[i], i < width - 1 ? image[i + 1] : 0);
    if (blurred[i] != expected) {
      std::printf("pixel %d is %d, expected %d\n", i, blurred[i], expected);
      return 1;
    }
  }
  std::puts("all pixels are right");
}
