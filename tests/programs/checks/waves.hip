// Bugs within a wave: its variables' bounds, lost updates, undefined values and missing waits.
#include "planted.h"


// One array into the next.

KERNEL shared_into_next(int *out, int shift) {
    __shared__ int x[64], y[64], z[64];
    x[T] = y[T] = z[T] = T;
    __syncthreads();
    out[T] = x[63 - T] + z[63 - T];
    out[T] += y[BUG ? T + shift : (T + shift) % 64]; // @out-of-bounds
}
KERNEL shared_into_previous(int *out, int shift) {
    __shared__ int x[64], y[64], z[64];
    x[T] = y[T] = z[T] = T;
    __syncthreads();
    if (BUG || T >= shift) y[T - shift] = 5; // @out-of-bounds
    __syncthreads();
    out[T] = x[T] + y[T] + z[T];
}
KERNEL tile_row_too_far(float *out, int down) {
    __shared__ float a[8][8], b[8][8], c[8][8];
    int row = T / 8, column = T % 8;
    a[row][column] = b[row][column] = c[row][column] = T;
    __syncthreads();
    float below = b[BUG ? row + down : (row + down) % 8][column]; // @out-of-bounds
    out[T] = a[column][row] + below + c[column][row];
}
KERNEL bin_too_high(int *out, int bins) {
    __shared__ int low[16], counts[16], high[16];
    if (T < 16) low[T] = counts[T] = high[T] = 0;
    __syncthreads();
    atomicAdd(&counts[T % (bins + BUG)], 1); // @out-of-bounds
    __syncthreads();
    if (T == 0) low[bins - 1] = high[bins - 1] = 1;
    __syncthreads();
    if (T < 16) out[T] = low[T] + counts[T] + high[T];
}
// With later compilers, the code of these three does not show where shared arrays are.
namespace indirect {
__device__ int x[64], y[64], z[64];
KERNEL through_a_pointer(int *out, int shift) {
#if __clang_major__ < 16
    __shared__ int x[64], y[64], z[64];
#endif
    x[T] = y[T] = z[T] = 1;
    __syncthreads();
    out[T] = x[63 - T] + z[63 - T];
    out[T] += y[T * 5 % 64];
    const int *row = &y[32];
    out[T] += row[T % (32 + BUG * shift)]; // @out-of-bounds
}
template <class Element> __device__ Element element_of(int index, const Element *array) {
    return array[index]; // @out-of-bounds
}
KERNEL through_a_helper(int *out, int shift) {
#if __clang_major__ < 16
    __shared__ int x[64], y[64], z[64];
#endif
    x[T] = y[T] = z[T] = 1;
    __syncthreads();
    out[T] = x[63 - T] + z[63 - T];
    out[T] += y[T * 5 % 64];
    out[T] += element_of(T, x);
    out[T] += element_of((T + 1) % (64 + BUG * shift), y);
}
#define Y(index) y[index]
KERNEL through_a_macro(int *out, int shift) {
#if __clang_major__ < 16
    __shared__ int x[64], y[64], z[64];
#endif
    x[T] = y[T] = z[T] = 1;
    __syncthreads();
    out[T] = x[63 - T] + z[63 - T];
    out[T] += y[T * 5 % 64];
    out[T] += Y((T + 1) % (64 + BUG * shift)); // @out-of-bounds
}
} // namespace indirect
KERNEL before_the_dynamic_array(int *out, int shift) {
    __shared__ int fixed[64];
    extern __shared__ int sized[];
    fixed[T] = sized[T] = T;
    __syncthreads();
    out[T] = fixed[63 - T];
    out[T] += sized[T - BUG * shift]; // @out-of-bounds
}
__device__ __noinline__ void set_all(int *cells, int count) {
    for (int k = 0; k < count; k++) {
        cells[k] = k; // @out-of-bounds
    }
}
KERNEL callers_array_overrun(int *out, int count) {
    int first[40], second[40], third[40];
    for (int k = 0; k < count; k++) first[k] = third[k] = k;
    set_all(second, count + BUG);
    out[T] = first[T % count] + second[T % count] + third[T % count];
}
// No bug: the pointers take turns with the arrays, and lanes choose between them.
__global__ void ping_pong(int *out, int rounds) {
    __shared__ int x[64], y[64], z[64];
    x[T] = y[T] = z[T] = 1;
    __syncthreads();
    out[T] = x[63 - T] + z[63 - T];
    int *from = x, *to = y;
    for (int round = 0; round < rounds; round++) {
        to[T] = from[63 - T] + 1;
        __syncthreads();
        int *spare = from;
        from = to;
        to = spare;
    }
    const int *half = T < 32 ? y + 32 : z;
    out[T] = from[T] + (half[T] < 0);
}
KERNEL private_loop_too_long(int *out, int count) {
    int before[40], window[40], after[40];
    for (int k = 0; k < count; k++) before[k] = after[k] = k;
    for (int k = 0; k < count + BUG; k++) {
        window[k] = k; // @out-of-bounds
    }
    out[T] = before[T % count] + window[T % count] + after[T % count];
}
KERNEL private_index_by_lane(int *out, int count) {
    int first[40], second[40], third[40];
    for (int k = 0; k < count; k++) first[k] = second[k] = third[k] = k;
    out[T] = first[T % count] + third[T % count];
    out[T] += second[T % (count + BUG)]; // @out-of-bounds
}
template <bool BUG> __device__ __noinline__ int in_callee(int count) {
    int before[40], digits[40], after[40];
    for (int k = 0; k < count; k++) before[k] = digits[k] = after[k] = k;
    int sum = before[T % count] + after[T % count];
    for (int k = count - 1; k >= -BUG; k--) {
        sum ^= digits[k]; // @out-of-bounds
    }
    return sum;
}
KERNEL private_in_callee(int *out, int count) { out[T] = in_callee<BUG>(count); }

