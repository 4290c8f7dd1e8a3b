// Two streams ordered by events, with timing and a host callback.
#include "check.h"

__global__ void apply(unsigned *data, unsigned factor, unsigned addend) {
    unsigned &item = data[blockIdx.x * blockDim.x + threadIdx.x];
    item = item * factor + addend;
}

int main() {
    const int n = 4096, rounds = 10;
    Array<unsigned> data(n, scramble);
    hipStream_t streams[2];
    hipEvent_t events[rounds + 1];
    for (auto &stream : streams) HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    for (auto &event : events) HIP(hipEventCreate(&event));
    HIP(hipEventRecord(events[0], streams[1]));
    for (int round = 0; round < rounds; round++) {
        hipStream_t stream = streams[round % 2];
        HIP(hipStreamWaitEvent(stream, events[round], 0));
        apply<<<n / 256, 256, 0, stream>>>(data.device, 3 + round, round);
        HIP(hipEventRecord(events[round + 1], stream));
    }
    unsigned *result;
    static volatile bool called;
    HIP(hipHostMalloc(&result, n * sizeof *result));
    HIP(hipMemcpyAsync(result, data.device, n * sizeof *result, hipMemcpyDeviceToHost, streams[1]));
    HIP(hipStreamAddCallback(streams[1], [](hipStream_t, hipError_t, void *) { called = true; }, nullptr, 0));
    HIP(hipStreamSynchronize(streams[1]));
    float milliseconds;
    HIP(hipEventElapsedTime(&milliseconds, events[1], events[rounds]));
    EXPECT(called && milliseconds > 0, "callback %d, %g ms", called, milliseconds);
    for (int i = 0; i < n; i++) {
        for (int round = 0; round < rounds; round++) data[i] = data[i] * (3 + round) + round;
        EXPECT(result[i] == data[i], "element %d", i);
    }
    return report();
}
