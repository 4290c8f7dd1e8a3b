"""Arrays of the library that the argument names. NumPy checks what the debugger saves of them."""

import sys

import numpy

from oracle import expect, printed, stop

plain = numpy.arange(120, dtype=numpy.float32).reshape(2, 3, 20)
if sys.argv[1] == "numpy":
    grid = plain.copy()
    small = numpy.array([-1, 2], dtype=numpy.int8)
    name, device = "numpy.ndarray", "cpu"
elif sys.argv[1] == "torch":
    import torch

    grid = torch.from_numpy(plain).clone()
    small = torch.tensor([-1, 2], dtype=torch.int8)
    name, device = "Tensor", "cpu"
    layer = torch.nn.Linear(2, 1, dtype=torch.bfloat16)
    torch.nn.init.constant_(layer.weight, 1.5)
else:
    import cupy

    def wrap(array):
        memory = cupy.cuda.UnownedMemory(array.ctypes.data, array.nbytes, array, device_id=0)
        return cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, 0))

    grid = wrap(plain)
    small = wrap(numpy.array([-1, 2], dtype=numpy.int8))
    name, device = "ndarray", "cuda:0"

turned = grid[1, 1:].T
deep = grid.reshape(1, 2, 3, 2, 5, 2)
commands = [
    printed("grid", f"<{name} shape=(2, 3, 20) dtype=float32 device={device}>"),
    printed("small", f"<{name} shape=(2,) dtype=int8 device={device}>"),
    printed("grid[1, -1, 3]", "103"),
    printed("grid[0][1][:3]", "{20, 21, 22}"),
    printed("grid[:, 2, ::-9]", "{{59, 50, 41}, {119, 110, 101}}"),
    printed("turned.shape", "(20, 2)"),
    printed("turned[4]", "{84, 104}"),
    printed("deep[0, 1, 2, 1, 4, 1]", "119"),
    printed("small[0]", "-1"),
    ("dump npy grid.npy grid\ndump npy turned.npy turned\necho saved\\n", "saved"),
]
if sys.argv[1] == "torch":
    commands.append(printed("layer.weight[0]", "{1.5, 1.5}"))
stop(expect(commands))
assert numpy.array_equal(numpy.load("grid.npy"), plain)
assert numpy.array_equal(numpy.load("turned.npy"), plain[1, 1:].T)
print("result right")
