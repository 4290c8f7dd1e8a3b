// Planted bugs. `bugs planted` runs each kernel with its bug, and `bugs mended` runs its twin without.
//
// A comment of the form "@KIND" marks a line that must be reported; of lines with the same "@KIND NAME", any one.
#include <hip/hip_runtime.h>
#include <hip/hip_cooperative_groups.h>
#include <stdio.h>
#include <string.h>

#define KERNEL template <bool BUG> __global__ void
#define T ((int)threadIdx.x)
#define I ((int)(blockIdx.x * blockDim.x + threadIdx.x))
#define BARRIER_UNLESS_BUG if (!BUG) __syncthreads()

const int N = 256;

// Outside the block.

KERNEL one_past_the_end(int *out) {
    if (BUG ? I <= N : I < N) out[I] = 1; // @out-of-bounds
}
KERNEL before_the_start(const int *in, int *out) {
    out[I] = in[BUG || I > 0 ? I - 1 : 0]; // @out-of-bounds
}
KERNEL one_byte_over(char *text) {
    if (T < 13 + BUG) text[T] = 'x'; // @out-of-bounds
}
KERNEL wide_load_over_the_end(const int4 *in, int *out) {
    int4 v = {};
    if (T < 2 + BUG) v.w = ((const int *)in)[4 * T + 3]; // @out-of-bounds
    out[T] = v.w;
}
KERNEL wrong_element_size(void *out) {
    if (BUG) ((double *)out)[T] = 1; // @out-of-bounds
    else ((float *)out)[T] = 1;
}
KERNEL wrong_pitch(int *out) {
    out[T / 16 * (16 + BUG) + T % 16] = T; // @out-of-bounds
}
KERNEL whole_page(int *out) {
    out[4 * T + 3 + BUG] = 1; // @out-of-bounds
}
KERNEL uniform_index(const int *in, int *out, int index) {
    out[T] = in[index - !BUG]; // @out-of-bounds
}
KERNEL shared_overflow(int *out, int shift) {
    __shared__ int tile[N];
    tile[T] = T;
    __syncthreads();
    out[T] = tile[BUG ? T + shift : (T + shift) % N]; // @out-of-bounds
}
KERNEL dynamic_shared_too_small(int *out) {
    extern __shared__ int staged[];
    staged[T] = T; // @out-of-bounds
    __syncthreads();
    out[T] = staged[0];
}
KERNEL read_after_free(const int *in, int *out) {
    out[T] = in[T]; // @use-after-free
}
KERNEL write_after_free(int *out) {
    out[T] = T; // @use-after-free
}

// Races.

