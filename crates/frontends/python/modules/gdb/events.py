"""The registries that scripts connect their handlers to, and the events that those are given."""

from __future__ import annotations

from gdb._support import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


class EventRegistry:
    """The handlers of one kind of event."""

    __module__ = "gdb"

    def __init__(self) -> None:
        self._handlers: list[Callable[..., object]] = []

    def connect(self, function: Callable[..., object]) -> None:
        if not callable(function):
            raise RuntimeError("Function is not callable")
        self._handlers.append(function)

    def disconnect(self, function: Callable[..., object]) -> None:
        if function in self._handlers:
            self._handlers.remove(function)

    def _emit(self, *event: object) -> None:
        for handler in list(self._handlers):
            attempt(handler, *event)


class Event:
    """Its attributes say what has happened."""

    __module__ = "gdb"

    def __init__(self, **attributes: object) -> None:
        vars(self).update(attributes)


def _event_classes() -> dict[str, Any]:
    classes: dict[str, Any] = {"Event": Event}
    derived = {
        "Event": "Thread Exited NewObjFile FreeObjFile ClearObjFiles InferiorCallPre InferiorCallPost "
        "MemoryChanged RegisterChanged NewInferior InferiorDeleted GdbExiting ExecutableChanged "
        "NewProgspace FreeProgspace SelectedContext Connection CorefileChanged",
        "ThreadEvent": "Continue Stop NewThread ThreadExited",
        "StopEvent": "Breakpoint Signal",
    }
    for base, names in derived.items():
        for name in names.split():
            classes[name + "Event"] = type(name + "Event", (classes[base],), {"__module__": "gdb"})
    return classes


_classes = _event_classes()

stop = EventRegistry()
cont = EventRegistry()
exited = EventRegistry()
new_thread = EventRegistry()
thread_exited = EventRegistry()
new_inferior = EventRegistry()
inferior_deleted = EventRegistry()
new_objfile = EventRegistry()
free_objfile = EventRegistry()
clear_objfiles = EventRegistry()
new_progspace = EventRegistry()
free_progspace = EventRegistry()
executable_changed = EventRegistry()
inferior_call = EventRegistry()
memory_changed = EventRegistry()
register_changed = EventRegistry()
breakpoint_created = EventRegistry()
breakpoint_modified = EventRegistry()
breakpoint_deleted = EventRegistry()
connection_removed = EventRegistry()
corefile_changed = EventRegistry()
selected_context = EventRegistry()
before_prompt = EventRegistry()
gdb_exiting = EventRegistry()
