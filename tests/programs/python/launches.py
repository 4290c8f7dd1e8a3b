"""Launches kernels through ctypes, and writes down the stack of each as Python sees it."""

import ctypes
import sys
import threading
import traceback

library = ctypes.CDLL(sys.argv[1])
record = open("stacks", "w", encoding="utf-8", buffering=1)


def note(amount):
    for frame in reversed(traceback.extract_stack()[:-1]):
        print(f"{frame.name} {frame.filename.rsplit('/')[-1]} {frame.lineno}", file=record)
    return amount


class Layer:
    def __call__(self, amount):
        library.launch(note(amount))


def größe(depth):
    return größe(depth - 1) if depth else Layer()(2)


def amounts():
    yield library.launch(note(3))


library.prepare()
for _ in range(2):
    Layer()(1)
    Layer()(1)
größe(3)
list(map(str, amounts()))
# Each of these is freed before the next is compiled, perhaps at the same address.
for blank_lines in range(3):
    exec(compile("\n" * blank_lines + "library.launch(note(4))", "/cell.py", "exec"))
thread = threading.Thread(target=Layer(), args=(5,))
thread.start()
thread.join()
print("total is", library.finish())
