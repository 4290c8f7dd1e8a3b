// A job with no MPI, for any launcher. With a file's name, it waits until that file exists.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int rank;
int steps = -1;

static void report(void) {
    printf("rank %d took %d steps\n", rank, steps); // @report
}

int main(int argc, char **argv) {
    const char *names[] = {"SLURM_PROCID", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "RANK"};
    for (int index = 0; index < 4; index++)
        if (getenv(names[index])) rank = atoi(getenv(names[index]));
    steps = rank == 1 ? 8 : 40;
    if (argc > 1) {
        puts("waiting");
        fflush(stdout);
        while (access(argv[1], F_OK) != 0) usleep(50000); // @wait
    }
    report(); // @call
    return 0;
}
