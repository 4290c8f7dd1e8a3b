// Half precision, single and packed, against a conversion written out on the host.
#include "check.h"

typedef _Float16 Pair __attribute__((ext_vector_type(2)));

double widen(uint16_t h) {
    int exponent = h >> 10 & 31, mantissa = h & 1023;
    double size = exponent == 31 ? (mantissa ? NAN : INFINITY) : ldexp(mantissa + (exponent ? 1024 : 0), (exponent ? exponent : 1) - 25);
    return h >> 15 ? -size : size;
}

double to_half(double x) {
    int exponent;
    frexp(x, &exponent);
    double step = ldexp(1, (exponent < -13 ? -13 : exponent) - 11), rounded = isfinite(x) ? rint(x / step) * step : x;
    return fabs(rounded) > 65504 ? copysign(INFINITY, x) : rounded;
}

const int RESULTS = 12;

__global__ void compute(const _Float16 *in, const float *singles, _Float16 *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    _Float16 a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];
    Pair sum = Pair{a, b} + Pair{c, -a}, product = Pair{b, c} * Pair{c, a};
    _Float16 results[RESULTS] = {a + b, a - c, a * b, (_Float16)__builtin_fmaf16(a, b, c), (_Float16)singles[i], a < b ? a : c,
                                 sum.x, sum.y, product.x, product.y, (_Float16)__builtin_floorf16(a), (_Float16)(short)(i * 37)};
    for (int k = 0; k < RESULTS; k++) out[i * RESULTS + k] = results[k];
}

int main() {
    const int n = 4096;
    Array<uint16_t> in(3 * n, scramble), out(RESULTS * n);
    Array<float> singles(n, [](int i) { return ldexpf(noise(i), i % 46 - 27); });
    compute<<<n / 64, 64>>>((_Float16 *)in.device, singles.device, (_Float16 *)out.device);
    out.download();
    for (int i = 0; i < n; i++) {
        double a = widen(in[3 * i]), b = widen(in[3 * i + 1]), c = widen(in[3 * i + 2]);
        double exact[RESULTS] = {a + b, a - c, a * b, a * b + c, singles[i], a < b ? a : c,
                                 a + c, b - a, b * c, c * a, floor(a), (double)(short)(i * 37)};
        for (int k = 0; k < RESULTS; k++) {
            double got = widen(out[i * RESULTS + k]);
            EXPECT(identical(got, to_half(exact[k])), "result %d of %g, %g, %g is %g, not %g", k, a, b, c, got, to_half(exact[k]));
        }
    }
    return report();
}
