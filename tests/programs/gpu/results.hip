// Pointers of four bytes, forced returns, and results that are cut up among registers.
#include <hip/hip_runtime.h>
#include <stdio.h>

typedef __attribute__((address_space(3))) int SharedInt;
typedef __attribute__((address_space(5))) int PrivateInt;
union Word { int whole; char bytes[4]; };
union Odd { char bytes[6]; short half; };
struct Four { Word words[4]; };
struct Tag {};
struct Tagged { int pair[2]; Tag tag; float single; double wide; };
struct Mixed { int first; Odd odd; long last; };
struct Built {
  char letter; double wide; int last;
  __device__ Built() : letter('x'), wide(0.5), last(9) {}
};

__device__ Four four() { return {{{1}, {2}, {3}, {4}}}; }
__device__ Tagged tagged() { return {{8, 16}, {}, 2.5f, 0.25}; }
__device__ Mixed mixed() { return {5, {"abcde"}, 6}; }
__device__ Built built() { return {}; }
__device__ int second(SharedInt *cells, int after) { return cells[1] + after; }

__device__ int price(int item) {
  if (item % 2)
    item += 10; // @odd
  return 1000 + item;
}

__global__ void results(int *out) {
  __shared__ int cells[2];
  cells[1] = 101;
  int value = 42, other = 43;
  PrivateInt *mine = (PrivateInt *)&value;
  int guard = 7;
  SharedInt *none = nullptr;
  SharedInt *common = (SharedInt *)cells;
  four(), tagged(), mixed(), built(); // @pointers
  int sum = price(threadIdx.x);
  sum += price(threadIdx.x);
  out[threadIdx.x] = sum + *mine * guard + second(common, 0); // @sum
}

int main() {
  int *out, got[4];
  (void)hipMalloc(&out, sizeof got);
  results<<<1, 4>>>(out);
  (void)hipMemcpy(got, out, sizeof got, hipMemcpyDeviceToHost);
  printf("got %d %d %d %d\n", got[0], got[1], got[2], got[3]);
}
