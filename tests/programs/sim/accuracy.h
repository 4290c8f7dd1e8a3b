// Compares the device's math library with the host's, which is given more precision.
#pragma once
#include "check.h"

template <class T, class Device, class Host>
void expect_close(const char *name, double low, double high, double ulps, Device device, Host host) {
    const int count = 500;
    // Half the arguments are spread evenly, and half crowd towards the middle of the range.
    Array<T> in(count + 1, [&](int i) { return (T)((low + high) / 2 + (high - low) / 2 * pow(noise(i), i % 2 ? 1 : 7)); });
    Array<T> out(count);
    const T *x = in.device;
    tabulate<<<4, 128>>>([=] __device__(int i) { return (T)device(x[i], x[i + 1]); }, out.device, count);
    out.download();
    for (int i = 0; i < count; i++) {
        long double wanted = host(in[i], in[i + 1]);
        long double ulp = fmaxl(fabsl(wanted), sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022) * (sizeof(T) == 4 ? 0x1p-23 : 0x1p-52);
        EXPECT(identical(out[i], (T)wanted) || fabsl(out[i] - wanted) <= ulps * ulp, "%s(%a, %a) = %a, not %La", name,
               (double)in[i], (double)in[i + 1], (double)out[i], wanted);
    }
}

#define CLOSE(T, low, high, ulps, device, host) \
    expect_close<T>(#device, low, high, ulps, [] __device__(T x, T y) { return device; }, [](long double x, long double y) { return host; })

// The functions that both precisions have. `f` is the suffix of their names.
#define COMMON_FUNCTIONS(T, f, huge)                                  \
    CLOSE(T, -10, 10, 2, sin##f(x), sinl(x));                         \
    CLOSE(T, -huge, huge, 2, cos##f(x), cosl(x));                     \
    CLOSE(T, -1e6, 1e6, 3, tan##f(x), tanl(x));                       \
    CLOSE(T, -1.1, 1.1, 2, asin##f(x), asinl(x));                     \
    CLOSE(T, -1, 1, 2, acos##f(x), acosl(x));                         \
    CLOSE(T, -9, 9, 3, atan2##f(x, y), atan2l(x, y));                 \
    CLOSE(T, -110, 110, 2, exp##f(x), expl(x));                       \
    CLOSE(T, -160, 160, 2, exp2##f(x), exp2l(x));                     \
    CLOSE(T, -3, 3, 2, expm1##f(x), expm1l(x));                       \
    CLOSE(T, -100, 100, 2, log##f(x), logl(x));                       \
    CLOSE(T, 0, 2, 2, log2##f(x), log2l(x));                          \
    CLOSE(T, 0, huge, 2, log10##f(x), log10l(x));                     \
    CLOSE(T, -1, 1, 2, log1p##f(x), log1pl(x));                       \
    CLOSE(T, -30, 30, 2, pow##f(fabs##f(x), y), powl(fabsl(x), y));   \
    CLOSE(T, -huge, huge, 1, sqrt##f(x), sqrtl(x));                   \
    CLOSE(T, 0, 100, 2, rsqrt##f(x), 1 / sqrtl(x));                   \
    CLOSE(T, -huge, huge, 2, cbrt##f(x), cbrtl(x));                   \
    CLOSE(T, -huge, huge, 2, hypot##f(x, y), hypotl(x, y));           \
    CLOSE(T, -20, 20, 2, sinh##f(x), sinhl(x));                       \
    CLOSE(T, -20, 20, 2, tanh##f(x), tanhl(x));                       \
    CLOSE(T, -20, 20, 2, asinh##f(x), asinhl(x));                     \
    CLOSE(T, -4, 4, 3, erf##f(x), erfl(x));                           \
    CLOSE(T, -4, 4, 6, erfc##f(x), erfcl(x));                         \
    CLOSE(T, 0.1, 30, 10, tgamma##f(x), tgammal(x));                  \
    CLOSE(T, 3, 100, 4, lgamma##f(x), lgammal(x));                    \
    CLOSE(T, -1e5, 1e5, 0, remainder##f(x, y), remainderl(x, y))
