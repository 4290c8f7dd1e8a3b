// Bounds and lifetimes of every kind of block, for kernels, copies and fills, and the runtime's errors.
#include "planted.h"

#include "../../../packaging/wavebreak.h"
#include <dlfcn.h>

#define FILL(name) KERNEL name(int *out, int n) { if (I < n + BUG) out[I] = I; }
#define READ(name) KERNEL name(const int *in, int *out) { out[T] = in[T]; }

FILL(over_managed); // @out-of-bounds
FILL(over_managed_pages); // @out-of-bounds
FILL(over_pinned); // @out-of-bounds
FILL(over_pitched); // @out-of-bounds
FILL(over_volume); // @out-of-bounds
FILL(over_async); // @out-of-bounds
FILL(over_fine_grained); // @out-of-bounds
FILL(over_looked_up); // @out-of-bounds
FILL(over_hsa); // @out-of-bounds
FILL(over_huge); // @out-of-bounds
FILL(over_piece); // @out-of-bounds
FILL(over_variable); // @out-of-bounds
FILL(far_over); // @out-of-bounds
READ(freed_async_and_replaced); // @use-after-free
READ(freed_pinned); // @use-after-free
READ(freed_async); // @use-after-free
READ(freed_piece); // @use-after-free
READ(freed_and_replaced); // @use-after-free

KERNEL read_over_pinned(const int *in, int *out) {
    out[T] = in[T + 36 + BUG]; // @out-of-bounds
}
KERNEL unwritten_in_huge(const int *in, int *out) {
    out[T] = in[T] + 1; // @uninitialised
}
KERNEL unwritten_async(const int *in, int *out) {
    out[T] = in[T] * 3; // @uninitialised
}

KERNEL unwritten_managed(int *sums) {
    sums[T] += T; // @uninitialised
}

__device__ int table[N];
hipStream_t stream;

template <bool BUG> void overruns() {
    int *block;
    OK(hipMallocManaged(&block, 100 * sizeof(int)));
    over_managed<BUG><<<1, N>>>(block, 100);
    OK(hipMallocManaged(&block, 1024 * sizeof(int)));
    over_managed_pages<BUG><<<5, N>>>(block, 1024);
    OK(hipDeviceSynchronize());
    EXPECT(block[1023] == 1023);
    OK(hipHostMalloc(&block, 100 * sizeof(int)));
    over_pinned<BUG><<<1, N>>>(block, 100);
    read_over_pinned<BUG><<<1, 64>>>(block, fresh(64));

    size_t pitch;
    OK(hipMallocPitch((void **)&block, &pitch, 100, 3));
    over_pitched<BUG><<<8, N>>>(block, 3 * pitch / sizeof(int));
    hipPitchedPtr volume;
    OK(hipMalloc3D(&volume, make_hipExtent(100, 2, 2)));
    over_volume<BUG><<<8, N>>>((int *)volume.ptr, 4 * volume.pitch / sizeof(int));

    OK(hipMallocAsync((void **)&block, 50 * sizeof(int), stream));
    over_async<BUG><<<1, N>>>(block, 50);
    OK(hipExtMallocWithFlags((void **)&block, 50 * sizeof(int), hipDeviceMallocFinegrained));
    over_fine_grained<BUG><<<1, N>>>(block, 50);
    auto allocate = (hipError_t(*)(void **, size_t))dlsym(RTLD_DEFAULT, "hipMalloc");
    OK(allocate((void **)&block, 10 * sizeof(int)));
    over_looked_up<BUG><<<1, N>>>(block, 10);
    OK(hipGetSymbolAddress((void **)&block, HIP_SYMBOL(table)));
    over_variable<BUG><<<2, N>>>(block, N);

    block = zeros(64 * N);
    zeros(64 * N);
    far_over<BUG><<<1, 1>>>(block + (BUG ? 100 * N : 0), 1);
    OK(hipMallocManaged(&block, N * sizeof(int)));
    if (!BUG) memset(block, 0, N * sizeof(int));
    unwritten_managed<BUG><<<1, N>>>(block);

    const size_t huge = 600 << 20;
    block = fresh(huge);
    over_huge<BUG><<<1, N>>>(block + huge - 7, 7);
    if (!BUG) OK(hipMemset(block + huge / 2, 0, 64 * sizeof(int)));
    unwritten_in_huge<BUG><<<1, 64>>>(block + huge / 2, fresh(64));
    OK(hipFree(block));
}

