// Templates whose arguments are addresses.
#include <cstdio>

int base = 3;
int twice(int n) { return 2 * n; }

template <class T, int *Pointer, int (*Function)(int)> struct Bound {
  T own;
  int sum() {
    return Function(own + *Pointer); // @sum
  }
};

template <int *Pointer> int read() {
  return *Pointer; // @read
}

int main() {
  Bound<int, &base, twice> bound{4};
  int sum = bound.sum();
  std::printf("%d %d\n", sum, read<&base>());
}
