// Calls that recurse, to a depth that differs from lane to lane.
#include "check.h"

__attribute__((noinline)) BOTH int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

BOTH bool is_odd(unsigned n);
__attribute__((noinline)) BOTH bool is_even(unsigned n) { return n == 0 || is_odd(n - 1); }
__attribute__((noinline)) BOTH bool is_odd(unsigned n) { return n != 0 && is_even(n - 1); }

// Each level hands a pointer to its own stack to the next.
__attribute__((noinline)) BOTH long nest(const int *outer, int depth) {
    int mine[3] = {outer[2] + depth, outer[0] * 3, outer[1] ^ depth};
    return depth == 0 ? mine[0] : nest(mine, depth - 1) + mine[depth % 3];
}

BOTH long start_nest(int i) {
    int first[3] = {i, 1, 2};
    return nest(first, i % 7);
}

int main() {
    SAME(130, , fibonacci(i % 9));
    SAME(130, , is_even(i % 8));
    SAME(130, , start_nest(i));
    return report();
}
