// Device printf from several waves, read back through a pipe; and asserts that hold.
#include "check.h"

__global__ void speak(int limit) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    assert(i < limit);
    if (i % 50 == 7) printf("[%d %s %.2f %llx %c]\n", i, i % 100 == 7 ? "even" : "odd", i / 4.0, 1ull << 40 | i, 'a' + i / 50);
}

int main() {
    int ends[2], original = dup(1);
    fflush(stdout);
    if (pipe(ends) != 0) return 2;
    dup2(ends[1], 1);
    speak<<<3, 100>>>(300);
    HIP(hipDeviceSynchronize());
    fflush(stdout);
    dup2(original, 1);
    close(ends[1]);
    char said[1000] = "", line[100];
    size_t length = read(ends[0], said, sizeof said - 1);
    for (int i = 7; i < 300; i += 50) {
        length -= sprintf(line, "[%d %s %.2f %llx %c]\n", i, i % 100 == 7 ? "even" : "odd", i / 4.0, 1ull << 40 | i, 'a' + i / 50);
        EXPECT(strstr(said, line), "missing %s", line);
    }
    EXPECT(length == 0, "other output in %s", said);
    return report();
}
