"""What the programs that check Python's GPU libraries against NumPy share."""
import sys

import numpy as np

results = []
random = np.random.default_rng(1)


def expect(what, got, wanted, tolerance=1e-5):
    results.append(np.allclose(got, wanted, atol=tolerance))
    if not results[-1]:
        print(what, "is wrong")


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def report():
    print(results.count(False), "of", len(results), "checks failed")
    sys.exit(not all(results))
