// Transforms of complex and real data, against the definition. Prime lengths use Bluestein's method.
#include <rocfft/rocfft.h>
#include "reference.h"

// Transforms along one axis, whose elements lie `stride` apart.
void transform(std::vector<Number> &data, size_t length, size_t stride) {
    std::vector<Number> roots(length), sums(data.size());
    for (size_t i = 0; i < length; i++) roots[i] = std::polar(1.0, -2 * M_PI * i / length);
    for (size_t at = 0; at < data.size(); at++) {
        size_t k = at / stride % length;
        for (size_t j = 0; j < length; j++) sums[at] += data[at - k * stride + j * stride] * roots[j * k % length];
    }
    data = sums;
}

template <class In, class Real> void forward(std::vector<size_t> lengths, size_t batch) {
    size_t size = 1;
    for (size_t length : lengths) size *= length;
    Array<In> in(size * batch);
    Array<std::complex<Real>> out(size * batch);
    std::vector<Number> all(size * batch), wanted;
    std::transform(in.host.begin(), in.host.end(), all.begin(), widen<In>);
    size_t stride = 1;
    std::string name = std::string(is_complex<In> ? "complex " : "real ") + (sizeof(Real) == 4 ? "f32" : "f64");
    for (size_t length : lengths) {
        transform(all, length, stride);
        stride *= length;
        name += " " + std::to_string(length);
    }
    for (size_t i = 0; i < all.size(); i++)
        if (is_complex<In> || i % lengths[0] <= lengths[0] / 2) wanted.push_back(all[i]);

    rocfft_plan plan;
    OK(rocfft_plan_create(&plan, rocfft_placement_notinplace,
                          is_complex<In> ? rocfft_transform_type_complex_forward : rocfft_transform_type_real_forward,
                          sizeof(Real) == 4 ? rocfft_precision_single : rocfft_precision_double, lengths.size(),
                          lengths.data(), batch, nullptr));
    OK(rocfft_execute(plan, (void **)&in.device, (void **)&out.device, nullptr));
    out.expect(wanted, std::sqrt(size) * (sizeof(Real) == 4 ? 1e-5 : 1e-11), name);
    OK(rocfft_plan_destroy(plan));
}

int main() {
    OK(rocfft_setup());
    forward<std::complex<float>, float>({64}, 5);
    forward<std::complex<float>, float>({8192}, 1);
    forward<std::complex<float>, float>({8, 9, 10}, 2);
    forward<Number, double>({210}, 3);
    forward<Number, double>({101}, 2);
    forward<float, float>({100, 12}, 2);
    forward<double, double>({81}, 3);
    OK(rocfft_cleanup());
    return report();
}
