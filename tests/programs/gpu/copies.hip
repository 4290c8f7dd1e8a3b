// Names that have several copies, or are reached through a pointer. Link with copies-other.hip.
#include <hip/hip_runtime.h>
#include <stdio.h>
#define FILE_NUMBER 20
#include "copies.h"

__managed__ int total = 5;
__device__ int counter;
template <class T> __device__ T scale = T(4);
static const int table[3] = {7, 8, 9};
void other(float *out);

__device__ void count(int amount) { counter += amount; }

__global__ void mine(float *out, int amount) {
  total += 1;
  count(amount);
  scale<float> = 2.5f;
  *out = gain + scale<int> + unseen_by_host++; // @kernel
#ifdef __HIP__ // nvcc lets no kernel use the host's constants.
  *out += table[amount % 3];
#endif
}

int main() {
  int devices = 0, counts[2] = {table[devices]};
  (void)hipGetDeviceCount(&devices); // @start
  // The last GPU loads its code first.
  for (int device = devices - 1; device >= 0; device--) {
    float *out, value = 2 + device;
    (void)hipSetDevice(device);
    (void)hipMalloc(&out, sizeof *out);
    other(out);
    (void)hipDeviceSynchronize();
    (void)hipMemcpyToSymbol(HIP_SYMBOL(gain), &value, sizeof value);
    mine<<<1, 1>>>(out, 30 + device);
    (void)hipDeviceSynchronize();
  }
  for (int device = 0; device < devices; device++) {
    (void)hipSetDevice(device);
    (void)hipSetDevice(99);
    int error = hipGetLastError(); // @each
    (void)hipMemcpyFromSymbol(&counts[device], HIP_SYMBOL(counter), sizeof(int));
    printf("device %d: counter %d, error %d\n", device, counts[device], error);
  }
  printf("total %d\n", total); // @end
}
