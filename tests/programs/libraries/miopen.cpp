// Convolutions by every solver that MIOpen offers for them and can build.
#include <miopen/miopen.h>
#include "reference.h"

miopenHandle_t handle;

miopenTensorDescriptor_t tensor(miopenDataType_t type, int n, int c, int side) {
    miopenTensorDescriptor_t descriptor;
    OK(miopenCreateTensorDescriptor(&descriptor));
    OK(miopenSet4dTensorDescriptor(descriptor, type, n, c, side, side));
    return descriptor;
}

// The padding keeps the image's size.
template <class T> void convolve(std::string name, miopenDataType_t type, int channels, int filters, int side, int window) {
    int batch = 2, pad = window / 2, area = side * side;
    Array<T> x(batch * channels * area), w(filters * channels * window * window), y(batch * filters * area);
    std::vector<Number> wanted(y.host.size());
    for (size_t at = 0; at < wanted.size(); at++)
        for (int tap = 0; tap < channels * window * window; tap++) {
            int row = at % area / side + tap / window % window - pad, column = at % side + tap % window - pad;
            int plane = at / area / filters * channels + tap / (window * window);
            if (row >= 0 && row < side && column >= 0 && column < side)
                wanted[at] += x[plane * area + row * side + column] * w[at / area % filters * channels * window * window + tap];
        }

    auto tx = tensor(type, batch, channels, side), tw = tensor(type, filters, channels, window), ty = tensor(type, batch, filters, side);
    miopenConvolutionDescriptor_t convolution;
    OK(miopenCreateConvolutionDescriptor(&convolution));
    OK(miopenInitConvolutionDescriptor(convolution, miopenConvolution, pad, pad, 1, 1, 1, 1));
    miopenConvSolution_t solvers[32];
    size_t count;
    OK(miopenConvolutionForwardGetSolution(handle, tw, tx, convolution, ty, 32, &count, solvers));
    int before = checks;
    for (size_t i = 0; i < count; i++) {
        // Debian leaves out some kernels' sources.
        if (miopenConvolutionForwardCompileSolution(handle, tw, tx, convolution, ty, solvers[i].solution_id)) {
            printf("cannot build solver %lu\n", solvers[i].solution_id);
            continue;
        }
        Array<char> workspace(solvers[i].workspace_size);
        y.upload();
        OK(miopenConvolutionForwardImmediate(handle, tw, w.device, tx, x.device, convolution, ty, y.device,
                                             workspace.device, solvers[i].workspace_size, solvers[i].solution_id));
        // Some solvers add in the narrow type.
        y.expect(wanted, sizeof(T) == 4 ? 1e-3 : 0.25,
                 name + " window " + std::to_string(window) + " solver " + std::to_string(solvers[i].solution_id));
    }
    if (checks == before) EXPECT(false, "%s: no solver ran", name.c_str());
}

int main() {
    // Debian leaves out their sources, and on RDNA cards nothing else would be offered.
    setenv("MIOPEN_DEBUG_CONV_WINOGRAD", "0", 1);
    OK(miopenCreate(&handle));
    for (int window : {1, 3}) {
        convolve<float>("f32", miopenFloat, 32, 32, 9, window);
        convolve<_Float16>("f16", miopenHalf, 32, 32, 9, window);
    }
    OK(miopenDestroy(handle));
    return report();
}
