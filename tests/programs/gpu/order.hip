// Prints a digest of the order in which its waves reach two points.
#include <hip/hip_runtime.h>

const int WAVES = 12 * 4;

__global__ void queue_up(int *next, int *order, volatile int *unwritten) {
    int wave = blockIdx.x * 4 + threadIdx.x / 64;
    for (int round = 0; round < 2; round++) {
        if (threadIdx.x % 64 == 0) order[atomicAdd(next, 1)] = wave;  // @ticket
        __syncthreads();
        // Under the checks, a wave that holds such a value goes over to other code.
        (void)unwritten[wave];
    }
}

int main() {
    int *next, *device_order, *unwritten, order[2 * WAVES];
    (void)hipMalloc(&next, sizeof *next);
    (void)hipMalloc(&device_order, sizeof order);
    (void)hipMalloc(&unwritten, sizeof order);
    (void)hipMemset(next, 0, sizeof *next);  // @allocated
    queue_up<<<WAVES / 4, 256>>>(next, device_order, unwritten);
    (void)hipMemcpy(order, device_order, sizeof order, hipMemcpyDeviceToHost);
    unsigned digest = 0, sum = 0;
    for (int wave : order) digest = digest * 31 + wave, sum += wave;
    printf("sum %u order %08x\n", sum, digest);
}
