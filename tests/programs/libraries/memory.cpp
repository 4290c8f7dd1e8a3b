// The runtime's own ways to get and share memory: virtual memory, pools and interprocess handles.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <cstring>
#include "reference.h"

constexpr size_t SIZE = 2 << 20;

// Fills on the GPU, by a kernel of the runtime's.
void fill(void *block, int byte, size_t size = SIZE) {
    OK(hipMemset(block, byte, size));
    OK(hipDeviceSynchronize());
}

void expect_filled(void *block, int byte, const char *what, size_t size = SIZE) {
    std::vector<char> bytes(size);
    OK(hipMemcpy(bytes.data(), block, size, hipMemcpyDeviceToHost));
    EXPECT(bytes == std::vector<char>(size, byte), "%s: %d, not %d", what, bytes.back(), byte);
}

hipMemGenericAllocationHandle_t create() {
    hipMemAllocationProp kind{};
    kind.type = hipMemAllocationTypePinned;
    kind.location.type = hipMemLocationTypeDevice;
    kind.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
    hipMemGenericAllocationHandle_t handle;
    OK(hipMemCreate(&handle, SIZE, &kind, 0));
    return handle;
}

char *reserve(size_t size) {
    void *start;
    OK(hipMemAddressReserve(&start, size, 0, nullptr, 0));
    return (char *)start;
}

void map(char *at, hipMemGenericAllocationHandle_t handle) {
    hipMemAccessDesc access{{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
    OK(hipMemMap(at, SIZE, 0, handle, 0));
    OK(hipMemSetAccess(at, SIZE, &access, 1));
}

// As an allocator grows a segment, and moves its pages.
void virtual_memory() {
    char *segment = reserve(3 * SIZE);
    hipMemGenericAllocationHandle_t handles[] = {create(), create()};
    for (int i : {0, 1}) map(segment + i * SIZE, handles[i]), fill(segment + i * SIZE, 1 + i);
    OK(hipMemUnmap(segment, SIZE));
    map(segment + 2 * SIZE, handles[0]);
    for (auto handle : handles) OK(hipMemRelease(handle));
    expect_filled(segment + SIZE, 2, "a mapping whose handle was released");
    expect_filled(segment + 2 * SIZE, 1, "a handle at a new address");
    for (int i : {1, 2}) OK(hipMemUnmap(segment + i * SIZE, SIZE));
    OK(hipMemAddressFree(segment, 3 * SIZE));
}

void pools() {
    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    Array<char> in(SIZE), out(SIZE);
    auto enqueue = [&] {
        void *block;
        OK(hipMallocAsync(&block, SIZE, stream));
        OK(hipMemcpyAsync(block, in.device, SIZE, hipMemcpyDeviceToDevice, stream));
        OK(hipMemcpyAsync(out.device, block, SIZE, hipMemcpyDeviceToDevice, stream));
        OK(hipFreeAsync(block, stream));
    };
    for (int byte : {3, 4}) {
        fill(in.device, byte);
        enqueue();
        OK(hipStreamSynchronize(stream));
        expect_filled(out.device, byte, "a pool's block");
    }
    hipGraph_t graph;
    hipGraphExec_t launchable;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    enqueue();
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&launchable, graph, nullptr, nullptr, 0));
    for (int byte : {5, 6}) {
        fill(in.device, byte);
        OK(hipGraphLaunch(launchable, stream));
        OK(hipStreamSynchronize(stream));
        expect_filled(out.device, byte, "a graph's block");
    }
}

struct Handles {
    hipIpcMemHandle_t large, small;
    hipIpcEventHandle_t event;
};

// Sends the handles with a descriptor, or receives them.
void pass(int channel, Handles &handles, int &descriptor, bool sends) {
    alignas(cmsghdr) char room[CMSG_SPACE(sizeof(int))];
    iovec data{&handles, sizeof handles};
    msghdr message{nullptr, 0, &data, 1, room, sizeof room};
    *CMSG_FIRSTHDR(&message) = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &descriptor, sizeof(int));
    OK((sends ? sendmsg(channel, &message, 0) : recvmsg(channel, &message, 0)) != sizeof handles);
    memcpy(&descriptor, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(int));
}

