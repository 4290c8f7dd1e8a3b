// Kernels that work on pinned, registered and managed memory.
#include "check.h"

__global__ void triple(int *data, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        data[i] *= 3;
        atomicAdd(&data[n], 1);
    }
}

__managed__ int tally;

__global__ void count() { atomicAdd(&tally, 1); }

void test(const char *kind, int *host, int *device, int n) {
    for (int i = 0; i <= n; i++) host[i] = i;
    triple<<<(n + 63) / 64, 64>>>(device, n);
    HIP(hipDeviceSynchronize());
    for (int i = 0; i < n; i++) EXPECT(host[i] == 3 * i, "%s element %d is %d", kind, i, host[i]);
    EXPECT(host[n] == 2 * n, "%s counter is %d", kind, host[n]);
}

int main() {
    const int n = 3000, bytes = (n + 1) * sizeof(int);
    int *pinned, *managed, *registered = (int *)malloc(bytes), *mapped;
    HIP(hipHostMalloc(&pinned, bytes));
    test("pinned", pinned, pinned, n);
    HIP(hipMallocManaged(&managed, bytes));
    test("managed", managed, managed, n);
    HIP(hipHostRegister(registered, bytes, hipHostRegisterMapped));
    HIP(hipHostGetDevicePointer((void **)&mapped, registered, 0));
    test("registered", registered, mapped, n);
    tally = 5;
    count<<<2, 64>>>();
    HIP(hipDeviceSynchronize());
    EXPECT(tally == 133, "the managed variable is %d", tally);
    HIP(hipHostUnregister(registered));
    HIP(hipHostFree(pinned));
    HIP(hipFree(managed));
    free(registered);
    return report();
}
