// A fill and a copy that the device would do directly if nothing watched them.
#include <hip/hip_runtime.h>
#include <stdio.h>

__global__ void nothing() {}

int main() {
    const size_t size = 2 << 20;
    unsigned char *first, *second, last;
    (void)hipMalloc(&first, size);
    (void)hipMalloc(&second, size);
    (void)hipMemset(first, 7, size); // @allocated
    (void)hipMemcpy(second, first, size, hipMemcpyDeviceToDevice);
    (void)hipMemcpy(&last, second + size - 1, 1, hipMemcpyDeviceToHost);
    printf("the last is %d\n", last);
}
