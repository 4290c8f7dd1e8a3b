#include <hip/hip_runtime.h>
#define FILE_NUMBER 10
#include "copies.h"

__global__ void theirs(float *out) {
  *out = gain + unseen_by_host++;
}

void other(float *out) {
  float value = 1;
  (void)hipMemcpyToSymbol(HIP_SYMBOL(gain), &value, sizeof value);
  theirs<<<1, 1>>>(out);
}