__device__ int left[64], middle[64], right[64];
__constant__ int weights[16], biases[16];

KERNEL global_into_next(int shift) {
    left[T] = right[T] = T;
    middle[BUG ? T + shift : T] = 1; // @out-of-bounds
}
KERNEL constant_into_next(int *out, int count) {
    out[T] = biases[T % count];
    out[T] += weights[T % (count + BUG)]; // @out-of-bounds
}

// Lanes that read, change and write back.

KERNEL global_increment(int *n) {
    if (BUG) *n += 1; // @wave-race
    else atomicAdd(n, 1);
}
KERNEL shared_increment(int *out) {
    __shared__ int n;
    if (T == 0) n = 0;
    __syncthreads();
    if (BUG) n++; // @wave-race
    else atomicAdd(&n, 1);
    __syncthreads();
    out[T] = n;
}
KERNEL histogram(int *bins) {
    if (BUG) bins[T % 4]++; // @wave-race
    else atomicAdd(&bins[T % 4], 1);
}
KERNEL scaled_by_all(float *value) {
    if (BUG || T == 0) *value = *value * 0.5f + 1; // @wave-race
}
KERNEL appended_by_all(int *count, int *list) {
    int place = BUG ? *count : atomicAdd(count, 1);
    if (BUG) *count = place + 1; // @wave-race
    list[T] = place;
}
KERNEL summed_by_all(int *sum) {
    if (BUG) *sum += T; // @race
    else atomicAdd(sum, T);
}

// Undefined values.

KERNEL array_partly_set(int *out, int count) {
    int values[40];
    for (int k = 0; k < count - BUG; k++) values[k] = k;
    out[T] = 3 * values[T % count]; // @uninitialised
}
KERNEL array_as_index(int *out, int count) {
    int places[40];
    for (int k = BUG; k < count; k++) places[k] = k;
    out[places[T % count] & 63] = 1; // @uninitialised
}
template <bool BUG> __device__ __noinline__ int tally(int count, bool clears) {
    int counts[40];
    for (int k = 0; clears && k < count; k++) counts[k] = 0;
    counts[T % count] += 1; // @uninitialised
    return counts[T % count];
}
KERNEL left_by_earlier_call(int *out, int count) {
    out[T] = tally<BUG>(count, count > 0);
    out[T] = tally<BUG>(count, !BUG && count > 0);
}
// The twin stores the same undefined sums, and then drops them.
KERNEL sums_through_shared(int *out, int count) {
    __shared__ int values[64], sums[64];
    if (T < count) values[T] = T;
    __syncthreads();
    sums[T] = values[63 - T] * 3 + 1; // @uninitialised
    __syncthreads();
    if (T < count + BUG) out[T] = sums[63 - T];
}
KERNEL inactive_through_shared(int *out, int count) {
    __shared__ int next[64];
    if (T < count) next[T] = __shfl_down(T, 1); // @inactive-lane
    __syncthreads();
    if (T < count - 1 + BUG) out[T] = next[count - 1 - T - !BUG];
}
// Tensile's way to a zero, and an address that is merely wild.
KERNEL zero_from_beyond(int *out) {
    int value, address = BUG ? 0xe00000 : 0xf00000;
    asm volatile("ds_read_b32 %0, %1\ns_waitcnt lgkmcnt(0)" : "=v"(value) : "v"(address)); // @out-of-bounds
    out[T] = value;
}
// The optimiser gives these a value.
#ifndef __OPTIMIZE__
KERNEL sum_not_zeroed(float *out) {
    float sum;
    if (!BUG) sum = 0;
    for (int k = 0; k < 4; k++) sum += k; // @uninitialised at-O0
    out[T] = sum;
}
KERNEL set_on_one_path(int *out) {
    int sign;
    if (T > 3 || !BUG) sign = 1;
    out[T] = sign; // @uninitialised at-O0
}
KERNEL best_not_set(int *out) {
    int best;
    if (!BUG) best = 0;
    if (T > best) out[T] = 1; // @uninitialised at-O0
}
#endif

