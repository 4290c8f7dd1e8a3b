// With LIBRARY, it stands in for RCCL: its function jumps through a table, and it has a thread of
// its own. Without, it is a program whose last rank is late. Both wait until a file exists.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void await(const char *gate, const char *news) {
    puts(news);
    fflush(stdout);
    while (access(gate, F_OK) != 0) usleep(50000);
}

#ifdef LIBRARY
static int ncclCommInitRank_impl(const char *gate) {
    await(gate, "waiting");
    return 0;
}

static int (*volatile table)(const char *) = ncclCommInitRank_impl;

int ncclCommInitRank(const char *gate) { return table(gate); }

static void *ncclProxyService(void *unused) {
    for (;;) pause();
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, ncclProxyService, NULL);
}
#else
int ncclCommInitRank(const char *gate);

int main(int argc, char **argv) {
    int rank = atoi(getenv("RANK"));
    int (*volatile pointer)(const char *) = ncclCommInitRank;
    if (rank == 0) ncclCommInitRank(argv[1]); // @direct
    if (rank == 1) pointer(argv[1]); // @indirect
    if (rank == 2) await(argv[1], "late");
    puts("done");
}
#endif
