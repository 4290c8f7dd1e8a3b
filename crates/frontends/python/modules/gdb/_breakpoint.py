"""Breakpoints, and those that wait for a call to return."""

from __future__ import annotations

import _wavebreak
from gdb import _frame, _inferior, _value, events
from gdb._constants import BREAKPOINTS, FRAMES, WATCHES, name_of
from gdb._support import Given, attempt, check, make, report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_all: dict[int, Breakpoint] = {}

_ONE_CONDITION = "Only one stop condition allowed.  There is currently a {} stop condition defined for this breakpoint."
_BOTH = "Cannot have both 'thread' and 'inferior' conditions on a breakpoint"


def _read_only(name: str) -> Any:
    return property(lambda self: self._fact(name))


class Breakpoint:
    """A breakpoint, watchpoint or catchpoint. A subclass's `stop` method says whether it stops."""

    __module__ = "gdb"
    _number = 0
    # As it last was. A temporary one is still described by this during its stop event.
    _facts: dict[str, Any] | None = None

    def __init__(
        self,
        spec: str | None = None,
        type: int = BREAKPOINTS["BREAKPOINT"],
        wp_class: int = WATCHES["WRITE"],
        internal: object = False,
        temporary: object = False,
        source: str | None = None,
        function: str | None = None,
        label: str | None = None,
        line: int | str | None = None,
        qualified: bool = False,
    ) -> None:
        check(qualified, bool, 10)
        if line is not None and not isinstance(line, (int, str)):
            raise RuntimeError("Line keyword should be an integer or a string.")
        explicit = {"source": source, "function": function, "label": label, "line": line}
        options = [f"-{name} {_quoted(part)}" for name, part in explicit.items() if part is not None]
        if type == BREAKPOINTS["WATCHPOINT"]:
            if spec is None or options:
                raise AttributeError("Watchpoints cannot be set by explicit location parameters.")
            kind = name_of(WATCHES, wp_class)
            if kind is None:
                raise _wavebreak.error("Cannot understand watchpoint access type.")
            self._add(kind.lower(), spec, bool(internal), bool(temporary), None)
            return
        if type == BREAKPOINTS["CATCHPOINT"]:
            raise _wavebreak.error("BP_CATCHPOINT not supported")
        if type not in (BREAKPOINTS["BREAKPOINT"], BREAKPOINTS["HARDWARE_BREAKPOINT"]):
            raise _wavebreak.error("Do not understand breakpoint type to set.")
        if spec is not None and options:
            raise TypeError("Breakpoints specified with spec cannot have source, function, label or line defined.")
        if source is not None and len(options) == 1:
            raise RuntimeError("Specifying a source must also include a line, label or function.")
        if spec is None and not options:
            raise TypeError("Neither spec nor explicit location set.")
        text = ("-qualified " if qualified else "") + (" ".join(options) if spec is None else spec)
        kind = "hardware" if type == BREAKPOINTS["HARDWARE_BREAKPOINT"] else "code"
        self._add(kind, text, bool(internal), bool(temporary), None)

    def _add(self, kind: str, text: str, internal: bool, temporary: bool, thread: tuple[int, int] | None) -> None:
        self._number = _wavebreak.add_breakpoint(kind, text, internal, temporary, thread)
        _all[self._number] = self
        self._facts = _wavebreak.breakpoint_facts(self._number)
        if self._has_stop() or isinstance(self, FinishBreakpoint):
            self._change("asks_script", True)
        events.breakpoint_created._emit(self)

    def _has_stop(self) -> bool:
        return hasattr(self, "stop")

    def _should_stop(self) -> bool:
        script: Any = self
        try:
            return bool(script.stop()) if self._has_stop() else True
        except Exception as exception:
            report(exception)
            return True

    def _fact(self, name: str) -> Any:
        if self._facts is None:
            raise RuntimeError(f"Breakpoint {_signed(self._number)} is invalid.")
        return (_wavebreak.breakpoint_facts(self._number) or self._facts)[name]

    def _change(self, name: str, value: object) -> None:
        self._fact("enabled")
        _wavebreak.change_breakpoint(self._number, name, value)
        changed(self._number)

    def __setattr__(self, name: str, value: object) -> None:
        if name == "stop" and self.is_valid():
            if self.condition is not None:
                raise RuntimeError(_ONE_CONDITION.format("GDB"))
            self._change("asks_script", True)
        super().__setattr__(name, value)

    def is_valid(self) -> bool:
        return self._facts is not None

    def delete(self) -> None:
        self._fact("enabled")
        if _wavebreak.breakpoint_facts(self._number):
            _wavebreak.delete_breakpoint(self._number)
        changed(self._number)

    location = _read_only("location")
    expression = _read_only("expression")
    pending = _read_only("pending")
    temporary = _read_only("temporary")
    visible = _read_only("visible")

    @property
    def number(self) -> int:
        self._fact("enabled")
        return _signed(self._number)

    @property
    def type(self) -> int:
        return BREAKPOINTS[self._fact("type")]

    @property
    def task(self) -> None:
        """Only Ada has tasks."""
        self._fact("enabled")

    @property
    def locations(self) -> list[BreakpointLocation]:
        return [make(BreakpointLocation, owner=self, _address=it["address"]) for it in self._fact("locations")]

    @property
    def enabled(self) -> bool:
        return self._fact("enabled")

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        if not isinstance(enabled, bool):
            raise TypeError("The value of `enabled' attribute must be a boolean.")
        self._change("enabled", enabled)

    @property
    def silent(self) -> bool:
        return self._fact("commands")[:1] == ("silent",)

    @silent.setter
    def silent(self, silent: bool) -> None:
        if not isinstance(silent, bool):
            raise TypeError("The value of `silent' must be a boolean.")
        self._change("commands", ("silent",) * silent + self._fact("commands")[self.silent :])

    @property
    def commands(self) -> Any:
        return "".join(line + "\n" for line in self._fact("commands")) or None

    @commands.setter
    def commands(self, commands: str) -> None:
        check(commands, str, 1)
        lines = _wavebreak.parse_commands(commands)
        self._change("commands", ("silent",) * (self.silent and lines[:1] != ("silent",)) + lines)

    @property
    def condition(self) -> str | None:
        return self._fact("condition")

    @condition.setter
    def condition(self, condition: str | None) -> None:
        if condition and self._has_stop():
            raise RuntimeError(_ONE_CONDITION.format("Python"))
        self._change("condition", condition or None)

    @property
    def ignore_count(self) -> int:
        return self._fact("ignore_count")

    @ignore_count.setter
    def ignore_count(self, count: int) -> None:
        if not isinstance(count, int):
            raise TypeError("The value of `ignore_count' must be an integer.")
        self._change("ignore_count", max(count, 0))

    @property
    def hit_count(self) -> int:
        return self._fact("hit_count")

    @hit_count.setter
    def hit_count(self, count: int) -> None:
        if count != 0:
            raise AttributeError("The value of `hit_count' must be zero.")
        self._change("hit_count", 0)

    @property
    def thread(self) -> int | None:
        return self._fact("thread")

    @thread.setter
    def thread(self, number: int | None) -> None:
        if number is None:
            return self._change("thread", None)
        if not isinstance(number, int):
            raise TypeError("The value of `thread' must be an integer or None.")
        found = [it for own in _inferior.inferiors() for it in own.threads() if it.global_num == number]
        if not found:
            raise RuntimeError("Invalid thread ID.")
        if self.inferior is not None:
            raise RuntimeError(_BOTH)
        self._change("thread", found[0]._key)

    @property
    def inferior(self) -> int | None:
        return self._fact("inferior")

    @inferior.setter
    def inferior(self, number: int | None) -> None:
        if number is not None and not isinstance(number, int):
            raise TypeError("The value of 'inferior' must be an integer or None.")
        if number is not None and number not in _wavebreak.inferiors():
            raise RuntimeError("Invalid inferior ID.")
        if number is not None and self.thread is not None:
            raise RuntimeError(_BOTH)
        self._change("inferior", number)

    def __repr__(self) -> str:
        name = f"gdb.{type(self).__name__}" if type(self).__module__ == "gdb" else type(self).__name__
        if not self.is_valid():
            return f"<{name} (invalid)>"
        words = [name, *["disabled"] * (not self.enabled), f"number={self.number}", f"hits={self.hit_count}"]
        words += [f"{key}={self._fact(key)}" for key in ("thread", "enable_count") if self._fact(key)]
        return f"<{' '.join(words)}>"


