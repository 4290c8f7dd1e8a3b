"""Commands and convenience functions that scripts define."""

from __future__ import annotations

import _wavebreak
import gdb
from gdb import _value
from gdb._constants import COMMAND_CLASSES, COMPLETERS, name_of
from gdb._support import GdbError, check, documentation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

UNDOCUMENTED = "This command is not documented."

# Commands and parameters, by the numbers that the command table knows them by.
registered: list[Any] = []

_functions: dict[str, Any] = {}


def checked_name(name: str) -> str:
    check(name, str, 1)
    if not name.split():
        raise RuntimeError("No command name found.")
    return " ".join(name.split())


def class_name(command_class: int) -> str:
    name = name_of(COMMAND_CLASSES, command_class)
    if name is None:
        raise RuntimeError("Invalid command class argument.")
    return name


def missing_prefix(name: str) -> RuntimeError:
    return RuntimeError(f"Could not find command prefix {name.rpartition(' ')[0]}.")


class Command:
    """A command. A subclass has `invoke`, and may have `complete`."""

    __module__ = "gdb"

    def __init__(self, name: str, command_class: int, completer_class: int = -1, prefix: bool = False) -> None:
        name = checked_name(name)
        kind = class_name(command_class)
        check(prefix, bool, 4)
        self.__completer = name_of(COMPLETERS, completer_class)
        if self.__completer is None and completer_class != -1:
            raise RuntimeError("Invalid completion type argument.")
        form = "command" if not prefix else "prefix" if hasattr(self, "invoke") else "group"
        if not _wavebreak.add_command(len(registered), name, kind, documentation(self) or UNDOCUMENTED, form):
            raise missing_prefix(name)
        registered.append(self)

    def dont_repeat(self) -> None:
        _wavebreak.dont_repeat()

    def _completions(self, text: str, word: str) -> str | list[str]:
        """The words, or the name of a built-in way to find them."""
        script: Any = self
        if self.__completer or not hasattr(self, "complete"):
            return self.__completer or "NONE"
        found = script.complete(text, word)
        if isinstance(found, int):
            return name_of(COMPLETERS, found) or "NONE"
        return [it for it in found if isinstance(it, str)] if hasattr(found, "__iter__") else []


def invoke(number: int, arguments: str, from_tty: bool) -> None:
    command = registered[number]
    if not hasattr(command, "invoke"):
        raise GdbError("Python command object missing 'invoke' method.")
    command.invoke(arguments, from_tty)


class Function:
    """A convenience function, which expressions call as `$name`. A subclass has `invoke`."""

    __module__ = "gdb"

    def __init__(self, name: str) -> None:
        _wavebreak.add_function(name)
        _functions[name] = self


def call_function(name: str, arguments: tuple[object, ...]) -> object:
    return _value.held(_functions[name].invoke(*map(_value.wrap, arguments)))


def execute(command: str, from_tty: bool = False, to_string: bool = False, styling: bool | None = None) -> str | None:
    """Runs commands, one to a line. Captured text is coloured only if `styling` asks."""
    check(command, str, 1)
    check(from_tty, bool, 2)
    check(to_string, bool, 3)
    if styling is not None:
        check(styling, bool, 4)
    if styling is False and not to_string:
        with gdb.with_parameter("style enabled", False):
            return _wavebreak.execute(command, from_tty, False, False)
    return _wavebreak.execute(command, from_tty, to_string, bool(styling))


def string_to_argv(text: str) -> list[str]:
    check(text, str, 1)
    return list(_wavebreak.split_arguments(text))
