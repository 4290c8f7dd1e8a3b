"""Base classes for pretty-printers, and their registration."""

from __future__ import annotations

import re

import gdb
import gdb.types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator


class PrettyPrinter:
    """A named way to find printers. A subclass is called with a value, and gives one or None."""

    def __init__(self, name: str, subprinters: Any = None) -> None:
        self.name = name
        self.subprinters = subprinters
        self.enabled = True

    def __call__(self, val: gdb.Value) -> Any:
        raise NotImplementedError("PrettyPrinter __call__")


class SubPrettyPrinter:
    """A part of one, which can be disabled by itself."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.enabled = True


def register_pretty_printer(obj: Any, printer: Any, replace: bool = False) -> None:
    """With a file, a program space, or for None globally. The last one is tried first."""
    if not hasattr(printer, "name") and not hasattr(printer, "__name__"):
        raise TypeError("printer missing attribute: name")
    if hasattr(printer, "name") and not hasattr(printer, "enabled"):
        raise TypeError("printer missing attribute: enabled")
    if not callable(printer):
        raise TypeError("printer missing attribute: __call__")
    printers = (gdb if obj is None else obj).pretty_printers
    if hasattr(printer, "name"):
        if not isinstance(printer.name, str):
            raise TypeError("printer name is not a string")
        if ";" in printer.name:
            raise ValueError("semicolon ';' in printer name")
        others = [it for it in printers if getattr(it, "name", None) != printer.name]
        if len(others) < len(printers) and not replace:
            raise RuntimeError(f"pretty-printer already registered: {printer.name}")
        printers[:] = others
    printers.insert(0, printer)


class RegexpCollectionPrettyPrinter(PrettyPrinter):
    """Finds a printer by the name of the value's type."""

    class RegexpSubprinter(SubPrettyPrinter):
        def __init__(self, name: str, regexp: str, gen_printer: Callable[[gdb.Value], Any]) -> None:
            super().__init__(name)
            self.regexp = regexp
            self.gen_printer = gen_printer
            self.compiled_re = re.compile(regexp)

    def __init__(self, name: str) -> None:
        super().__init__(name, [])

    def add_printer(self, name: str, regexp: str, gen_printer: Callable[[gdb.Value], Any]) -> None:
        self.subprinters.append(self.RegexpSubprinter(name, regexp, gen_printer))

    def __call__(self, val: gdb.Value) -> Any:
        name = gdb.types.get_basic_type(val.type).tag or val.type.name
        matching = (it for it in self.subprinters if name and it.enabled and it.compiled_re.search(name))
        found = next(matching, None)
        return None if found is None else found.gen_printer(val)


class _Text(gdb.ValuePrinter):
    def __init__(self, describe: Callable[[], object]) -> None:
        self.to_string = describe


class FlagEnumerationPrinter(PrettyPrinter):
    """Shows an enumeration's value as the flags in it."""

    def __init__(self, enum_type: str) -> None:
        super().__init__(enum_type)
        self.enum_type = enum_type

    def _describe(self, value: int) -> str:
        rest = value
        names = []
        for field in sorted(gdb.lookup_type(self.enum_type).fields(), key=lambda it: it.enumval):
            if rest & field.enumval:
                names.append(str(field.name))
                rest &= ~field.enumval
        if rest or not names:
            names.append(f"<unknown: {rest:#x}>")
        return f"{value:#x} [{' | '.join(names)}]"

    def __call__(self, val: gdb.Value) -> Any:
        return _Text(lambda: self._describe(int(val))) if self.enabled else None


class NoOpScalarPrinter(gdb.ValuePrinter):
    def __init__(self, value: gdb.Value) -> None:
        self._value = value

    def to_string(self) -> str:
        return self._value.format_string(raw=True)


class NoOpPointerReferencePrinter(NoOpScalarPrinter):
    def num_children(self) -> int:
        return 1

    def child(self, index: int) -> tuple[str, gdb.Value]:
        return "value", self._value.referenced_value()

    def children(self) -> Iterator[tuple[str, gdb.Value]]:
        yield self.child(0)


class NoOpArrayPrinter(gdb.ValuePrinter):
    def __init__(self, ty: gdb.Type, value: gdb.Value) -> None:
        first, last = ty.range()
        self._indices = range(first, last + 1)
        self._value = value

    def to_string(self) -> str:
        return ""

    def display_hint(self) -> str:
        return "array"

    def num_children(self) -> int:
        return len(self._indices)

    def child(self, index: int) -> tuple[str, gdb.Value]:
        return str(self._indices[index]), self._value[self._indices[index]]

    def children(self) -> Iterator[tuple[str, gdb.Value]]:
        return map(self.child, range(len(self._indices)))


class NoOpStructPrinter(gdb.ValuePrinter):
    def __init__(self, ty: gdb.Type, value: gdb.Value) -> None:
        self._fields = [it for it in ty.fields() if it.name and hasattr(it, "bitpos") and not it.artificial]
        self._value = value

    def to_string(self) -> str:
        return ""

    def children(self) -> Iterator[tuple[str, gdb.Value]]:
        return ((str(it.name), self._value[it]) for it in self._fields)


def make_visualizer(value: gdb.Value) -> Any:
    """A registered printer, or else one that shows the value as it is."""
    found = gdb.default_visualizer(value)
    ty = value.type.strip_typedefs()
    if found is not None:
        return found
    if ty.is_string_like or value.is_optimized_out:
        return NoOpScalarPrinter(value)
    if ty._code() == "ARRAY":
        return NoOpArrayPrinter(ty, value)
    if ty._code() in ("STRUCT", "UNION"):
        return NoOpStructPrinter(ty, value)
    if ty._code() in ("PTR", "REF", "RVALUE_REF") and ty.target()._bare_code() != "VOID":
        return NoOpPointerReferencePrinter(value)
    return NoOpScalarPrinter(value)
