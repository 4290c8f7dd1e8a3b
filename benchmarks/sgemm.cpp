// A product of two square matrices of singles, by rocBLAS and by OpenBLAS.
//
// Prints the best time of each, in seconds, once the results are found to agree.
#include <cblas.h>
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

const int SIDE = 512;

// The best of the runs that fit in half a second, and of at least three.
template <class Work> double best_time(Work work) {
    using namespace std::chrono;
    duration<double> best = hours(1);
    auto start = steady_clock::now();
    for (int run = 0; run < 3 || steady_clock::now() - start < 0.5s; run++) {
        auto before = steady_clock::now();
        work();
        best = std::min<duration<double>>(best, steady_clock::now() - before);
    }
    return best.count();
}

int main() {
    std::vector<float> a(SIDE * SIDE), b(a), expected(a), found(a);
    for (int i = 0; i < SIDE * SIDE; i++) a[i] = i % 7, b[i] = i % 11;
    size_t bytes = a.size() * sizeof(float);
    float *device[3], one = 1, zero = 0;
    rocblas_handle handle;
    hipSetDeviceFlags(hipDeviceScheduleBlockingSync);
    if (rocblas_create_handle(&handle) != rocblas_status_success) return 1;
    for (float *&matrix : device) hipMalloc((void **)&matrix, bytes);
    hipMemcpy(device[0], a.data(), bytes, hipMemcpyHostToDevice);
    hipMemcpy(device[1], b.data(), bytes, hipMemcpyHostToDevice);
    auto multiply = [&] {
        rocblas_sgemm(handle, rocblas_operation_none, rocblas_operation_none, SIDE, SIDE, SIDE, &one, device[0], SIDE,
                      device[1], SIDE, &zero, device[2], SIDE);
        hipDeviceSynchronize();
    };
    multiply();
    double simulated = best_time(multiply);
    double host = best_time([&] {
        cblas_sgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, SIDE, SIDE, SIDE, 1, a.data(), SIDE, b.data(), SIDE, 0,
                    expected.data(), SIDE);
    });
    hipMemcpy(found.data(), device[2], bytes, hipMemcpyDeviceToHost);
    if (found != expected) return puts("the results differ"), 1;
    printf("device %.6f host %.6f\n", simulated, host);
}
