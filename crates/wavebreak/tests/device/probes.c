// What a program without HIP can find out: nothing of the runtime, and the same of the driver's
// files whichever way it asks.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

extern int hipMalloc(void **, size_t) __attribute__((weak));
extern int hipHostRegister(void *, size_t, unsigned) __attribute__((weak));

int main(void) {
    printf("runtime: %d %d %d %d\n", !!hipMalloc, !!hipHostRegister, !!dlsym(RTLD_DEFAULT, "hipFree"),
           !!dlsym(RTLD_DEFAULT, "hsa_signal_wait_scacquire"));
    const char *paths[] = {"/dev/kfd", "/sys/class/kfd", "/sys/class/kfd/kfd/topology/nodes/1/properties",
                           "/sys/class/kfd/kfd/topology/nodes/2"};
    for (int i = 0; i < 4; i++) {
        struct stat status;
        struct statx more;
        printf("%d%d%d%d%d%d ", open(paths[i], O_RDONLY) >= 0, openat(AT_FDCWD, paths[i], O_RDONLY) >= 0,
               !stat(paths[i], &status), !lstat(paths[i], &status), !statx(AT_FDCWD, paths[i], 0, 0, &more),
               !access(paths[i], R_OK));
    }
    struct dirent **entries;
    printf("%d\n", scandir("/sys/class/kfd/kfd/topology/nodes", &entries, NULL, alphasort));

    int driver = open("/dev/kfd", O_RDWR), events[2] = {0};
    for (int i = 0; i < 2; i++) printf("%d\n", ioctl(driver, _IOWR('K', 0x1f, events), events));
}