class BreakpointLocation(Given):
    """One address of a breakpoint."""

    __module__ = "gdb"
    owner: Breakpoint
    _address: int

    def _index(self) -> int:
        addresses = [it["address"] for it in self.owner._fact("locations")]
        if self._address not in addresses:
            raise RuntimeError("Breakpoint location is invalid.")
        return addresses.index(self._address)

    def _fact(self, name: str) -> Any:
        return self.owner._fact("locations")[self._index()][name]

    address = _read_only("address")
    source = _read_only("source")
    fullname = _read_only("fullname")
    function = _read_only("function")

    @property
    def thread_groups(self) -> list[int]:
        return [self._fact("inferior")]

    @property
    def enabled(self) -> bool:
        return self._fact("enabled")

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        if not isinstance(enabled, bool):
            raise TypeError("The value of 'enabled' attribute must be a boolean.")
        _wavebreak.enable_location(self.owner._number, self._index(), enabled)

    def __repr__(self) -> str:
        words = ["enabled" if self.enabled else "disabled", f"address={self.address:#x}"]
        words += [f"source={self.source[0]}:{self.source[1]}"] if self.source else []
        words += [f"in {self.function}"] if self.function else []
        return f"<gdb.BreakpointLocation {' '.join(words)}>"


class FinishBreakpoint(Breakpoint):
    """Stops once, when a frame returns. In a wave it follows that frame's lane."""

    __module__ = "gdb"
    _returned: _value.Value | None = None

    def __init__(self, frame: _frame.Frame | None = None, internal: object = False) -> None:
        frame = _frame.selected_frame() if frame is None else frame
        if not isinstance(frame, _frame.Frame) or not frame.is_valid():
            raise ValueError("Invalid ID for the `frame' object.")
        if frame.type() == FRAMES["INLINE"]:
            raise ValueError("Unable to create FinishBreakpoint for inline frame.")
        caller = frame.older()
        while caller and caller.type() == FRAMES["TAILCALL"]:
            caller = caller.older()
        if caller is None:
            raise ValueError('"FinishBreakpoint" not meaningful in the outermost frame.')
        if caller.type() == FRAMES["DUMMY"]:
            raise ValueError('"FinishBreakpoint" cannot be set on a dummy frame.')
        self._callee = frame
        self._caller = caller
        self._function = frame.function()
        self._add("code", f"*{caller.pc():#x}", bool(internal), True, frame._place()[1])

    @property
    def return_value(self) -> _value.Value | None:
        return self._returned

    def _should_stop(self) -> bool:
        here = _frame.newest_frame()
        # A deeper call of a recursive function returns to the same address.
        if (here._key[0], here._last_place[2]) != (self._caller._key[0], self._caller._last_place[2]):
            return False
        handle = self._function and _wavebreak.return_value(self._function._handle)
        self._returned = _value.wrap(handle) if handle else None
        stops = super()._should_stop()
        if not stops and self.is_valid():
            self.delete()
        return stops


