// Matrix instructions where the architecture has them, with the layouts that AMD documents.
#include "check.h"

typedef float Float4 __attribute__((ext_vector_type(4)));
typedef float Float8 __attribute__((ext_vector_type(8)));
typedef float Float16 __attribute__((ext_vector_type(16)));
typedef double Double4 __attribute__((ext_vector_type(4)));
typedef int Int4 __attribute__((ext_vector_type(4)));
typedef _Float16 Half4 __attribute__((ext_vector_type(4)));
typedef _Float16 Half8 __attribute__((ext_vector_type(8)));
typedef _Float16 Half16 __attribute__((ext_vector_type(16)));

BOTH int a_at(int row, int k) { return (int)(scramble(row * 64 + k) % 15) - 7; }
BOTH int b_at(int k, int column) { return (int)(scramble(9999 + k * 64 + column) % 15) - 7; }

BOTH int product(int row, int column, int steps) {
    int sum = 1;
    for (int k = 0; k < steps; k++) sum += a_at(row, k) * b_at(k, column);
    return sum;
}

// Each lane counts the elements of its own that are wrong.
__global__ void __launch_bounds__(64) multiply(int *wrong) {
    int lane = threadIdx.x, errors = 0, low = lane % 16, group = lane / 16;
#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
    Float16 large = __builtin_amdgcn_mfma_f32_32x32x2f32(a_at(lane % 32, lane / 32), b_at(lane / 32, lane % 32), Float16(1), 0, 0, 0);
    for (int i = 0; i < 16; i++) errors += large[i] != product(i / 4 * 8 + lane / 32 * 4 + i % 4, lane % 32, 2);

    Half4 a, b;
    for (int k = 0; k < 4; k++) a[k] = a_at(low, 4 * group + k), b[k] = b_at(4 * group + k, low);
    Float4 halves = __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, Float4(1), 0, 0, 0);
    for (int i = 0; i < 4; i++) errors += halves[i] != product(4 * group + i, low, 16);

    Float4 blocks = __builtin_amdgcn_mfma_f32_4x4x1f32(a_at(lane, 0), b_at(0, lane), Float4(1), 0, 0, 0);
    for (int i = 0; i < 4; i++) errors += blocks[i] != product(lane / 4 * 4 + i, lane, 1);
#endif
#if defined(__gfx908__) || defined(__gfx90a__)
    unsigned packed_a = 0, packed_b = 0;
    for (int k = 0; k < 4; k++) packed_a |= (a_at(low, 4 * group + k) & 255) << 8 * k, packed_b |= (b_at(4 * group + k, low) & 255) << 8 * k;
    Int4 integers = __builtin_amdgcn_mfma_i32_16x16x16i8(packed_a, packed_b, Int4(1), 0, 0, 0);
    for (int i = 0; i < 4; i++) errors += integers[i] != product(4 * group + i, low, 16);
#endif
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
    Double4 doubles = __builtin_amdgcn_mfma_f64_16x16x4f64(a_at(low, group), b_at(group, low), Double4(1), 0, 0, 0);
    for (int i = 0; i < 4; i++) errors += doubles[i] != product(4 * i + group, low, 4);
#endif
#if defined(__gfx1100__) && __has_builtin(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32)
    Half16 a, b;
    for (int k = 0; k < 16; k++) a[k] = a_at(low, k), b[k] = b_at(k, low);
    Float8 sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, Float8(1));
    for (int i = 0; i < 8; i++) errors += sums[i] != product(2 * i + group % 2, low, 16);
#endif
#if defined(__gfx1201__)
    Half8 a, b;
    for (int k = 0; k < 8; k++) a[k] = a_at(low, group % 2 * 8 + k), b[k] = b_at(group % 2 * 8 + k, low);
    Float8 sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, Float8(1));
    for (int i = 0; i < 8; i++) errors += sums[i] != product(group % 2 * 8 + i, low, 16);
#endif
    wrong[lane] = errors;
}

int main() {
    Array<int> wrong(64, [](int) { return -1; });
    multiply<<<1, 64>>>(wrong.device);
    wrong.download();
    for (int lane = 0; lane < 64; lane++) EXPECT(wrong[lane] == 0, "lane %d has %d wrong elements", lane, wrong[lane]);
    return report();
}
