// Races between launches, copies and the host. Most of them give the right result all the same.
#include "planted.h"

#include <signal.h>
#include <thread>
#include <unistd.h>

#define WRITE(name) __global__ void name(int *out) { out[I] = I + 1; }
#define COPY(name) __global__ void name(const int *in, int *out) { out[I] = in[I]; }

const size_t BYTES = N * sizeof(int);
hipStream_t s, t, apart;
hipEvent_t event;
volatile int seen;

int *pinned(size_t count = N) {
    int *block;
    OK(hipHostMalloc(&block, count * sizeof(int)));
    return (int *)memset(block, 0, count * sizeof(int));
}

int *managed(size_t count = N) {
    int *block;
    OK(hipMallocManaged(&block, count * sizeof(int)));
    return (int *)memset(block, 0, count * sizeof(int));
}

void order(hipStream_t first, hipStream_t second) {
    OK(hipEventRecord(event, first));
    OK(hipStreamWaitEvent(second, event, 0));
}

WRITE(fill);
COPY(copy);

WRITE(produce); // @stream-race no_event
COPY(consume); // @stream-race no_event
CASE no_event(int *a, int *b) {
    produce<<<1, N, 0, s>>>(a);
    if (!BUG) order(s, t);
    consume<<<1, N, 0, t>>>(a, b);
    RESULT(fetch(b + 9) == 10);
}

WRITE(first_writer); // @stream-race both_write
WRITE(second_writer); // @stream-race both_write
CASE halves_overlap(int *a, int *) {
    first_writer<<<1, N / 2 + BUG, 0, s>>>(a);
    second_writer<<<1, N / 2, 0, t>>>(a + N / 2);
}

COPY(old_reader); // @stream-race overwritten
WRITE(overwriter); // @stream-race overwritten
CASE overwritten_while_read(int *a, int *b) {
    old_reader<<<1, N, 0, s>>>(a, b);
    if (!BUG) OK(hipStreamSynchronize(s));
    overwriter<<<1, N, 0, t>>>(a);
}

WRITE(after_record); // @stream-race early_record
COPY(after_wait); // @stream-race early_record
CASE recorded_too_early(int *a, int *b) {
    if (BUG) OK(hipEventRecord(event, s));
    after_record<<<1, N, 0, s>>>(a);
    if (!BUG) OK(hipEventRecord(event, s));
    OK(hipStreamWaitEvent(t, event, 0));
    after_wait<<<1, N, 0, t>>>(a, b);
}

WRITE(on_null); // @stream-race non_blocking
COPY(on_other); // @stream-race non_blocking
CASE non_blocking_stream(int *a, int *b) {
    on_null<<<1, N>>>(a);
    on_other<<<1, N, 0, BUG ? apart : t>>>(a, b);
}

WRITE(not_waited_for); // @stream-race wrong_stream
COPY(too_soon); // @stream-race wrong_stream
CASE wrong_stream_waited_for(int *a, int *b) {
    not_waited_for<<<1, N, 0, s>>>(a);
    OK(hipStreamSynchronize(BUG ? t : s));
    too_soon<<<1, N, 0, t>>>(a, b);
}

WRITE(long_done); // @stream-race sleep
COPY(much_later); // @stream-race sleep
CASE sleep_is_no_order(int *a, int *b) {
    long_done<<<1, N, 0, s>>>(a);
    usleep(50000);
    while (!BUG && hipStreamQuery(s) == hipErrorNotReady) {}
    much_later<<<1, N, 0, t>>>(a, b);
}

__global__ void count_up(int *n) {
    atomicAdd(n, 1); // @stream-race counter
}
KERNEL count_too(int *n) {
    if (BUG) *n = 0; // @stream-race counter
    else atomicAdd(n, 1);
}
CASE reset_beside_atomics(int *a, int *) {
    count_up<<<1, N, 0, s>>>(a);
    count_too<BUG><<<1, 1, 0, t>>>(a);
    RESULT(fetch(a) == N + 1);
}

