// A matrix product through tiles of shared memory, with sizes that the tiles do not divide.
#include "check.h"

template <class T> __global__ void multiply(const T *a, const T *b, T *c, int rows, int inner, int columns) {
    __shared__ T tile_a[16][16], tile_b[16][17];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    T sum = 0;
    for (int start = 0; start < inner; start += 16) {
        tile_a[y][x] = row < rows && start + x < inner ? a[row * inner + start + x] : 0;
        tile_b[y][x] = column < columns && start + y < inner ? b[(start + y) * columns + column] : 0;
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += tile_a[y][k] * tile_b[k][x];
        __syncthreads();
    }
    if (row < rows && column < columns) c[row * columns + column] = sum;
}

template <class T> void test() {
    const int rows = 50, inner = 70, columns = 37;
    auto small = [](int i) { return (T)((int)(scramble(i) % 17) - 8); };
    Array<T> a(rows * inner, small), b(inner * columns, small), c(rows * columns);
    multiply<<<dim3(3, 4), dim3(16, 16)>>>(a.device, b.device, c.device, rows, inner, columns);
    c.download();
    for (int i = 0; i < rows * columns; i++) {
        T wanted = 0;
        for (int k = 0; k < inner; k++) wanted += a[i / columns * inner + k] * b[k * columns + i % columns];
        EXPECT(c[i] == wanted, "element %d is %g, not %g", i, (double)c[i], (double)wanted);
    }
}

int main() {
    test<float>();
    test<double>();
    test<int>();
    return report();
}
