// Kernels whose host stand-ins are named in different ways.
namespace {
template <class T, int N> __global__ void hidden_template(T *out) { *out = N; }
__global__ void hidden(int *out) { *out = 1; }
}  // namespace

namespace Library {
template <class T> __global__ void named_template(T *out) { *out = 2; }
}

static __global__ void file_local(int *out) { *out = 3; }
extern "C" __global__ void unmangled(int *out) { *out = 4; }

int main() {
    hidden_template<int, 4><<<1, 1>>>(nullptr);
    hidden<<<1, 1>>>(nullptr);
    Library::named_template<int><<<1, 1>>>(nullptr);
    file_local<<<1, 1>>>(nullptr);
    unmangled<<<1, 1>>>(nullptr);
}
