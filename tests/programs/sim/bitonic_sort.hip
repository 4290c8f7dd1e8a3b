// Sorts 1024 keys with their values in one work-group of the largest size.
#include "check.h"

struct Entry {
    float key;
    short value;
};

__global__ void sort(Entry *entries) {
    __shared__ Entry tile[1024];
    unsigned t = threadIdx.x;
    tile[t] = entries[t];
    for (unsigned run = 2; run <= 1024; run *= 2)
        for (unsigned gap = run / 2; gap > 0; gap /= 2) {
            __syncthreads();
            unsigned other = t ^ gap;
            if (other > t && (tile[t].key > tile[other].key) == ((t & run) == 0)) {
                Entry kept = tile[t];
                tile[t] = tile[other];
                tile[other] = kept;
            }
        }
    __syncthreads();
    entries[t] = tile[t];
}

int main() {
    Array<Entry> entries(1024, [](int i) { return Entry{noise(i), (short)i}; });
    sort<<<1, 1024>>>(entries.device);
    entries.download();
    bool seen[1024] = {};
    for (int i = 0; i < 1024; i++) {
        EXPECT(i == 0 || entries[i - 1].key <= entries[i].key, "out of order at %d", i);
        EXPECT(entries[i].key == noise(entries[i].value) && !seen[entries[i].value], "entry %d is damaged", i);
        seen[entries[i].value] = true;
    }
    return report();
}
