// Linear systems by LU, Cholesky and QR, and eigenvalues, checked by what they must satisfy.
#include <rocsolver/rocsolver.h>
#include "reference.h"

rocblas_handle handle;

// Symmetric and positive definite.
template <class T> std::vector<T> matrix(int n) {
    std::vector<T> a = Array<T>::random_values(n * n);
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < i; j++) a[i * n + j] = a[j * n + i];
        a[i * n + i] += 2 * n + 2;
    }
    return a;
}

template <class T, class Solve> void solve(std::string name, int n, Solve solver) {
    Array<T> a(matrix<T>(n)), x(n * 3), b(std::vector<T>(n * 3));
    for (int i = 0; i < n * 3; i++)
        for (int l = 0; l < n; l++) b.host[i] += a.host[l * n + i % n] * x.host[i / n * n + l];
    b.upload();
    Array<int> pivots(n), info(1);
    OK(solver(a.device, b.device, pivots.device, info.device));
    name += " " + std::to_string(n);
    info.expect({0}, 0, "info of " + name);
    b.expect({x.host.begin(), x.host.end()}, sizeof(T) == 4 ? 1e-4 : 1e-12, name);
}

void eigenvalues(int n) {
    Array<double> a(matrix<double>(n)), values(n), work(n);
    Array<int> info(1);
    OK(rocsolver_dsyevd(handle, rocblas_evect_original, rocblas_fill_lower, n, a.device, n, values.device, work.device, info.device));
    auto vectors = a.result(), found = values.result();
    double worst = 0;
    for (int i = 0; i < n * n; i++) {
        double sum = 0;
        for (int l = 0; l < n; l++) sum += vectors[l * n + i % n] * found[l] * vectors[l * n + i / n];
        if (!(std::abs(sum - a.host[i]) <= worst)) worst = std::abs(sum - a.host[i]);
    }
    EXPECT(worst < 1e-9, "syevd %d: the matrix comes back %g off", n, worst);
}

int main() {
    OK(rocblas_create_handle(&handle));
    for (int n : {1, 19, 70, 150}) {
        solve<float>("sgesv", n, [&](auto a, auto b, int *pivots, int *info) {
            return rocsolver_sgesv(handle, n, 3, a, n, pivots, b, n, info);
        });
        solve<double>("dgesv", n, [&](auto a, auto b, int *pivots, int *info) {
            return rocsolver_dgesv(handle, n, 3, a, n, pivots, b, n, info);
        });
        solve<double>("dposv", n, [&](auto a, auto b, int *, int *info) {
            return rocsolver_dposv(handle, rocblas_fill_lower, n, 3, a, n, b, n, info);
        });
        solve<float>("sgels", n, [&](auto a, auto b, int *, int *info) {
            return rocsolver_sgels(handle, rocblas_operation_none, n, n, 3, a, n, b, n, info);
        });
        if (n < 100) eigenvalues(n);
    }
    OK(rocblas_destroy_handle(handle));
    return report();
}
