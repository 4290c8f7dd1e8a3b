import os

os.environ.update(DEV="HIP", HIP_PATH="/usr/lib/x86_64-linux-gnu/libamdhip64.so", CACHELEVEL="0")

import numpy as np
from reference import expect, random, report, softmax
from tinygrad import Tensor

a = random.random((8, 8), dtype="f")
expect("a product", (Tensor(a) @ Tensor(a)).numpy(), a @ a)
expect("softmax", Tensor(a).softmax().numpy(), softmax(a))
first, second = (Tensor(weights - 0.5).contiguous().realize() for weights in (a, a.T))
loss = ((Tensor(a) @ first).relu() @ second).square().mean()
hidden = np.maximum(a @ (a - 0.5), 0)
expect("a gradient", loss.gradient(second)[0].numpy(), hidden.T @ (hidden @ (a.T - 0.5)) / 32)
report()
