// Registered and managed memory: atomics beside the host's, and what a forked child sees.
#include "check.h"

constexpr int GROUPS = 256;

__global__ void count(unsigned *first, unsigned *last) {
    atomicAdd_system(first, 1);
    atomicAdd_system(last, 1);
}

void count_on_both(unsigned *first, unsigned *last, const char *what) {
    unsigned *seen_first, *seen_last, by_host = 0;
    HIP(hipHostGetDevicePointer((void **)&seen_first, first, 0));
    seen_last = seen_first + (last - first);
    *first = *last = 0;
    count<<<GROUPS, 256>>>(seen_first, seen_last);
    do {
        for (int i = 0; i < 1000; i++, by_host++) __sync_fetch_and_add(first, 1), __sync_fetch_and_add(last, 1);
    } while (hipStreamQuery(nullptr) == hipErrorNotReady);
    EXPECT(*first == by_host + GROUPS * 256 && *last == *first, "%s: %u and %u, not %u", what, *first, *last, by_host + GROUPS * 256);
}

int main() {
    constexpr int SIZE = 5000;
    // Neighbours on the heap, which share pages with each other and with what is not registered.
    unsigned *small = (unsigned *)malloc(8), *neighbour = (unsigned *)malloc(8), *large = (unsigned *)malloc(4 * SIZE);
    for (int i = 0; i < SIZE; i++) large[i] = i;
    *neighbour = 7;
    HIP(hipHostRegister(small, 8, hipHostRegisterMapped));
    HIP(hipHostRegister(large, 4 * SIZE, hipHostRegisterMapped));
    count_on_both(small, small + 1, "a small registered block");
    if (pid_t child = fork()) {
        int status;
        waitpid(child, &status, 0);
        EXPECT(status == 0 && large[2500] == 2500 && *neighbour == 7, "a child's writes reached its parent, or it ended with %#x", status);
    } else {
        bool has_copy = large[2500] == 2500 && *neighbour == 7;
        large[2500] = *neighbour = 0;
        _exit(!has_copy);
    }
    HIP(hipHostUnregister(small));
    count_on_both(large, large + SIZE - 1, "a large registered block");
    HIP(hipHostUnregister(large));
    for (int i = 1; i < SIZE - 1; i++) EXPECT(large[i] == (unsigned)i, "element %d became %u", i, large[i]);
    free(small), free(neighbour), free(large);

    // The second round is likely to get the first one's address.
    for (int round = 0; round < 2; round++) {
        unsigned *managed, by_host = 0;
        HIP(hipMallocManaged(&managed, 4 * SIZE));
        managed[0] = managed[SIZE - 1] = 0;
        count<<<GROUPS, 256>>>(managed, managed + SIZE - 1);
        do {
            for (int i = 0; i < 1000; i++, by_host++) __sync_fetch_and_add(managed, 1);
        } while (hipStreamQuery(nullptr) == hipErrorNotReady);
        EXPECT(*managed == by_host + GROUPS * 256, "managed: %u, not %u", *managed, by_host + GROUPS * 256);
        HIP(hipFree(managed));
    }
    return report();
}
