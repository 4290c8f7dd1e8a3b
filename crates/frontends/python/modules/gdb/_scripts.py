"""Running the user's Python, all of it in `__main__`."""

from __future__ import annotations

import builtins
import os
import sys

import _wavebreak
import gdb
from gdb import _objfile, _streams
from gdb._support import attempt, main_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def begin() -> None:
    streams: Any = sys
    streams.stdin = _streams.Keyboard()
    streams.stdout = _streams._GdbFile(_streams.STDOUT)
    streams.stderr = _streams._GdbFile(_streams.STDERR)
    setattr(builtins, "input", _streams.read_input)
    sys.path.append(gdb.PYTHONDIR)
    main_names().update(gdb=gdb, sys=sys, os=os)


def _run(source: str | bytes, name: str, owner: int | None) -> None:
    code = compile(source, name, "exec", dont_inherit=True)
    if owner is None:
        return exec(code, main_names())
    _objfile.loading.append(_objfile.objfile_of(owner))
    try:
        exec(code, main_names())
    finally:
        _objfile.loading.pop()


def run_text(text: str, owner: int | None) -> None:
    if text.lstrip("\n")[:1] in (" ", "\t"):
        import textwrap

        text = textwrap.dedent(text)
    _run(text, "<string>", owner)


def run_file(path: str, owner: int | None) -> None:
    with open(path, "rb") as file:
        source = file.read()
    names = main_names()
    outer = names.get("__file__")
    names["__file__"] = path
    try:
        _run(source, path, owner)
    finally:
        names.pop("__file__", None)
        if outer is not None:
            names["__file__"] = outer


def interact(text: str) -> None:
    if text:
        return exec(compile(text + "\n", "<string>", "single", dont_inherit=True), main_names())
    import code

    code.InteractiveConsole(main_names(), "<stdin>").interact(banner="", exitmsg="")


def before_prompt(prompt: str) -> str | None:
    """The prompt to show, if the hook has another."""
    gdb.events.before_prompt._emit()

    def ask() -> str | None:
        given = gdb.prompt_hook(prompt)
        if given is not None and not isinstance(given, str):
            raise RuntimeError("Return from prompt_hook must be either a Python string, or None")
        return given

    return attempt(ask) if callable(gdb.prompt_hook) else None


def on_interrupt(number: int, frame: object) -> None:
    _wavebreak.take_interrupt()
    raise KeyboardInterrupt
