// Integer arithmetic of every width, 64-bit division included.
#include "check.h"

template <class T> BOTH T operand(int i) {
    const uint64_t edges[] = {0, 1, 2, ~0ull, ~1ull, 1ull << (8 * sizeof(T) - 1), (1ull << (8 * sizeof(T) - 1)) - 1};
    uint32_t r = scramble(i);
    return r % 5 == 0 ? (T)edges[r / 5 % 7] : (T)((int64_t)scramble64(i) >> (r >> 8) % 64);
}

template <class T> BOTH uint64_t mix(int i) {
    T a = operand<T>(2 * i), b = operand<T>(2 * i + 1);
    T divisor = b == 0 || b == (T)-1 ? 3 : b;
    unsigned by = (unsigned)b % (8 * sizeof(T));
    T sum, product;
    bool overflows = __builtin_add_overflow(a, b, &sum) != __builtin_mul_overflow(a, b, &product);
    T results[] = {sum, product, (T)(a / divisor), (T)(a % divisor), (T)(a / 7), (T)(a % 1000), (T)(a >> by),
                   (T)((uint64_t)a << by), a < b ? a : b, a > b ? a : b, (T)(a <= b), (T)((uint64_t)a - (uint64_t)b), overflows};
    uint64_t hash = 0;
    for (T result : results) hash = hash * 1000003 + (uint64_t)result;
    return hash;
}

int main() {
    SAME(2000, , mix<int8_t>(i) + 3 * mix<uint8_t>(i));
    SAME(2000, , mix<int16_t>(i) + 3 * mix<uint16_t>(i));
    SAME(2000, , mix<int32_t>(i) + 3 * mix<uint32_t>(i));
    SAME(2000, , mix<int64_t>(i));
    SAME(2000, , mix<uint64_t>(i));
    SAME(2000, , (uint64_t)((unsigned __int128)scramble64(i) * scramble64(~i) >> 64));
    return report();
}
