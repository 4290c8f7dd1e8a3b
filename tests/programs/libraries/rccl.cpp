// Collectives over two GPUs: in two processes, and then in one.
#include <rccl/rccl.h>
#include <sys/wait.h>
#include <unistd.h>
#include "reference.h"

constexpr int COUNT = 3001;

std::vector<float> share_of(int rank) {
    std::vector<float> values(COUNT);
    for (int i = 0; i < COUNT; i++) values[i] = i % 97 * (rank + 1);
    return values;
}

void expect_sum(const Array<float> &array, const char *what) {
    std::vector<float> sum = share_of(2);
    array.expect({sum.begin(), sum.end()}, 0, what);
}

int one_rank(int rank, int *channel) {
    ncclUniqueId id;
    if (rank == 0) OK(ncclGetUniqueId(&id));
    OK((rank == 0 ? write(channel[1], &id, sizeof id) : read(channel[0], &id, sizeof id)) != sizeof id);
    OK(hipSetDevice(rank));
    ncclComm_t group;
    OK(ncclCommInitRank(&group, 2, id, rank));
    Array<float> data(share_of(rank));
    OK(ncclAllReduce(data.device, data.device, COUNT, ncclFloat, ncclSum, group, nullptr));
    expect_sum(data, "all-reduce over two processes");
    OK(ncclCommDestroy(group));
    return failures;
}

int main() {
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    // On gfx942 RCCL asks for this, unless it can read the firmware's version.
    setenv("HSA_NO_SCRATCH_RECLAIM", "1", 1);
    int channel[2];
    OK(pipe(channel));
    for (int rank : {0, 1}) {
        if (fork() == 0) exit(one_rank(rank, channel));
        // If the first rank dies, the second must not wait for it.
        if (rank == 0) close(channel[1]);
    }
    for (int status; wait(&status) > 0;) EXPECT(status == 0, "a rank ended with status %#x", status);

    ncclComm_t groups[2];
    OK(ncclCommInitAll(groups, 2, nullptr));
    Array<float> *data[2];
    for (int rank : {0, 1}) {
        OK(hipSetDevice(rank));
        data[rank] = new Array<float>(share_of(rank));
    }
    OK(ncclGroupStart());
    for (int rank : {0, 1})
        OK(ncclAllReduce(data[rank]->device, data[rank]->device, COUNT, ncclFloat, ncclSum, groups[rank], nullptr));
    OK(ncclGroupEnd());
    for (int rank : {0, 1}) {
        OK(hipSetDevice(rank));
        expect_sum(*data[rank], "all-reduce in one process");
    }
    for (ncclComm_t group : groups) OK(ncclCommDestroy(group));
    return report();
}
