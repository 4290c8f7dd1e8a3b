"""Rank 1 waits for its data, and the others for rank 1. Usage: train.py LIBRARY GATE"""

import ctypes
import os
import sys
import time


def load(gate: str) -> None:
    print("waiting", flush=True)
    while os.environ["RANK"] == "1" and not os.path.exists(gate):
        time.sleep(0.05)


def step(library: ctypes.CDLL, gate: str) -> None:
    load(gate)
    library.ncclAllReduce(gate.encode())  # @reduce


step(ctypes.CDLL(sys.argv[1]), sys.argv[2])
print("done")
