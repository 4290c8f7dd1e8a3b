"""MI: the commands that scripts add to it, and their use of it."""

from __future__ import annotations

import _wavebreak
from gdb._support import GdbError, check, type_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_installed: dict[str, MICommand] = {}

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def _is_word(text: str, extra: str) -> bool:
    return all(it.isascii() and it.isalnum() or it in extra for it in text)


class MICommand:
    """A command for editors. A subclass has `invoke`, which gives a dictionary or None."""

    __module__ = "gdb"
    __name: str | None = None

    def __init__(self, name: str) -> None:
        check(name, str, 1)
        if not name:
            raise ValueError("MI command name is empty.")
        if name[0] != "-" or not name[1:2].isalnum():
            raise ValueError("MI command name does not start with '-' followed by at least one letter or digit.")
        for letter in name:
            if not _is_word(letter, "-"):
                raise ValueError(f"MI command name contains invalid character: {letter}.")
        if self.__name not in (None, name):
            raise ValueError("can't reinitialize object with a different command name")
        self.__name = name
        self.installed = True

    @property
    def name(self) -> str | None:
        return self.__name

    @property
    def installed(self) -> bool:
        return _installed.get(str(self.__name)[1:]) is self

    @installed.setter
    def installed(self, installed: bool) -> None:
        if not isinstance(installed, bool):
            given = "None" if installed is None else type_name(installed)
            raise TypeError(f"gdb.MICommand.installed must be set to a bool, not {given}")
        name = str(self.__name)[1:]
        if installed == self.installed:
            return
        if not _wavebreak.install_machine_command(name, installed):
            raise RuntimeError("unable to add command, name is already in use")
        if installed:
            _installed[name] = self
        else:
            del _installed[name]


def _bad_result(message: str) -> GdbError:
    """It is no exception of the script's own, so it has no traceback."""
    return GdbError(f"Error occurred in Python: {message}")


def _fields(results: dict[Any, Any]) -> list[tuple[str, object]]:
    for key in results:
        if not isinstance(key, str):
            raise _bad_result(f"non-string object used as key: {key!r}")
        if not key:
            raise _bad_result("Invalid empty key in MI result")
        if not key[0].isalpha() or not _is_word(key, "-_"):
            raise _bad_result(f"Invalid key in MI result: {key}")
    return [(key, _tree(value)) for key, value in results.items()]


def _tree(value: Any) -> object:
    if isinstance(value, dict):
        return "fields", _fields(value)
    if isinstance(value, (list, tuple, range)) or hasattr(value, "__next__"):
        return "list", [_tree(it) for it in value]
    return str(value)


def run(name: str, arguments: tuple[str, ...]) -> list[tuple[str, object]]:
    command: Any = _installed[name]
    results = command.invoke(list(arguments))
    if results is not None and not isinstance(results, dict):
        raise _bad_result("Result from invoke must be a dictionary")
    return _fields(results or {})


def notify_mi(name: str, data: dict[str, Any] | None = None) -> None:
    if not name:
        raise ValueError("MI notification name is empty.")
    for letter in name:
        if not _is_word(letter, "-"):
            raise ValueError(f"MI notification name contains invalid character: {letter}.")
    if data is not None and not isinstance(data, dict):
        raise ValueError("MI notification data must be either None or a dictionary")
    _wavebreak.notify_editors(name, _fields(data or {}))


def execute_mi(command: str, *arguments: str) -> dict[str, Any]:
    """The results, as dictionaries, lists and strings."""
    if not all(isinstance(it, str) for it in (command, *arguments)):
        raise TypeError("Expected a string object.")
    if not command.startswith("-"):
        raise _wavebreak.error("MI command name does not start with '-'")
    line = " ".join([command, *(it if it and _is_word(it, "-_*.") else _quoted(it) for it in arguments)])
    reply = next((it for it in _wavebreak.execute_machine(line).splitlines() if it.startswith("^")), "^done")
    kind, _, rest = reply.partition(",")
    results = _Reader("{" + rest + "}").value()
    if kind == "^error":
        raise _wavebreak.error(results["msg"])
    return results


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    def take(self) -> str:
        self.at += 1
        return self.text[self.at - 1]

    def value(self) -> Any:
        opener = self.take()
        if opener == '"':
            return self.string()
        items = []
        while self.text[self.at] not in "]}":
            name = ""
            if self.text[self.at] not in '"[{':
                end = self.text.index("=", self.at)
                name, self.at = self.text[self.at : end], end + 1
            items.append((name, self.value()))
            self.at += self.text[self.at] == ","
        self.at += 1
        return dict(items) if opener == "{" else [value for _, value in items]

    def string(self) -> str:
        contents = bytearray()
        while (letter := self.take()) != '"':
            if letter == "\\" and self.text[self.at].isdigit():
                contents.append(int(self.take() + self.take() + self.take(), 8))
                continue
            if letter == "\\":
                letter = self.take()
                letter = _ESCAPES.get(letter, letter)
            contents += letter.encode("utf-8", "surrogateescape")
        return contents.decode("utf-8", "surrogateescape")
