// Matrix products, plain and with a bias and an activation.
#include <hipblaslt/hipblaslt.h>
#include "reference.h"

hipblasLtHandle_t handle;

hipblasLtMatrixLayout_t layout(hipDataType type, int rows, int ld, int64_t size, int batch) {
    hipblasLtMatrixLayout_t layout;
    OK(hipblasLtMatrixLayoutCreate(&layout, type, rows, size / ld, ld));
    OK(hipblasLtMatrixLayoutSetAttribute(layout, HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch));
    OK(hipblasLtMatrixLayoutSetAttribute(layout, HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &size, sizeof size));
    return layout;
}

// A type that the library has no kernel for on this card is named, and is no failure.
template <class In, class Out, class Scalar>
void multiply(std::string name, hipDataType in, hipDataType out, bool with_bias = false) {
    constexpr bool is_integer = std::is_integral_v<Scalar>;
    uint64_t room = 32 << 20;
    void *workspace;
    OK(hipMalloc(&workspace, room));
    int before = checks;
    for (Product p : products()) {
        Array<In> a(p.batch * p.a_size()), b(p.batch * p.b_size());
        Array<Out> c(p.batch * p.c_size()), bias(p.m);
        auto wanted = p.wanted(a, b, c);
        hipblasLtMatmulDesc_t product;
        OK(hipblasLtMatmulDescCreate(&product, is_integer ? HIPBLAS_COMPUTE_32I : HIPBLAS_COMPUTE_32F,
                                     is_integer ? HIP_R_32I : HIP_R_32F));
        auto set = [&](hipblasLtMatmulDescAttributes_t attribute, auto value) {
            OK(hipblasLtMatmulDescSetAttribute(product, attribute, &value, sizeof value));
        };
        set(HIPBLASLT_MATMUL_DESC_TRANSA, p.transposes_a ? HIPBLAS_OP_T : HIPBLAS_OP_N);
        set(HIPBLASLT_MATMUL_DESC_TRANSB, p.transposes_b ? HIPBLAS_OP_T : HIPBLAS_OP_N);
        if (with_bias) {
            set(HIPBLASLT_MATMUL_DESC_EPILOGUE, HIPBLASLT_EPILOGUE_RELU_BIAS);
            set(HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, out);
            set(HIPBLASLT_MATMUL_DESC_BIAS_POINTER, bias.device);
            for (size_t i = 0; i < wanted.size(); i++)
                if (int row = i % p.ldc(); row < p.m) wanted[i] = std::max(0.0, (wanted[i] + bias[row]).real());
        }
        auto la = layout(in, p.a_rows(), p.lda(), p.a_size(), p.batch);
        auto lb = layout(in, p.b_rows(), p.ldb(), p.b_size(), p.batch);
        auto lc = layout(out, p.m, p.ldc(), p.c_size(), p.batch);
        hipblasLtMatmulPreference_t preference;
        OK(hipblasLtMatmulPreferenceCreate(&preference));
        OK(hipblasLtMatmulPreferenceSetAttribute(preference, HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room, sizeof room));
        std::vector<hipblasLtMatmulHeuristicResult_t> kernels(1 + 8 * kernels_to_try());
        int count = 0;
        hipblasLtMatmulAlgoGetHeuristic(handle, product, la, lb, lc, lc, preference, kernels.size(), kernels.data(), &count);
        if (count == 0) continue;
        auto chosen = sample<hipblasLtMatmulHeuristicResult_t>({&kernels[1], &kernels[1] + count - 1}, kernels_to_try());
        chosen.push_back(kernels[0]);
        Scalar alpha = 2, beta = p.beta;
        for (auto &kernel : chosen) {
            Array<Out> d(c.host);
            OK(hipblasLtMatmul(handle, product, &alpha, a.device, la, b.device, lb, &beta, c.device, lc, d.device, lc,
                               &kernel.algo, workspace, room, nullptr));
            d.expect(wanted, 0, name + p.name() + " kernel " + std::to_string(*(int *)kernel.algo.data));
        }
    }
    if (checks == before) printf("no kernels for %s\n", name.c_str());
    OK(hipFree(workspace));
}

int main() {
    OK(hipblasLtCreate(&handle));
    multiply<_Float16, _Float16, float>("f16", HIP_R_16F, HIP_R_16F);
    multiply<_Float16, _Float16, float>("f16 with a bias", HIP_R_16F, HIP_R_16F, true);
    multiply<_Float16, float, float>("f16 to f32", HIP_R_16F, HIP_R_32F);
    multiply<__bf16, __bf16, float>("bf16", HIP_R_16BF, HIP_R_16BF);
    multiply<__bf16, __bf16, float>("bf16 with a bias", HIP_R_16BF, HIP_R_16BF, true);
    multiply<float, float, float>("f32", HIP_R_32F, HIP_R_32F);
    multiply<int8_t, int, int>("i8", HIP_R_8I, HIP_R_32I);
    OK(hipblasLtDestroy(handle));
    return report();
}
