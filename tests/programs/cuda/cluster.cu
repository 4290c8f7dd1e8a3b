// Blocks of a cluster read each other's shared memory. It needs sm_90.
#include <cooperative_groups.h>
#include <cstdio>

__global__ void __cluster_dims__(2, 2, 1) neighbours(int *out) {
    __shared__ int mine[4];
    auto cluster = cooperative_groups::this_cluster();
    mine[1] = 100 * blockIdx.y + blockIdx.x;
    bool is_right = false;
    cluster.sync();
    is_right = mine[1] % 2;
    int *own = mine, *first = cluster.map_shared_rank(mine, 0), *last = cluster.map_shared_rank(mine, 3);
    cluster.sync();
    out[4 * blockIdx.y + blockIdx.x] = own[1] + first[1] + last[1] + is_right;  // @gather
    cluster.sync();
}

int main() {
    int *out;
    cudaMallocManaged(&out, 8 * sizeof *out);
    neighbours<<<dim3(4, 2), 1>>>(out);
    cudaDeviceSynchronize();
    std::printf("got %d\n", out[3]);
}
