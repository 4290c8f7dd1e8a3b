// Arrays of a work-item's own, indexed at run time: in registers when small, in scratch when large.
#include "check.h"

template <class T, int N> BOTH int64_t insertion_sort(int seed) {
    T items[N];
    for (int i = 0; i < N; i++) {
        T item = scramble(seed * N + i);
        int at = i;
        for (; at > 0 && items[at - 1] > item; at--) items[at] = items[at - 1];
        items[at] = item;
    }
    return (int64_t)items[seed % N] - items[N / 2];
}

typedef int Sixteen __attribute__((ext_vector_type(16)));

BOTH int shuffle_vector(int seed) {
    Sixteen v = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
    for (int round = 0; round < 9; round++) v[scramble(seed + round) % 16] += v[scramble(round) % 16];
    return v[seed % 16] + 100 * v[3];
}

int main() {
    SAME(200, , insertion_sort<int, 12>(i));
    SAME(200, , insertion_sort<int, 90>(i));
    SAME(200, , insertion_sort<signed char, 70>(i));
    SAME(200, , insertion_sort<uint16_t, 50>(i));
    SAME(200, , insertion_sort<int64_t, 40>(i));
    SAME(200, , shuffle_vector(i));
    return report();
}