def _quoted(part: object) -> str:
    text = str(part)
    return f"'{text}'" if " " in text and "(" not in text else text


def _signed(number: int) -> int:
    """An internal breakpoint's number is negative."""
    return number - (1 << 32) if number >> 31 else number


def _adopt(number: int, facts: dict[str, Any]) -> Breakpoint:
    made = _all[number] = make(Breakpoint, _number=number, _facts=facts)
    events.breakpoint_created._emit(made)
    return made


def known(number: int) -> Breakpoint | None:
    facts = None if number in _all else _wavebreak.breakpoint_facts(number)
    return _adopt(number, facts) if facts else _all.get(number)


def changed(number: int) -> None:
    """Brings one breakpoint's object up to date, and tells scripts."""
    facts = _wavebreak.breakpoint_facts(number)
    own = _all.get(number)
    if own is None:
        known(number)
    elif facts is None:
        del _all[number]
        try:
            events.breakpoint_deleted._emit(own)
        finally:
            own._facts = None
    elif facts != own._facts:
        own._facts = facts
        events.breakpoint_modified._emit(own)


def should_stop(number: int) -> bool:
    own = _all.get(number)
    # It may have deleted itself for an earlier lane.
    return own is not None and own._should_stop()


def end_stale_finishes(hit: list[Breakpoint]) -> None:
    """Ends those whose frames have gone without returning."""
    for own in list(_all.values()):
        if isinstance(own, FinishBreakpoint) and own not in hit and own.is_valid():
            thread = _inferior.thread_of(own._callee._last_place[1])
            if thread is None or thread.is_stopped() and not own._callee.is_valid():
                attempt(getattr(own, "out_of_scope", lambda: None))
                if own.is_valid():
                    own.delete()


def breakpoints() -> tuple[Breakpoint, ...]:
    return tuple(it for it in map(known, _wavebreak.breakpoint_numbers()) if it)


def rbreak(regex: str, minsyms: bool = False, throttle: int = 0, symtabs: Any = None) -> list[Breakpoint]:
    files = None if symtabs is None else {it.filename for it in symtabs if it is not None}
    found = [it for it in _wavebreak.functions_matching(regex, minsyms) if files is None or it[1] in files]
    if throttle and len(found) > throttle:
        raise RuntimeError("Number of breakpoints exceeds throttled maximum.")
    return [Breakpoint(f"'{file}':{name}" if file else name) for name, file in found]
