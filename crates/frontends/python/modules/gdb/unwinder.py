"""The base class of unwinders, and their registration."""

from __future__ import annotations

import gdb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Unwinder:
    """A subclass is called with a `gdb.PendingFrame`, and gives a `gdb.UnwindInfo` or None."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"incorrect type for name: {type(name)}")
        self.__name = name
        self.__is_enabled = True

    @property
    def name(self) -> str:
        return self.__name

    @property
    def enabled(self) -> bool:
        return self.__is_enabled

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        if not isinstance(enabled, bool):
            raise TypeError(f"incorrect type for enabled attribute: {type(enabled)}")
        self.__is_enabled = enabled
        gdb.invalidate_cached_frames()

    def __call__(self, pending_frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        raise NotImplementedError("An unwinder needs a __call__ method of its own.")


class FrameId:
    """A stack address and a code address that stay the same all through a call."""

    def __init__(self, sp: Any, pc: Any, special: Any = None) -> None:
        self.__parts = sp, pc, special

    sp = property(lambda self: self.__parts[0])
    pc = property(lambda self: self.__parts[1])
    special = property(lambda self: self.__parts[2])


def register_unwinder(locus: Any, unwinder: Any, replace: bool = False) -> None:
    """With a file, a program space, or for None globally. The last one is tried first."""
    if locus is not None and not isinstance(locus, (gdb.Objfile, gdb.Progspace)):
        raise TypeError("locus should be gdb.Objfile or gdb.Progspace or None")
    unwinders = (gdb if locus is None else locus).frame_unwinders
    others = [it for it in unwinders if it.name != unwinder.name]
    if len(others) < len(unwinders) and not replace:
        raise RuntimeError(f"Unwinder {unwinder.name} already exists.")
    unwinders[:] = [unwinder, *others]
    gdb.invalidate_cached_frames()
