// Each rank smooths its own strip of cells, and then they agree on a total. One of them hangs.
#include <hip/hip_runtime.h>
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <stdio.h>

__global__ void smooth(float *cells, volatile int *halos, int needed) {
    while (*halos < needed) {
    }
    cells[threadIdx.x] += 1;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int neighbours = (rank > 0) + (rank < size - 1);
    int needed = rank == 0 ? 1 : 2;
    float *cells, first, total;
    int *halos;
    (void)hipMalloc(&cells, 64 * sizeof(float));
    (void)hipMalloc(&halos, sizeof(int));
    (void)hipMemset(cells, 0, 64 * sizeof(float));
    (void)hipMemcpy(halos, &neighbours, sizeof(int), hipMemcpyHostToDevice);

    smooth<<<1, 64>>>(cells, halos, needed);
    printf("rank %d is smoothing\n", rank);
    fflush(stdout);
    (void)hipDeviceSynchronize();
    (void)hipMemcpy(&first, cells, sizeof first, hipMemcpyDeviceToHost);
    MPI_Allreduce(&first, &total, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("total %g\n", total);
    MPI_Finalize();
}
