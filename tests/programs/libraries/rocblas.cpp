// Matrix products in every type, and a routine of each other level.
#define ROCBLAS_BETA_FEATURES_API
#include <rocblas/rocblas.h>
#include "reference.h"

rocblas_handle handle;

rocblas_operation operation(bool transposes) {
    return transposes ? rocblas_operation_transpose : rocblas_operation_none;
}

template <class In, class Out, class Scalar>
void multiply(std::string name, rocblas_datatype in, rocblas_datatype out, rocblas_datatype compute) {
    for (Product p : products()) {
        Array<In> a(p.batch * p.a_size()), b(p.batch * p.b_size());
        Array<Out> c(p.batch * p.c_size());
        auto wanted = p.wanted(a, b, c);
        Scalar alpha = narrow<Scalar>(2), beta = narrow<Scalar>(p.beta);
        auto call = [&](auto function, auto... last) {
            return function(handle, operation(p.transposes_a), operation(p.transposes_b), p.m, p.n, p.k, &alpha,
                            a.device, in, p.lda(), p.a_size(), b.device, in, p.ldb(), p.b_size(), &beta,
                            c.device, out, p.ldc(), p.c_size(), c.device, out, p.ldc(), p.c_size(), p.batch,
                            compute, rocblas_gemm_algo_solution_index, last...);
        };
        std::vector<int> kernels(10000);
        int count = kernels.size();
        OK(call(rocblas_gemm_strided_batched_ex_get_solutions, 0, kernels.data(), &count));
        kernels.resize(count);
        kernels = sample(kernels, kernels_to_try());
        kernels.push_back(0);
        for (int kernel : kernels) {
            c.upload();
            OK(call(rocblas_gemm_strided_batched_ex, kernel, 0));
            c.expect(wanted, 0, name + p.name() + " kernel " + std::to_string(kernel));
        }
    }
}

void other_levels(int n) {
    Array<double> a(n * n), x(n), y(n);
    double one = 1, dot, wanted_dot = 0;
    for (int i = 0; i < n; i++) wanted_dot += x.host[i] * y.host[i];
    OK(rocblas_ddot(handle, n, x.device, 1, y.device, 1, &dot));
    EXPECT(dot == wanted_dot, "dot %d: %g, not %g", n, dot, wanted_dot);

    std::vector<Number> wanted(y.host.begin(), y.host.end());
    for (int i = 0; i < n * n; i++) wanted[i / n] += a[i] * x[i % n];
    OK(rocblas_dgemv(handle, rocblas_operation_transpose, n, n, &one, a.device, n, x.device, 1, &one, y.device, 1));
    y.expect(wanted, 0, "gemv " + std::to_string(n));

    // Solving undoes multiplying.
    for (int i = 0; i < n; i++) a.host[i * n + i] = 2 * n;
    a.upload();
    Array<double> solution(n * 9), sides(std::vector<double>(n * 9));
    for (int j = 0; j < 9; j++)
        for (int i = 0; i < n; i++)
            for (int l = 0; l <= i; l++) sides.host[j * n + i] += a.host[l * n + i] * solution.host[j * n + l];
    sides.upload();
    OK(rocblas_dtrsm(handle, rocblas_side_left, rocblas_fill_lower, rocblas_operation_none,
                     rocblas_diagonal_non_unit, n, 9, &one, a.device, n, sides.device, n));
    sides.expect({solution.host.begin(), solution.host.end()}, 1e-12, "trsm " + std::to_string(n));
}

int main() {
    OK(rocblas_create_handle(&handle));
    auto f16 = rocblas_datatype_f16_r, bf16 = rocblas_datatype_bf16_r, f32 = rocblas_datatype_f32_r;
    auto f64 = rocblas_datatype_f64_r, c32 = rocblas_datatype_f32_c, c64 = rocblas_datatype_f64_c;
    multiply<_Float16, _Float16, _Float16>("f16", f16, f16, f16);
    multiply<_Float16, _Float16, float>("f16 in f32", f16, f16, f32);
    multiply<_Float16, float, float>("f16 to f32", f16, f32, f32);
    multiply<__bf16, __bf16, float>("bf16", bf16, bf16, f32);
    multiply<__bf16, float, float>("bf16 to f32", bf16, f32, f32);
    multiply<int8_t, int, int>("i8", rocblas_datatype_i8_r, rocblas_datatype_i32_r, rocblas_datatype_i32_r);
    multiply<float, float, float>("f32", f32, f32, f32);
    multiply<double, double, double>("f64", f64, f64, f64);
    multiply<std::complex<float>, std::complex<float>, std::complex<float>>("c32", c32, c32, c32);
    multiply<Number, Number, Number>("c64", c64, c64, c64);
    for (int n : {1, 33, 200}) other_levels(n);
    OK(rocblas_destroy_handle(handle));
    return report();
}
