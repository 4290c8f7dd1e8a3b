"""What the classes share: their checks of arguments, and how a script's exception is shown."""

from __future__ import annotations

import sys

import _wavebreak

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, TypeVar

    T = TypeVar("T")


class GdbError(Exception):
    """A command's own failure, which is shown as its message alone."""

    __module__ = "gdb"


class Given:
    """A class whose objects only the debugger makes."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise TypeError(f"cannot create 'gdb.{type(self).__name__}' instances")


def make(cls: type[T], **attributes: object) -> T:
    made = object.__new__(cls)
    vars(made).update(attributes)
    return made


def type_name(thing: object) -> str:
    cls = type(thing)
    return f"gdb.{cls.__name__}" if cls.__module__ == "gdb" else cls.__name__


def check(argument: object, cls: type, position: int) -> None:
    if not issubclass(type(argument), cls):
        wanted = f"gdb.{cls.__name__}" if cls.__module__ == "gdb" else cls.__name__
        given = "None" if argument is None else type_name(argument)
        raise TypeError(f"argument {position} must be {wanted}, not {given}")


def report(exception: BaseException) -> None:
    """Shows it in as much detail as `set python print-stack` asks for."""
    detail = _wavebreak.error_detail()
    if detail == "message":
        _wavebreak.write(f"Python Exception {type(exception)}: {message_of(exception)}\n", True)
    elif detail == "full":
        import traceback

        described = traceback.TracebackException.from_exception(exception)
        link: traceback.TracebackException | None = described
        while link:
            link.stack[:] = [it for it in link.stack if not it.filename.startswith(_wavebreak.OWN_FILES)]
            link = link.__cause__ or link.__context__
        for line in "".join(described.format()).splitlines(keepends=True):
            _wavebreak.write(line, True)


def message_of(exception: BaseException) -> str:
    try:
        return str(exception)
    except Exception:
        return "<its message cannot be shown>"


def attempt(function: Callable[..., Any], *arguments: object) -> Any:
    """Calls a script whose failure is no reason to give up. It then gives None."""
    try:
        return function(*arguments)
    except Exception as exception:
        report(exception)
        return None


def documentation(thing: object, attribute: str = "__doc__") -> str | None:
    """Without its indentation. Our own classes' text does not count."""
    import textwrap

    text = getattr(thing, attribute, None)
    is_ours = attribute == "__doc__" and type(thing).__module__ == "gdb" and attribute not in vars(thing)
    if not isinstance(text, str) or is_ours:
        return None
    first, _, rest = text.partition("\n")
    return f"{first.strip()}\n{textwrap.dedent(rest)}".strip("\n").rstrip()


def main_names() -> dict[str, Any]:
    return vars(sys.modules["__main__"])