__device__ int setting;
__global__ void set() {
    setting = 5; // @stream-race variable
}
__global__ void get(int *out) {
    *out = setting; // @stream-race variable
}
CASE through_a_variable(int *a, int *) {
    set<<<1, 1, 0, s>>>();
    get<<<1, 1, 0, BUG ? t : s>>>(a);
}

COPY(needs_input); // @stream-race upload
CASE upload_in_other_stream(int *a, int *b) {
    OK(hipMemcpyAsync(a, pinned(), BYTES, hipMemcpyHostToDevice, s)); // @stream-race upload
    if (!BUG) order(s, t);
    needs_input<<<1, N, 0, t>>>(a, b);
}

WRITE(makes_output); // @stream-race download
CASE download_in_other_stream(int *a, int *) {
    makes_output<<<1, N, 0, s>>>(a);
    OK(hipMemcpyAsync(pinned(), a, BYTES, hipMemcpyDeviceToHost, BUG ? t : s)); // @stream-race download
}

WRITE(beside_null); // @stream-race plain_copy
CASE plain_copy_after_non_blocking(int *a, int *) {
    static int host[N];
    beside_null<<<1, N, 0, apart>>>(a);
    if (!BUG) OK(hipStreamSynchronize(apart));
    OK(hipMemcpy(host, a, BYTES, hipMemcpyDeviceToHost)); // @stream-race plain_copy
    RESULT(host[3] == 4);
}

COPY(needs_zeros); // @stream-race fill
CASE fill_in_other_stream(int *a, int *b) {
    OK(hipMemsetAsync(a, 0, BYTES, BUG ? s : t)); // @stream-race fill
    needs_zeros<<<1, N, 0, t>>>(a, b);
}

CASE copy_against_copy(int *a, int *b) {
    OK(hipMemcpyAsync(a, pinned(), BYTES, hipMemcpyHostToDevice, s));
    if (!BUG) order(s, t);
    OK(hipMemcpyAsync(b, a, BYTES, hipMemcpyDeviceToDevice, t)); // @stream-race
}

CASE freed_in_other_stream(int *a, int *) {
    OK(hipMallocAsync((void **)&a, BYTES, s));
    fill<<<1, N, 0, s>>>(a);
    OK(hipFreeAsync(a, BUG ? t : s)); // @stream-race
}

