// Each thread calls `visit` ROUNDS times while signals rain on it, and the results show any disturbed register.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

enum { ROUNDS = 3000000 };
struct item { short small; unsigned char byte; double real; float single; long *pointer; };
static long cell = 5;

__attribute__((noipa)) long visit(long n, struct item *item, double scale) {
    return n + item->small + (long)(scale * 2); // @visit
}

static void *work(void *sum) {
    for (long n = 0; n < ROUNDS; n++) {
        struct item item = {-(n % 1000), n, n / 4.0, n / 2.0f, n == 9000 ? NULL : &cell};
        *(long *)sum += visit(n, &item, n * 0.5);
    }
    return NULL;
}

static void on_alarm(int signal) {}

int main(int argc, char **argv) {
    long sums[2] = {0, 0};
    pthread_t other;
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    if (argc > 1) pthread_create(&other, NULL, work, &sums[1]);
    work(&sums[0]);
    if (argc > 1) pthread_join(other, NULL);
    printf("sums %ld %ld\n", sums[0], sums[1]);
}
