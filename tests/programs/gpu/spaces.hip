// Two waves of one lane each, which write to private, shared and global memory.
#include <hip/hip_runtime.h>
#include <cstdio>

__device__ void rewrite(char *letters) {
    letters[3] = 'c';  // @rewrite
    letters[0] = 'c';
}

__device__ void bump(int *counter) {
    *counter = 2;  // @bump
}

__global__ void letters() {
    char array[4] = {'a', 'a', 'a', 'a'};  // @array
    array[3] = 'b';  // @first
    array[0] = 'b';
    rewrite(array);
    array[3] = 'd';
}

__global__ void count(int *global_ptr) {
    __shared__ int tally[8];
    tally[5] = 0;  // @tally
    *global_ptr = 1;  // @count
    bump(global_ptr);
    tally[5] = *global_ptr + 40;  // @read
}

int main() {
    int *counter, *pinned, seed = 9;
    (void)hipMalloc(&counter, 4096);
    (void)hipHostMalloc(&pinned, sizeof *pinned);
    (void)hipMemset(counter, 0, 4096);
    (void)hipDeviceSynchronize();
    *pinned = 0;
    letters<<<2, 1>>>();  // @launch
    count<<<1, 1>>>(counter);
    count<<<1, 1>>>(pinned);
    (void)hipDeviceSynchronize();
    *pinned = 3;  // @host
    (void)hipMemcpy(counter, &seed, sizeof seed, hipMemcpyDefault);
    (void)hipMemset(counter, 0, sizeof *counter);
    (void)hipDeviceSynchronize();
    std::puts("done");
}
