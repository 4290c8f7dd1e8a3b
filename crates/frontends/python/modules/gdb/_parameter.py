"""Settings: those that scripts define, and reading and changing any."""

from __future__ import annotations

import os

import _wavebreak
from gdb import _command, _value
from gdb._color import Color
from gdb._constants import PARAMETERS, name_of
from gdb._support import GdbError, documentation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

_STRINGS = ("STRING", "STRING_NOESCAPE", "OPTIONAL_FILENAME", "FILENAME")

# Each kind of integer's least and greatest value, and the number that means no limit.
_INTEGERS = {
    "UINTEGER": (0, (1 << 32) - 1, 0),
    "INTEGER": (-(1 << 31), (1 << 31) - 1, 0),
    "ZINTEGER": (-(1 << 31), (1 << 31) - 1, None),
    "ZUINTEGER": (0, (1 << 32) - 1, None),
    "ZUINTEGER_UNLIMITED": (-1, (1 << 31) - 1, -1),
}
_TRUTHS = {True: ("on", "1", "yes", "enable"), False: ("off", "0", "no", "disable"), None: ("auto", "-1")}

# The built-in settings whose "unlimited" is -1, and those whose text is never anything else.
_MINUS_ONE = ("max-completions", "print max-depth", "print type nested-type-limit", "max-value-size", "history size")
_TEXTS = ("args", "cwd", "prompt", "extended-prompt", "inferior-tty", "sysroot", "solib-search-path")


class Parameter:
    """A setting, with its own `set` and `show` commands."""

    __module__ = "gdb"

    def __init__(
        self, name: str, command_class: int, parameter_class: int, enum_sequence: Sequence[str] | None = None
    ) -> None:
        name = _command.checked_name(name)
        group = _command.class_name(command_class)
        kind = name_of(PARAMETERS, parameter_class)
        if kind is None:
            raise RuntimeError("Invalid parameter class argument.")
        if enum_sequence is not None and kind != "ENUM":
            raise RuntimeError("Only PARAM_ENUM accepts a fourth argument.")
        if kind == "ENUM" and not enum_sequence:
            raise RuntimeError("An enumeration is required for a PARAM_ENUM.")
        if not all(isinstance(it, str) for it in enum_sequence or ()):
            raise RuntimeError("The enumeration item not a string.")
        self.__name = name
        self.__kind = kind
        self.__words = list(enum_sequence or ())
        first: dict[str, Any] = {"BOOLEAN": False, "AUTO_BOOLEAN": None, "COLOR": Color()}
        self.__value: Any = self.__words[0] if self.__words else first.get(kind, "" if kind in _STRINGS else 0)
        details = documentation(self)
        details = _command.UNDOCUMENTED if details is None else details
        helps = [documentation(self, f"{verb.lower()}_doc") or f"{verb} the current value of '{name}'." for verb in ("Set", "Show")]
        if not _wavebreak.add_setting(len(_command.registered), name, group, *(f"{it}\n{details}".rstrip() for it in helps)):
            raise _command.missing_prefix(name)
        _command.registered.append(self)

    @property
    def value(self) -> Any:
        return self.__value

    @value.setter
    def value(self, value: Any) -> None:
        kind = self.__kind
        if kind in _INTEGERS:
            value = self.__integer(value)
        elif kind in _STRINGS:
            if not isinstance(value, str) and (value is not None or kind == "FILENAME"):
                raise RuntimeError("String required.")
            value = value or ""
        elif kind == "ENUM" and value not in self.__words:
            raise RuntimeError("The value must be member of an enumeration." if isinstance(value, str) else "ENUM arguments must be a string.")
        elif kind == "COLOR" and not isinstance(value, Color):
            raise RuntimeError("color argument must be a gdb.Color object.")
        elif kind == "BOOLEAN" and not isinstance(value, bool):
            raise RuntimeError("A boolean argument is required.")
        elif kind == "AUTO_BOOLEAN" and not isinstance(value, (bool, type(None))):
            raise RuntimeError("A boolean or None is required")
        self.__value = value

    def __integer(self, value: Any) -> int | None:
        least, greatest, unlimited = _INTEGERS[self.__kind]
        if unlimited is not None and (value is None or value == "unlimited"):
            value = unlimited
        if not isinstance(value, int):
            raise RuntimeError("The value must be integer.")
        if not least <= value <= greatest:
            raise RuntimeError("Range exceeded.")
        return None if value == unlimited == 0 else value

    def __parse(self, text: str) -> Any:
        kind = self.__kind
        if kind in _INTEGERS:
            least, greatest, unlimited = _INTEGERS[kind]
            if not text:
                alternative = "" if unlimited is None else ', or "unlimited"'
                raise GdbError(f"Argument required (integer to set it to{alternative}).")
            if unlimited is not None and "unlimited".startswith(text):
                return unlimited
            number = int(_value.parse_and_eval(text))
            if not least <= number <= greatest:
                raise GdbError(f"integer {number} out of range")
            return number
        if kind in ("BOOLEAN", "AUTO_BOOLEAN"):
            for truth, words in _TRUTHS.items():
                if text != "o" and any(it.startswith(text) for it in words) and (truth is not None or kind != "BOOLEAN"):
                    return truth
            raise GdbError('"on" or "off" expected.' if kind == "BOOLEAN" else '"on", "off" or "auto" expected.')
        if kind == "ENUM":
            return self.__choose(text)
        if kind == "COLOR":
            if text.isdigit() and int(text) > 255:
                raise GdbError(f"integer {text} out of range")
            return Color(int(text) if text.isdigit() else text)
        if kind == "FILENAME" and not text:
            raise GdbError("Argument required (filename to set it to.).")
        if kind == "STRING":
            return _wavebreak.parse_escapes(text)
        return text if kind == "STRING_NOESCAPE" else os.path.expanduser(text)

    def __choose(self, text: str) -> str:
        if not text:
            raise GdbError(f"Requires an argument. Valid arguments are {', '.join(self.__words)}.")
        found = [text] if text in self.__words else [it for it in self.__words if it.startswith(text)]
        if len(found) != 1:
            raise GdbError(f'Ambiguous item "{text}".' if found else f'Undefined item: "{text}".')
        return found[0]

    def _text(self) -> str:
        """As `set` takes it back."""
        kind, value = self.__kind, self.__value
        if kind in ("BOOLEAN", "AUTO_BOOLEAN"):
            return _TRUTHS[value][0]
        if kind in _INTEGERS and (value is None or value == _INTEGERS[kind][2] == -1):
            return "unlimited"
        return value.replace("\\", "\\\\").replace("\n", "\\n") if kind == "STRING" else str(value)

    def _set(self, text: str) -> None:
        script: Any = self
        before = self.__value
        Parameter.value.fset(self, self.__parse(text))  # type: ignore[attr-defined]
        try:
            said = script.get_set_string() if hasattr(self, "get_set_string") else ""
        except BaseException:
            self.__value = before
            raise
        if not isinstance(said, str):
            raise RuntimeError("Parameter must return a string value.")
        if said:
            _wavebreak.write(said + "\n", False)

    def _show(self) -> str:
        script: Any = self
        if not hasattr(self, "get_show_string"):
            return f"The current value of '{self.__name}' is \"{self._text()}\"."
        said = script.get_show_string(self._text())
        if not isinstance(said, str):
            raise RuntimeError("Parameter must return a string value.")
        return said

    def _completions(self, text: str, word: str) -> str | list[str]:
        if self.__kind.endswith("FILENAME"):
            return "FILENAME"
        words = {"BOOLEAN": ["on", "off"], "AUTO_BOOLEAN": ["on", "off", "auto"]}.get(self.__kind, self.__words)
        return [it for it in words if it.startswith(word)]


