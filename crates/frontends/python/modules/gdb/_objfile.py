"""Program spaces, and the files and code objects in them. Each inferior has its own."""

from __future__ import annotations

import os

import _wavebreak
from gdb import _architecture, _symbols, _value
from gdb._constants import DOMAINS
from gdb._support import Given, make

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_spaces: dict[int, Progspace] = {}

# The file whose script is being run.
loading: list[Objfile] = []

_CONTAINERS = {"pretty_printers": list, "type_printers": list, "frame_filters": dict, "frame_unwinders": list}


class _Registry(Given):
    """Somewhere that scripts register things."""

    pretty_printers: list[Any]
    type_printers: list[Any]
    frame_filters: dict[str, Any]
    xmethods: list[Any]

    def _begin(self) -> None:
        vars(self).update(pretty_printers=[], type_printers=[], frame_filters={}, xmethods=[])

    def __getattr__(self, name: str) -> Any:
        if name != "frame_unwinders":
            raise AttributeError(f"'gdb.{type(self).__name__}' object has no attribute '{name}'")
        setattr(self, name, [])
        return vars(self)[name]

    def __setattr__(self, name: str, value: object) -> None:
        if name == "frame_unwinders":
            _wavebreak.use_unwinders()
        if name == "missing_file_handlers":
            raise AttributeError(_wavebreak.why_absent(name))
        wanted = _CONTAINERS.get(name, object)
        if not isinstance(value, wanted):
            raise TypeError(f"The {name} attribute must be a {'list' if wanted is list else 'dictionary'}.")
        super().__setattr__(name, value)


