"""Turns the debugger's news into the events that scripts see."""

from __future__ import annotations

import _wavebreak
from gdb import _breakpoint, _connection, _corefile, _frame, _inferior, _objfile, _value, events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# An inferior's process, for the event that follows its end.
_pids: dict[int, int] = {}

# The inferiors that scripts know to have a core file.
_with_cores: set[int] = set()


def _emit(registry: events.EventRegistry, kind: str, **attributes: object) -> None:
    if registry._handlers:
        registry._emit(events._classes[kind + "Event"](**attributes))


def begin() -> None:
    """What is there already is no news."""
    for inferior in _inferior.inferiors():
        _pids[inferior.num] = inferior.pid
        if inferior.corefile:
            _with_cores.add(inferior.num)
        space = inferior.progspace
        space._refresh()
        space._new.clear()
        space._last_main = space.symbol_file
    _breakpoint.breakpoints()
    _connection.connections()


def catch_up(changes: dict[str, Any]) -> None:
    if changes["files"]:
        for space in _objfile.progspaces():
            _files_changed(space)
        for inferior in _inferior.inferiors():
            if inferior.num not in _with_cores and inferior.corefile:
                _with_cores.add(inferior.num)
                _emit(events.corefile_changed, "CorefileChanged", inferior=inferior)
    for number in changes["breakpoints"]:
        _breakpoint.changed(number)
    if changes["selection"] and events.selected_context._handlers:
        thread = _inferior.selected_thread()
        frame = _frame.selected_frame() if thread and thread.is_stopped() else None
        _emit(events.selected_context, "SelectedContext", inferior=_inferior.selected_inferior(), thread=thread, frame=frame)


def _files_changed(space: _objfile.Progspace) -> None:
    space._refresh()
    before, space._last_main = space._last_main, space.symbol_file
    old_name = before and before._facts["filename"]
    while space._gone:
        objfile = space._gone.pop(0)
        _emit(events.free_objfile, "FreeObjFile", objfile=objfile)
        objfile._is_valid = False
        objfile._made.clear()
    if before is not space._last_main:
        if before:
            _emit(events.clear_objfiles, "ClearObjFiles", progspace=space)
        _emit(events.executable_changed, "ExecutableChanged", progspace=space, reload=old_name == space.filename)
    while space._new:
        _emit(events.new_objfile, "NewObjFile", new_objfile=space._new.pop(0))


def stopped(
    thread: tuple[int, int],
    is_non_stop: bool,
    breakpoints: tuple[int, ...],
    reason: str | None,
    signal: tuple[str, str] | None,
    returned: int | None,
) -> None:
    hit = [it for it in map(_breakpoint.known, breakpoints) if it]
    _breakpoint.end_stale_finishes(hit)
    details: dict[str, object] = {"reason": reason} if reason else {}
    kind, attributes = "Stop", {}
    if hit:
        kind, attributes = "Breakpoint", {"breakpoints": hit, "breakpoint": hit[0]}
        if reason == "breakpoint-hit":
            details.update(bkptno=hit[0].number, disp="del" if hit[0].temporary else "keep")
    if signal:
        kind, attributes = "Signal", {"stop_signal": signal[0]}
        details.update({"signal-name": signal[0], "signal-meaning": signal[1]})
    if returned:
        details["finish-value"] = _value.history(returned)
    own = _inferior.thread_of(thread) if is_non_stop else None
    _emit(events.stop, kind, inferior_thread=own, details=details, **attributes)


def resumed(thread: tuple[int, int]) -> None:
    _emit(events.cont, "Continue", inferior_thread=_inferior.thread_of(thread))


def thread_created(thread: tuple[int, int], number: int) -> None:
    _emit(events.new_thread, "NewThread", inferior_thread=_inferior.thread(thread, number))


def thread_exited(thread: tuple[int, int], number: int, label: str) -> None:
    gone = _inferior.thread(thread, number)
    gone._last_facts = {**gone._first_facts, "number": number, "label": label}
    try:
        _emit(events.thread_exited, "ThreadExited", inferior_thread=gone)
    finally:
        gone._last_facts = None
        del _inferior._threads[number]
    _breakpoint.end_stale_finishes([])


def inferior_added(inferior: int) -> None:
    if inferior not in _pids:
        _pids[inferior] = 0
        _emit(events.new_progspace, "NewProgspace", progspace=_objfile.progspace_of(inferior))
        _emit(events.new_inferior, "NewInferior", inferior=_inferior.inferior(inferior))


def inferior_removed(inferior: int) -> None:
    gone = _inferior.inferior(inferior)
    space = _objfile.progspace_of(inferior)
    gone._last_facts = {"pid": None, "was_attached": False, "core_file": None}
    try:
        _emit(events.inferior_deleted, "InferiorDeleted", inferior=gone)
        _emit(events.free_progspace, "FreeProgspace", progspace=space)
    finally:
        gone._last_facts = None
        del _inferior._inferiors[inferior]
        _objfile.forget(space)
        _corefile.close(inferior)


def started(inferior: int, pid: int) -> None:
    _pids[inferior] = pid
    _connection.connections()


def ended(inferior: int, code: int | None) -> None:
    own = _inferior.inferior(inferior)
    facts = _wavebreak.inferior_facts(inferior)
    own._last_facts = facts and {**facts, "pid": _pids.get(inferior)}
    try:
        _emit(events.exited, "Exited", inferior=own, **({} if code is None else {"exit_code": code}))
    finally:
        own._last_facts = None
    _inferior.forget_threads(inferior)
    _corefile.close(inferior)
    if inferior in _with_cores:
        _with_cores.remove(inferior)
        _emit(events.corefile_changed, "CorefileChanged", inferior=own)
    for connection in _connection.unused():
        _emit(events.connection_removed, "Connection", connection=connection)
        _connection.close(connection)


def memory_written(address: int, length: int) -> None:
    _emit(events.memory_changed, "MemoryChanged", address=address, length=length)


def register_written(number: int) -> None:
    if events.register_changed._handlers:
        _emit(events.register_changed, "RegisterChanged", frame=_frame.selected_frame(), regnum=number)


def _call(kind: str, address: int) -> None:
    thread = _inferior.selected_thread()
    _emit(events.inferior_call, kind, ptid=thread.ptid if thread else (0, 0, 0), address=address)


def calling(address: int) -> None:
    _call("InferiorCallPre", address)


def called(address: int) -> None:
    _call("InferiorCallPost", address)


def exiting(code: int) -> None:
    _emit(events.gdb_exiting, "GdbExiting", exit_code=code)
