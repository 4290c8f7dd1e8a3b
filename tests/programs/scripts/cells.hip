// Each work-item has a Point of its own, and writes one cell.
#include <hip/hip_runtime.h>
#include <cstdio>

struct Point {
  int x, y;
};

__global__ void fill(float *cells) {
  __shared__ int row[8];
  Point at = {int(threadIdx.x), int(blockIdx.x)};
  row[at.x] = 10 * at.x;
  cells[8 * at.y + at.x] = at.x + 0.5f * at.y; // @store
  __syncthreads();
  if (at.x >= 6)
    cells[8 * at.y + at.x] += row[1]; // @edge
}

int main() {
  float *cells, result[16], sum = 0;
  hipMalloc(&cells, sizeof result);
  fill<<<2, 8>>>(cells);
  hipMemcpy(result, cells, sizeof result, hipMemcpyDeviceToHost);
  for (float cell : result) sum += cell; // @copied
  std::printf("sum %g\n", sum);
}
