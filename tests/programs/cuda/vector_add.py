"""A Triton kernel, which is compiled while the program runs."""

import torch
import triton
import triton.language as tl


@triton.jit
def add(x_ptr, y_ptr, out_ptr, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < count
    x = tl.load(x_ptr + offsets, mask=mask)
    y = tl.load(y_ptr + offsets, mask=mask)
    total = x * x + y  # @total
    tl.store(out_ptr + offsets, total, mask=mask)  # @store


ones = torch.ones(1024, device="cuda")
result = torch.empty_like(ones)
add[(4,)](ones, ones, result, 1024, BLOCK=256)
print("sum is", int(result.sum()))
