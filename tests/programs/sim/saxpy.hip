// The simplest kernel, with a last work-group that is partly idle.
#include "check.h"

__global__ void saxpy(float a, const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = fmaf(a, x[i], y[i]);
}

int main() {
    const int n = 10007;
    Array<float> x(n, noise), y(n + 1, [](int i) { return noise(i + n); });
    saxpy<<<(n + 255) / 256, 256>>>(2.5f, x.device, y.device, n);
    y.download();
    for (int i = 0; i < n; i++) EXPECT(y[i] == fmaf(2.5f, x[i], noise(i + n)), "y[%d] = %g", i, y[i]);
    EXPECT(y[n] == noise(2 * n), "the element after the end changed");
    return report();
}
