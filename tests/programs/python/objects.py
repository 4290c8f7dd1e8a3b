"""Calls of each kind, around objects of each kind. The argument says where they are made."""

import collections
import sys
import threading

from oracle import expect, printed, stop

RATE = 0.001


class Point:
    kind = "flat"

    def __init__(self, x, y):
        self.y = y
        self.x = x


class Slotted:
    __slots__ = ("only",)


class Name(str):
    pass


class Model:
    def __init__(self, depth):
        self.point = Point(1, [2.5])
        self.result = sorted([depth], key=self.key)

    def key(self, depth):
        return sum(self.steps(depth))

    def steps(self, depth):
        yield self.recurse(depth, *(1, 2), shared=7)

    def recurse(self, depth, *rest, shared):
        if depth > 0:
            return self.recurse(
                depth - 1,
                *rest,
                shared=shared,
            )

        def innermost(count, text="a'b"):
            numbers = [0, -1, 2**30, -(2**64), 10**40, True, False, None]
            floats = (0.1, -0.0, 1e16, 1.5e-7, float("inf"), float("nan"), 2j, 1 - 1.5j)
            texts = ["", "é", "λ\n", "🙂\x00", "\ud800", '"\'\\', b"\xff\x00a", "x" * 150]
            table = {"a": 1, 2: (3,), (4, 5): {"b": [], "c": {}}, "gone": 0}
            del table["gone"]
            large = {str(n): n for n in range(70000)}
            sets = [set(), {1, 2, 3}, frozenset({4}), range(5), range(1, 9, 2), (), int]
            circle = [1]
            circle.append(circle)
            ordered = collections.OrderedDict(a=1, b=2)
            ordered.move_to_end("a")
            slotted = Slotted()
            slotted.only = 9
            made = Point(3, 4)
            vars(made)["z"] = 5
            named = Name("n")
            queue = collections.deque(range(100))
            queue.rotate(30)
            held = [queue, collections.deque(), bytearray(b"ab\xff")[1:], bytearray()]
            failures = [KeyError("k"), ValueError(1, "two"), StopIteration()]
            pair = collections.namedtuple("Pair", "left right")(1, "r")
            by_float = {2.0: "two"}
            scope = {**globals(), **locals()}
            texts_of = "count text depth rest shared numbers floats texts table sets circle RATE"
            texts_of += " numbers[-5] table['a'] table[2][0] large['69999'] len(large)"
            texts_of += " self.point.y[0] self.point.kind slotted.only made.z numbers[count]"
            texts_of += " held failures failures[1].args pair.right by_float[2]"
            commands = [printed(it, repr(eval(it, scope))) for it in texts_of.split()]
            commands += [
                printed("ordered", "collections.OrderedDict({'b': 2, 'a': 1})"),
                printed("named", f"Name({str(named)!r})"),
                printed("self.point", f"<Point object at {id(self.point):#x}: y=[2.5], x=1>"),
                ("info args", "count = 3\ntext = \"a'b\""),
                ("whatis table", "type = dict"),
            ]
            stop(expect(commands))
            return depth + len(rest) + shared

        return innermost(3)


def main():
    # Enough calls for the interpreter to specialise them.
    for _ in range(100):
        Point(1, 2)
    print("result", Model(3).result)


if sys.argv[1] == "thread":
    threading.Thread(target=main).start()
else:
    main()
