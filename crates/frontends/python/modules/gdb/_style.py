"""Styles: two colours and an intensity, kept in the object or in settings under `set style`."""

from __future__ import annotations

import _wavebreak
from gdb._color import Color
from gdb._constants import COMMAND_CLASSES, INTENSITIES, PARAMETERS, name_of
from gdb._parameter import Parameter, ParameterPrefix, parameter, set_parameter
from gdb._support import check, type_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# GDB's styles for what is never coloured here.
_PLAIN = "command highlight line-number tui-active-border tui-border version".split()
_PLAIN += [f"disassembler {it}" for it in "address comment immediate mnemonic register symbol".split()]
_INTENSITY_CODES = (22, 1, 2)


def _intensity_word(intensity: int) -> str:
    name = name_of(INTENSITIES, intensity)
    if name is None:
        raise ValueError(f"invalid 'intensity' value {intensity}.")
    return name.lower()


def _has_setting(name: str) -> bool:
    return _wavebreak.find_setting(name)[1] in ("scripted", "colour", "text")


class Style:
    """`Style(name)` follows a named style, and `Style(foreground, background, intensity)` is its own."""

    __module__ = "gdb"
    _name: str | None = None
    # The parts that no setting holds.
    _own: dict[str, Any]

    def __init__(
        self, foreground: Any = None, background: Any = None, intensity: Any = 0, *, style_name: str | None = None
    ) -> None:
        if style_name is not None or isinstance(foreground, str):
            self._follow(style_name or foreground)
            return
        self._own = {"intensity": _intensity_word(range(intensity).stop)}
        for part, color in (("foreground", foreground), ("background", background)):
            if color is not None and not isinstance(color, Color):
                raise TypeError(f"'{part}' argument must be gdb.Color or None, not {type_name(color)}.")
            self._own[part] = color or Color()

    def _follow(self, name: str) -> None:
        self._name = name
        if name in _PLAIN:
            self._own = {"foreground": Color(), "background": Color(), "intensity": "normal"}
            return
        missing = [part for part in ("foreground", "background") if not _has_setting(f"style {name} {part}")]
        if len(missing) == 2:
            raise RuntimeError(f"style '{name}' cannot be found.")
        if missing:
            raise RuntimeError(f"style '{name}' missing '{missing[0]}' component.")
        self._name = _wavebreak.find_setting(f"style {name} foreground")[0][len("style ") : -len(" foreground")]
        self._own = {} if _has_setting(f"style {name} intensity") else {"intensity": "normal"}

    def _get(self, part: str) -> Any:
        return self._own[part] if part in self._own else parameter(f"style {self._name} {part}")

    def _set(self, part: str, value: object) -> None:
        if self._name is None:
            self._own[part] = value
        elif part in self._own:
            raise ValueError(f"the {part} of style '{self._name}' is not writable.")
        else:
            set_parameter(f"style {self._name} {part}", value)

    def _set_color(self, part: str, color: Color) -> None:
        if not isinstance(color, Color):
            raise TypeError(f"value must be gdb.Color, not {type_name(color)}")
        self._set(part, color)

    @property
    def foreground(self) -> Color:
        return self._get("foreground")

    @foreground.setter
    def foreground(self, color: Color) -> None:
        self._set_color("foreground", color)

    @property
    def background(self) -> Color:
        return self._get("background")

    @background.setter
    def background(self, color: Color) -> None:
        self._set_color("background", color)

    @property
    def intensity(self) -> int:
        return INTENSITIES[self._get("intensity").upper()]

    @intensity.setter
    def intensity(self, intensity: int) -> None:
        if not isinstance(intensity, int):
            raise TypeError(f"value must be a Long (a gdb.INTENSITY constant), not {type_name(intensity)}")
        self._set("intensity", _intensity_word(intensity))

    def escape_sequence(self) -> str:
        """Empty where output is not coloured. It also ends italics, underlining and reversal."""
        if not _wavebreak.has_colour() or self._name in _PLAIN:
            return ""
        colors = f"{self.foreground._code(True)};{self.background._code(False)}"
        return f"\033[{colors};{_INTENSITY_CODES[self.intensity]};23;24;27m"

    def apply(self, string: str) -> str:
        check(string, str, 1)
        start = self.escape_sequence()
        return f"{start}{string}\033[m" if start else string

    def __repr__(self) -> str:
        name = "" if self._name is None else f"name='{self._name}', "
        return f"<gdb.Style {name}fg={self.foreground}, bg={self.background}, intensity={self._get('intensity')}>"


class _Part(Parameter):
    def __init__(self, style: str, part: str) -> None:
        is_color = part != "intensity"
        self._style = style
        self._noun = f"{part} color" if is_color else "display intensity"
        self.__doc__ = ""
        self.set_doc = f"Set the {self._noun} for this property."
        self.show_doc = f"Show the {self._noun} for this property."
        words = None if is_color else [it.lower() for it in INTENSITIES]
        super().__init__(f"style {style} {part}", COMMAND_CLASSES["NONE"], PARAMETERS["COLOR" if is_color else "ENUM"], words)

    def get_show_string(self, value: str) -> str:
        return f'The "{self._style}" style {self._noun} is: {value}'


class StyleParameterSet:
    """A named style, with its settings."""

    __module__ = "gdb"

    def __init__(self, name: str, add_intensity: bool = True, doc: str | None = None) -> None:
        text = f"The colors of the {name} style." if doc is None else doc
        ParameterPrefix(f"style {name}", COMMAND_CLASSES["NONE"], text)
        self._parts = ["foreground", "background", "intensity"] if add_intensity else ["foreground", "background"]
        for part in self._parts:
            _Part(name, part)
        self._style = Style(name)

    @property
    def style(self) -> Style:
        return self._style

    @style.setter
    def style(self, style: Style) -> None:
        if not isinstance(style, Style):
            raise TypeError(f"value must be gdb.Style, not {type_name(style)}")
        for part in self._parts:
            setattr(self._style, part, getattr(style, part))

    value = style

    def apply(self, string: str) -> str:
        return self._style.apply(string)

    def __repr__(self) -> str:
        return f"<gdb.StyleParameterSet name='{self._style._name}'>"
