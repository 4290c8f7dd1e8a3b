"""Running frame filters over a stack."""

from __future__ import annotations

from itertools import islice

import _wavebreak
import gdb
from gdb import _frame, _objfile, _symbols, _value
from gdb._support import report
from gdb.FrameDecorator import FrameDecorator
from gdb.FrameIterator import FrameIterator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable


def priority(frame_filter: Any) -> int:
    return getattr(frame_filter, "priority", 0)


def filter_frames(first: int, end: int | None, arguments: bool, locals: bool) -> list[object] | None:
    """What the filters give from `first` to `end`. None if the plain stack is to be shown."""
    registries: list[Any] = [gdb, *_objfile.registries()]
    filters = [it for registry in registries for it in registry.frame_filters.values()]
    filters = [it for it in filters if getattr(it, "enabled", False)]
    if not filters:
        return None
    try:
        frames: Iterable[Any] = map(FrameDecorator, FrameIterator(_frame.newest_frame()))
        for frame_filter in sorted(filters, key=priority, reverse=True):
            frames = frame_filter.filter(frames)
        # A filter may have folded frames away, so the start is found by level.
        wanted = (it for it in frames if it.inferior_frame().level() >= first)
        return [_describe(it, arguments, locals) for it in islice(wanted, None if end is None else end - first)]
    except Exception as exception:
        report(exception)
        return None


def _describe(decorator: Any, arguments: bool, locals: bool) -> object:
    def ask(method: str) -> Any:
        return getattr(decorator, method)() if hasattr(decorator, method) else None

    frame = decorator.inferior_frame()
    function = ask("function")
    if isinstance(function, int):
        function = _wavebreak.code_name(function)
    elif function is not None and not isinstance(function, str):
        raise RuntimeError("FrameDecorator.function: expecting a String, integer or None.")
    address = ask("address")
    line = ask("line")
    return (
        frame.level(),
        None if address is None else _value.address_of(address),
        function,
        ask("filename"),
        None if line is None else int(line),
        [_variable(it, frame) for it in arguments and ask("frame_args") or ()],
        [_variable(it, frame) for it in locals and ask("frame_locals") or ()],
        [_describe(it, arguments, locals) for it in ask("elided") or ()],
    )


def _variable(item: Any, frame: _frame.Frame) -> tuple[str, object, str | None]:
    """Its name, and its value or else why there is none."""
    symbol = item.symbol()
    if not isinstance(symbol, (str, _symbols.Symbol)):
        raise RuntimeError("Unexpected symbol type.  Expecting a Python string or a gdb.Symbol object")
    value = item.value() if hasattr(item, "value") else None
    try:
        return str(symbol), _value.held(frame.read_var(symbol) if value is None else value), None
    except _wavebreak.error as error:
        return str(symbol), None, str(error)
