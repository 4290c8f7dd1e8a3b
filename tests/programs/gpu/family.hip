// Uses the GPU around a fork. Usage: family fork|vfork before|after|child|exec
#include <hip/hip_runtime.h>
#include <cstdio>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

__global__ void answer(int *out, int value) {
    *out = value;  // @kernel
}

static void use_gpu(const char *who, int value) {
    int *device, result = 0;
    (void)hipMalloc(&device, sizeof result);
    answer<<<1, 1>>>(device, value);
    (void)hipMemcpy(&result, device, sizeof result, hipMemcpyDeviceToHost);
    std::printf("%s got %d\n", who, result);
    std::fflush(stdout);
}

int main(int, char **argv) {
    std::string how = argv[1], when = argv[2];
    if (how == "execd") {
        if (when != "after") use_gpu("exec'd child", 3);
        return 0;
    }
    if (when == "before") use_gpu("parent", 1);
    pid_t child = how == "vfork" ? vfork() : fork();
    if (child == 0) {
        if (when == "child") {
            use_gpu("child", 2);
            return 0;
        }
        execl(argv[0], argv[0], "execd", argv[2], nullptr);
        _exit(9);
    }
    int status = 0;
    waitpid(child, &status, 0);
    if (when == "before" || when == "after") use_gpu("parent", 4);
    std::printf("child's status was %d\n", status);
    return 0;
}
