// The benchmark's kernels. The argument picks one.
#include <cstdio>
#include <string>

__global__ void crowd(int *out) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    out[id] = id;  // @store
}

__global__ void loop(int *out) {
    int a = threadIdx.x, b = 1, c = 2;
    for (int lap = 0; lap < 1000; lap++) {
        a += b;  // @loop
        b ^= c;
        c += a;
        a -= lap;
    }
    out[threadIdx.x] = a + b + c;
}

__global__ void nothing() {}

int main(int, char **argv) {
    std::string what = argv[1];
    int *out;
    cudaMalloc(&out, (what == "millions" ? 1 << 24 : 65536) * sizeof *out);
    if (what == "crowd") crowd<<<256, 256>>>(out);
    if (what == "millions") crowd<<<65536, 256>>>(out);
    if (what == "loop") loop<<<1, 32>>>(out);
    for (int i = 0; what == "launches" && i < 10000; i++) nothing<<<1, 1>>>();
    std::printf("status %d\n", cudaDeviceSynchronize());
}
