// A kernel so short that any wave which is let run has ended.
#include <hip/hip_runtime.h>
#include <cstdio>

__global__ void mark(int *marks) { marks[blockIdx.x * blockDim.x + threadIdx.x] = 1; }

int main() {
  int *marks, copy[256], sum = 0;
  (void)hipMalloc(&marks, sizeof copy);
  mark<<<2, 128>>>(marks);
  (void)hipMemcpy(copy, marks, sizeof copy, hipMemcpyDeviceToHost);
  for (int mark : copy) sum += mark;
  printf("%d marks\n", sum);
}
