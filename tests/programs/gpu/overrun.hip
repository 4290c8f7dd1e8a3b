// Reads a little past the end of a large block.
#include <hip/hip_runtime.h>

__global__ void fetch(const int *large, int *small, long index) {
    small[0] = large[index];
}

int main() {
    int *small, *large;
    (void)hipMalloc(&small, sizeof(int));
    (void)hipMalloc(&large, sizeof(int) << 20);
    fetch<<<1, 1>>>(large, small, (1 << 20) + 2048);
    return hipDeviceSynchronize();
}