KERNEL read_before_barrier(int *out) {
    __shared__ int tile[N];
    tile[T] = 0;
    __syncthreads();
    tile[T] = T + 1; // @race reverse
    BARRIER_UNLESS_BUG;
    out[T] = tile[N - 1 - T]; // @race reverse
}
KERNEL overwrite_before_barrier(int *out) {
    __shared__ int tile[N];
    tile[T] = T;
    __syncthreads();
    int next = tile[(T + 1) % N]; // @race rotate
    BARRIER_UNLESS_BUG;
    tile[T] = next; // @race rotate
    __syncthreads();
    out[T] = tile[T ^ 1];
}
KERNEL reduction_without_barrier(int *out) {
    __shared__ int sums[N];
    sums[T] = T;
    __syncthreads();
    for (int step = N / 2; step > 0; step /= 2) {
        if (T < step) sums[T] += sums[T + step]; // @race
        BARRIER_UNLESS_BUG;
    }
    if (T == 0) *out = sums[0];
}
KERNEL volatile_is_no_barrier(int *out) {
    __shared__ int sums[N];
    volatile int *live = sums;
    sums[T] = T;
    __syncthreads();
    for (int half = N / 2; half > 0; half /= 2) {
        if (T < half) live[T] += live[T + half]; // @race
        // The last steps are within one wave.
        if (half > 32) BARRIER_UNLESS_BUG;
    }
    if (T == 0) *out = live[0];
}
KERNEL shared_counter(int *out) {
    __shared__ int count;
    if (T == 0) count = 0;
    __syncthreads();
    if (BUG) count += T; // @race
    else atomicAdd(&count, T);
    __syncthreads();
    out[T] = count;
}
KERNEL global_counter(int *out) {
    if (T > 0) return;
    if (BUG) *out += 1; // @race
    else atomicAdd(out, 1);
}
KERNEL blocks_overlap(int *out) {
    out[BUG ? T : I] = I + 1; // @race
}
KERNEL lanes_collide(int *out) {
    out[BUG ? T / 2 : T] = T + 1; // @race
}
KERNEL stencil_in_place(int *in, int *out) {
    if (I > 0 && I < N - 1) (BUG ? in : out)[I] = in[I - 1] + in[I + 1] + 1; // @race
}
KERNEL barrier_is_not_grid_wide(int *data, int *out) {
    data[I] = I + 1; // @race grid
    __syncthreads();
    out[I] = data[BUG ? I ^ 64 : I ^ 32]; // @race grid
}
KERNEL bins_read_too_early(int *out) {
    __shared__ int bins[4];
    if (T < 4) bins[T] = 0;
    __syncthreads();
    __hip_atomic_fetch_add(&bins[T % 4], 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP); // @race bins
    BARRIER_UNLESS_BUG;
    if (T < 4) out[T] = bins[T]; // @race bins
}
KERNEL flag_without_fence(int *data, int *flag, int *out) {
    if (blockIdx.x == 0) {
        *data = 42; // @race flag
        if (!BUG) __threadfence();
        atomicExch(flag, 1);
    } else {
        while (atomicAdd(flag, 0) == 0) {}
        *out = *data; // @race flag
    }
}
KERNEL total_read_after_own_addition(int *totals, int *out) {
    atomicAdd(totals + T, 1);
    __syncthreads();
    if (blockIdx.x == 3) out[T] = totals[BUG ? T : N + T]; // @race at-O2
}
KERNEL bins_set_in_the_same_launch(int *bins, int *tickets, int *out) {
    if (I == 0) bins[BUG ? 0 : 1] = 5; // @race preset
    out[I] = atomicAdd(tickets, 1);
    if (I == N - 1) atomicAdd(bins, 1); // @race preset
}
KERNEL one_thread_peeks(int *__restrict__ bins, int *__restrict__ out) {
    if (I == 13) *out = bins[BUG ? 0 : 1]; // @race peek
    if (I == N - 1) atomicAdd(bins, 1); // @race peek
}
KERNEL bytes_collide(char *out) {
    if (T == 0) out[BUG ? blockIdx.x / 2 : blockIdx.x] = blockIdx.x + 1; // @race
}

// Memory that nothing has written.

KERNEL accumulate_into_fresh(int *out) {
    out[T] = (BUG ? out[T] : 0) + T; // @uninitialised
}
KERNEL half_copied(const float *in, float *out) {
    out[T] = 2 * in[BUG ? T : T / 2]; // @uninitialised
}
KERNEL shared_partly_filled(int *out) {
    __shared__ int tile[N];
    if (!BUG || T < 200) tile[T] = T;
    __syncthreads();
    out[T] = tile[N - 1 - T] * 7; // @uninitialised
}
KERNEL compare_with_fresh(const int *in, int *out) {
    if (in[BUG ? T : 0] == 42) out[T] = 1; // @uninitialised
}
KERNEL index_from_shared(const int *in, int *out) {
    __shared__ int order[N];
    if (!BUG || T % 2) order[T] = T;
    __syncthreads();
    out[T] = in[order[N - 1 - T]]; // @uninitialised
}
KERNEL bins_not_zeroed(int *out) {
    __shared__ int bins[4];
    if (T < 4 - BUG) bins[T] = 0;
    __syncthreads();
    __hip_atomic_fetch_add(&bins[T % 4], 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP); // @uninitialised
    __syncthreads();
    out[T] = bins[0];
}

struct Padded {
    char tag;
    int value, spare;
};

// Copying the padding and the spare field is no fault. Using the field is.
KERNEL field_never_set(Padded *records, int *out) {
    __shared__ Padded copies[N];
    records[T].tag = 1, records[T].value = T;
    __syncthreads();
    copies[T] = records[T ^ 64];
    __syncthreads();
    out[T] = copies[T ^ 1].tag * (BUG ? copies[T ^ 1].spare : copies[T ^ 1].value); // @uninitialised
}

