"""Running scripts' unwinders, and what they are given and give."""

from __future__ import annotations

import _wavebreak
import gdb
from gdb import _frame, _objfile, _value
from gdb._support import Given, attempt, check, make

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from gdb import _architecture, _symbols


class PendingFrame(Given):
    """A frame whose caller is not known yet. It lasts while the unwinders are asked about it."""

    __module__ = "gdb"
    _frame: _frame.Frame | None

    def _valid(self) -> Any:
        if self._frame is None:
            raise ValueError("gdb.PendingFrame is invalid.")
        return self._frame

    def is_valid(self) -> bool:
        return self._frame is not None

    def read_register(self, register: object) -> _value.Value:
        value = self._valid().read_register(register)
        value.fetch_lazy()
        return value

    def architecture(self) -> _architecture.Architecture:
        return self._valid().architecture()

    def level(self) -> int:
        return self._valid().level()

    def name(self) -> str | None:
        return self._valid().name()

    def pc(self) -> int:
        return self._valid().pc()

    def language(self) -> str:
        return self._valid().language()

    def block(self) -> _symbols.Block:
        return self._valid().block()

    def function(self) -> _symbols.Symbol | None:
        return self._valid().function()

    def find_sal(self) -> _symbols.Symtab_and_line:
        return self._valid().find_sal()

    def create_unwind_info(self, frame_id: Any) -> UnwindInfo:
        """`frame_id` has `sp`, and may have `pc`."""
        self._valid()
        if getattr(frame_id, "sp", None) is None:
            raise ValueError("frame_id should have 'sp' attribute.")
        code = getattr(frame_id, "pc", None)
        addresses = _value.address_of(frame_id.sp), 0 if code is None else _value.address_of(code)
        return make(UnwindInfo, _pending=self, _addresses=addresses, _registers={})

    def __repr__(self) -> str:
        if self._frame is None:
            return "<gdb.PendingFrame (invalid)>"
        stack = int(self.read_register("sp"))
        return f"<gdb.PendingFrame level={self.level()}, sp={stack:#x}, pc={self.pc():#x}>"


class UnwindInfo(Given):
    """A frame's identity, and its caller's registers."""

    __module__ = "gdb"
    _pending: PendingFrame
    _addresses: tuple[int, int]
    # By number, each one's name and contents.
    _registers: dict[int, tuple[str, bytes]]

    def add_saved_register(self, register: object, value: _value.Value) -> None:
        frame = self._pending._valid()
        check(value, _value.Value, 2)
        name = frame._register_name(register)
        facts = name and _wavebreak.register_facts(frame._place(), name)
        if not facts:
            raise ValueError("Bad register")
        number, size = facts
        if value.type.sizeof != size:
            raise ValueError(f"The register {name} has {size} bytes, and the value has {value.type.sizeof}.")
        if value.is_optimized_out or value.is_unavailable:
            self._registers.pop(number, None)
        else:
            self._registers[number] = name, value.bytes

    def __repr__(self) -> str:
        if not self._pending.is_valid():
            return "<gdb.UnwindInfo for an invalid frame>"
        names = ", ".join(name for name, _ in self._registers.values())
        return f"<gdb.UnwindInfo frame #{self._pending.level()}, saved_regs=({names})>"


def _ask(unwinder: Any, pending: PendingFrame) -> UnwindInfo | None:
    found = unwinder(pending) if unwinder.enabled else None
    if found is not None and not (type(found) is UnwindInfo and found._pending is pending):
        raise TypeError("an Unwinder should return gdb.UnwindInfo, made by the frame that it was given, or None.")
    return found


def unwind(place: _frame.Place) -> tuple[int, int, list[tuple[int, bytes]]] | None:
    """What the first unwinder that knows the frame says. One that fails is passed over."""
    unwinders = [it for owner in (*_objfile.registries(), gdb) for it in vars(owner).get("frame_unwinders", ())]
    if not unwinders:
        return None
    pending = make(PendingFrame, _frame=_frame.frame_at(place))
    try:
        found = next(filter(None, (attempt(_ask, it, pending) for it in unwinders)), None)
    finally:
        pending._frame = None
    return found and (*found._addresses, [(number, contents) for number, (_, contents) in found._registers.items()])