WRITE(in_graph); // @stream-race graph
COPY(after_graph); // @stream-race graph
CASE graph_in_other_stream(int *a, int *b) {
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(s, hipStreamCaptureModeGlobal));
    in_graph<<<1, N, 0, s>>>(a);
    OK(hipStreamEndCapture(s, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    OK(hipGraphLaunch(executable, s));
    if (!BUG) order(s, t);
    after_graph<<<1, N, 0, t>>>(a, b);
    RESULT(fetch(b + 9) == 10);
}

COPY(after_graphs_copy); // @stream-race graph_copy
CASE graph_copies_in_other_stream(int *a, int *b) {
    int *input = pinned();
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(s, hipStreamCaptureModeGlobal));
    OK(hipMemcpyAsync(a, input, BYTES, hipMemcpyHostToDevice, s));
    OK(hipStreamEndCapture(s, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    OK(hipGraphLaunch(executable, s)); // @stream-race graph_copy
    after_graphs_copy<<<1, N, 0, BUG ? t : s>>>(a, b);
}

__constant__ int factors[N];
__global__ void uses_factors(int *out) { out[I] = factors[I]; } // @stream-race symbol
CASE symbol_set_in_other_stream(int *a, int *) {
    OK(hipMemcpyToSymbolAsync(HIP_SYMBOL(factors), pinned(), BYTES, 0, hipMemcpyHostToDevice, s)); // @stream-race symbol
    uses_factors<<<1, N, 0, BUG ? t : s>>>(a);
}

WRITE(before_allocation); // @stream-race
CASE allocated_in_other_stream(int *, int *) {
    int *block;
    OK(hipMallocAsync((void **)&block, BYTES, s));
    if (!BUG) order(s, t);
    before_allocation<<<1, N, 0, t>>>(block);
}

WRITE(many_launches_ago); // @stream-race long_ago
COPY(reads_first_chunk); // @stream-race long_ago
CASE first_of_many_chunks(int *a, int *b) {
    for (int chunk = 0; chunk < 16; chunk++) many_launches_ago<<<1, 16, 0, s>>>(a + 16 * chunk);
    reads_first_chunk<<<1, 16, 0, BUG ? t : s>>>(a, b);
}

WRITE(first_node); // @stream-race no_edge
COPY(second_node); // @stream-race no_edge
CASE graph_lacks_an_edge(int *a, int *b) {
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipGraphCreate(&graph, 0));
    auto add = [&](void *kernel, int *first, int *second, hipGraphNode_t *after) {
        void *arguments[] = {&first, &second};
        hipKernelNodeParams parameters = {dim3(N), nullptr, kernel, dim3(1), arguments, 0};
        hipGraphNode_t node;
        OK(hipGraphAddKernelNode(&node, graph, after, after != nullptr, &parameters));
        return node;
    };
    hipGraphNode_t needed = add((void *)first_node, a, nullptr, nullptr);
    hipGraphNode_t other = add((void *)first_node, fresh(N), nullptr, nullptr);
    add((void *)second_node, a, b, BUG ? &other : &needed);
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int round = 0; round < 2; round++) OK(hipGraphLaunch(executable, s));
    RESULT(fetch(b + 9) == 10);
}

CASE host_reads_pinned_result(int *, int *) {
    int *result = pinned();
    fill<<<1, N>>>(result);
    if (!BUG) OK(hipDeviceSynchronize());
    seen = result[7]; // @host-race
    RESULT(seen == 8);
}

CASE host_reads_managed_result(int *, int *) {
    int *result = managed(16 * N);
    fill<<<16, N, 0, s>>>(result);
    OK(hipStreamSynchronize(BUG ? t : s));
    seen = result[9 * N]; // @host-race
    RESULT(seen == 9 * N + 1);
}

CASE host_changes_input(int *, int *b) {
    int *input = managed();
    copy<<<1, N, 0, s>>>(input, b);
    seen = input[1];
    if (!BUG) OK(hipStreamSynchronize(s));
    *(volatile int *)input = 1; // @host-race
}

CASE host_reads_download(int *a, int *) {
    int *result = pinned();
    fill<<<1, N, 0, s>>>(a);
    OK(hipMemcpyAsync(result, a, BYTES, hipMemcpyDeviceToHost, s));
    OK(hipEventRecord(event, s));
    if (!BUG) OK(hipEventSynchronize(event));
    seen = result[N - 1]; // @host-race
    RESULT(seen == N);
}

CASE host_refills_upload(int *a, int *) {
    int *buffers = pinned(2 * N);
    OK(hipMemcpyAsync(a, buffers, BYTES, hipMemcpyHostToDevice, s));
    ((volatile int *)buffers)[BUG ? 0 : N] = 1; // @host-race
}

CASE host_saves_result(int *, int *) {
    int *result = pinned(16 * N);
    FILE *file = tmpfile();
    fill<<<16, N>>>(result);
    if (!BUG) OK(hipStreamSynchronize(0));
    EXPECT(fwrite(result, 16 * BYTES, 1, file) == 1); // @host-race
}

CASE host_reads_small_part(int *, int *) {
    int *results = managed(20 * N);
    fill<<<1, 16>>>(results + 9 * N);
    if (!BUG) OK(hipDeviceSynchronize());
    seen = results[9 * N + 3]; // @host-race
}