// Optimised code computes with a narrow field in this way: its padding goes along, and is dropped.
KERNEL sum_includes_padding(Padded *records, int *out) {
    records[T].tag = 1;
    unsigned sum = *(volatile unsigned *)&records[T] + T;
    out[T] = (sum & (BUG ? 0xffff : 0xff)) > 70; // @uninitialised
}

KERNEL one_grid_sync_short(int *ring) {
    cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    ring[I] = I;
    grid.sync();
    int next = ring[(I + 64) % N]; // @race ring
    if (!BUG) grid.sync();
    ring[I] = next; // @race ring
}

// Barriers that some do not reach.

KERNEL barrier_in_branch(int *out) {
    if (T < 100) {
        out[T] = 1;
        if (BUG) __builtin_amdgcn_s_barrier(); // @partial-barrier
    }
    if (!BUG) __syncthreads();
    out[T] = 2;
}
KERNEL waves_skip_barrier(int *out) {
    if (!BUG || T < 128) __syncthreads(); // @partial-barrier
    out[T] = 2;
}
KERNEL two_barriers(int *out) {
    if (BUG && T < 128) {
        out[T] = 1;
        __syncthreads(); // @partial-barrier two
        out[T] += 2;
    } else {
        __syncthreads(); // @partial-barrier two
        atomicExch(&out[T], 2);
    }
}
KERNEL return_before_barrier(int *out, int count) {
    if (BUG && T >= count) return;
    __builtin_amdgcn_s_barrier(); // @early-exit
    if (T < count) out[T] = 1;
}
KERNEL uneven_loop(int *out, int count) {
    for (int i = BUG ? T : 0; i < count; i += N) {
        out[T] += i;
        __builtin_amdgcn_s_barrier(); // @partial-barrier
    }
    atomicAdd(&out[T], 1);
}

// Right code that a checker could mistake, run both times.

// The windows overlap, and what two blocks store there is the same.
__global__ void overlapping_windows(int *out) {
    int first = 127 * blockIdx.x + 2 * T;
    out[first] = first, out[first + 1] = first + 1;
}

__global__ void locks_and_flags(int *state, int *partial) {
    __shared__ int any, is_last;
    if (T == 0) any = 0;
    __syncthreads();
    if (T % 3 == 0) any = 1;
    __syncthreads();
    if (T == 0) {
        while (atomicCAS(&state[0], 0, 1) != 0) {}
        __threadfence();
        state[1] += any;
        __threadfence();
        atomicExch(&state[0], 0);
        partial[blockIdx.x] = blockIdx.x;
        __threadfence();
        is_last = atomicAdd(&state[2], 1) == (int)gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && T < (int)gridDim.x) atomicAdd(&state[3], partial[T]);
    int *largest = &state[4];
    for (int seen = *largest, old; seen < I && (old = atomicCAS(largest, seen, I)) != seen;) seen = old;
    if (T == 64) printf("%s", "");
}
__global__ void flag_between_waves(int *out) {
    __shared__ int value;
    __shared__ volatile int is_ready;
    if (T == 0) is_ready = 0;
    __syncthreads();
    if (T == 0) value = 7, __threadfence_block(), is_ready = 1;
    if (T < 64) return;
    while (!is_ready) {}
    __threadfence_block();
    out[T] = value;
}

template <class Element = int> Element *fresh(size_t count) {
    Element *block;
    if (hipMalloc(&block, count * sizeof(Element)) != hipSuccess) exit(2);
    return block;
}

template <class Element = int> Element *zeros(size_t count, size_t zeroed = ~0ul) {
    static char nothing[16 * N];
    Element *block = fresh<Element>(count);
    if (hipMemcpy(block, nothing, (zeroed < count ? zeroed : count) * sizeof(Element), hipMemcpyHostToDevice) != hipSuccess) exit(2);
    return block;
}

