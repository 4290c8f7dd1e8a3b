// For the stubs of the remote protocol. The argument chooses what it does besides adding up.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int total;
int signals;
volatile int spinning = 1;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

int square(int number) {
    return number * number; // @square
}

static void *work(void *number) {
    int part = square((long)number);
    pthread_mutex_lock(&lock);
    total += part;
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void count(int number) { signals++; }

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    double half = 0.5; // @begin
    for (long number = 1; number <= 3; number++) work((void *)number);
    if (strcmp(mode, "threads") == 0) {
        pthread_t threads[4];
        for (long index = 0; index < 4; index++) pthread_create(threads + index, NULL, work, (void *)(10 + index));
        for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
    } else if (strcmp(mode, "signals") == 0) {
        signal(SIGUSR1, count);
        signal(SIGALRM, count);
        raise(SIGALRM);
        raise(SIGUSR1);
    } else if (strcmp(mode, "spin") == 0) {
        puts("spinning");
        fflush(stdout);
        while (spinning) usleep(1000);
    } else if (strcmp(mode, "fork") == 0) {
        int status;
        if (fork() == 0) _exit(square(5));
        wait(&status);
        total += WEXITSTATUS(status) + WEXITSTATUS(system("exit 7"));
        total += square(10);
    } else if (strcmp(mode, "exec") == 0) {
        execl(argv[0], argv[0], "signals", NULL);
    }
    printf("total %d, signals %d, %s\n", total, signals, getenv("WORD") ? getenv("WORD") : "no word"); // @end
    return half > 1 ? 3 : 0;
}
