// Rounding and denormals follow the mode register.
#include "check.h"

// The hardware register's number, and the first bit and the width of a field.
#define MODE_FIELD(low, width) (1 | (low) << 6 | ((width) - 1) << 11)

// Volatile accesses keep the arithmetic between the changes of mode.
__global__ void in_mode(int mode, const volatile float *in, volatile float *singles, volatile double *doubles) {
    __builtin_amdgcn_s_setreg(MODE_FIELD(0, 8), __builtin_amdgcn_readfirstlane(mode));
    singles[0] = in[0] + in[1];
    singles[1] = -in[0] - in[1] * 3;
    singles[2] = in[2] * in[3];
    // The compiler would reset the rounding of doubles before arithmetic of its own.
    double sum;
    asm volatile("s_setreg_b32 hwreg(HW_REG_MODE, 0, 8), %3\n s_nop 2\n v_add_f64 %0, %1, %2"
                 : "=v"(sum)
                 : "v"((double)in[0]), "v"((double)in[2]), "s"(__builtin_amdgcn_readfirstlane(mode)));
    doubles[0] = sum;
    __builtin_amdgcn_s_setreg(MODE_FIELD(0, 8), 0xf0);
}

int main() {
    const float values[] = {1, 0x1p-25f, 0x1p-100f, 0x1p-30f}, above = 1 + 0x1p-23f;
    Array<float> in(4, [&](int i) { return values[i]; }), singles(3);
    Array<double> doubles(1);
    struct {
        int mode;
        float sum, difference, product;
        double wide;
    } cases[] = {
        {0xf0, 1, -above, 0x1p-130f, 1},           // to nearest
        {0xf1, above, -1, 0x1p-130f, 1},           // singles upwards
        {0xf6, 1, -above, 0x1p-130f, 1 + 0x1p-52}, // singles downwards, doubles upwards
        {0xff, 1, -1, 0x1p-130f, 1},               // towards zero
        {0xc0, 1, -above, 0, 1},                   // single denormals flushed
    };
    for (auto wanted : cases) {
        in_mode<<<1, 1>>>(wanted.mode, in.device, singles.device, doubles.device);
        singles.download();
        doubles.download();
        EXPECT(singles[0] == wanted.sum && singles[1] == wanted.difference && singles[2] == wanted.product && doubles[0] == wanted.wide,
               "mode %#x gave %a, %a, %a, %a", wanted.mode, singles[0], singles[1], singles[2], doubles[0]);
    }
    return report();
}
