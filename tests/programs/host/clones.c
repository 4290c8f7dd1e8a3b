// Functions that GCC copies without their result, or without a parameter.
#include <stdio.h>

static __attribute__((noinline)) int announce(int number) {
    printf("number %d\n", number);
    return number + 41;
}

static __attribute__((noinline)) int scale(int *number, int factor) {
    __asm__ volatile("" ::: "memory");
    return *number * factor;
}

int main(int argc, char **argv) {
    announce(argc);
    announce(argc + 1);
    printf("scaled %d\n", scale(&argc, 7));
    return 0;
}