class ParameterPrefix:
    """The `set` and `show` prefixes under which some parameters stand."""

    __module__ = "gdb"

    def __init__(self, name: str, command_class: int, doc: str | None = None) -> None:
        text = doc if doc is not None else documentation(self)
        for verb in ("set", "show"):
            members: dict[str, Any] = {"__doc__": text}
            if hasattr(self, f"invoke_{verb}"):
                members["invoke"] = lambda command, *given, verb=verb: getattr(self, f"invoke_{verb}")(*given)
            if hasattr(self, f"complete_{verb}"):
                members["complete"] = lambda command, *given, verb=verb: getattr(self, f"complete_{verb}")(*given)
            type("Prefix", (_command.Command,), members)(f"{verb} {name}", command_class, prefix=True)

    def dont_repeat(self) -> None:
        _wavebreak.dont_repeat()


def parameter(name: str) -> Any:
    own, form, text = _wavebreak.find_setting(name)
    if form == "ambiguous":
        raise RuntimeError(f"Parameter `{name}' is ambiguous.")
    if form == "unknown":
        raise RuntimeError(f"Could not find parameter `{name}'.")
    if form == "scripted":
        return Parameter.value.fget(_command.registered[text])  # type: ignore[attr-defined]
    if form == "colour":
        return Color(text)
    if form == "text" or own in _TEXTS:
        return text
    if text in ("on", "off"):
        return text == "on"
    if form == "flag" and text == "auto":
        return None
    if text == "unlimited":
        return -1 if own in _MINUS_ONE else None
    return int(text) if text.lstrip("-").isdigit() else text


def set_parameter(name: str, value: object) -> None:
    if value is None:
        _, form, number = _wavebreak.find_setting(name)
        is_auto = form == "flag" or form == "scripted" and "auto" in _command.registered[number]._completions("", "")
        value = "auto" if is_auto else "unlimited"
    elif isinstance(value, bool):
        value = "on" if value else "off"
    _command.execute(f"set {name} {value}", to_string=True)


class with_parameter:
    """Changes a setting for the length of a `with` statement."""

    __module__ = "gdb"

    def __init__(self, name: str, value: object) -> None:
        self._name = name
        self._value = value

    def __enter__(self) -> None:
        self._before = parameter(self._name)
        set_parameter(self._name, self._value)

    def __exit__(self, *exception: object) -> None:
        set_parameter(self._name, self._before)


def current_language() -> str:
    chosen = _wavebreak.find_setting("language")[2]
    return _wavebreak.current_language() if chosen in ("auto", "local", "unknown") else chosen


def target_charset() -> str:
    chosen = parameter("target-charset")
    return "UTF-8" if chosen == "auto" else chosen


def host_charset() -> str:
    return "UTF-8"


def target_wide_charset() -> str:
    return "UTF-32"
