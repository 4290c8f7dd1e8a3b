// Conversions and roundings between integers, floats and doubles.
#include "check.h"

#define F float f = ldexpf(noise(i), i % 32) + (i % 3 ? 0 : 0.5f); double d = ldexp((double)(int64_t)scramble64(i), -1 - i % 70)

int main() {
    SAME(2000, F, (int)(f / 2) + (int64_t)f * 3 + (unsigned)fabsf(f) + (uint64_t)fabsf(f * 1024));
    SAME(2000, F, (int64_t)d + (uint64_t)fabs(d) * 3 + (int)(d / 0x1p32) + (unsigned)fabs(d / 0x1p31));
    SAME(2000, , (float)scramble(i) + (float)(int)scramble(~i) + (float)(uint8_t)(scramble(i) >> 8));
    SAME(2000, , (float)(scramble64(i) >> i % 64) - (float)((int64_t)scramble64(~i) >> i % 64));
    SAME(2000, , (double)(scramble64(i) >> i % 64) - (double)(int64_t)scramble64(~i) + (double)(int)scramble(i));
    SAME(2000, , (float)bits_as<double>(scramble64(i) >> 5 | 0x38ull << 56));
    SAME(2000, F, floorf(f) + 2 * ceilf(f) + 4 * truncf(f) + 8 * rintf(f) + 16 * roundf(f));
    SAME(2000, F, floor(d) + 2 * ceil(d) + 4 * trunc(d) + 8 * rint(d) + 16 * round(d));
    SAME(2000, F, ldexpf(f, i % 400 - 220));
    SAME(2000, F, ldexp(d, i * 2 - 1900));
    SAME(2000, int e; float m = frexpf(bits_as<float>(scramble(i) >> (2 + i % 30)), &e), m + e);
    SAME(2000, int e; double m = frexp(bits_as<double>(scramble64(i) >> (2 + i % 60)), &e), m + e);
    SAME(2000, F, fminf(f, i % 7 ? 1 : NAN) + fmax(d, i % 5 ? -1.0 : (double)NAN) + copysignf(2, f));
    return report();
}
