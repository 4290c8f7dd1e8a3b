"""What frame filters are given, and derive their own views of a frame from."""

from __future__ import annotations

import _wavebreak
import gdb
from gdb import _symbols

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class SymValueWrapper:
    """An argument or a local. With no value, that is read from the frame."""

    def __init__(self, symbol: Any, value: Any) -> None:
        self.sym = symbol
        self.val = value

    def symbol(self) -> Any:
        return self.sym

    def value(self) -> Any:
        return self.val


class FrameDecorator:
    """A view of a frame. Each method passes the question on to the view that this one wraps."""

    _base: Any = None

    def __init__(self, base: Any) -> None:
        self._base = base

    def __wraps_view(self, method: str) -> bool:
        return not isinstance(self._base, gdb.Frame) and hasattr(self._base, method)

    def __facts(self) -> dict[str, Any]:
        return _wavebreak.frame_facts(self.inferior_frame()._place())

    def __variables(self, arguments: bool) -> list[SymValueWrapper]:
        frame = self.inferior_frame()
        if frame.language() == "python":
            named = _wavebreak.python_variables(frame._place())
            return [SymValueWrapper(name, None) for name, is_argument in named if is_argument == arguments]
        return [SymValueWrapper(_symbols.symbol(it), None) for it in _wavebreak.frame_variables(frame._place(), arguments)]

    def inferior_frame(self) -> gdb.Frame:
        return self._base.inferior_frame() if self.__wraps_view("inferior_frame") else self._base

    def elided(self) -> Any:
        return self._base.elided() if self.__wraps_view("elided") else None

    def function(self) -> Any:
        if self.__wraps_view("function"):
            return self._base.function()
        placeholders = {"DUMMY": "<function called from gdb>", "SIGTRAMP": "<signal handler called>"}
        facts = self.__facts()
        return placeholders.get(facts["kind"]) or facts["name"] or "??"

    def address(self) -> Any:
        return self._base.address() if self.__wraps_view("address") else self.__facts()["pc"]

    def filename(self) -> Any:
        if self.__wraps_view("filename"):
            return self._base.filename()
        facts = self.__facts()
        return facts["file"] or gdb.solib_name(facts["pc"])

    def line(self) -> Any:
        return self._base.line() if self.__wraps_view("line") else self.__facts()["line"]

    def frame_args(self) -> Any:
        return self._base.frame_args() if self.__wraps_view("frame_args") else self.__variables(True)

    def frame_locals(self) -> Any:
        return self._base.frame_locals() if self.__wraps_view("frame_locals") else self.__variables(False)
