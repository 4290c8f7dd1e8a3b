// What the programs that check AMD's libraries against the host share. They are built with g++.
#pragma once
#include <hip/hip_runtime_api.h>
#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

using Number = std::complex<double>;

inline int checks, failures;

#define EXPECT(condition, ...)                   \
    do {                                         \
        checks++;                                \
        if (!(condition) && failures++ < 40) {   \
            printf(__VA_ARGS__);                 \
            printf("\n");                        \
            fflush(stdout);                      \
        }                                        \
    } while (0)

// Every library's success is 0.
#define OK(call)                                                         \
    do {                                                                 \
        if (int status = (int)(call)) {                                  \
            printf("%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, status); \
            exit(2);                                                     \
        }                                                                \
    } while (0)

inline int report() {
    printf("%d of %d checks failed\n", failures, checks);
    return failures != 0 || checks == 0;
}

inline uint32_t next_random() {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 33;
}

template <class T> constexpr bool is_complex = false;
template <class T> constexpr bool is_complex<std::complex<T>> = true;

template <class T> Number widen(T value) {
    if constexpr (is_complex<T>) return Number(value);
    else return (double)value;
}

template <class T> T narrow(Number value) {
    if constexpr (is_complex<T>) return T(value);
    else return (T)value.real();
}

// Whole numbers from -2 to 2, whose products and sums are exact in every type.
inline Number small_number() {
    double real = (int)(next_random() % 5) - 2;
    return {real, (int)(next_random() % 5) - 2.0};
}

// An array on the host with a twin on the device.
template <class T> struct Array {
    std::vector<T> host;
    T *device;

    explicit Array(std::vector<T> values) : host(std::move(values)) {
        OK(hipMalloc(&device, std::max<size_t>(host.size(), 1) * sizeof(T)));
        upload();
    }
    explicit Array(size_t size) : Array(random_values(size)) {}
    Array(const Array &) = delete;
    ~Array() { OK(hipFree(device)); }

    static std::vector<T> random_values(size_t size) {
        std::vector<T> values(size);
        for (T &value : values) value = narrow<T>(small_number());
        return values;
    }
    void upload() { OK(hipMemcpy(device, host.data(), host.size() * sizeof(T), hipMemcpyHostToDevice)); }
    std::vector<T> result() const {
        std::vector<T> values(host.size());
        OK(hipMemcpy(values.data(), device, host.size() * sizeof(T), hipMemcpyDeviceToHost));
        return values;
    }
    Number operator[](size_t index) const { return widen(host[index]); }

    // One check: no element on the device is further than `tolerance` from the one wanted.
    void expect(const std::vector<Number> &wanted, double tolerance, const std::string &what) const {
        std::vector<T> got = result();
        size_t wrong = 0, first = 0;
        for (size_t i = wanted.size(); i-- > 0;)
            if (!(std::abs(widen(got[i]) - widen(narrow<T>(wanted[i]))) <= tolerance)) wrong++, first = i;
        EXPECT(wrong == 0, "%s: %zu of %zu are wrong; [%zu] is %g, not %g", what.c_str(), wrong,
               wanted.size(), first, widen(got[first]).real(), wanted[first].real());
    }
};

// C = 2 op(A) op(B) + beta C, for a batch of column-major matrices with padded columns.
struct Product {
    int m, n, k, batch, padding, beta;
    bool transposes_a = false, transposes_b = false;

    int a_rows() const { return transposes_a ? k : m; }
    int b_rows() const { return transposes_b ? n : k; }
    int lda() const { return a_rows() + padding; }
    int ldb() const { return b_rows() + padding; }
    int ldc() const { return m + padding; }
    int a_size() const { return lda() * (transposes_a ? m : k); }
    int b_size() const { return ldb() * (transposes_b ? k : n); }
    int c_size() const { return ldc() * n; }

    std::string name() const {
        char text[80];
        snprintf(text, sizeof text, " %c%c %dx%dx%d batch %d", "NT"[transposes_a], "NT"[transposes_b], m, n, k, batch);
        return text;
    }

    // All of C, whose padding must stay as it is.
    template <class In, class Out>
    std::vector<Number> wanted(const Array<In> &a, const Array<In> &b, const Array<Out> &c) const {
        std::vector<Number> left(a.host.size()), right(b.host.size()), all(c.host.size());
        std::transform(a.host.begin(), a.host.end(), left.begin(), widen<In>);
        std::transform(b.host.begin(), b.host.end(), right.begin(), widen<In>);
        std::transform(c.host.begin(), c.host.end(), all.begin(), widen<Out>);
        for (int p = 0; p < batch; p++)
            for (int j = 0; j < n; j++)
                for (int i = 0; i < m; i++) {
                    Number sum = 0, &element = all[p * c_size() + j * ldc() + i];
                    for (int l = 0; l < k; l++)
                        sum += left[p * a_size() + (transposes_a ? i * lda() + l : l * lda() + i)] *
                               right[p * b_size() + (transposes_b ? l * ldb() + j : j * ldb() + l)];
                    element = 2.0 * sum + (double)beta * element;
                }
        return all;
    }
};

inline std::vector<Product> products() {
    std::vector<Product> all;
    for (Product shape : {Product{1, 1, 1, 1, 0, 0}, {33, 33, 33, 1, 0, 0}, {7, 65, 19, 3, 1, 1},
                          {129, 31, 70, 2, 3, -1}, {128, 128, 64, 1, 0, 1}, {17, 5, 259, 1, 0, 1}})
        for (int transposes = 0; transposes < 4; transposes++) {
            shape.transposes_a = transposes & 1;
            shape.transposes_b = transposes & 2;
            all.push_back(shape);
        }
    return all;
}

// A library has hundreds of kernels for one product, and prefers others at larger sizes. This many
// of them are tried for each, besides its own choice.
inline size_t kernels_to_try() {
    const char *count = getenv("KERNELS");
    return count ? atoi(count) : 3;
}

template <class T> std::vector<T> sample(std::vector<T> all, size_t count) {
    for (size_t i = 0; i < std::min(count, all.size()); i++) std::swap(all[i], all[i + next_random() % (all.size() - i)]);
    all.resize(std::min(count, all.size()));
    return all;
}
