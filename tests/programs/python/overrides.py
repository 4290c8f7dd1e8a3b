"""Classes whose methods give something other than what their objects store."""

import os
import signal

import numpy


class Table(dict[str, list[int]]):
    def __getitem__(self, key: str) -> int:  # type: ignore[override]
        return super().__getitem__(key)[-1]

    def __len__(self) -> int:
        return 0


class Proxy:
    def __init__(self) -> None:
        self.value = 1

    def __getattribute__(self, name: str) -> int:
        return 42


class Point:
    __slots__ = ("x", "y")

    def __init__(self) -> None:
        self.x = 3


table = Table(a=[1, 2])
proxy = Proxy()
point = Point()
masked = numpy.ma.masked_greater(numpy.arange(3), 1)
os.kill(os.getpid(), signal.SIGUSR1)
print("result", table["a"], len(table), proxy.value, point.x)
