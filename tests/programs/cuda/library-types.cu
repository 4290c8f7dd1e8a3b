// The toolkit's containers and smallest floats. It needs no GPU: Thrust's "device" is the host.
#include <cstdio>
#include <cuda/std/array>
#include <cuda/std/inplace_vector>
#include <cuda/std/optional>
#include <cuda/std/span>
#include <cuda/std/tuple>
#include <cuda/std/utility>
#include <cuda/std/variant>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>

int main() {
  thrust::host_vector<int> on_host{3, 1, 4, 1, 5};
  on_host.pop_back();
  thrust::device_vector<int> on_device = on_host;
  thrust::device_ptr<int> pointer = on_device.data() + 2;
  thrust::device_reference<int> reference = on_device[0];
  cuda::std::array<int, 3> array{7, 8, 9};
  cuda::std::span<int> span(array.data() + 1, 2);
  cuda::std::optional<int> some = 5, none;
  cuda::std::tuple<int, double, char> tuple{1, 2.5, 'c'};
  cuda::std::pair<int, float> pair{6, 0.5f};
  cuda::std::variant<int, double> variant = 1.25;
  cuda::std::inplace_vector<int, 8> few{10, 20};
  __nv_fp8_e4m3 e4m3(-448.f), changed(0.f), row[2] = {__nv_fp8_e4m3(0.001953125f), e4m3};
  __nv_fp8_e5m2 e5m2(0.375f);
  __nv_fp8_e8m0 e8m0(0.25f);
  __nv_fp6_e2m3 e2m3(-7.5f);
  __nv_fp6_e3m2 e3m2(28.f);
  __nv_fp4_e2m1 e2m1(1.5f);
  __nv_fp8x2_e4m3 two(float2{1.5f, -2.f});
  __nv_fp6x2_e2m3 sixes(float2{0.125f, -3.f});
  __nv_fp4x2_e2m1 nibbles(float2{6.f, -0.5f});
  printf("%g %d\n", float(changed), int(on_device[1])); // @ready
}
