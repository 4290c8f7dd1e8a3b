"""A Triton kernel whose last instruction stores through one bad index."""

import torch
import triton
import triton.language as tl


@triton.jit
def scatter(index_ptr, out_ptr, BLOCK: tl.constexpr):
    index = tl.load(index_ptr + tl.arange(0, BLOCK))
    tl.store(out_ptr + index, 1.0)  # @store


indices = torch.arange(128, device="cuda")
indices[9] = 1 << 36
result = torch.zeros(128, device="cuda")
scatter[(1,)](indices, result, BLOCK=128)  # @launch
print("sum is", int(result.sum()))
