// A cooperative launch, whose work-groups all meet at a barrier several times.
#include "check.h"

const int BLOCKS = 24, THREADS = 128, N = BLOCKS * THREADS, ROUNDS = 4;

__global__ void rotate(unsigned *data) {
    cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    int i = grid.thread_rank();
    for (int round = 0; round < ROUNDS; round++) {
        unsigned next = data[(i + 1000) % N];
        grid.sync();
        data[i] = next + 1;
        grid.sync();
    }
}

int main() {
    Array<unsigned> data(N, scramble);
    void *arguments[] = {&data.device};
    HIP(hipLaunchCooperativeKernel((void *)rotate, BLOCKS, THREADS, arguments, 0, nullptr));
    HIP(hipDeviceSynchronize());
    data.download();
    for (int i = 0; i < N; i++) EXPECT(data[i] == scramble((i + 1000 * ROUNDS) % N) + ROUNDS, "element %d", i);
    return report();
}
