// Launches once for each condition, and says in how many warps that holds. With "list", only names them.
#include <cstdio>
#include <cstring>

#define CONDITIONS(X) \
    X(id == 4000000) \
    X(id % 1000003 == 7 && threadIdx.x < 200) \
    X(below / 1000 == -77 && below % 7 == -3) \
    X(large == 9000000000000L - 12345L * 2654435761L || large < -2217700000000000L) \
    X(hash / 3001u == 123456u || hash % 99991u == 5u) \
    X(id % (limit * 333337) == 7 && id / limit != 2 || 9000000 / (id | 1) == 3000000) \
    X(id >= 64 && id < 96 && id / (1 - limit) == -40) \
    X(hash >> 12 == 777 && (hash & 3) != 1) \
    X((below >> 3) * 5 - id == -1000002 || (id << 9 ^ 1024) == 512) \
    X(half > 1000.25f && half <= 1003.0f) \
    X(half * 3.3f + 1.5f == 3301.5f) \
    X(fine - 0.25 == 499999.75 || fine * id < 30) \
    X(letter == -100 && small == 412 && blockIdx.x > 16000) \
    X(pair[1] - pair[0] == 77777 && limit == 3) \
    X((id & 1 ? id : -id) == -4242) \
    X(blockIdx.x == gridDim.x - 1 && threadIdx.x == blockDim.x - 1) \
    X(id >= 100 && id < 1000 && flags[id] == 0) \
    X(nan != nan && id == 5 || nan < 1 || nan >= 1)

__global__ void test(int *warps, const int *flags, int which, short limit) {
    int id = blockIdx.x * blockDim.x + threadIdx.x, below = -id, pair[2] = {id, 2 * id}, index = 0;
    long large = 9000000000000L - id * 2654435761L / (id > 20000 ? 5 : 1);
    unsigned hash = id * 2654435761u;
    float half = id * 0.5f, nan = __int_as_float(0x7fc00000 | id & 1);
    double fine = id * 0.25;
    signed char letter = id;
    short small = id % 1000;
    bool holds = false;  // @test
#define TRY(condition) if (index++ == which) holds = condition;
    CONDITIONS(TRY)
    if (__any_sync(~0u, holds) && threadIdx.x % 32 == 0) atomicAdd(warps, 1);
}

int main(int count, char **argv) {
#define NAME(condition) #condition,
    const char *names[] = {CONDITIONS(NAME)};
    if (count > 1 && !std::strcmp(argv[1], "list")) {
        for (const char *name : names) std::puts(name);
        return 0;
    }
    int *memory;
    cudaMalloc(&memory, 4096);
    for (int which = 0; which < sizeof names / sizeof *names; which++) {
        int warps = 0;
        cudaMemset(memory, 0, 4096);  // @next
        test<<<16384, 256>>>(memory, memory + 1, which, 3);
        int status = cudaMemcpy(&warps, memory, sizeof warps, cudaMemcpyDeviceToHost);
        std::printf("status %d, warps %d\n", status, warps);
        std::fflush(stdout);
    }
}