// As OpenMP's runtimes reach it.
template <bool BUG> void from_hsa() {
    void *hsa = dlopen("libhsa-runtime64.so.1", RTLD_NOW);
    static auto each_region = (int (*)(long, int (*)(long, void *), void *))dlsym(hsa, "hsa_agent_iterate_regions");
    static auto region_info = (int (*)(long, int, void *))dlsym(hsa, "hsa_region_get_info");
    static long chosen;
    ((int (*)(int (*)(long, void *), void *))dlsym(hsa, "hsa_iterate_agents"))(
        [](long agent, void *) {
            return each_region(agent, [](long region, void *) {
                const int SEGMENT = 0, GLOBAL_FLAGS = 1, FINE_GRAINED = 2;
                int segment, flags;
                region_info(region, SEGMENT, &segment), region_info(region, GLOBAL_FLAGS, &flags);
                if (segment == 0 && flags & FINE_GRAINED) chosen = region;
                return 0;
            }, nullptr);
        }, nullptr);
    int *block;
    EXPECT(((int (*)(long, size_t, int **))dlsym(hsa, "hsa_memory_allocate"))(chosen, 40, &block) == 0);
    over_hsa<BUG><<<1, N>>>(block, 10);
    EXPECT(hipDeviceSynchronize() == hipSuccess && block[9] == 9);
}

template <bool BUG> void lifetimes() {
    int *block;
    OK(hipHostMalloc(&block, N * sizeof(int)));
    if (BUG) OK(hipHostFree(block));
    freed_pinned<BUG><<<1, N>>>(block, fresh(N));

    OK(hipMallocAsync((void **)&block, N * sizeof(int), stream));
    if (!BUG) OK(hipMemsetAsync(block, 0, N * sizeof(int), stream));
    unwritten_async<BUG><<<1, N>>>(block, fresh(N));
    if (BUG) OK(hipFreeAsync(block, stream));
    freed_async<BUG><<<1, N>>>(block, fresh(N));
    if (!BUG) OK(hipFreeAsync(block, stream));

    int *next;
    OK(hipMallocAsync((void **)&next, N * sizeof(int), stream));
    OK(hipMemsetAsync(next, 0, N * sizeof(int), stream));
    freed_async_and_replaced<BUG><<<1, N>>>(BUG ? block : next, fresh(N));
    // More than are held back.
    for (int round = 0; round < 80; round++) {
        OK(hipFreeAsync(next, stream));
        OK(hipMallocAsync((void **)&next, N * sizeof(int), stream));
    }

    block = zeros(N);
    OK(hipFree(block));
    int *replacement = zeros(N);
    freed_and_replaced<BUG><<<1, N>>>(BUG ? block : replacement, fresh(N));
}

template <bool BUG> void own_pool() {
    int *pool = zeros(4096), *first = pool, *second = pool + 1024;
    wavebreak_pool_begin(pool, 4096 * sizeof(int));
    wavebreak_pool_allocate(first, 50 * sizeof(int));
    wavebreak_pool_allocate(second, N * sizeof(int));
    over_piece<BUG><<<1, N>>>(first, 50);
    if (BUG) wavebreak_pool_free(second);
    freed_piece<BUG><<<1, N>>>(second, fresh(N));
    wavebreak_pool_free(second); // @invalid-free
    OK(hipMemset(pool, 0, 4096 * sizeof(int)));
    OK(hipFree(pool));
}

