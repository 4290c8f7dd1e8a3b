// DPP, swizzles and the forward permutation, as wave-level libraries use them.
#include "check.h"

const int MOVES = 9;

__global__ void move(int *out) {
    int t = threadIdx.x, v = 100 + t, sum = v;
    sum += __builtin_amdgcn_update_dpp(0, sum, 0x111, 0xf, 0xf, true);
    sum += __builtin_amdgcn_update_dpp(0, sum, 0x112, 0xf, 0xf, true);
    sum += __builtin_amdgcn_update_dpp(0, sum, 0x114, 0xf, 0xe, false);
    sum += __builtin_amdgcn_update_dpp(0, sum, 0x118, 0xf, 0xc, false);
    int moved[MOVES] = {sum,
                        __builtin_amdgcn_update_dpp(-1, v, 0x1b, 0xf, 0xf, false),
                        __builtin_amdgcn_update_dpp(-1, v, 0x103, 0x1, 0xf, false),
                        __builtin_amdgcn_update_dpp(-1, v, 0x125, 0xf, 0xf, false),
                        __builtin_amdgcn_update_dpp(-1, v, 0x140, 0xf, 0x5, false),
                        __builtin_amdgcn_ds_swizzle(v, 0x041f),
                        __builtin_amdgcn_ds_swizzle(v, 0x8000 | 0xb1),
                        __builtin_amdgcn_ds_permute(4 * ((t + 3) % 32), v),
                        __builtin_amdgcn_readlane(v, 17)};
    for (int k = 0; k < MOVES; k++) out[t * MOVES + k] = moved[k];
}

int main() {
    Array<int> out(32 * MOVES);
    move<<<1, 32>>>(out.device);
    out.download();
    for (int t = 0; t < 32; t++) {
        int row = t & 16, column = t & 15;
        int wanted[MOVES] = {(column + 1) * (200 + row + t) / 2, 100 + (t ^ 3), t < 13 ? 103 + t : -1, 100 + row + (column + 11) % 16,
                             t & 4 ? -1 : 100 + (t ^ 15), 100 + (t ^ 1), 100 + (t ^ 1), 100 + (t + 29) % 32, 117};
        for (int k = 0; k < MOVES; k++) EXPECT(out[t * MOVES + k] == wanted[k], "move %d gave lane %d %d, not %d", k, t, out[t * MOVES + k], wanted[k]);
    }
    return report();
}
