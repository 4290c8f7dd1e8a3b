// Calls of every shape that the unwinder has to follow. It needs no HIP headers.
#define DEVICE __attribute__((device, noinline))

DEVICE int leaf(int x) { return x * 3 + 1; }

DEVICE int with_array(int x) {
  volatile int cells[40];
  for (int i = 0; i < 3; i++) cells[i + x % 7] = leaf(i + x);
  return cells[x % 7 + 1];
}

DEVICE int aligned(int x) {
  alignas(128) volatile int cells[4] = {x, 2, 3, 4};
  return leaf(cells[0]) + cells[x & 3];
}

DEVICE int huge(int x) {
  volatile int cells[3000];
  cells[x] = x;
  return leaf(cells[x]) + 1;
}

DEVICE int recurse(int depth, int x) {
  if (depth == 0) return aligned(x);
  if (x & depth) return recurse(depth - 1, x) + with_array(x);
  return recurse(depth - 1, x + 1) * 5;
}

// Many values live across calls, so it uses the registers in which its callers keep their return addresses.
DEVICE int crowded(int x) {
  int a = leaf(x), b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d), f = leaf(e), g = 0;
  for (int i = 0; i < x % 3; i++) {
    if ((x + i) & 2) g += leaf(g + a); else g -= with_array(x);
  }
  return a + b * c - d * e + f * g;
}

DEVICE int tail(int x) { return crowded(x + 1); }

DEVICE int divergent(int x) {
  int result = x;
  if (x > 4) result += tail(x) + 2;
  return result;
}

DEVICE int through_pointer(int (*function)(int), int x) { return function(x) + 1; }

extern "C" __attribute__((global)) void kernel(int *out) {
  int lane = __builtin_amdgcn_workitem_id_x();
  out[lane] = recurse(2, lane) + divergent(lane) + huge(lane) + through_pointer(out[99] ? leaf : aligned, lane);
}
