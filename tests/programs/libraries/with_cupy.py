import cupy
import numpy as np
from reference import expect, random, report, softmax

a = random.random((9, 9), dtype="f")
x = cupy.asarray(a)
expect("a sum", (x + x).get(), a + a)
expect("a product", (x @ x).get(), a @ a)
expect("a product of halves", (x.astype("e") @ x.astype("e")).get(), a @ a, 2e-2)
expect("softmax", (cupy.exp(x) / cupy.exp(x).sum(1, keepdims=True)).get(), softmax(a))
expect("a sort", cupy.sort(x.ravel()).get(), np.sort(a.ravel()))
report()
