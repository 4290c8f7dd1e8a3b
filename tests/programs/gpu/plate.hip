// Heat spreads over a plate, in launches from several places and streams. One cell starts as a NaN.
#include <hip/hip_runtime.h>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void fill(float *plate, int side) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  plate[y * side + x] = x == 40 && y == 9 ? NAN : x + 0.5f * y; // @fill
}

__global__ void spread(const float *from, float *to, int side) {
  __shared__ float tile[16][16];
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  float heat = tile[threadIdx.y][threadIdx.x] = from[y * side + x];
  __syncthreads();
  /* The tile's edge has no neighbour on one side. */
  if (threadIdx.x > 0 && threadIdx.x < 15) {
    float around = tile[threadIdx.y][threadIdx.x - 1] + tile[threadIdx.y][threadIdx.x + 1];
    heat = (2 * heat + around) / 4; // @blend
  }
  to[y * side + x] = heat;
}

void step(float *from, float *to, int side, hipStream_t stream) {
  spread<<<dim3(side / 16, side / 16), dim3(16, 16), 0, stream>>>(from, to, side); // @step
}

int main(int count, char **arguments) {
  int side = count > 1 ? std::atoi(arguments[1]) : 64;
  std::vector<float> plate(side * side);
  size_t bytes = plate.size() * sizeof(float);
  float *a, *b;
  hipStream_t stream;
  if (hipMalloc(&a, bytes) || hipMalloc(&b, bytes) || hipStreamCreate(&stream)) return 2;
  fill<<<dim3(side / 16, side / 16), dim3(16, 16)>>>(a, side); // @first
  step(a, b, side, nullptr); // @second
  step(b, a, side, nullptr); // @third
  step(a, b, side, stream); // @fourth
  (void)hipMemcpy(plate.data(), b, bytes, hipMemcpyDeviceToHost);
  std::printf("corner %g\n", plate.back()); // @end
}
