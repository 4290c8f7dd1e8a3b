"""Adds up weights that come to 1, with the kernel in total.hip. It has a bug."""

import ctypes

import numpy
from numpy.typing import NDArray

library = ctypes.CDLL("./libtotal.so")
library.total.restype = ctypes.c_float


def total(values: NDArray[numpy.floating]) -> float:
    return library.total(ctypes.c_void_p(values.ctypes.data), values.size)


weights = numpy.full((4, 64), 1 / 256)
print("the weights add up to", total(weights))
