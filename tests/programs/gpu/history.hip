// One work-item, far from the first wave, spoils a result that is not its own.
#include <hip/hip_runtime.h>

__device__ int twice(int n) {
    int doubled = 2 * n;  // @doubled
    return doubled;       // @return
}

__global__ void fill(int *out, int *tickets) {
    __shared__ int tile[128];
    int i = blockIdx.x * 128 + threadIdx.x;  // @start
    int sum = 0;                             // @zero
    for (int k = 1; k <= 3; k++)
        sum += twice(k);                     // @add
    tile[threadIdx.x] = sum + i;             // @tile
    __syncthreads();
    out[i] = tile[127 - threadIdx.x];        // @store
    int ticket = atomicAdd(tickets, 1);      // @ticket
    if (i == 709)
        out[5] = -1;                         // @spoil
    if (i == 0) printf("ticket %d\n", ticket);
}  // @end

int main() {
    int *out, *tickets, fifth = 0;
    (void)hipMalloc(&out, 1024 * sizeof *out);
    (void)hipMalloc(&tickets, sizeof *tickets);
    (void)hipMemset(out, 0, 1024 * sizeof *out);
    (void)hipMemset(tickets, 0, sizeof *tickets);
    fill<<<1, 128>>>(out + 128, tickets);
    fill<<<8, 128>>>(out, tickets);
    (void)hipMemcpy(&fifth, out + 5, sizeof fifth, hipMemcpyDeviceToHost);
    printf("fifth is %d\n", fifth);  // @wrong
}
