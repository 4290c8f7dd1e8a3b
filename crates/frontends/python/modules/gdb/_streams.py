"""The standard streams of scripts, which are the debugger's console."""

from __future__ import annotations

import io
from _thread import get_ident

import _wavebreak
from gdb import _posted

STDOUT = 0
STDERR = 1
STDLOG = 2

_debuggers_thread = get_ident()


def write(text: str, stream: int = STDOUT, style: object = None) -> None:
    """Writes to the console. What another thread writes is shown when the debugger next waits."""
    if not isinstance(text, str):
        raise TypeError(f"argument 1 must be str, not {type(text).__name__}")
    if style is not None:
        from gdb._style import Style

        if not isinstance(style, Style):
            raise TypeError(f"'style' argument must be gdb.Style or None, not {type(style).__name__}.")
        text = style.apply(text)
    if get_ident() == _debuggers_thread:
        _wavebreak.write(text, stream != STDOUT)
    else:
        _posted.post_event(lambda: _wavebreak.write(text, stream != STDOUT))


def flush(stream: int = STDOUT) -> None:
    if get_ident() == _debuggers_thread:
        _wavebreak.flush()


def warning(text: str) -> None:
    if not isinstance(text, str):
        raise TypeError(f"argument 1 must be str, not {type(text).__name__}")
    if not text:
        raise ValueError("Empty text string passed to gdb.warning")
    write(f"warning: {text}\n", STDERR)


class _GdbFile(io.TextIOBase):
    __module__ = "gdb"
    encoding = "UTF-8"
    errors = "surrogateescape"

    def __init__(self, stream: int) -> None:
        self.stream = stream

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        write(text, self.stream)
        return len(text)

    def flush(self) -> None:
        flush(self.stream)

    def close(self) -> None:
        """The console outlasts any script."""


class Keyboard(io.TextIOBase):
    """The debugger may have read ahead of the line that it is running, so scripts read through it."""

    encoding = "UTF-8"

    def readable(self) -> bool:
        return True

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        line = _wavebreak.read_line("")
        return "" if line is None else line + "\n"

    def read(self, size: int | None = -1) -> str:
        return "".join(iter(self.readline, ""))

    def close(self) -> None:
        """The console outlasts any script."""


def read_input(prompt: object = "") -> str:
    """Stands in for `input`, so that the line editor knows of the prompt."""
    line = _wavebreak.read_line(str(prompt))
    if line is None:
        raise EOFError
    return line