// Each fails just as it does with no checks.
#define REFUSED(call) EXPECT(((call) != hipSuccess) == BUG)

template <bool BUG> void copies() {
    static int host[2 * N];
    const size_t bytes = (N + BUG) * sizeof(int);
    int *block = zeros(N), *managed;
    OK(hipMallocManaged(&managed, N * sizeof(int)));
    REFUSED(hipMemcpy(block, host, bytes, hipMemcpyHostToDevice)); // @out-of-bounds
    REFUSED(hipMemcpy(host, block, bytes, hipMemcpyDeviceToHost)); // @out-of-bounds
    REFUSED(hipMemcpy(zeros(2 * N), block + BUG, N * sizeof(int), hipMemcpyDeviceToDevice)); // @out-of-bounds
    REFUSED(hipMemset(block, 0, bytes)); // @out-of-bounds
    (void)hipMemsetAsync(block + 1, 0, bytes - sizeof(int), stream); // @out-of-bounds
    (void)hipMemsetD32((hipDeviceptr_t)block, 7, N + BUG); // @out-of-bounds
    REFUSED(hipMemcpy(managed, host, bytes, hipMemcpyHostToDevice)); // @out-of-bounds
    (void)hipMemcpy2D(block, 64, host, 64, 64, 16 + BUG, hipMemcpyHostToDevice); // @out-of-bounds
    REFUSED(hipMemcpyToSymbol(HIP_SYMBOL(table), host, bytes)); // @out-of-bounds
    hipMemcpy3DParms box = {};
    box.srcPtr = make_hipPitchedPtr(host, 64, 64, 4);
    box.dstPtr = make_hipPitchedPtr(block, 64, 64, 4);
    box.extent = make_hipExtent(64, 4, 4 + BUG);
    box.kind = hipMemcpyHostToDevice;
    (void)hipMemcpy3D(&box); // @out-of-bounds
    (void)hipMemset3D(box.dstPtr, 0, box.extent); // @out-of-bounds
    if (BUG) OK(hipFree(block));
    (void)hipMemset(block, 0, 8); // @use-after-free

    size_t size;
    OK(hipMemGetAddressRange((hipDeviceptr_t *)&block, &size, (hipDeviceptr_t)fresh(N)));
    EXPECT(size == N * sizeof(int));
}

__global__ void nothing() {}

template <bool BUG> void misuse() {
    int *block = fresh(N), on_stack;
    if (BUG) OK(hipFree(block));
    REFUSED(hipFree(block)); // @invalid-free
    REFUSED(hipFree(BUG ? &on_stack : nullptr)); // @invalid-free
    (void)hipFree(fresh(N) + BUG); // @invalid-free
    OK(hipHostMalloc(&block, 8));
    if (BUG) OK(hipHostFree(block));
    REFUSED(hipHostFree(block)); // @invalid-free
    (void)hipGetLastError();

    nothing<<<1, BUG ? 2048 : 1024>>>(); // @runtime-error
    REFUSED(hipGetLastError());
    nothing<<<1, 64, BUG ? 1 << 20 : 1 << 10>>>(); // @runtime-error
    nothing<<<dim3(1, 1, 1), dim3(32, 32, 1 + BUG)>>>(); // @runtime-error
    REFUSED(hipSetDevice(BUG ? 99 : 0)); // @failed-call
    REFUSED(hipMalloc(&block, BUG ? size_t(1) << 50 : 8)); // @failed-call
}

template <bool BUG> void run() {
    setenv("HSA_FORCE_FINE_GRAIN_PCIE", "1", 1);
    OK(hipStreamCreate(&stream));
    overruns<BUG>();
    from_hsa<BUG>();
    lifetimes<BUG>();
    own_pool<BUG>();
    copies<BUG>();
    misuse<BUG>();
}
