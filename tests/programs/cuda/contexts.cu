// One kernel in three contexts. With "reset" each replaces the last, and otherwise they live side by side.
#include <cstdio>
#include <cuda.h>
#include <string>
#include <vector>

__global__ void fill(int *out, int round) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    out[id] = id + round;  // @store
}

int main(int, char **argv) {
    bool resets = std::string(argv[1]) == "reset";
    int count = resets ? 1 << 22 : 1 << 12, wrong = 0, status = 0, *out;
    CUresult (*create)(CUcontext *, unsigned, CUdevice);
    cudaGetDriverEntryPointByVersion("cuCtxCreate", reinterpret_cast<void **>(&create), 3020, cudaEnableDefault);
    for (int round = 0; round < 3; round++) {
        CUcontext context;
        if (round > 0) status |= resets ? int(cudaDeviceReset()) : int(create(&context, 0, 0));
        cudaMalloc(&out, count * sizeof *out);
        fill<<<count / 256, 256>>>(out, round);
        std::vector<int> got(count);
        status |= cudaMemcpy(got.data(), out, count * sizeof *out, cudaMemcpyDeviceToHost);
        for (int i = 0; i < count; i++) wrong += got[i] != i + round;
    }
    std::printf("status %d, wrong %d\n", status, wrong);
}
