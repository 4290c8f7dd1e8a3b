// Arithmetic exceptions, the halt bit and an address that no card can reach.
#include <hip/hip_runtime.h>
#include <stdio.h>

__global__ void probe(float *out, float zero, char mode) {
    float quotient = 1 / zero; // @divide
    if (mode == 'h') asm volatile("s_sethalt 1"); // @halt
    if (mode == 'b') out = (float *)0x00ff000000000000;
    *out = quotient; // @store
}

int main(int, char **argv) {
    float *out, result = 0;
    (void)hipMalloc(&out, sizeof result);
    probe<<<1, 1>>>(out, 0, argv[1][0]);
    (void)hipMemcpy(&result, out, sizeof result, hipMemcpyDeviceToHost);
    printf("result %g\n", result);
}