KERNEL minimum_over_inactive(int *out, int n) {
    if (BUG && T >= n) return;
    int least = T < n ? 100 + T : 1000;
    for (int distance = warpSize / 2; distance; distance /= 2) {
        int other = __shfl_down(least, distance); // @inactive-lane
        least = other < least ? other : least;
    }
    if (T == 0) *out = least;
}
KERNEL broadcast_from_inactive(int *out, int value) {
    if (T > 0 || !BUG) out[T] = __shfl(value + T, 0); // @inactive-lane
}
KERNEL neighbour_inactive(float *out) {
    if (T < 10 - BUG) out[T] = 0.5f * __shfl_xor(float(T), 1); // @inactive-lane
}

KERNEL unwritten_tile_copied_out(int *out, int count) {
    __shared__ int tile[64];
    if (T < count - BUG) tile[T] = T;
    __syncthreads();
    out[T] = tile[63 - T]; // @uninitialised
}
KERNEL input_never_uploaded(const int *in, int *out) {
    out[63 - T] = in[T]; // @uninitialised
}
KERNEL doubled_past_the_data(int *values) {
    values[T] *= 2; // @uninitialised
}

// Counters that a kernel sets to zero itself, with nothing to hold the other waves back.

KERNEL shared_counter_zeroed_late(int *out) {
    __shared__ int count;
    if (T == 0) count = 0; // @race shared_zero
    if (!BUG) __syncthreads();
    atomicAdd(&count, 1); // @race shared_zero
    __syncthreads();
    out[T] = count;
}
KERNEL shared_counter_read_early(int *out) {
    __shared__ int count;
    if (T == 0) count = 0;
    __syncthreads();
    if (T < 32) atomicAdd(&count, T); // @race early_read
    if (!BUG) __syncthreads();
    if (T >= 64) out[T] = count; // @race early_read
}
KERNEL shared_counter_read_late(int *out) {
    __shared__ int count;
    if (T == 0) count = 0;
    __syncthreads();
    if (T < 32) out[T] = count; // @race late_read
    if (!BUG) __syncthreads();
    if (T >= 64) atomicAdd(&count, T); // @race late_read
    __syncthreads();
    out[T] += count;
}
KERNEL shared_counter_reset_early(int *out) {
    __shared__ int count;
    if (T == 0) count = 0;
    __syncthreads();
    if (T < 32) atomicAdd(&count, T); // @race early_reset
    if (!BUG) __syncthreads();
    if (T == 64) count = 1; // @race early_reset
    __syncthreads();
    out[T] = count;
}
KERNEL total_zeroed_by_first_block(int *total) {
    if (BUG && I == 0) *total = 0; // @race global_zero
    __syncthreads();
    atomicAdd(total, 1); // @race global_zero
}

// What only a card would show.

