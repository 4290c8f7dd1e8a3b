// Calls, loops, recursion, signals and a longjmp.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

struct point {
    int x, y;
};

int counter;
static volatile int signals_seen;
static jmp_buf escape;

int square(int n) {
    int result = n * n;  // @square
    return result;
}

int factorial(int n) {
    if (n <= 1) return 1;  // @base
    return n * factorial(n - 1);  // @recurse
}

static void on_signal(int number) {
    signals_seen += number;  // @handler
}

static void leave(void) {
    longjmp(escape, 1);
}

int main(int argc, char **argv) {
    struct point corner = {3, 4};  // @first
    int area = square(corner.x);  // @call
    for (int i = 0; i < 5; i++) {  // @loop
        counter += i;  // @body
    }
    int product = factorial(4);  // @after
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);  // @raise
    if (setjmp(escape) == 0) {  // @setjmp
        leave();  // @leave
    }
    printf("%d %d %d %d %s\n", area, product, counter, signals_seen, argv[argc - 1]);  // @print
    return argc > 2 ? atoi(argv[1]) : 0;
}