class Objfile(_Registry):
    """A program, a library or a GPU code object."""

    __module__ = "gdb"
    _id: int
    _facts: dict[str, Any]
    _space: Progspace
    _is_valid = True
    # Its symbols, blocks and symbol tables, so that each has one object.
    _made: dict[object, Any]

    def _once(self, key: object, build: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = build()
        return self._made[key]

    def _check(self) -> None:
        if not self._is_valid:
            raise RuntimeError("Objfile no longer exists.")

    def is_valid(self) -> bool:
        return self._is_valid

    @property
    def username(self) -> str | None:
        return self._facts["name"] if self._is_valid else None

    @property
    def filename(self) -> str | None:
        return self._facts["filename"] if self._is_valid else None

    @property
    def is_file(self) -> bool | None:
        return self._facts["is_file"] if self._is_valid else None

    @property
    def owner(self) -> None:
        """Separate debug information is a part of its file here, and no objfile of its own."""
        self._check()

    @property
    def build_id(self) -> str | None:
        self._check()
        return self._facts["build_id"] and self._facts["build_id"].hex()

    @property
    def progspace(self) -> Any:
        return self._space if self._is_valid else None

    def add_separate_debug_file(self, file_name: str) -> None:
        self._check()
        if self is not self._space.symbol_file:
            raise NotImplementedError("Only the program itself can be given a debug file.")
        _wavebreak.use_symbols(self._space._number, file_name)

    def lookup_global_symbol(self, name: str, domain: int = DOMAINS["VAR"]) -> _symbols.Symbol | None:
        self._check()
        return next(iter(_symbols.named(name, domain, True, self)), None)

    def lookup_static_symbol(self, name: str, domain: int = DOMAINS["VAR"]) -> _symbols.Symbol | None:
        self._check()
        return next(iter(_symbols.named(name, domain, False, self)), None)

    def __repr__(self) -> str:
        return f"<gdb.Objfile filename={self.filename}>" if self._is_valid else "<gdb.Objfile (invalid)>"


class Progspace(_Registry):
    """The files of one inferior."""

    __module__ = "gdb"
    _number: int
    _is_valid = True
    _objfiles: dict[int, Objfile]
    # What scripts have not yet been told of.
    _new: list[Objfile]
    _gone: list[Objfile]
    _last_main: Objfile | None = None

    def _check(self) -> None:
        if not self._is_valid:
            raise RuntimeError("Program space no longer exists.")

    def _refresh(self) -> None:
        before = self._objfiles
        self._objfiles = {}
        for facts in _wavebreak.modules(self._number):
            objfile = before.pop(facts["id"], None) or self._objfiles.get(facts["id"])
            if objfile is None:
                facts["filename"] = os.path.realpath(facts["name"]) if facts["is_main"] else facts["name"]
                objfile = make(Objfile, _id=facts["id"], _facts=facts, _space=self, _made={})
                objfile._begin()
                self._new.append(objfile)
            self._objfiles[facts["id"]] = objfile
        self._gone.extend(before.values())

    def _objfile(self, module: int | None) -> Objfile | None:
        if module is not None and module not in self._objfiles:
            self._refresh()
        return None if module is None else self._objfiles.get(module)

    def is_valid(self) -> bool:
        return self._is_valid

    def objfiles(self) -> list[Objfile]:
        self._check()
        self._refresh()
        return list(self._objfiles.values())

    @property
    def symbol_file(self) -> Objfile | None:
        self._check()
        return self._objfile(_wavebreak.inferior_facts(self._number)["main_module"])

    @property
    def filename(self) -> str | None:
        main = self.symbol_file if self._is_valid else None
        return None if main is None else main.filename

    @property
    def executable_filename(self) -> str | None:
        self._check()
        return _wavebreak.inferior_facts(self._number)["executable"]

    def objfile_for_address(self, address: Any) -> Objfile | None:
        self._check()
        return self._objfile(_wavebreak.module_at(self._number, _value.address_of(address)))

    def solib_name(self, address: Any) -> str | None:
        found = self.objfile_for_address(address)
        return None if found is None or found is self.symbol_file else found.filename

    def block_for_pc(self, pc: Any) -> _symbols.Block | None:
        self._check()
        return _symbols.optional_block(_wavebreak.block_at(self._number, _value.address_of(pc)))

    def find_pc_line(self, pc: Any) -> _symbols.Symtab_and_line:
        self._check()
        return _symbols.symtab_and_line(_wavebreak.line_at(self._number, _value.address_of(pc)))


def progspace_of(inferior: int) -> Progspace:
    space = _spaces.get(inferior)
    if space is None:
        space = _spaces[inferior] = make(Progspace, _number=inferior, _objfiles={}, _new=[], _gone=[])
        space._begin()
    return space


def forget(space: Progspace) -> None:
    space._is_valid = False
    for objfile in space._objfiles.values():
        objfile._is_valid = False
    del _spaces[space._number]


def objfile_of(module: int) -> Objfile:
    found = current_progspace()._objfile(module)
    for space in [] if found else progspaces():
        found = found or space._objfile(module)
    if found is None:
        raise RuntimeError("Objfile no longer exists.")
    return found


def registries() -> list[_Registry]:
    """The selected inferior's, in the order that they are searched."""
    space = current_progspace()
    return [*space._objfiles.values(), space]


def current_progspace() -> Progspace:
    return progspace_of(_wavebreak.selection()[0])


def progspaces() -> list[Progspace]:
    return [progspace_of(number) for number in _wavebreak.inferiors()]


def current_objfile() -> Objfile | None:
    return loading[-1] if loading else None


def objfiles() -> list[Objfile]:
    return current_progspace().objfiles()


def lookup_objfile(name: str, by_build_id: bool = False) -> Objfile:
    if by_build_id and (len(name) % 2 or name.strip("0123456789abcdefABCDEF")):
        raise TypeError("Not a valid build id.")
    for objfile in objfiles():
        if by_build_id:
            is_it = objfile.build_id == name.lower()
        else:
            is_it = any(own == name or str(own).endswith("/" + name) for own in (objfile.filename, objfile.username))
        if is_it:
            return objfile
    raise ValueError("Objfile not found.")


def solib_name(address: Any) -> str | None:
    return current_progspace().solib_name(address)


def block_for_pc(pc: Any) -> _symbols.Block | None:
    return current_progspace().block_for_pc(pc)


def find_pc_line(pc: Any) -> _symbols.Symtab_and_line:
    return current_progspace().find_pc_line(pc)


def format_address(
    address: Any, progspace: Progspace | None = None, architecture: _architecture.Architecture | None = None
) -> str:
    if (progspace is None) != (architecture is None):
        raise ValueError("The architecture and progspace arguments must both be supplied")
    if progspace is not None and not isinstance(progspace, Progspace):
        raise TypeError("The progspace argument is not a gdb.Progspace object")
    if architecture is not None and not isinstance(architecture, _architecture.Architecture):
        raise TypeError("The architecture argument is not a gdb.Architecture object")
    if progspace is not None and not progspace.is_valid():
        raise ValueError("The progspace argument is not valid")
    return _wavebreak.format_address((progspace or current_progspace())._number, _value.address_of(address))
