// Bit counting, bit fields and the integer intrinsics.
#include "check.h"

#ifdef __HIP_DEVICE_COMPILE__
#define EITHER(device, host) (device)
#else
#define EITHER(device, host) (host)
#endif

struct Fields {
    int a : 5;
    unsigned b : 11;
    int c : 13;
    unsigned long long d : 35;
};

#define XY uint32_t x = scramble(i) >> i % 32; uint32_t y = scramble(~i); uint64_t z = scramble64(i) >> i % 64

BOTH uint32_t pick_bytes(uint32_t x, uint32_t y, uint32_t selector) {
    uint32_t result = 0;
    for (int k = 0; k < 4; k++) result |= (((uint64_t)y << 32 | x) >> (selector >> 4 * k & 7) * 8 & 255) << 8 * k;
    return result;
}

int main() {
    SAME(512, XY, __builtin_popcount(x) + 64 * __builtin_popcountll(z));
    SAME(512, XY, (x ? __builtin_clz(x) + 32 * __builtin_ctz(x) : -1) + 1024 * (z ? __builtin_clzll(z) + 64 * __builtin_ctzll(z) : -1));
    SAME(512, XY, __builtin_bitreverse32(x) ^ __builtin_bitreverse64(z) ^ __builtin_bswap32(y));
    SAME(512, XY, __builtin_rotateleft32(y, x) + __builtin_rotateright64(z, y));
    SAME(512, XY, (x & y | ~x & (uint32_t)z) + (x >> 7 & 0x3ff) + ((int)(y << 9) >> 20));
    SAME(512, XY; Fields f = bits_as<Fields>(z); f.b += x; f.c -= f.a, f.a + f.b * 3 + f.c * 5 + (uint64_t)f.d);
    SAME(512, XY, EITHER(__byte_perm(x, y, z & 0x7777), pick_bytes(x, y, z)));
    SAME(512, XY, EITHER(__mul24(x, y), (int)((int64_t)((int)(x << 8) >> 8) * ((int)(y << 8) >> 8))));
    SAME(512, XY, EITHER(__mulhi(x, y), (int)((int64_t)(int)x * (int)y >> 32)));
    SAME(512, XY, (x > y ? x - y : 0) ^ (x + y < x ? ~0u : x + y) ^ ((x > y ? x - y : y - x) + (uint32_t)z));
    return report();
}
