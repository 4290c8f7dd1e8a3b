// Launches kernels until its input closes, and a few more, then says whether every result was right.
#include <hip/hip_runtime.h>
#include <cstdio>
#include <poll.h>

constexpr int ITEMS = 256;
int starts;
__device__ int last_round;

__global__ void grow(int *totals, int round) {
  int item = blockIdx.x * blockDim.x + threadIdx.x;
  totals[item] += item; // @grow
  if (item == 0) last_round = round;
}

int main() {
  starts++;
  int *totals, copy[ITEMS], round = 0, wrong = 0;
  wrong |= hipMalloc(&totals, sizeof copy) || hipMemset(totals, 0, sizeof copy);
  pollfd input = {0, POLLIN};
  for (int left = 3; left > 0; left -= poll(&input, 1, 1) > 0) {
    grow<<<ITEMS / 64, 64>>>(totals, ++round);
    wrong |= hipMemcpy(copy, totals, sizeof copy, hipMemcpyDeviceToHost);
    for (int item = 0; item < ITEMS; item++) wrong |= copy[item] != item * round;
    if (round == 1) {
      puts("ready");
      fflush(stdout);
    }
  }
  printf("starts %d, signals 0, wrong %d\n", starts, wrong);
}
