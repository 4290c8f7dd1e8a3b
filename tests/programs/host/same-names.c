// Has variables with the names of those that a library keeps to itself.
#include <dlfcn.h>
#include <stdio.h>

int lock = 1, none = 3;
static int state = 2;

int main(int count, char **arguments) {
    int (*enter)(void) = dlsym(dlopen(arguments[count - 1], RTLD_NOW), "enter");
    int sum = enter();
    printf("%d %d %d %d\n", sum, lock, state, none);
}
