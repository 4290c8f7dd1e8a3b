// Each rank changes a global, some locals and a cell of its own. With an argument, it waits for SIGUSR1.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int total;
volatile sig_atomic_t signals;

static void count(int signal) {
    signals++;
}

int main(int argc, char **argv) {
    int rank = atoi(getenv("RANK"));
    unsigned *cell = (unsigned *)calloc(64, sizeof *cell) + rank;
    int first = 0, second = 0;
    signal(SIGUSR1, count); // @ready
    if (argc > 1) {
        puts("waiting");
        fflush(stdout);
        while (!signals) usleep(10000);
    }
    first = 1;
    second = 2;
    total = 3;
    *cell = 10 + rank;
    printf("sum %u, signals %d\n", first + second + total + *cell, signals);
}
