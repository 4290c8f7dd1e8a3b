"""The built-in printers of the standard library's types, for scripts that hand a value on to them."""

from __future__ import annotations

import _wavebreak
from gdb import _value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

_FIRST_BATCH = 16


class StringPrinter:
    def __init__(self, characters: _value.Value) -> None:
        self._characters = characters

    def to_string(self) -> object:
        address = self._characters.address
        if address is None:
            return self._characters.string(length=self._characters.type.range()[1] + 1)
        element = self._characters.type.target()
        length = (self._characters.type.sizeof or 0) // (element.sizeof or 1)
        return address.cast(element.pointer()).lazy_string(length=length)

    def display_hint(self) -> str:
        return "string"


class AliasPrinter:
    """For what stands for another value, as an iterator does."""

    def __init__(self, value: _value.Value) -> None:
        self._value = value

    def to_string(self) -> _value.Value:
        return self._value


class ContainerPrinter:
    def __init__(self, value: _value.Value, form: str, summary: str, label: str | None) -> None:
        self._value = value
        self._form = form
        self._summary = summary
        self._label = label

    def to_string(self) -> str:
        return self._summary

    def display_hint(self) -> str | None:
        return self._form if self._form in ("array", "map") else None

    def _items(self) -> Iterator[_value.Value]:
        # Each request starts from the first item, so doubling keeps the whole walk linear.
        done = 0
        while batch := _wavebreak.standard_items(self._value._held, done, max(done, _FIRST_BATCH)):
            done += len(batch)
            yield from map(_value.wrap, batch)

    def children(self) -> Iterator[tuple[str, _value.Value]]:
        for index, item in enumerate(self._items()):
            if self._form == "map":
                yield f"[{2 * index}]", item["first"]
                yield f"[{2 * index + 1}]", item["second"]
            else:
                yield self._label or f"[{index}]", item


def printer(value: _value.Value) -> Any:
    if value.type._bare_code() in ("REF", "RVALUE_REF"):
        value = value.referenced_value()
    found = _wavebreak.standard_contents(value._held)
    if found is None:
        return None
    form, details = found
    if form == "string":
        return StringPrinter(_value.wrap(details))
    if form == "alias":
        return AliasPrinter(_value.wrap(details))
    return ContainerPrinter(value, form, *details)
