"""Prompts with escape sequences in them."""

from __future__ import annotations

import os
import re

import gdb

# The brackets tell a line editor what takes no room, which ours works out.
_FIXED = {"\\": "\\", "e": "\033", "n": "\n", "r": "\r", "[": "", "]": ""}


def _attribute(thing: object, noun: str, name: str) -> str:
    if thing is None:
        return f"<no {noun}>"
    if not hasattr(thing, name):
        return f"<no attribute {name} on current {noun}>"
    found = getattr(thing, name)
    return str(found() if callable(found) else found)


def _selected_frame() -> gdb.Frame | None:
    try:
        return gdb.selected_frame()
    except gdb.error:
        return None


def _substitute(escape: re.Match[str]) -> str:
    letter, argument = escape.groups()
    if letter == "f":
        return _attribute(_selected_frame(), "frame", argument or "name")
    if letter == "t":
        return _attribute(gdb.selected_thread(), "thread", argument or "num")
    if letter == "p":
        return str(gdb.parameter(argument or ""))
    if letter == "v":
        return gdb.VERSION
    if letter == "w":
        return os.getcwd()
    return _FIXED.get(letter, letter)


def substitute_prompt(prompt: str) -> str:
    """Replaces each backslash and letter, which may have an argument in braces."""
    return re.sub(r"\\(.)(?:(?<=[fpt])\{([^}]*)\})?", _substitute, prompt)