int importer(int channel) {
    Handles handles;
    int descriptor = -1;
    pass(channel, handles, descriptor, false);
    void *large, *small;
    hipEvent_t event;
    OK(hipIpcOpenMemHandle(&large, handles.large, hipIpcMemLazyEnablePeerAccess));
    OK(hipIpcOpenMemHandle(&small, handles.small, hipIpcMemLazyEnablePeerAccess));
    OK(hipIpcOpenEventHandle(&event, handles.event));
    OK(hipEventSynchronize(event));
    expect_filled(large, 6, "an imported block");
    expect_filled(small, 7, "a small imported block", 100);
    std::vector<char> bytes(SIZE, 16);
    OK(hipMemcpy(large, bytes.data(), SIZE, hipMemcpyHostToDevice));
    fill(small, 17, 100);
    OK(hipIpcCloseMemHandle(large));
    OK(hipIpcCloseMemHandle(small));

    // Before version 7.1 the runtime wants the descriptor's address.
    hipMemGenericAllocationHandle_t handle;
    void *given = HIP_VERSION >= 70100000 ? (void *)(intptr_t)descriptor : &descriptor;
    OK(hipMemImportFromShareableHandle(&handle, given, hipMemHandleTypePosixFileDescriptor));
    char *mapped = reserve(SIZE);
    map(mapped, handle);
    expect_filled(mapped, 8, "an imported handle");
    fill(mapped, 18);
    // Version 6.4 crashes at exit over what is still mapped.
    OK(hipMemUnmap(mapped, SIZE));
    return failures;
}

void exporter(int channel) {
    Array<char> large(SIZE), before(100), small(100);
    char *mapped = reserve(SIZE);
    hipMemGenericAllocationHandle_t handle = create();
    map(mapped, handle);
    fill(mapped, 8);
    Handles handles;
    hipEvent_t event;
    int descriptor, status;
    OK(hipIpcGetMemHandle(&handles.large, large.device));
    OK(hipIpcGetMemHandle(&handles.small, small.device));
    OK(hipEventCreateWithFlags(&event, hipEventInterprocess | hipEventDisableTiming));
    OK(hipIpcGetEventHandle(&handles.event, event));
    OK(hipMemExportToShareableHandle(&descriptor, handle, hipMemHandleTypePosixFileDescriptor, 0));
    OK(hipMemsetAsync(large.device, 6, SIZE, nullptr));
    OK(hipMemsetAsync(small.device, 7, 100, nullptr));
    OK(hipEventRecord(event, nullptr));
    pass(channel, handles, descriptor, true);
    wait(&status);
    EXPECT(status == 0, "the importer ended with status %#x", status);
    expect_filled(large.device, 16, "an exported block");
    expect_filled(small.device, 17, "a small exported block", 100);
    expect_filled(mapped, 18, "an exported handle");
    OK(hipMemUnmap(mapped, SIZE));
}

void advice() {
    int is_managed, read_mostly = -1;
    OK(hipDeviceGetAttribute(&is_managed, hipDeviceAttributeManagedMemory, 0));
    if (!is_managed) return;
    char *block;
    OK(hipMallocManaged(&block, SIZE));
    OK(hipMemAdvise(block, SIZE / 2, hipMemAdviseSetReadMostly, 0));
    for (size_t size : {SIZE / 2, SIZE}) {
        OK(hipMemRangeGetAttribute(&read_mostly, sizeof read_mostly, hipMemRangeAttributeReadMostly, block, size));
        EXPECT(read_mostly == (size < SIZE), "advice for %zu bytes: %d", size, read_mostly);
    }
}

int main() {
    int channel[2];
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel));
    if (fork() == 0) {
        close(channel[0]);
        exit(importer(channel[1]));
    }
    virtual_memory();
    pools();
    advice();
    exporter(channel[0]);
    return report();
}
