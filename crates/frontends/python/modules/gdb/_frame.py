"""Call frames. One of a GPU wave also has a lane."""

from __future__ import annotations

import _wavebreak
from gdb import _architecture, _symbols, _value
from gdb._constants import FRAMES, UNWIND_REASONS, name_of
from gdb._support import Given, make, type_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Optional, Tuple

    # The inferior, the thread, the lane and the level.
    Place = Tuple[int, Optional[Tuple[int, int]], int, int]

_REASONS = {
    "NO_REASON": "no reason",
    "NULL_ID": "unwinder did not report frame ID",
    "OUTERMOST": "outermost",
    "UNAVAILABLE": "not enough registers or memory available to unwind further",
    "INNER_ID": "previous frame inner to this frame (corrupt stack?)",
    "SAME_ID": "previous frame identical to this frame (corrupt stack?)",
    "NO_SAVED_PC": "frame did not save the PC",
    "MEMORY_ERROR": "<unavailable>",
}


class Frame(Given):
    """One call. It is valid until that call has ended."""

    __module__ = "gdb"
    _last_place: Place
    _identity: object
    # The stack address, the function's address, and what else tells frames apart.
    _key: tuple[int, ...]

    def _find(self) -> Place | None:
        level = _wavebreak.find_frame(self._last_place, self._identity)
        if level is None:
            return None
        self._last_place = (*self._last_place[:3], level)
        return self._last_place

    def _place(self) -> Place:
        place = self._find()
        if place is None:
            raise _wavebreak.error("Frame is invalid.")
        return place

    def _fact(self, name: str) -> Any:
        return _wavebreak.frame_facts(self._place())[name]

    def is_valid(self) -> bool:
        return self._find() is not None

    def level(self) -> int:
        return self._place()[3]

    def name(self) -> str | None:
        return self._fact("name")

    def type(self) -> int:
        return FRAMES[self._fact("kind")]

    def pc(self) -> int:
        return self._fact("pc")

    def language(self) -> str:
        return self._fact("language") or "unknown"

    def architecture(self) -> _architecture.Architecture:
        return _architecture.named(self._fact("architecture"), self._place())

    def unwind_stop_reason(self) -> int:
        error = None if self.older() else _wavebreak.unwind_error(self._place())
        if error:
            return UNWIND_REASONS["MEMORY_ERROR" if error[1] else "UNAVAILABLE"]
        is_last = self.older() is None and not _wavebreak.has_caller(self._place())
        return UNWIND_REASONS["OUTERMOST" if is_last else "NO_REASON"]

    def older(self) -> Frame | None:
        inferior, thread, lane, level = self._place()
        return frame_at((inferior, thread, lane, level + 1))

    def newer(self) -> Frame | None:
        inferior, thread, lane, level = self._place()
        return frame_at((inferior, thread, lane, level - 1)) if level > 0 else None

    def function(self) -> _symbols.Symbol | None:
        handle = _wavebreak.frame_function(self._place())
        return None if handle is None else _symbols.symbol(handle)

    def block(self) -> _symbols.Block:
        found = _symbols.optional_block(_wavebreak.selected_block(self._place()))
        if found is None or found.is_static:
            raise RuntimeError("Cannot locate block for frame.")
        return found

    def find_sal(self) -> _symbols.Symtab_and_line:
        return _symbols.symtab_and_line(_wavebreak.frame_line(self._place()))

    def static_link(self) -> Frame | None:
        """The frame of the function that this one is nested in."""
        if self.function() is None:
            return None
        own = self.block()
        while own.function is None and own.superblock:
            own = own.superblock
        outer = None if self.type() == FRAMES["INLINE"] else own.superblock
        while outer and outer.function is None:
            outer = outer.superblock
        frame = self.older() if outer else None
        while outer and frame and frame.function() is not outer.function:
            frame = frame.older()
        return frame

    def read_var(self, variable: _symbols.Symbol | str, block: _symbols.Block | None = None) -> _value.Value:
        if not isinstance(variable, (_symbols.Symbol, str)):
            raise TypeError(f"argument 1 must be gdb.Symbol or str, not {type_name(variable)}")
        if block is not None and not isinstance(block, _symbols.Block):
            raise TypeError(f"argument 2 must be gdb.Block, not {type_name(block)}")
        place = self._place()
        if isinstance(variable, _symbols.Symbol):
            return variable.value(self)
        if block is None and self.language() == "python" and (held := _wavebreak.python_variable(place, variable)):
            return _value.wrap(held)
        handle = _wavebreak.variable_in(place, variable, block and block._valid_handle())
        if handle is None:
            raise ValueError(f"Variable '{variable}' not found.")
        return _value.wrap(_wavebreak.symbol_value(handle, place))

    def _register_name(self, register: object) -> str | None:
        if issubclass(type(register), (str, _architecture.RegisterDescriptor)):
            return str(register)
        if not issubclass(type(register), int):
            raise TypeError("Invalid type for register")
        described = _wavebreak.registers(self._place(), self._fact("architecture"))
        return next((own for own, number, _ in described if number == register), None)

    def read_register(self, register: object) -> _value.Value:
        place = self._place()
        name = self._register_name(register)
        handle = name and _wavebreak.read_register(place, name)
        if not handle:
            raise ValueError("Bad register")
        return _value.wrap(handle)

    def select(self) -> None:
        _wavebreak.select(self._place())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Frame):
            return NotImplemented
        return (self._key, self._last_place[2]) == (other._key, other._last_place[2])

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return f"{{stack={self._key[0]:#x},code={self._key[1]:#018x},!special}}"

    def __repr__(self) -> str:
        return f"<gdb.Frame level={self.level()} frame-id={self}>" if self.is_valid() else "<gdb.Frame (invalid)>"


def frame_at(place: Place) -> Frame | None:
    found = _wavebreak.frame_at(place)
    return None if found is None else make(Frame, _last_place=place, _identity=found[0], _key=found[1])


def _existing(place: Place, absent: str) -> Frame:
    frame = frame_at(place) if place[1] else None
    if frame is None:
        raise _wavebreak.error(absent)
    return frame


def selected_frame() -> Frame:
    return _existing(_wavebreak.selection(), "No frame selected.")


def newest_frame() -> Frame:
    inferior, thread, lane, _ = _wavebreak.selection()
    return _existing((inferior, thread, lane, 0), "No stack.")


def frame_stop_reason_string(reason: int) -> str:
    name = name_of(UNWIND_REASONS, reason)
    if name is None:
        raise ValueError("Invalid frame stop reason.")
    return _REASONS[name]


def invalidate_cached_frames() -> None:
    _wavebreak.forget_frames()