template <bool BUG> int run() {
    auto maybe_freed = [](int *block) { return BUG && hipFree(block) != hipSuccess ? nullptr : block; };
    one_past_the_end<BUG><<<2, N>>>(fresh(N));
    before_the_start<BUG><<<1, N>>>(zeros(N), fresh(N));
    one_byte_over<BUG><<<1, 64>>>(fresh<char>(13));
    wide_load_over_the_end<BUG><<<1, 64>>>((int4 *)zeros(10), fresh(64));
    wrong_element_size<BUG><<<1, N>>>(fresh(N));
    wrong_pitch<BUG><<<1, N>>>(fresh(N));
    whole_page<BUG><<<1, N>>>(fresh(4 * N));
    uniform_index<BUG><<<1, N>>>(zeros(7), fresh(N), 7);
    shared_overflow<BUG><<<1, N>>>(fresh(N), 1);
    dynamic_shared_too_small<BUG><<<1, N, BUG ? N : N * sizeof(int)>>>(fresh(N));
    read_after_free<BUG><<<1, N>>>(maybe_freed(zeros(N)), fresh(N));
    write_after_free<BUG><<<1, N>>>(maybe_freed(fresh(N)));

    read_before_barrier<BUG><<<1, N>>>(fresh(N));
    overwrite_before_barrier<BUG><<<1, N>>>(fresh(N));
    reduction_without_barrier<BUG><<<1, N>>>(fresh(1));
    volatile_is_no_barrier<BUG><<<1, N>>>(fresh(1));
    shared_counter<BUG><<<1, N>>>(fresh(N));
    global_counter<BUG><<<4, 64>>>(zeros(1));
    blocks_overlap<BUG><<<4, 64>>>(fresh(N));
    lanes_collide<BUG><<<1, 64>>>(fresh(N));
    stencil_in_place<BUG><<<4, 64>>>(zeros(N), fresh(N));
    barrier_is_not_grid_wide<BUG><<<4, 64>>>(zeros(N), fresh(N));
    bins_read_too_early<BUG><<<1, N>>>(fresh(4));
    flag_without_fence<BUG><<<2, 1>>>(zeros(1), zeros(1), fresh(1));
    total_read_after_own_addition<BUG><<<4, N>>>(zeros(2 * N), fresh(N));
    bins_set_in_the_same_launch<BUG><<<4, 64>>>(zeros(2), zeros(1), fresh(N));
    one_thread_peeks<BUG><<<4, 64>>>(zeros(2), fresh(1));
    bytes_collide<BUG><<<4, 64>>>(fresh<char>(4));

    accumulate_into_fresh<BUG><<<1, N>>>(fresh(N));
    half_copied<BUG><<<1, N>>>(zeros<float>(N, N / 2), fresh<float>(N));
    shared_partly_filled<BUG><<<1, N>>>(fresh(N));
    compare_with_fresh<BUG><<<1, N>>>(zeros(N, 1), fresh(N));
    index_from_shared<BUG><<<1, N>>>(zeros(N), fresh(N));
    bins_not_zeroed<BUG><<<1, N>>>(fresh(N));
    field_never_set<BUG><<<1, N>>>(fresh<Padded>(N), fresh(N));
    sum_includes_padding<BUG><<<1, N>>>(fresh<Padded>(N), fresh(N));

    barrier_in_branch<BUG><<<1, N>>>(fresh(N));
    waves_skip_barrier<BUG><<<1, N>>>(fresh(N));
    two_barriers<BUG><<<1, N>>>(fresh(N));
    return_before_barrier<BUG><<<1, N>>>(fresh(N), 100);
    uneven_loop<BUG><<<1, N>>>(zeros(N), 300);

    overlapping_windows<<<8, 64>>>(fresh(1024));
    flag_between_waves<<<1, N>>>(fresh(N));
    locks_and_flags<<<8, N>>>(zeros(5), fresh(8));
    if (hipDeviceSynchronize() != hipSuccess) return 2;

    // Last, since at -O0 ROCm 5.2 answers no printf after it.
    int *ring = zeros(N);
    void *arguments[] = {&ring};
    hipLaunchCooperativeKernel((void *)one_grid_sync_short<BUG>, 4, 64, arguments, 0, nullptr);
    return hipDeviceSynchronize() == hipSuccess && puts("finished") >= 0 ? 0 : 2;
}

int main(int argc, char **argv) { return argc > 1 && !strcmp(argv[1], "planted") ? run<true>() : run<false>(); }
