"""Processors: their registers, instructions and integer types."""

from __future__ import annotations

import _wavebreak
from gdb import _type, _value
from gdb._support import Given, check, make

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from gdb._frame import Place

_known: dict[str, Architecture] = {}


class RegisterDescriptor(Given):
    __module__ = "gdb"
    name: str
    _groups: tuple[str, ...]

    def __str__(self) -> str:
        return self.name


class RegisterGroup(Given):
    __module__ = "gdb"
    name: str

    def __str__(self) -> str:
        return self.name


class RegisterDescriptorIterator(Given):
    __module__ = "gdb"
    _architecture: Architecture
    _all: list[RegisterDescriptor]
    _next = 0

    def __iter__(self) -> RegisterDescriptorIterator:
        return self

    def __next__(self) -> RegisterDescriptor:
        if self._next == len(self._all):
            raise StopIteration
        self._next += 1
        return self._all[self._next - 1]

    def find(self, name: str) -> RegisterDescriptor | None:
        """Also by a name that every processor has, such as `pc`."""
        return next((it for it in self._all if it.name == name), None) or self._architecture._alias(name)


class Architecture:
    """A processor, of the host or of a GPU."""

    __module__ = "gdb"
    _name: str | None = None
    # The thread that it was last met in. A wave has only the registers that its kernel needs.
    _place: Place
    _made: dict[object, Any]

    def name(self) -> str:
        if self._name is None:
            raise RuntimeError("Architecture is invalid.")
        return self._name

    def _once(self, key: object, made: Any) -> Any:
        self.name()
        return self._made.setdefault(key, made)

    def disassemble(self, start_pc: Any = None, end_pc: Any = None, count: int | None = None, styling: bool = False) -> list[dict[str, Any]]:
        """Instructions are never coloured."""
        check(styling, bool, 4)
        self.name()
        address = _value.address_of(start_pc)
        end = None if end_pc is None else _value.address_of(end_pc)
        if end is not None and end < address:
            raise ValueError("Argument 'end_pc' should be greater than or equal to 'start_pc'.")
        if count is not None and (not isinstance(count, int) or count < 0):
            raise TypeError("Argument 'count' should be an non-negative integer.")
        if end is None and count is None:
            count = 1
        instructions: list[dict[str, Any]] = []
        while (end is None or address <= end) and len(instructions) != count:
            text, length = _wavebreak.disassemble(address)
            instructions.append({"addr": address, "asm": text, "length": length})
            address += length
        return instructions

    def integer_type(self, size: int, signed: bool = True) -> _type.Type:
        check(signed, bool, 2)
        if size not in (0, 8, 16, 24, 32, 64, 128):
            raise ValueError("no integer type of that size is available")
        signed = signed or size == 0
        return self._once((size, signed), _type.wrap(_wavebreak.integer_type(size, signed)))

    def void_type(self) -> _type.Type:
        return self._once("void", _type.wrap(_wavebreak.integer_type(None, False)))

    def _registers(self) -> list[RegisterDescriptor]:
        self.name()
        described = _wavebreak.registers(self._place, self._name)
        return [self._once(("register", name), make(RegisterDescriptor, name=name, _groups=groups)) for name, _, groups in described]

    def _alias(self, name: str) -> RegisterDescriptor | None:
        if name not in ("pc", "sp", "fp", "ps") or not _wavebreak.register_facts(self._place, name):
            return None
        return self._once(("register", name), make(RegisterDescriptor, name=name, _groups=()))

    def register_groups(self) -> Any:
        names = {group: None for register in self._registers() for group in register._groups}
        return iter([self._once(("group", name), make(RegisterGroup, name=name)) for name in [*names, "all"]])

    def registers(self, reggroup: str = "") -> RegisterDescriptorIterator:
        if reggroup and reggroup not in map(str, self.register_groups()):
            raise ValueError("Unknown register group name.")
        chosen = [it for it in self._registers() if reggroup in ("", "all") or reggroup in it._groups]
        return make(RegisterDescriptorIterator, _architecture=self, _all=chosen)

    def __repr__(self) -> str:
        if self._name is None:
            return "<gdb.Architecture (invalid)>"
        return f"<gdb.Architecture arch_name={self._name} printable_name={self._name}>"


def named(name: str, place: Place) -> Architecture:
    architecture = _known.setdefault(name, make(Architecture, _name=name, _made={}))
    architecture._place = place
    return architecture


def architecture_names() -> list[str]:
    """Those that `set architecture` takes. A GPU's is never set."""
    return [_wavebreak.inferior_facts(_wavebreak.selection()[0])["architecture"]]
