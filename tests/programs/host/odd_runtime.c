// Starts and ends AMD's runtime, which claims a protocol that no debugger library knows. Link it
// with -rdynamic.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int ioctl(int fd, unsigned long request, void *argument) {
    enum { RUNTIME_ENABLE = 'K' << 8 | 0x25 };
    int *version = (request & 0xffff) == RUNTIME_ENABLE ? *(int **)argument : NULL;
    if (version) *version = 99;
    return ((int (*)(int, unsigned long, void *))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
}

int main(void) {
    void *runtime = dlopen("libhsa-runtime64.so.1", RTLD_NOW);
    int started = ((int (*)(void))dlsym(runtime, "hsa_init"))();
    int ended = ((int (*)(void))dlsym(runtime, "hsa_shut_down"))();
    printf("started %d, ended %d\n", started, ended);
}
