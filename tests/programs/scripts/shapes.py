"""One of each thing that a script can add, for shapes.cc and cells.hip."""

from typing import Any, Iterator

import gdb
import gdb.printing
import gdb.types
import gdb.xmethod
from gdb.FrameDecorator import FrameDecorator


class PointPrinter(gdb.ValuePrinter):
    def __init__(self, value: gdb.Value) -> None:
        self._value = value

    def to_string(self) -> str:
        return f"({self._value['x']}, {self._value['y']})"


class PathPrinter(PointPrinter):
    def to_string(self) -> str:
        return f"path {self._value['name'].string()}"

    def children(self) -> Iterator[tuple[str, gdb.Value]]:
        for index in range(self._value["count"]):
            yield f"stop{index}", self._value["points"][index]


class TablePrinter(PointPrinter):
    def to_string(self) -> str:
        return "table"

    def display_hint(self) -> str:
        return "map"

    def children(self) -> Iterator[tuple[str, gdb.Value]]:
        for index in range(2):
            yield f"key{index}", self._value["keys"][index]
            yield f"value{index}", self._value["values"][index]


printers = gdb.printing.RegexpCollectionPrettyPrinter("shapes")
for name, printer in ("Point", PointPrinter), ("Path", PathPrinter), ("Table", TablePrinter):
    printers.add_printer(name, f"^{name}$", printer)
gdb.printing.register_pretty_printer(gdb.current_objfile(), printers)


class Scale(gdb.Parameter):
    """What $scaled multiplies by."""

    def __init__(self) -> None:
        super().__init__("shape-scale", gdb.COMMAND_DATA, gdb.PARAM_ZINTEGER)
        self.value = 2


class Scaled(gdb.Function):
    def invoke(self, value: gdb.Value) -> gdb.Value:
        return value * scale.value


class Area(gdb.Command):
    """Show a point's x times its y."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        if not argument:
            raise gdb.GdbError("Name a point.")
        point = gdb.parse_and_eval(argument)
        print("area", point["x"] * point["y"])


class Corner(gdb.MICommand):
    def invoke(self, arguments: list[str]) -> dict[str, Any]:
        point = gdb.parse_and_eval(arguments[0])
        return {"corner": {"x": point["x"], "both": [point["x"], point["y"]]}}


class Shouting(FrameDecorator):
    def function(self) -> str:
        return super().function().upper()


class Shout:
    name = "shout"
    priority = 1
    enabled = False

    def filter(self, frames: Iterator[FrameDecorator]) -> Iterator[FrameDecorator]:
        return map(Shouting, frames)


class Route(gdb.types.TypePrinter):
    def instantiate(self) -> "Route":
        return self

    def recognize(self, ty: gdb.Type) -> Any:
        return "Route" if ty.tag == "Path" else None


scale = Scale()
Scaled("scaled")
Area("area", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)
Corner("-corner")
gdb.frame_filters["shout"] = Shout()
gdb.types.register_type_printer(None, Route("route"))
gdb.xmethod.register_xmethod_matcher(
    None, gdb.xmethod.SimpleXMethodMatcher("sum", "^Point$", "^sum$", lambda this: this["x"] + this["y"])
)
