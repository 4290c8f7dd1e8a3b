// Static and shared variables of a block, with the names of a global and of a member.
#include <hip/hip_runtime.h>

#include <cstdio>

int shade = 1;
__device__ int level = 2;

struct Meter {
    int reading = 3;
    int read() {
        {
            static int reading = 30;
            reading++;
        }
        return reading; // @member
    }
};

int mix(int count) {
    int sum = shade; // @before
    if (count) {
        static int shade = 40;
        sum += shade++; // @inside
    }
    return sum + shade; // @after
}

__global__ void lift(int *out) {
    {
        __shared__ int level;
        level = 20;
        *out = level; // @shared
    }
    *out += level; // @device
}

int main() {
    int *out, lifted;
    (void)hipMalloc(&out, sizeof lifted);
    lift<<<1, 1>>>(out);
    (void)hipMemcpy(&lifted, out, sizeof lifted, hipMemcpyDeviceToHost);
    int mixed = mix(1);
    std::printf("%d %d %d\n", lifted, mixed, Meter().read());
}
