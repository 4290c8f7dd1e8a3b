// Uses one part of the HIP runtime, named by the first argument, and prints "ok" if the results are right.
#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#define CHECK(condition) ((condition) ? (void)0 : (std::printf("line %d failed\n", __LINE__), std::exit(1)))
#define HIP(call) CHECK((call) == hipSuccess)

__global__ void add(int *data, int amount) { data[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
__global__ void greet() { printf("block %d of %d says %s\n", (int)blockIdx.x, (int)gridDim.x, "hello"); }
__global__ void insist(int limit) { assert((int)threadIdx.x < limit); }
__global__ void store(int *to) { if (blockIdx.x == 2 && threadIdx.x == 5) *to = 1; }
__global__ void await(volatile int *flag) { while (*flag == 0) {} }

// No group ends before all have started.
__global__ void rendezvous(int *arrived) {
  if (threadIdx.x == 0) {
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < (int)gridDim.x) {}
  }
}

static void round_trip(size_t count) {
  std::vector<int> sent(count), received(count);
  std::iota(sent.begin(), sent.end(), 0);
  int *first, *second;
  HIP(hipMalloc(&first, count * 4));
  HIP(hipMalloc(&second, count * 4));
  HIP(hipMemcpy(first, sent.data(), count * 4, hipMemcpyHostToDevice));
  HIP(hipMemcpy(second, first, count * 4, hipMemcpyDeviceToDevice));
  add<<<1, 1>>>(second, 7);
  HIP(hipMemcpy(received.data(), second, count * 4, hipMemcpyDeviceToHost));
  sent[0] += 7;
  CHECK(sent == received);
  HIP(hipFree(first));
  HIP(hipFree(second));
}

static void copies() {
  for (size_t count : {1, 1001, 70000, 3000001}) round_trip(count);
  char image[6][10], back[6][10] = {}, *pitched;
  std::iota(&image[0][0], &image[0][0] + 60, 1);
  size_t pitch;
  HIP(hipMallocPitch((void **)&pitched, &pitch, 10, 6));
  HIP(hipMemcpy2D(pitched, pitch, image, 10, 10, 6, hipMemcpyHostToDevice));
  HIP(hipMemset(pitched + pitch, 99, 3));
  HIP(hipMemcpy2D(back, 10, pitched, pitch, 10, 6, hipMemcpyDeviceToHost));
  std::memset(image[1], 99, 3);
  CHECK(std::memcmp(image, back, 60) == 0);
  CHECK(hipMalloc(&pitched, size_t(1) << 42) != hipSuccess);
}

static void host_memory() {
  int *pinned, *managed, *registered;
  std::vector<int> heap(5000, 1);
  HIP(hipHostMalloc(&pinned, 256));
  HIP(hipMallocManaged(&managed, 256));
  HIP(hipHostRegister(heap.data(), 20000, 0));
  HIP(hipHostGetDevicePointer((void **)&registered, heap.data(), 0));
  pinned[63] = managed[63] = 1;
  for (int *data : {pinned, managed, registered}) add<<<1, 64>>>(data, 4);
  HIP(hipDeviceSynchronize());
  CHECK(pinned[63] == 5 && managed[63] == 5 && heap[63] == 5 && heap[64] == 1);
  HIP(hipHostUnregister(heap.data()));
}

static void streams() {
  int *flag, *data;
  HIP(hipHostMalloc(&flag, 4));
  HIP(hipHostMalloc(&data, 4));
  *flag = *data = 0;
  hipStream_t waiting, behind, free_running;
  hipEvent_t start, end;
  for (auto stream : {&waiting, &behind, &free_running}) HIP(hipStreamCreateWithFlags(stream, hipStreamNonBlocking));
  for (auto event : {&start, &end}) HIP(hipEventCreate(event));
  HIP(hipEventRecord(start, waiting));
  await<<<1, 1, 0, waiting>>>(flag);
  HIP(hipEventRecord(end, waiting));
  HIP(hipStreamWaitEvent(behind, end, 0));
  add<<<1, 1, 0, behind>>>(data, 1);
  usleep(20000);
  CHECK(*data == 0 && hipEventQuery(end) == hipErrorNotReady);
  add<<<1, 1, 0, free_running>>>(flag, 1);
  HIP(hipStreamSynchronize(behind));
  float milliseconds;
  HIP(hipEventSynchronize(end));
  HIP(hipEventElapsedTime(&milliseconds, start, end));
  CHECK(*data == 1 && milliseconds > 0 && milliseconds < 100000);

  std::vector<std::thread> threads;
  for (int index = 0; index < 4; index++) threads.emplace_back(round_trip, 30000);
  for (auto &thread : threads) thread.join();
}

static void peers() {
  int count, can, value = 5, *data[2];
  HIP(hipGetDeviceCount(&count));
  HIP(hipDeviceCanAccessPeer(&can, 0, 1));
  CHECK(count == 2 && can);
  for (int device : {0, 1}) {
    HIP(hipSetDevice(device));
    HIP(hipDeviceEnablePeerAccess(1 - device, 0));
    HIP(hipMalloc(&data[device], 1 << 20));
  }
  HIP(hipMemcpy(data[0], &value, 4, hipMemcpyHostToDevice));
  add<<<1, 1>>>(data[0], 10);
  HIP(hipDeviceSynchronize());
  HIP(hipMemcpyPeer(data[1], 1, data[0], 0, 1 << 20));
  add<<<1, 1>>>(data[1], 100);
  HIP(hipMemcpy(&value, data[1], 4, hipMemcpyDeviceToHost));
  CHECK(value == 115);
}

static void processes(char *program) {
  int status;
  auto succeeds = [&](pid_t child) { return waitpid(child, &status, 0) == child && status == 0; };
  pid_t early = fork();
  round_trip(100);
  if (early == 0) std::exit(0);
  pid_t late = fork();
  if (late == 0) execl(program, program, "quiet", nullptr);
  CHECK(succeeds(early) && succeeds(late));
  // The device is nobody's child.
  CHECK(waitpid(-1, &status, __WALL | WNOHANG) == -1 && errno == ECHILD);
  round_trip(100);
  execl(program, program, "copies", nullptr);
}

static void handles() {
  int channel[2], status, *data, seen[64] = {};
  hipIpcMemHandle_t handle;
  CHECK(pipe(channel) == 0);
  if (fork() == 0) {
    close(channel[1]);
    CHECK(read(channel[0], &handle, sizeof handle) == sizeof handle);
    HIP(hipIpcOpenMemHandle((void **)&data, handle, hipIpcMemLazyEnablePeerAccess));
    add<<<1, 64>>>(data, 2);
    HIP(hipDeviceSynchronize());
    HIP(hipIpcCloseMemHandle(data));
    std::exit(0);
  }
  HIP(hipMalloc(&data, sizeof seen));
  HIP(hipMemcpy(data, seen, sizeof seen, hipMemcpyHostToDevice));
  add<<<1, 64>>>(data, 40);
  HIP(hipDeviceSynchronize());
  HIP(hipIpcGetMemHandle(&handle, data));
  CHECK(write(channel[1], &handle, sizeof handle) == sizeof handle && wait(&status) > 0 && status == 0);
  HIP(hipMemcpy(seen, data, sizeof seen, hipMemcpyDeviceToHost));
  CHECK(seen[0] == 42 && seen[63] == 42);
}

int main(int, char **arguments) {
  std::string part = arguments[1];
  int *data;
  if (part == "quiet") return round_trip(10), 0;
  if (part == "copies") copies();
  if (part == "host-memory") host_memory();
  if (part == "streams") streams();
  if (part == "handles") handles();
  if (part == "peers") peers();
  if (part == "processes") processes(arguments[0]);
  if (part == "printf") greet<<<3, 1>>>();
  if (part == "assert") insist<<<1, 8>>>(7);
  if (part == "fault") store<<<4, 64>>>((int *)0x1000);
  if (part == "rendezvous" || part == "endless") {
    HIP(hipMalloc(&data, 4));
    HIP(hipMemset(data, 0, 4));
    if (part == "rendezvous") rendezvous<<<40, 64>>>(data); else await<<<1, 1>>>(data);
    std::puts("launched");
    std::fflush(stdout);
  }
  if (part == "on-cue") {
    HIP(hipHostMalloc(&data, 4));
    *data = 0;
    await<<<1, 1>>>(data);
    std::puts("launched");
    std::fflush(stdout);
    std::getchar();
    *data = 1;
  }
  HIP(hipDeviceSynchronize());
  std::puts("ok");
}
