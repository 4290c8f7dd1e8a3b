// Each rank runs a kernel, and then they add up the results. The argument makes odd ranks go wrong,
// and a second one makes rank 3 late by so many milliseconds.
#include <hip/hip_runtime.h>
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

__global__ void relax(int *cells, int rank) {
    int value = 100 * rank + threadIdx.x;
    cells[threadIdx.x] = value; // @store
}

// It has only the name of a collective's kernel.
__global__ void ncclDevKernel_AllReduce(volatile int *cells) {
    while (cells[0] == 0) { // @poll
    }
}

int main(int argc, char **argv) {
    int rank, *cells, last, total;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    (void)hipMalloc(&cells, 128 * sizeof(int));
    MPI_Barrier(MPI_COMM_WORLD);
    if (argc > 2 && rank == 3) usleep(1000 * atoi(argv[2]));
    relax<<<1, 64>>>(argc > 1 && !strcmp(argv[1], "fault") && rank % 2 ? nullptr : cells, rank);
    if (argc > 1 && !strcmp(argv[1], "collective")) ncclDevKernel_AllReduce<<<1, 1>>>(cells); // @collective
    (void)hipMemcpy(&last, cells + 63, sizeof last, hipMemcpyDeviceToHost);
    MPI_Allreduce(&last, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // @reduce
    if (rank == 0) printf("total %d\n", total);
    MPI_Finalize();
}
