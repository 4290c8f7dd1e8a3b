// A finding in a kernel, one in the host's own code, and one in a call of the runtime.
#include <hip/hip_runtime.h>
#include <stdio.h>

__global__ void shift(int *out) {
    __shared__ int row[32];
    row[threadIdx.x] = threadIdx.x;
    int own = threadIdx.x;
    int index = own + 1; // @index
    out[own] = row[index]; // @load
}

int main() {
    int *out;
    (void)hipHostMalloc(&out, 32 * sizeof *out); // @allocate
    shift<<<1, 32>>>(out); // @launch
    int early = out[3]; // @early
    (void)hipHostFree(out);
    (void)hipHostFree(out); // @again
    printf("early %d\n", early);
}
