// Heat spreading through a cube, on three-dimensional work-groups.
#include "check.h"

const int X = 21, Y = 10, Z = 7;

BOTH float relax(const float *in, int x, int y, int z) {
    auto at = [&](int x, int y, int z) { return x < 0 || y < 0 || z < 0 || x >= X || y >= Y || z >= Z ? 0 : in[(z * Y + y) * X + x]; };
    return (at(x - 1, y, z) + at(x + 1, y, z) + at(x, y - 1, z) + at(x, y + 1, z) + at(x, y, z - 1) + at(x, y, z + 1)) / 6;
}

__global__ void step(const float *in, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < X && y < Y && z < Z) out[(z * Y + y) * X + x] = relax(in, x, y, z);
}

int main() {
    Array<float> even(X * Y * Z, noise), odd(X * Y * Z);
    static float wanted[2][X * Y * Z];
    memcpy(wanted[0], even.host, sizeof wanted[0]);
    for (int round = 0; round < 4; round++) {
        step<<<dim3(3, 4, 2), dim3(7, 3, 5)>>>(round % 2 ? odd.device : even.device, round % 2 ? even.device : odd.device);
        for (int i = 0; i < X * Y * Z; i++) wanted[1 - round % 2][i] = relax(wanted[round % 2], i % X, i / X % Y, i / X / Y);
    }
    even.download();
    for (int i = 0; i < X * Y * Z; i++) EXPECT(even[i] == wanted[0][i], "cell %d is %a, not %a", i, even[i], wanted[0][i]);
    return report();
}
