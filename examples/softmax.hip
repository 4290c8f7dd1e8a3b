// Softmax over each row of a matrix, one work-group to a row. It has a bug, which docs/tutorial.md finds.
#include <hip/hip_runtime.h>
#include <cmath>
#include <cstdio>

constexpr int ROWS = 16, COLUMNS = 128;

__global__ void softmax(const float *scores, float *shares) {
  __shared__ float partial[COLUMNS];
  int column = threadIdx.x, i = blockIdx.x * COLUMNS + column;

  // Take the row's maximum from every score, so that expf cannot overflow.
  partial[column] = scores[i];
  __syncthreads();
  for (int stride = COLUMNS / 2; stride > 1; stride /= 2) {
    if (column < stride) partial[column] = fmaxf(partial[column], partial[column + stride]);
    __syncthreads();
  }
  float top = partial[0];
  float weight = expf(scores[i] - top);
  __syncthreads();

  partial[column] = weight;
  __syncthreads();
  float total = 0;
  for (int other = 0; other < COLUMNS; other++) total += partial[other];
  shares[i] = weight / total;
}

int main() {
  static float scores[ROWS][COLUMNS], shares[ROWS][COLUMNS];
  for (int row = 0; row < ROWS; row++)
    for (int column = 0; column < COLUMNS; column++) scores[row][column] = (row + column) % 16 * 0.25f;
  scores[4][30] = scores[11][77] = 120;

  float *in, *out;
  if (hipMalloc(&in, sizeof scores) != hipSuccess || hipMalloc(&out, sizeof shares) != hipSuccess) return 2;
  (void)hipMemcpy(in, scores, sizeof scores, hipMemcpyHostToDevice);
  softmax<<<ROWS, COLUMNS>>>(in, out);
  (void)hipMemcpy(shares, out, sizeof shares, hipMemcpyDeviceToHost);

  float sum = 0;
  for (auto &row : shares)
    for (float share : row) sum += share;
  std::printf("the mean row adds up to %.3f\n", sum / ROWS);
  return std::isnan(sum);
}
