// Kernels that reach for what they cannot, a lock that one wave cannot pass, and a long queue.
#include <hip/hip_runtime.h>
#include <string>

struct Shape {
  __host__ __device__ virtual int sides() { return 3; }
};
struct Job { int *cells; long index; };
__device__ int lock;

__global__ void store(Job job) {
  job.cells[job.index] = 1; // @store
}

__global__ void ask(Shape *shape, int *out) { *out = shape->sides(); }

__global__ void tally(volatile int *total) {
  while (atomicCAS(&lock, 0, 1) != 0) {} // @lock
  *total += 1;
  atomicExch(&lock, 0);
}

int main(int, char **words) {
  std::string what = words[1];
  int on_stack = 0, *block;
  Shape shape, *copy;
  (void)hipMalloc(&block, 64);
  (void)hipMalloc(&copy, sizeof shape);
  (void)hipMemcpy(copy, &shape, sizeof shape, hipMemcpyHostToDevice);
  if (what == "stack") store<<<1, 1>>>({&on_stack, 0});
  if (what == "heap") store<<<1, 1>>>({new int, 0});
  if (what == "far") store<<<1, 1>>>({block, atol(words[2])});
  if (what == "virtual") ask<<<1, 1>>>(copy, block);
  if (what == "lock") tally<<<1, 64>>>(block);
  if (what == "many") store<<<1500, 256>>>({block, 0});
  return hipDeviceSynchronize();
}
