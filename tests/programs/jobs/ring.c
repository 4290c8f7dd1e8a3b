// Each rank takes some steps, and then they add up their counts. The argument makes rank 1 go wrong,
// or with "crashes" all but rank 0.
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int rank, size;
int steps = -1;
volatile int stuck;

static int doubled(int value) {
    return 2 * value; // @doubled
}

static int gather(void) {
    int total = 0; // @gather
    MPI_Allreduce(&steps, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // @reduce
    return total;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *trouble = argc > 1 && rank == 1 ? argv[1] : "";
    steps = doubled(rank == 1 ? 4 : 20); // @steps
    if (strcmp(trouble, "crash") == 0)
        *(volatile int *)0 = 1; // @crash
    if (argc > 1 && strcmp(argv[1], "crashes") == 0 && rank > 0) {
        assert(rank != 2); // @assert
        *(volatile int *)0 = 1; // @crashes
    }
    if (strcmp(trouble, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 9); // @abort
    if (strcmp(trouble, "misaddress") == 0)
        MPI_Send(&steps, 1, MPI_INT, size, 0, MPI_COMM_WORLD); // @misaddress
    if (strcmp(trouble, "hang") == 0) {
        stuck = 1;
        puts("stuck");
        fflush(stdout);
        while (stuck) usleep(10000); // @stuck
    }
    int total = gather(); // @call
    if (rank == 0)
        printf("total %d, secret %s\n", total, getenv("OMPI_WAVEBREAK_SECRET") ? "seen" : "unseen");
    MPI_Finalize();
    return strcmp(trouble, "fail") == 0 ? 3 : 0;
}
