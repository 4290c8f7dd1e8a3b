// Like a job's launcher, it only counts the cards, and leaves the work to a child. Then it uses one too.
#include <cstdio>
#include <sys/wait.h>
#include <unistd.h>

__global__ void answer(int *out, int value) {
    *out = value;  // @kernel
}

static void use_gpu(const char *who, int value) {
    int *device, result = 0;
    cudaMalloc(&device, sizeof result);
    answer<<<1, 1>>>(device, value);
    cudaMemcpy(&result, device, sizeof result, cudaMemcpyDeviceToHost);
    std::printf("%s got %d\n", who, result);
    std::fflush(stdout);
}

int main(int count, char **argv) {
    if (count > 1) return use_gpu("child", 2), 0;
    int cards = 0;
    cudaGetDeviceCount(&cards);
    if (fork() == 0) execl(argv[0], argv[0], "child", nullptr);
    wait(nullptr);
    use_gpu("parent", cards);
}
