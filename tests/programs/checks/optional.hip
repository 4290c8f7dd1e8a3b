// The kinds that have to be asked for. None of these is reported by default.
#include "planted.h"

typedef int Descriptor __attribute__((ext_vector_type(4)));
__device__ int load_from_buffer(Descriptor, int, int, int) __asm("llvm.amdgcn.raw.buffer.load.i32");

typedef float Four __attribute__((ext_vector_type(4)));

KERNEL vector_at_odd_offset(const float *in, float *out) {
    Four four = ((const Four *)(in + BUG))[T]; // @misaligned
    out[T] = four.x + four.y + four.z + four.w;
}
KERNEL word_at_odd_byte(char *text) {
    ((int *)(text + BUG))[T] = T; // @misaligned
}
KERNEL range_too_short(const int *in, int *out, int bytes) {
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
    const int RAW = 0x31014000;
#else
    const int RAW = warpSize == 64 ? 0x20000 : 0x31014000;
#endif
    Descriptor buffer = {(int)(size_t)in, (int)((size_t)in >> 32), bytes, RAW};
    out[T] = load_from_buffer(buffer, 4 * T, 0, 0); // @clamped
}
__global__ void fill(int *out) { out[I] = 1; }

template <bool BUG> void run() {
    static int host[N];
    int *a = zeros(2 * N), *b = fresh(N), *c = fresh(N);
    vector_at_odd_offset<BUG><<<1, 64>>>((float *)a, (float *)b);
    word_at_odd_byte<BUG><<<1, 64>>>((char *)a);
    range_too_short<BUG><<<1, 64>>>(a, b, BUG ? 64 : 256);

    fill<<<BUG ? N / 100 : N / 64, BUG ? 100 : 64>>>(c);
    OK(hipMemcpy(host, c, sizeof host, hipMemcpyDeviceToHost)); // @unwritten-copy
    EXPECT((BUG ? *(volatile int *)c : fetch(c)) == 1); // @host-access
    for (int *block : {a, b, c}) OK(hipFree(block));

    OK(hipMalloc(&a, 8)); // @leak
    OK(hipHostMalloc(&b, 8)); // @leak
    if (!BUG) OK(hipFree(a)), OK(hipHostFree(b));
}