#if __gfx1200__ || __gfx1201__
#define LOAD "global_load_b32 %0, %1, off"
#define WAIT(count) "s_wait_loadcnt " #count
#define READ_SHARED "ds_load_b32 %0, %1"
#define WAIT_FOR_SHARED "s_wait_dscnt 0"
#else
#define LOAD "global_load_dword %0, %1, off"
#define WAIT(count) "s_waitcnt vmcnt(" #count ")"
#define READ_SHARED "ds_read_b32 %0, %1"
#define WAIT_FOR_SHARED "s_waitcnt lgkmcnt(0)"
#endif
#define ADD_ONE "\n v_or_b32 %0, 1, %0"
#define ASM(text, address) asm volatile(text : "=&v"(value) : "v"(address) : "memory")

KERNEL no_wait(const int *in, int *out) {
    int value;
    if (BUG) ASM(LOAD ADD_ONE, in + T); // @missing-wait
    else ASM(LOAD "\n" WAIT(0) ADD_ONE, in + T);
    out[T] = value;
}
KERNEL no_wait_around_a_loop(const int *in, int *out) {
    int value, rounds;
#define LOOP(wait) \
    asm volatile("v_mov_b32 %0, 0\n s_mov_b32 %2, 0\n1:" wait ADD_ONE "\n s_add_u32 %2, %2, 1\n s_cmp_lt_u32 %2, 2\n" \
                 LOAD "\n s_cbranch_scc1 1b\n" WAIT(0) : "=&v"(value), "+v"(in), "=&s"(rounds) : : "scc", "memory")
    if (BUG) LOOP(""); // @missing-wait
    else LOOP(WAIT(0));
    out[T] = value;
}
KERNEL no_wait_in_a_branch(const int *in, int *out) {
    int value;
#if __AMDGCN_WAVEFRONT_SIZE == 64 || __GFX9__
#define NARROW "\n s_and_b64 exec, exec, exec"
#else
#define NARROW "\n s_and_b32 exec_lo, exec_lo, exec_lo"
#endif
    if (BUG) ASM(LOAD NARROW "\n s_branch 1f\n1:" ADD_ONE, in + T); // @missing-wait
    else ASM(LOAD NARROW "\n s_branch 1f\n1:" WAIT(0) ADD_ONE, in + T);
    out[T] = value;
}
KERNEL wait_too_lax(const int *in, int *out) {
    int value;
    if (BUG) ASM(LOAD "\n" WAIT(1) ADD_ONE, in + T); // @missing-wait
    else ASM(LOAD "\n" WAIT(0) ADD_ONE, in + T);
    out[T] = value;
}
KERNEL wait_on_other_counter(int *out) {
    extern __shared__ int staged[];
    staged[T] = T;
    __syncthreads();
    int value;
    if (BUG) ASM(READ_SHARED "\n" WAIT(0) ADD_ONE, 4 * T); // @missing-wait
    else ASM(READ_SHARED "\n" WAIT_FOR_SHARED ADD_ONE, 4 * T);
    out[T] = value;
}

template <bool BUG> __device__ __noinline__ int descend(int depth) { // @stack-overflow deep
    volatile int room[64];
    room[depth % 64] = depth; // @stack-overflow deep
    return depth ? descend<BUG>(depth - 1) + room[depth % 64] : 0; // @stack-overflow deep
}
KERNEL recursion(int *out, int depth) { *out = descend<BUG>(depth); }

// The rest are right as they stand.

__device__ void fill(int *array, int count) {
    for (int k = 0; k < count; k++) array[k] = k;
}
struct Padded {
    int small;
    double large;
};
__global__ void idioms(int *out, int *found, Padded *padded, int odd) {
    __shared__ int even_rows[32], odd_rows[32];
    int one[40], other[40];
    fill(one, 40), fill(other, 40);
    (T < 16 ? even_rows[T] : odd_rows[T - 16]) = one[T] + other[T];
    (T < 16 ? odd_rows : even_rows)[16 + T % 16] = 0;
    __syncthreads();
    int *from = odd ? odd_rows : even_rows;
    int sum = from[T] + even_rows[T];
    // The upper lanes add what lanes that do not exist give them, and drop it.
    for (int distance = 16; distance; distance /= 2) sum += __shfl_down(sum, distance);
    if (T == 0) *out = sum;
    if (!*found) *found = 1;
    Padded local;
    local.small = T, local.large = T;
    padded[T] = local;
}

