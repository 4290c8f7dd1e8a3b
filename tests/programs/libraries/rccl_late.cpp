// The last rank is late for one of RCCL's calls, until a file exists.
// Usage: rccl_late DIRECTORY init|first|second
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <hip/hip_runtime_api.h>
#include <rccl/rccl.h>
#include <string>
#include <unistd.h>

#define OK(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "%s has failed\n", #call), exit(1)))

int main(int argc, char **argv) {
    int rank = atoi(getenv("RANK")), size = atoi(getenv("WORLD_SIZE"));
    OK(chdir(argv[1]));
    auto arrive = [&](std::string step) {
        if (step != argv[2]) return;
        puts("waiting");
        fflush(stdout);
        while (rank == size - 1 && access("gate", F_OK) != 0) usleep(50000); // @late
    };
    ncclUniqueId id;
    if (rank == 0) {
        OK(ncclGetUniqueId(&id));
        std::ofstream("new").write(id.internal, sizeof id);
        OK(rename("new", "id"));
    }
    while (!std::ifstream("id").read(id.internal, sizeof id)) usleep(50000);
    OK(hipSetDevice(rank));
    int value = rank + 1, *data;
    OK(hipMalloc(&data, sizeof value));
    OK(hipMemcpy(data, &value, sizeof value, hipMemcpyHostToDevice));
    ncclComm_t group;
    arrive("init");
    OK(ncclCommInitRank(&group, size, id, rank)); // @init
    for (const char *step : {"first", "second"}) {
        arrive(step);
        OK(ncclAllReduce(data, data, 1, ncclInt, ncclSum, group, nullptr)); // @reduce
        OK(hipDeviceSynchronize()); // @synchronize
    }
    OK(hipMemcpy(&value, data, sizeof value, hipMemcpyDeviceToHost));
    printf("total %d\n", value);
    OK(ncclCommDestroy(group));
}
