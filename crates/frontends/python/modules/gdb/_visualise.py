"""Finding and running pretty-printers, type printers and xmethods."""

from __future__ import annotations

import _wavebreak
import gdb
from gdb import _objfile, _standard, _type, _value
from gdb._support import GdbError, attempt, main_names, report
from gdb._support import type_name as describe_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator


class ValuePrinter:
    """The base of pretty-printers that keep their own attributes' names private."""

    __module__ = "gdb"


def _enabled(kind: str) -> list[Any]:
    """Those of each file, then of the program space, then the global ones."""
    registered = (it for registry in (*_objfile.registries(), gdb) for it in getattr(registry, kind))
    return [it for it in registered if getattr(it, "enabled", True)]


def default_visualizer(value: _value.Value) -> Any:
    if not isinstance(value, _value.Value):
        raise TypeError("Argument must be a gdb.Value.")
    printer = _registered_printer(value)
    return _standard.printer(value) if printer is None else printer


def _registered_printer(value: _value.Value) -> Any:
    for lookup in _enabled("pretty_printers"):
        printer = lookup(value)
        if printer is not None:
            return printer
    return None


class View:
    """A printer, and how far through its children the debugger has come."""

    def __init__(self, printer: Any, value: _value.Value) -> None:
        self.printer = printer
        self.value = value
        self.children: Iterator[Any] | None = None


def _failure(exception: Exception) -> Exception:
    """What stands in the value's place. Unreadable memory is no fault of the script's."""
    if isinstance(exception, (_wavebreak.MemoryError, GdbError)):
        return GdbError(str(exception))
    report(exception)
    return GdbError(f"its printer raised {describe_type(exception)}")


def visualiser(held: object, maker: str | None) -> tuple[View, bool] | None:
    value = _value.wrap(held)
    try:
        printer = (eval(maker, main_names()) if maker else _registered_printer)(value)
    except _wavebreak.MemoryError:
        # Showing the value in the usual way will say so.
        return None
    except Exception as exception:
        report(exception)
        return None
    return None if printer is None else (View(printer, value), hasattr(printer, "children"))


def hint(view: View) -> str | None:
    given = attempt(view.printer.display_hint) if hasattr(view.printer, "display_hint") else None
    return given if isinstance(given, str) else None


def _shown(thing: object) -> object:
    if isinstance(thing, str):
        return thing
    if isinstance(thing, _value.LazyString):
        return thing._start._held, None if thing.length == -1 else thing.length
    return _value.held(thing)


def summary(view: View) -> object:
    try:
        given = view.printer.to_string() if hasattr(view.printer, "to_string") else None
        return None if given is None else _shown(given)
    except (_wavebreak.MemoryError, GdbError) as exception:
        raise _failure(exception) from None
    except Exception as exception:
        # The printer's fault is no reason to hide the value.
        report(exception)
        return view.value.format_string(raw=True, deref_refs=True)


def next_child(view: View) -> tuple[str, object] | None:
    try:
        if view.children is None:
            view.children = iter(view.printer.children())
        child = next(view.children, view)
        if child is view:
            return None
        if not isinstance(child, tuple) or len(child) != 2 or not isinstance(child[0], str):
            raise TypeError("Result of children iterator not a tuple or not a tuple of two elements.")
        return child[0], _shown(child[1])
    except Exception as exception:
        view.children = iter(())
        raise _failure(exception) from None


def type_name(handle: object) -> str | None:
    if not _enabled("type_printers"):
        return None
    from gdb import types

    name = attempt(lambda: types.apply_type_recognizers(types.get_type_recognizers(), _type.wrap(handle)))
    return name if isinstance(name, str) else None


def _or_fail(work: Any, doing: str) -> Any:
    try:
        return work()
    except _wavebreak.error as error:
        raise GdbError(str(error)) from None
    except Exception as exception:
        report(exception)
        raise GdbError(f"Error while {doing} defined in Python.") from None


def xmethods(handle: object, name: str) -> list[tuple[Any, list[object]]]:
    """Each worker, with the types of its parameters."""

    def several(found: Any) -> list[Any]:
        return [] if found is None else list(found) if isinstance(found, (list, tuple)) else [found]

    def find() -> list[tuple[Any, list[object]]]:
        matched = (matcher.match(_type.wrap(handle), name) for matcher in _enabled("xmethods"))
        workers = [worker for found in matched for worker in several(found)]
        return [(worker, [it._handle for it in several(worker.get_arg_types())]) for worker in workers]

    return _or_fail(find, "looking for matching xmethod workers")


def xmethod_result_type(worker: Any, this: object, arguments: tuple[object, ...]) -> object:
    values = map(_value.wrap, (this, *arguments))
    return _or_fail(lambda: worker.get_result_type(*values)._handle, "fetching result type of an xmethod worker")


def call_xmethod(worker: Any, this: object, arguments: tuple[object, ...]) -> object:
    def call() -> object:
        result = worker(*map(_value.wrap, (this, *arguments)))
        return None if result is None else _value.held(result)

    return _or_fail(call, "executing an xmethod")
