// For what only a card, or a driver as harsh as its own, shows. The argument picks a kernel.
#include <hip/hip_runtime.h>
#include <cassert>
#include <cstdio>
#include <string>

__device__ int table[3] = {7, 8, 9};

__global__ void late(int *place) {
    asm volatile("flat_store_dword %0, %1" ::"v"(place), "v"(5));
    asm volatile("v_nop");  // @first
    asm volatile("v_nop");  // @second
    asm volatile("v_nop");
    asm volatile("s_cmp_eq_u32 0, 0");  // @fourth
    asm volatile("v_nop");  // @compared
}

__global__ void store_and_trap(int *place) {
    asm volatile("flat_store_dword %0, %1\n s_trap 3" ::"v"(place), "v"(5));
}

__global__ void loop_on_scc() {
    asm volatile("s_cmp_eq_u32 0, 0");
    asm volatile("s_cbranch_scc1 -1");  // @branch
}

__device__ __attribute__((noinline)) void put(int *place, int value) {
    assert(place != nullptr);
    *place = value;
}

__global__ void crash(int *data, int *bad) {
    __shared__ int tile[128];
    int id = blockIdx.x * 128 + threadIdx.x;
    tile[threadIdx.x] = 3 * id;
    data[id] = id + table[1];
    __syncthreads();
    if (id == 200) put(bad, tile[5]);
}

__global__ void spin(volatile int *flags, volatile int *count) {
    while (flags[0] == 0) {
        count[0] = count[0] + 1;  // @loop
        flags[1] = count[0] > 10;
    }
}

void start_spinning(int *count) {
    volatile int *flags;
    (void)hipHostMalloc(&flags, 2 * sizeof *flags, hipHostMallocCoherent);
    flags[0] = flags[1] = 0;
    spin<<<1, 1>>>(flags, count);
    while (flags[1] == 0) {}
    std::puts("spinning");  // @spinning
}

int main(int, char **argv) {
    std::string what = argv[1];
    int *data, *nowhere = reinterpret_cast<int *>(0x1230), first = 0;
    (void)hipMalloc(&data, 256 * sizeof *data);
    (void)hipMemcpy(data, &first, sizeof first, hipMemcpyHostToDevice);
    if (what == "store") late<<<1, 1>>>(data);
    if (what == "stray") late<<<1, 1>>>(nowhere);
    if (what == "trap") store_and_trap<<<1, 1>>>(data);
    if (what == "scc") loop_on_scc<<<1, 1>>>();
    if (what == "spin") start_spinning(data);
    if (what == "crash") crash<<<2, 128>>>(data, nowhere);
    if (what == "assert") crash<<<2, 128>>>(data, nullptr);
    if (hipMemcpy(&first, data, sizeof first, hipMemcpyDeviceToHost) != hipSuccess) abort();
    std::printf("first is %d\n", first);
}