__managed__ int answer;
__global__ void find_answer(int count) { (&answer)[T % count] = 42; } // @out-of-bounds
CASE host_reads_managed_variable(int *, int *) {
    find_answer<<<1, 2>>>(1 + BUG);
    if (!BUG) OK(hipDeviceSynchronize());
    seen = answer; // @host-race
    RESULT(seen == 42);
}

CASE host_reads_registered_memory(int *, int *) {
    int *own = (int *)calloc(16 * N, sizeof(int)), *ones = fresh(16 * N);
    OK(hipHostRegister(own, 16 * BYTES, 0));
    OK(hipMemsetAsync(ones, 1, 16 * BYTES, s));
    OK(hipMemcpyAsync(own, ones, 16 * BYTES, hipMemcpyDeviceToHost, s));
    if (!BUG) OK(hipStreamSynchronize(s));
    seen = own[8 * N]; // @host-race
    RESULT(seen == 0x01010101);
    OK(hipStreamSynchronize(s));
    OK(hipHostUnregister(own));
    free(own);
}

// The rest are right as they stand.

__global__ void announce(int *data, volatile int *flag) {
    *data = 42;
    __threadfence_system();
    *flag = 1;
}
__global__ void await(volatile int *flag, int *out) {
    while (!*flag) {}
    *out = 1;
}

void ordered_by_other_means(int *a, int *b) {
    int *data = pinned(), *flag = pinned();
    announce<<<1, 1, 0, s>>>(data, flag);
    while (!*(volatile int *)flag) {}
    EXPECT(*data == 42);
    await<<<1, 1, 0, s>>>(flag + 1, a);
    ((volatile int *)flag)[1] = 1;
    OK(hipDeviceSynchronize());

    fill<<<1, N, 0, s>>>(data);
    OK(hipStreamAddCallback(s, [](hipStream_t, hipError_t, void *data) { seen = ((int *)data)[4]; }, data, 0));
    fill<<<1, N, 0, s>>>(data);
    OK(hipStreamSynchronize(s));
    EXPECT(seen == 5);

    fill<<<1, N, 0, s>>>(data);
    std::thread([] { OK(hipStreamSynchronize(s)); }).join();
    copy<<<1, N, 0, t>>>(data, a);
    copy<<<1, N, 0, s>>>(data, b);
    EXPECT(data[5] == 6 && fetch(a + 5) == 6 && fetch(b + 5) == 6);
}

template <bool BUG> void run() {
    // The checks must get their own signals all the same.
    signal(SIGSEGV, [](int) { _exit(4); });
    OK(hipStreamCreate(&s));
    OK(hipStreamCreate(&t));
    OK(hipStreamCreateWithFlags(&apart, hipStreamNonBlocking));
    OK(hipEventCreate(&event));
    for (auto each : {no_event<BUG>, halves_overlap<BUG>, overwritten_while_read<BUG>, recorded_too_early<BUG>,
                      non_blocking_stream<BUG>, wrong_stream_waited_for<BUG>, sleep_is_no_order<BUG>,
                      reset_beside_atomics<BUG>, through_a_variable<BUG>, upload_in_other_stream<BUG>,
                      download_in_other_stream<BUG>, plain_copy_after_non_blocking<BUG>, fill_in_other_stream<BUG>,
                      copy_against_copy<BUG>, freed_in_other_stream<BUG>, graph_in_other_stream<BUG>,
                      graph_lacks_an_edge<BUG>, graph_copies_in_other_stream<BUG>, symbol_set_in_other_stream<BUG>,
                      allocated_in_other_stream<BUG>, first_of_many_chunks<BUG>, host_reads_small_part<BUG>,
                      host_reads_managed_variable<BUG>, host_reads_registered_memory<BUG>,
                      host_reads_pinned_result<BUG>, host_reads_managed_result<BUG>, host_changes_input<BUG>,
                      host_reads_download<BUG>, host_refills_upload<BUG>, host_saves_result<BUG>, ordered_by_other_means}) {
        each(zeros(N), zeros(N));
        OK(hipDeviceSynchronize());
    }
}
