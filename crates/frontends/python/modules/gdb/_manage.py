"""The commands that list, enable and disable what scripts have registered."""

from __future__ import annotations

import re

import gdb
from gdb._filters import priority
from gdb._support import GdbError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator, Pattern


def manage(command: str, text: str) -> None:
    verb, thing = command.split()[:2]
    words = gdb.string_to_argv(text)
    if thing == "pretty-printer":
        _pretty_printers(verb, words)
    elif thing == "xmethod":
        _xmethods(verb, words)
    elif thing == "frame-filter":
        _frame_filters(verb, words)
    elif thing == "unwinder":
        _unwinders(verb, words)
    else:
        _type_printers(verb, words)


def _owners() -> list[tuple[str, str, Any]]:
    """What patterns know each registry by, its heading, and itself."""
    space = gdb.current_progspace()
    files = [(str(it.filename), f"objfile {it.filename}", it) for it in gdb.objfiles()]
    return [("global", "global", gdb), ("progspace", f"progspace {space.filename}", space), *files]


def _name(thing: Any) -> str:
    return str(getattr(thing, "name", None) or getattr(thing, "__name__", "<anonymous>"))


def _is_enabled(thing: Any) -> bool:
    return getattr(thing, "enabled", True)


def _line(depth: int, thing: Any) -> str:
    return "  " * depth + _name(thing) + ("" if _is_enabled(thing) else " [disabled]")


class _Choice:
    """`OWNER NAME;PART`, each a regular expression."""

    def __init__(self, words: list[str]) -> None:
        if len(words) > 2:
            raise GdbError("Too many arguments.")
        owner, names = [*words, "", ""][:2]
        name, has_part, part = names.partition(";")
        self.owner = self._compile(owner)
        self.name = self._compile(name)
        self.part = self._compile(part) if has_part else None

    @staticmethod
    def _compile(pattern: str) -> Pattern[str]:
        try:
            return re.compile(pattern)
        except re.error:
            raise GdbError(f"Invalid regexp: {pattern}") from None

    def things(self, kind: str, is_sorted: bool = True) -> Iterator[tuple[str, list[Any]]]:
        for known_as, heading, owner in _owners():
            if self.owner.match(known_as):
                things = [it for it in getattr(owner, kind) if self.name.match(_name(it))]
                yield heading, sorted(things, key=_name) if is_sorted else things

    def parts(self, parts: Any) -> list[Any]:
        return sorted((it for it in parts or () if not self.part or self.part.match(it.name)), key=_name)

    def show(self, kind: str, parts: str, title: str) -> None:
        for heading, things in self.things(kind):
            if things:
                print(title.format(heading))
            for thing in things:
                print(_line(1, thing))
                for part in self.parts(getattr(thing, parts, None)):
                    print(_line(2, part) if _is_enabled(thing) else f"    {part.name}")

    def switch(self, kind: str, parts: str, enabled: bool) -> None:
        for _, things in self.things(kind):
            for thing in things:
                for chosen in self.parts(getattr(thing, parts, None)) if self.part else [thing]:
                    chosen.enabled = enabled


def _count_printers() -> tuple[int, int]:
    """How many are enabled, and how many there are. One that has parts counts as those."""
    states = []
    for _, _, owner in _owners():
        for printer in owner.pretty_printers:
            parts = getattr(printer, "subprinters", None)
            states += [_is_enabled(printer) and _is_enabled(it) for it in ([printer] if parts is None else parts)]
    return sum(map(bool, states)), len(states)


def _pretty_printers(verb: str, words: list[str]) -> None:
    choice = _Choice(words)
    if verb == "info":
        return choice.show("pretty_printers", "subprinters", "{} pretty-printers:")
    before, _ = _count_printers()
    choice.switch("pretty_printers", "subprinters", verb == "enable")
    enabled, total = _count_printers()
    changed = abs(enabled - before)
    print(f"{changed} printer{'' if changed == 1 else 's'} {verb}d\n{enabled} of {total} printers enabled")


def _xmethods(verb: str, words: list[str]) -> None:
    if verb == "info":
        _Choice(words).show("xmethods", "methods", "Xmethods in {}:")
    else:
        _Choice(words).switch("xmethods", "methods", verb == "enable")


def _unwinders(verb: str, words: list[str]) -> None:
    found = [(heading, things) for heading, things in _Choice(words).things("frame_unwinders", is_sorted=False) if things]
    if verb == "info":
        for heading, things in found:
            print(f"{heading[0].upper()}{heading[1:]}:", *(_line(1, it) for it in things), sep="\n")
        return
    chosen = [it for _, things in found for it in things]
    for unwinder in chosen:
        unwinder.enabled = verb == "enable"
    gdb.invalidate_cached_frames()
    print(f"{len(chosen)} unwinder{'' if len(chosen) == 1 else 's'} {verb}d")


def _type_printers(verb: str, names: list[str]) -> None:
    owners = _owners()[::-1]
    if verb == "info":
        titles = {"global": "Global type printers:", "progspace": "Type printers for program space:"}
        for known_as, _, owner in owners:
            if owner.type_printers:
                print(titles.get(known_as, f"Type printers for {known_as}:"))
            for printer in sorted(owner.type_printers, key=_name):
                print(_line(1, printer))
        return
    for name in names:
        found = [it for _, _, owner in owners for it in owner.type_printers if it.name == name]
        if not found:
            print(f"No type printer named '{name}'")
        for printer in found:
            printer.enabled = verb == "enable"


def _list_frame_filters() -> None:
    owners = [(heading, owner.frame_filters) for _, heading, owner in _owners() if owner.frame_filters]
    if not owners:
        print("No frame filters.")
    for heading, filters in owners:
        print(f"{heading} frame-filters:\n  Priority  Enabled  Name")
        for name, it in sorted(filters.items(), key=lambda item: -priority(item[1])):
            print(f"  {priority(it):<8}  {'Yes' if it.enabled else 'No':<7}  {name}")


def _frame_filters(verb: str, words: list[str]) -> None:
    if verb == "info":
        return _list_frame_filters()
    if words == ["all"] and verb in ("enable", "disable"):
        for _, _, owner in _owners():
            for each in owner.frame_filters.values():
                each.enabled = verb == "enable"
        return
    if len(words) != (3 if verb == "set" else 2):
        raise GdbError(f'Wrong number of arguments. Try "help {verb} frame-filter".')
    place, name = words[:2]
    filters = next((owner.frame_filters for known_as, _, owner in _owners() if known_as == place), None)
    if filters is None:
        raise GdbError(f"Cannot find frame-filter dictionary for '{place}'")
    if name not in filters:
        raise GdbError(f"frame-filter '{name}' not found.")
    if verb == "show":
        print(f"Priority of filter '{name}' in list '{place}' is: {priority(filters[name])}")
    elif verb == "set":
        filters[name].priority = int(gdb.parse_and_eval(words[2]))
    else:
        filters[name].enabled = verb == "enable"
