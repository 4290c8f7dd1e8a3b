// Floating-point division is correctly rounded, over the whole range and for special values.
#include "check.h"

BOTH float any_float(int i) {
    const uint32_t edges[] = {0, 1u << 31, 0x7f800000, 0xff800000, 0x7fc00000, 1, 0x007fffff, 0x7f7fffff, 0x3f800000};
    return bits_as<float>(scramble(i) % 8 == 0 ? edges[scramble(~i) % 9] : scramble(~i));
}

BOTH double any_double(int i) {
    const uint64_t edges[] = {0, 1ull << 63, 0x7ffull << 52, 0xfffull << 51, 1, (1ull << 52) - 1, (0x7ffull << 52) - 1};
    return bits_as<double>(scramble(i) % 8 == 0 ? edges[scramble(~i) % 7] : scramble64(i));
}

int main() {
    SAME(60000, , any_float(2 * i) / any_float(2 * i + 1));
    SAME(60000, , any_double(2 * i) / any_double(2 * i + 1));
    SAME(20000, , noise(i) * 0x1p-100f / (noise(~i) * 0x1p30f));
    SAME(20000, , bits_as<double>(scramble64(i) >> 11) / (1 + (double)scramble(i) / 1e9));
    SAME(20000, , sqrt(any_double(i)));
    SAME(5000, , fmodf(any_float(2 * i), any_float(2 * i + 1)));
    return report();
}
