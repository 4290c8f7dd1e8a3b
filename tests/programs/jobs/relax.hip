// Each rank runs a kernel, and then they add up the results. With an argument, odd ranks fault.
#include <hip/hip_runtime.h>
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>
#include <stdio.h>

__global__ void relax(int *cells, int rank) {
    int value = 100 * rank + threadIdx.x;
    cells[threadIdx.x] = value; // @store
}

int main(int argc, char **argv) {
    int rank, *cells, last, total;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    (void)hipMalloc(&cells, 128 * sizeof(int));
    MPI_Barrier(MPI_COMM_WORLD);
    relax<<<1, 64>>>(argc > 1 && rank % 2 ? nullptr : cells, rank);
    (void)hipMemcpy(&last, cells + 63, sizeof last, hipMemcpyDeviceToHost);
    MPI_Allreduce(&last, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // @reduce
    if (rank == 0) printf("total %d\n", total);
    MPI_Finalize();
}
