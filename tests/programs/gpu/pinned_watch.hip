// The GPU writes the host's own memory, which the runtime pins at another address.
#include <cstdio>
#include <cstdlib>
#include <hip/hip_runtime.h>

__global__ void poke(char *bytes) { bytes[100] = 9; }

int main() {
    size_t size = (1 << 20) + 1;
    char *on_device, *seen_by_device;
    char *copied = (char *)calloc(size, 1), *registered = (char *)calloc(size, 1);
    hipMalloc(&on_device, size);  // @allocated
    hipMemset(on_device, 7, size);
    hipMemcpy(copied, on_device, size, hipMemcpyDeviceToHost);
    hipHostRegister(registered, size, 0);
    hipHostGetDevicePointer((void **)&seen_by_device, registered, 0);
    poke<<<1, 1>>>(seen_by_device);
    hipDeviceSynchronize();
    std::printf("%d and %d\n", copied[100], registered[100]);
}
