// Loads two libraries that export the same variable. With a third argument, the second keeps its own.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    void *second = dlopen(argv[2], RTLD_NOW | (argc > 3 ? RTLD_DEEPBIND : 0));
    int (*report)(void) = dlsym(second, "report");
    printf("level %d\n", report());
    return 0;
}
