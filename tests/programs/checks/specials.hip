// NaNs and infinities: those that reach memory are to be reported, at the line with the comment, and no others.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

__global__ void made(const float *in, float *out, double *wide) {
    int i = threadIdx.x;
    out[i] = 1 / in[i];                      // @not-finite
    out[64 + i] = sqrtf(in[i] - 2);          // @not-finite
    out[128 + i] = expf(in[i] * 10);         // @not-finite
    wide[i] = (in[i] - 5.0) / (in[i] - 5.0); // @not-finite
}

__global__ void harmless(const float *in, const float *spoiled, float *out, double *wide) {
    int i = threadIdx.x;
    out[i] = in[i] != 0 ? 1 / in[i] : 0;
    out[64 + i] = in[i] / 3 + powf(in[i], 2.5f) + logf(in[i] + 1) + tanhf(in[i] * 10) + expf(-in[i] * 10);
    out[128 + i] = spoiled[i] + 1;
    wide[i] = in[i] / 7.0 + fmaxf(-INFINITY, in[i]);
}

int main() {
    float values[64], *in, *out, *other;
    double *wide;
    for (int i = 0; i < 64; i++) values[i] = i;
    hipMalloc(&in, sizeof values), hipMalloc(&out, 3 * sizeof values), hipMalloc(&other, 3 * sizeof values);
    hipMalloc(&wide, 64 * sizeof *wide);
    hipMemcpy(in, values, sizeof values, hipMemcpyHostToDevice);
    made<<<1, 64>>>(in, out, wide);
    harmless<<<1, 64>>>(in, out, other, wide);
    return hipDeviceSynchronize() == hipSuccess && puts("finished") >= 0 ? 0 : 2;
}
