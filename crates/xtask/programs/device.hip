// Loads for the simulated device and its debugger. Times that should leave out start-up are printed from inside.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>

__global__ void nothing() {}

__global__ void crowd(int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = i;
}

// Each is a kernel of its own, and takes about 450 instructions a wave.
template <int N> __global__ void brief(int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, value = out[i];
#pragma unroll
  for (int k = 0; k < 100; k++) value = (value ^ value >> 3) * (N + 3) + k;
  out[i] = value;
}

template <int N> void launch_each(int *out, int waves) {
  brief<N><<<waves, 64>>>(out);
  launch_each<N - 1>(out, waves);
}

template <> void launch_each<0>(int *, int) {}

int main(int count, char **arguments) {
  std::string load = arguments[1];
  int *out;
  if (hipMalloc(&out, 4096 * 64 * sizeof(int)) != hipSuccess) return 1;
  nothing<<<1, 1>>>();
  (void)hipDeviceSynchronize();
  auto start = std::chrono::steady_clock::now();
  if (load == "launches") for (int i = 0; i < 10000; i++) nothing<<<1, 1>>>();
  if (load == "round-trips") for (int i = 0; i < 10000; i++) nothing<<<1, 1>>>(), (void)hipDeviceSynchronize();
  if (load == "crowd") crowd<<<count > 2 ? std::stoi(arguments[2]) / 4 : 1024, 256>>>(out);
  if (load == "short") launch_each<50>(out, std::stoi(arguments[2]));
  if (load == "idle") std::puts("idle"), std::fflush(stdout), sleep(60);
  (void)hipDeviceSynchronize();
  std::printf("seconds %f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
