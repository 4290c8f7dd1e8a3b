// The work of the host benchmarks: count, deep or threads.
#include <pthread.h>
#include <string.h>
#include <unistd.h>

static volatile long total;
static pthread_barrier_t everyone;

void visit(int n) {
    total += n;
}

void bottom(void) {
    total++;
}

static void count(void) {
    int n = 0;
    while (n <= 30000) {
        visit(n++);
    }
}

static void descend(int depth) {
    if (depth > 1) descend(depth - 1);
    else bottom();
}

static void *wait_for_ever(void *unused) {
    pthread_barrier_wait(&everyone);
    pause();
    return unused;
}

static void threads(void) {
    pthread_barrier_init(&everyone, NULL, 1001);
    for (int i = 0; i < 1000; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, wait_for_ever, NULL);
    }
    pthread_barrier_wait(&everyone);
    bottom();
}

int main(int argc, char **argv) {
    if (argc < 2 || strcmp(argv[1], "count") == 0) count();
    else if (strcmp(argv[1], "deep") == 0) descend(10000);
    else threads();
    return 0;
}
