// Stands in for NCCL: a call of that name, which waits until a file exists.
#include <unistd.h>

void ncclAllReduce(const char *gate) {
    while (access(gate, F_OK) != 0) usleep(50000);
}
