"""The bridge to the debugger. Rust adds a function here for each request, and calls `start`."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Callable, NoReturn

    def __getattr__(request: str) -> Any:
        ...


# The names of our own files start with this, so that tracebacks can leave them out.
OWN_FILES = "<wavebreak>/"


# The parts of GDB's module that are not here, by the names that scripts reach for.
ABSENT = {
    "handlers of missing files": "missing_debug missing_objfile missing_files missing_file_handlers",
    "TUI windows": "register_window_type TuiWindow",
    "recordings": "start_recording stop_recording current_recording ptwrite",
}


def why_absent(name: str) -> str | None:
    part = next((part for part, names in ABSENT.items() if name in names.split()), None)
    return part and f"'{name}' is not available: wavebreak's Python interface has no {part}."


class error(RuntimeError):
    """Something that the debugger could not do."""

    __module__ = "gdb"


class MemoryError(error):
    """An address that could not be read or written."""

    __module__ = "gdb"


def fail(kind: str, message: str) -> NoReturn:
    if kind == "interrupt":
        raise KeyboardInterrupt
    if kind == "exit":
        raise SystemExit(int(message))
    raise {"memory": MemoryError, "thread": RuntimeError}.get(kind, error)(message)


class Importer:
    """Finds the modules that the binary carries, ahead of any others of their names."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        stem = name.replace(".", "/")
        for file in (stem + ".py", stem + "/__init__.py"):
            if file in self.sources:
                loader: Any = self
                return ModuleSpec(name, loader, loader_state=file, is_package=file != stem + ".py")
        if name.startswith("gdb.") and (reason := why_absent(name[len("gdb.") :])):
            raise ModuleNotFoundError(reason, name=name)
        return None

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        file = module.__spec__.loader_state
        exec(compile(self.sources[file], OWN_FILES + file, "exec", dont_inherit=True), vars(module))


def start(sources: list[tuple[str, str]]) -> Callable[..., Any]:
    sys.meta_path.insert(0, Importer(dict(sources)))
    import gdb._hooks

    return gdb._hooks.call
