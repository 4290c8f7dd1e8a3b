"""Terminal colours, for scripts' own output and settings."""

from __future__ import annotations

import _wavebreak
from gdb._constants import COLOR_SPACES, name_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NAMES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_PALETTES = {"ANSI_8COLOR": 8, "AIXTERM_16COLOR": 16, "XTERM_256COLOR": 256}


class Color:
    """None, one of a palette's, or one of red, green and blue."""

    __module__ = "gdb"

    def __init__(self, value: Any = None, color_space: int | None = None) -> None:
        wanted = None if color_space is None else name_of(COLOR_SPACES, color_space)
        if color_space is not None and wanted is None:
            raise RuntimeError(f"colorspace {color_space} is out of range.")
        value = _parse(value) if isinstance(value, str) else value
        if value is None:
            space = "MONOCHROME"
        elif isinstance(value, int):
            if not 0 <= value < _PALETTES.get(wanted or "", 256):
                raise RuntimeError(f"Palette color index {value} is out of range.")
            space = wanted if wanted in _PALETTES else next(name for name, size in _PALETTES.items() if value < size)
        elif isinstance(value, tuple):
            if len(value) != 3 or not all(isinstance(it, int) and 0 <= it < 256 for it in value):
                raise RuntimeError("A color's components are three integers from 0 to 255.")
            space = "RGB_24BIT"
        else:
            raise RuntimeError("value must be one of None, integer, tuple or str.")
        if wanted not in (None, space):
            raise RuntimeError("colorspace doesn't match to the value.")
        self._value = value
        self.colorspace = COLOR_SPACES[str(space)]
        self.is_none = value is None
        self.is_indexed = isinstance(value, int)
        self.is_direct = isinstance(value, tuple)
        if self.is_indexed:
            self.index = value
        if self.is_direct:
            self.components = value

    def escape_sequence(self, is_foreground: bool) -> str:
        """Empty where output is not coloured."""
        if not isinstance(is_foreground, bool):
            raise TypeError("argument 1 must be bool")
        return f"\033[{self._code(is_foreground)}m" if _wavebreak.has_colour() else ""

    def _code(self, is_foreground: bool) -> str:
        base = 30 if is_foreground else 40
        if self.is_none:
            code = str(base + 9)
        elif self.is_direct:
            code = ";".join(map(str, (base + 8, 2, *self._value)))
        elif self.colorspace == COLOR_SPACES["XTERM_256COLOR"]:
            code = f"{base + 8};5;{self._value}"
        else:
            code = str(base + self._value if self._value < 8 else base + 52 + self._value)
        return code

    def __str__(self) -> str:
        if self.is_direct:
            return "#" + bytes(self._value).hex().upper()
        if self.colorspace == COLOR_SPACES["ANSI_8COLOR"]:
            return _NAMES[self._value]
        return "none" if self.is_none else str(self._value)


def _parse(text: str) -> Any:
    if text in _NAMES:
        return _NAMES.index(text)
    if text.isdigit():
        return int(text)
    if len(text) == 7 and text[0] == "#" and not text[1:].strip("0123456789abcdefABCDEF"):
        return tuple(bytes.fromhex(text[1:]))
    if text != "none":
        raise RuntimeError(f'Undefined item: "{text}".')
    return None