template <bool BUG> void run() {
    shared_into_next<BUG><<<1, 64>>>(fresh(64), 1);
    shared_into_previous<BUG><<<1, 64>>>(fresh(64), 1);
    tile_row_too_far<BUG><<<1, 64>>>(fresh<float>(64), 1);
    bin_too_high<BUG><<<1, 64>>>(fresh(16), 16);
    indirect::through_a_pointer<BUG><<<1, 64>>>(fresh(64), 1);
    indirect::through_a_helper<BUG><<<1, 64>>>(fresh(64), 1);
    indirect::through_a_macro<BUG><<<1, 64>>>(fresh(64), 1);
    before_the_dynamic_array<BUG><<<1, 64, 64 * sizeof(int)>>>(fresh(64), 1);
    callers_array_overrun<BUG><<<1, 64>>>(fresh(64), 40);
    int *turns = fresh(64);
    ping_pong<<<1, 64>>>(turns, 4);
    EXPECT(fetch(turns + 5) == 5);
    private_loop_too_long<BUG><<<1, 64>>>(fresh(64), 40);
    private_index_by_lane<BUG><<<1, 64>>>(fresh(64), 40);
    private_in_callee<BUG><<<1, 64>>>(fresh(64), 40);
    global_into_next<BUG><<<1, 32>>>(33);
    constant_into_next<BUG><<<1, 64>>>(fresh(64), 16);

    int *n = zeros(1);
    global_increment<BUG><<<1, 32>>>(n);
    EXPECT(fetch(n) == (BUG ? 1 : 32));
    shared_increment<BUG><<<1, 32>>>(fresh(32));
    histogram<BUG><<<1, 32>>>(zeros(4));
    scaled_by_all<BUG><<<1, 32>>>(zeros<float>(1));
    appended_by_all<BUG><<<1, 32>>>(zeros(1), fresh(32));
    summed_by_all<BUG><<<1, 32>>>(zeros(1));

    array_partly_set<BUG><<<1, 64>>>(fresh(64), 40);
    array_as_index<BUG><<<1, 32>>>(fresh(64), 40);
    left_by_earlier_call<BUG><<<1, 64>>>(fresh(64), 40);
    sums_through_shared<BUG><<<1, 64>>>(fresh(64), 40);
    inactive_through_shared<BUG><<<1, 64>>>(fresh(64), 20);
    zero_from_beyond<BUG><<<1, 64>>>(fresh(64));
#ifndef __OPTIMIZE__
    sum_not_zeroed<BUG><<<1, 64>>>(fresh<float>(64));
    set_on_one_path<BUG><<<1, 64>>>(fresh(64));
    best_not_set<BUG><<<1, 64>>>(fresh(64));
#endif
    minimum_over_inactive<BUG><<<1, 64>>>(n, 20);
    EXPECT(fetch(n) == (BUG ? 0 : 100));
    broadcast_from_inactive<BUG><<<1, 32>>>(fresh(32), 7);
    neighbour_inactive<BUG><<<1, 32>>>(fresh<float>(32));

    unwritten_tile_copied_out<BUG><<<1, 64>>>(fresh(64), 64);
    input_never_uploaded<BUG><<<1, 64>>>(BUG ? fresh(64) : zeros(64), fresh(64));
    int *short_of_one = fresh(64);
    OK(hipMemset(short_of_one, 0, (64 - BUG) * sizeof(int)));
    doubled_past_the_data<BUG><<<1, 64>>>(short_of_one);
    shared_counter_zeroed_late<BUG><<<1, N>>>(fresh(N));
    shared_counter_read_early<BUG><<<1, N>>>(fresh(N));
    shared_counter_read_late<BUG><<<1, N>>>(zeros(N));
    shared_counter_reset_early<BUG><<<1, N>>>(fresh(N));
    total_zeroed_by_first_block<BUG><<<4, 64>>>(zeros(1));

    no_wait<BUG><<<1, 64>>>(zeros(64), fresh(64));
    no_wait_around_a_loop<BUG><<<1, 64>>>(zeros(64), fresh(64));
    no_wait_in_a_branch<BUG><<<1, 64>>>(zeros(64), fresh(64));
    wait_too_lax<BUG><<<1, 64>>>(zeros(64), fresh(64));
    wait_on_other_counter<BUG><<<1, 64, 64 * sizeof(int)>>>(fresh(64));
    recursion<BUG><<<1, 1>>>(n, BUG ? 200 : 1);
    EXPECT(fetch(n) == (BUG ? 20100 : 1));

    idioms<<<1, 32>>>(n, zeros(1), fresh<Padded>(32), 1);
    EXPECT(fetch(n) == 992);
}
