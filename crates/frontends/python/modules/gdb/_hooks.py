"""All that the debugger asks of Python. No exception gets past `call`."""

from __future__ import annotations

import _signal  # type: ignore[import]
import sys

import _wavebreak
from gdb import _breakpoint, _command, _filters, _machine, _observer, _posted, _scripts, _unwinding, _visualise
from gdb._support import GdbError, attempt, message_of, report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# The debugger puts its own handler back, and has Python run this one.
_signal.signal(_signal.SIGINT, _scripts.on_interrupt)


def _begin(doorbell: int, writes_no_bytecode: bool | None) -> None:
    if writes_no_bytecode is not None:
        sys.dont_write_bytecode = writes_no_bytecode
    _posted.begin(doorbell)
    _scripts.begin()
    _observer.begin()


def _manage(command: str, arguments: str) -> None:
    from gdb._manage import manage

    manage(command, arguments)


def _disassemble(*arguments: Any) -> object:
    from gdb.disassembler import _disassemble

    return _disassemble(*arguments)


_HOOKS: dict[str, Callable[..., Any]] = {
    "begin": _begin,
    "run_text": _scripts.run_text,
    "run_file": _scripts.run_file,
    "interact": _scripts.interact,
    "before_prompt": _scripts.before_prompt,
    "run_posted": _posted.run_posted,
    "manage": _manage,
    "observe": lambda name, details: getattr(_observer, name)(**details),
    "catch_up": _observer.catch_up,
    "should_stop": _breakpoint.should_stop,
    "invoke": _command.invoke,
    "complete": lambda number, text, word: attempt(_command.registered[number]._completions, text, word),
    "call_function": _command.call_function,
    "setting_value": lambda number: _command.registered[number]._text(),
    "change_setting": lambda number, text: _command.registered[number]._set(text),
    "show_setting": lambda number: _command.registered[number]._show(),
    "run_machine_command": _machine.run,
    "filter_frames": _filters.filter_frames,
    "unwind": _unwinding.unwind,
    "disassemble": _disassemble,
    "visualiser": _visualise.visualiser,
    "hint": _visualise.hint,
    "summary": _visualise.summary,
    "next_child": _visualise.next_child,
    "type_name": _visualise.type_name,
    "xmethods": _visualise.xmethods,
    "xmethod_result_type": _visualise.xmethod_result_type,
    "call_xmethod": _visualise.call_xmethod,
}


def call(hook: str, arguments: tuple[object, ...]) -> tuple[str, object]:
    """How it ended, and the result, the message or the exit status."""
    try:
        return "done", _HOOKS[hook](*arguments)
    except KeyboardInterrupt:
        return "interrupt", None
    except SystemExit as request:
        if request.code is not None and not isinstance(request.code, int):
            _wavebreak.write(f"{request.code}\n", True)
            return "exit", 1
        return "exit", int(request.code or 0) & 0xFF
    except BaseException as exception:
        message = message_of(exception)
        if isinstance(exception, GdbError) and message:
            return "error", message
        report(exception)
        return "error", f"Error occurred in Python: {message}" if message else "Error occurred in Python."
