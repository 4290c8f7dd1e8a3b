"""Arrays of PyTorch and CuPy on the card, and a kernel of CuPy's."""

import cupy
import torch

SOURCE = 'extern "C" __global__ void double_all(float *x) { x[threadIdx.x] *= 2; }'

weights = torch.arange(12.0, device="cuda").reshape(3, 4).t()
ramp = cupy.arange(8, dtype=cupy.float32)
cupy.cuda.runtime.deviceSynchronize()
cupy.RawKernel(SOURCE, "double_all")((1,), (8,), (ramp,))  # @launch
print("sums are", int(ramp.sum()), int(weights.sum()))
