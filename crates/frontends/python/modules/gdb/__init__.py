"""GDB's Python interface, as wavebreak has it. docs/scripting.md lists the differences."""

from __future__ import annotations

import _wavebreak
from _wavebreak import MemoryError, error
from gdb import _constants, _posted, _visualise, events
from gdb._architecture import Architecture, RegisterDescriptor, RegisterDescriptorIterator, RegisterGroup, architecture_names
from gdb._breakpoint import Breakpoint, BreakpointLocation, FinishBreakpoint, breakpoints, rbreak
from gdb._color import Color
from gdb._command import Command, Function, execute, string_to_argv
from gdb._connection import RemoteTargetConnection, TargetConnection, connections
from gdb._corefile import Corefile, CorefileMappedFile, CorefileMappedFileRegion
from gdb._frame import Frame, frame_stop_reason_string, invalidate_cached_frames, newest_frame, selected_frame
from gdb._inferior import Inferior, InferiorThread, Membuf
from gdb._inferior import inferiors, selected_inferior, selected_thread
from gdb._machine import MICommand, execute_mi, notify_mi
from gdb._objfile import Objfile, Progspace, block_for_pc, current_objfile, current_progspace, find_pc_line
from gdb._objfile import format_address, lookup_objfile, objfiles, progspaces, solib_name
from gdb._parameter import Parameter, ParameterPrefix, current_language, host_charset, parameter, set_parameter
from gdb._parameter import target_charset, target_wide_charset, with_parameter
from gdb._posted import blocked_signals, interrupt, post_event
from gdb._streams import STDERR, STDLOG, STDOUT, flush, warning, write
from gdb._support import GdbError
from gdb._symbols import Block, BlockIterator, LineTable, LineTableEntry, Symbol, Symtab, Symtab_and_line, decode_line
from gdb._symbols import lookup_global_symbol, lookup_static_symbol, lookup_static_symbols, lookup_symbol
from gdb._type import Field, Type, lookup_type
from gdb._unwinding import PendingFrame, UnwindInfo
from gdb._value import LazyString, Value, add_history, convenience_variable, history, history_count, parse_and_eval
from gdb._value import print_options, set_convenience_variable
from gdb._visualise import ValuePrinter, default_visualizer
from gdb.events import EventRegistry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_about: Any = getattr(_wavebreak, "about")()
VERSION: str = _about["gdb_version"]
HOST_CONFIG = TARGET_CONFIG = _about["triple"]

pretty_printers: list[Any] = []
type_printers: list[Any] = []
xmethods: list[Any] = []
frame_filters: dict[str, Any] = {}
prompt_hook: Any = None

globals().update(_constants.public(), **events._classes)


def __getattr__(name: str) -> Any:
    """What is slow to import, and seldom needed."""
    if name == "Thread":
        return globals().setdefault(name, _posted.thread_class())
    if name in ("disassembler", "printing", "prompt", "types", "unwinder", "xmethod"):
        return __import__(f"gdb.{name}", fromlist=[name])
    if name in ("Style", "StyleParameterSet"):
        return getattr(__import__("gdb._style", fromlist=[name]), name)
    if name == "frame_unwinders":
        getattr(_wavebreak, "use_unwinders")()
        return globals().setdefault(name, [])
    if name == "PYTHONDIR":
        return parameter("data-directory") + "/python"
    raise AttributeError(_wavebreak.why_absent(name) or f"module 'gdb' has no attribute '{name}'")
