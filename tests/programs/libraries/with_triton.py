"""Triton without PyTorch, which Debian does not build for ROCm: ctypes gets the memory."""
import ctypes

import numpy as np
import triton
import triton.language as tl
from reference import expect, random, report, softmax
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils

hip = ctypes.CDLL("libamdhip64.so")
TO_DEVICE, TO_HOST = 1, 2


class Driver(HIPDriver):
    def __init__(self):
        self.utils = HIPUtils()
        self.launcher_cls = HIPLauncher
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


class Buffer:
    def __init__(self, host):
        self.host = host.copy()
        self.dtype = getattr(tl, host.dtype.name)
        self.device = ctypes.c_void_p()
        self.size = ctypes.c_size_t(host.nbytes)
        assert hip.hipMalloc(ctypes.byref(self.device), self.size) == 0
        hip.hipMemcpy(self.device, ctypes.c_void_p(self.host.ctypes.data), self.size, TO_DEVICE)

    def data_ptr(self):
        return self.device.value

    def get(self):
        hip.hipMemcpy(ctypes.c_void_p(self.host.ctypes.data), self.device, self.size, TO_HOST)
        return self.host


@triton.jit
def rows_softmax(values, out, width, BLOCK: tl.constexpr):
    at = tl.program_id(0) * width + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < width
    row = tl.load(values + at, mask=inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0), mask=inside)


@triton.jit
def product(a, b, out, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at)))


triton.runtime.driver.set_active(Driver())
rows = random.random((3, 200), dtype="f")
out = Buffer(rows * 0)
rows_softmax[(3,)](Buffer(rows), out, 200, BLOCK=256)
expect("softmax", out.get(), softmax(rows))
a, b = (random.random((32, 32)).astype("e") for _ in range(2))
out = Buffer(np.zeros((32, 32), "f"))
product[(1,)](Buffer(a), Buffer(b), out, N=32)
expect("a product", out.get(), a.astype("f") @ b.astype("f"), 1e-3)
report()
