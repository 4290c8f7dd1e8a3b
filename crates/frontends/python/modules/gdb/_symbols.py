"""Symbols, blocks, symbol tables and line tables. Each lasts as long as its file does."""

from __future__ import annotations

import _wavebreak
from gdb import _frame, _objfile, _type, _value
from gdb._constants import DOMAINS, LOCATIONS, SEARCH
from gdb._support import Given, make

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

_DOMAIN_OF_KIND = {"function": "FUNCTION", "typedef": "TYPE", "tag": "STRUCT", "label": "LABEL"}
_LOCATION_OF_KIND = {"function": "BLOCK", "typedef": "TYPEDEF", "tag": "TYPEDEF", "label": "LABEL", "constant": "CONST"}


class _OfObjfile(Given):
    _objfile: _objfile.Objfile
    _handle: object
    _noun = ""

    def is_valid(self) -> bool:
        return self._objfile.is_valid()

    def _valid_handle(self) -> object:
        if not self.is_valid():
            raise RuntimeError(f"{self._noun} is invalid.")
        return self._handle


class Symbol(_OfObjfile):
    """A variable, function, type, constant or label."""

    __module__ = "gdb"
    _noun = "Symbol"
    _facts: dict[str, Any]

    def _fact(self, name: str) -> Any:
        self._valid_handle()
        return self._facts[name]

    @property
    def name(self) -> str:
        return self._fact("name")

    @property
    def print_name(self) -> str:
        return self.name

    @property
    def linkage_name(self) -> str:
        return self._fact("linkage_name") or self.name

    @property
    def type(self) -> _type.Type | None:
        handle = _wavebreak.symbol_type(self._valid_handle())
        return None if handle is None else _type.wrap(handle)

    @property
    def symtab(self) -> Symtab:
        unit, file, _ = _wavebreak.symbol_place(self._valid_handle())
        return _symtab(unit, file)

    @property
    def line(self) -> int:
        return _wavebreak.symbol_place(self._valid_handle())[2]

    @property
    def domain(self) -> int:
        return DOMAINS[_DOMAIN_OF_KIND.get(self._fact("kind"), "VAR")]

    @property
    def addr_class(self) -> int:
        return LOCATIONS[_LOCATION_OF_KIND.get(self._fact("kind"), "COMPUTED" if self.needs_frame else "STATIC")]

    @property
    def needs_frame(self) -> bool:
        return self._fact("needs_frame")

    @property
    def is_artificial(self) -> bool:
        return self._fact("is_artificial")

    @property
    def is_argument(self) -> bool:
        return self._fact("kind") == "argument"

    @property
    def is_constant(self) -> bool:
        return self._fact("kind") == "constant"

    @property
    def is_function(self) -> bool:
        return self._fact("kind") == "function"

    @property
    def is_variable(self) -> bool:
        return self._fact("kind") == "variable"

    def value(self, frame: _frame.Frame | None = None) -> _value.Value:
        if frame is not None and not isinstance(frame, _frame.Frame):
            raise TypeError("argument must be a frame")
        if self._fact("kind") in ("typedef", "tag"):
            raise TypeError("cannot get the value of a type")
        if frame is None and self.needs_frame:
            raise _wavebreak.error("symbol requires a frame to compute its value")
        return _value.wrap(_wavebreak.symbol_value(self._handle, frame and frame._place()))

    def _is_in(self, domain: int) -> bool:
        if domain & SEARCH:
            is_cpp_type = self._fact("kind") == "tag" and self._fact("is_cpp")
            return bool(domain >> self.domain & 1 or is_cpp_type and domain >> DOMAINS["TYPE"] & 1)
        if domain == DOMAINS["VAR"]:
            return self._is_in(SEARCH | sum(1 << DOMAINS[name] for name in ("VAR", "TYPE", "FUNCTION")))
        if domain not in DOMAINS.values():
            raise _wavebreak.error("unrecognized domain constant")
        return self._is_in(SEARCH | 1 << domain)

    def __str__(self) -> str:
        return self.print_name

    def __repr__(self) -> str:
        return f"<gdb.Symbol print_name={self.name}>" if self.is_valid() else "<gdb.Symbol (invalid)>"


def symbol(handle: object) -> Symbol:
    facts = _wavebreak.symbol_facts(handle)
    objfile = _objfile.objfile_of(facts["module"])
    return objfile._once(("symbol", facts["key"]), lambda: make(Symbol, _objfile=objfile, _handle=handle, _facts=facts))


class Block(_OfObjfile):
    """A scope: a part of a function, a function, a unit's own names, or its global ones."""

    __module__ = "gdb"
    _noun = "Block"
    _kind: str
    _own_symbols: list[Symbol] | None = None

    def _symbols(self) -> list[Symbol]:
        handle = self._valid_handle()
        if self._own_symbols is None:
            self._own_symbols = [symbol(it) for it in _wavebreak.block_symbols(handle)]
        return self._own_symbols

    @property
    def ranges(self) -> tuple[tuple[int, int], ...]:
        return _wavebreak.block_ranges(self._valid_handle())

    @property
    def start(self) -> int:
        return min((start for start, _ in self.ranges), default=0)

    @property
    def end(self) -> int:
        return max((end for _, end in self.ranges), default=0)

    @property
    def function(self) -> Symbol | None:
        handle = _wavebreak.block_function(self._valid_handle())
        return None if handle is None else symbol(handle)

    @property
    def superblock(self) -> Block | None:
        return optional_block(_wavebreak.block_parent(self._valid_handle()))

    @property
    def subblocks(self) -> list[Block]:
        return [block(it) for it in _wavebreak.block_children(self._valid_handle())]

    @property
    def static_block(self) -> Block | None:
        return None if self.is_global else block(_wavebreak.static_block(self._handle))

    @property
    def global_block(self) -> Block:
        return block(_wavebreak.block_parent(_wavebreak.static_block(self._valid_handle())))

    @property
    def is_global(self) -> bool:
        self._valid_handle()
        return self._kind == "global"

    @property
    def is_static(self) -> bool:
        self._valid_handle()
        return self._kind == "static"

    def __iter__(self) -> BlockIterator:
        return make(BlockIterator, _objfile=self._objfile, _handle=None, _rest=iter(self._symbols()))

    def __getitem__(self, name: str) -> Symbol:
        if not isinstance(name, str):
            raise TypeError("Expected a string object.")
        found = next((it for it in self._symbols() if it.name == name), None)
        if found is None:
            raise KeyError(name)
        return found

    def __repr__(self) -> str:
        if not self.is_valid():
            return "<gdb.Block (invalid)>"
        names = [it.name for it in self._symbols()]
        more = len(names) - 5
        if more > 0:
            names[5:] = [f"... ({more} more symbol{'' if more == 1 else 's'})"]
        return f"<gdb.Block {self.function or '<anonymous>'} {{{', '.join(names)}}}>"


class BlockIterator(_OfObjfile):
    __module__ = "gdb"
    _noun = "Source block for iterator"
    _rest: Iterator[Symbol]

    def __iter__(self) -> BlockIterator:
        return self

    def __next__(self) -> Symbol:
        self._valid_handle()
        return next(self._rest)


def block(handle: object) -> Block:
    module, key, kind = _wavebreak.block_facts(handle)
    objfile = _objfile.objfile_of(module)
    return objfile._once((kind, key), lambda: make(Block, _objfile=objfile, _handle=handle, _kind=kind))


def optional_block(handle: object) -> Block | None:
    return None if handle is None else block(handle)


class Symtab(_OfObjfile):
    """A source file, as one unit has it."""

    __module__ = "gdb"
    _noun = "Symbol Table"
    _unit: Block

    @property
    def filename(self) -> str:
        return _wavebreak.file_facts(self._valid_handle())[0]

    @property
    def objfile(self) -> _objfile.Objfile:
        self._valid_handle()
        return self._objfile

    @property
    def producer(self) -> str | None:
        self._valid_handle()
        return _wavebreak.unit_facts(self._unit._handle)["producer"]

    def fullname(self) -> str:
        return _wavebreak.file_path(self._valid_handle())

    def source_lines(self, first: int = 1, last: int = 0, unstyled: bool = False) -> tuple[str, ...] | None:
        """Each with its newline, and never coloured. A `last` of 0 is the end of the file."""
        if first < 1:
            raise ValueError(f"Invalid value {first} for first line number, minimum value is 1.")
        if last < 0:
            raise ValueError(f"Invalid value {last} for last line number.")
        if 0 < last < first:
            raise ValueError(f"First line {first} is after the last line {last}.")
        lines = _wavebreak.source_lines(self._valid_handle())
        if lines is None:
            return None
        if first > len(lines):
            raise ValueError(f"Line number {first} out of range, file has {len(lines)} lines.")
        return tuple(line + "\n" for line in lines[first - 1 : last or None])

    def static_block(self) -> Block:
        self._valid_handle()
        return self._unit

    def global_block(self) -> Block:
        return self.static_block().global_block

    def linetable(self) -> LineTable:
        self._valid_handle()
        return make(LineTable, _objfile=self._objfile, _handle=self._handle, _unit=self._unit)

    def __str__(self) -> str:
        return self.filename


def _symtab(unit_handle: object, file: object) -> Symtab:
    unit = block(unit_handle)
    objfile = unit._objfile
    key = (unit, _wavebreak.file_facts(file)[1])
    return objfile._once(key, lambda: make(Symtab, _objfile=objfile, _handle=file, _unit=unit))


class Symtab_and_line(Given):
    """A line, and the addresses of a run of its code."""

    __module__ = "gdb"
    _symtab: Symtab | None
    _facts: dict[str, Any]

    def is_valid(self) -> bool:
        return self._symtab is None or self._symtab.is_valid()

    def _fact(self, name: str) -> Any:
        if not self.is_valid():
            raise RuntimeError("Symbol Table and Line is invalid.")
        return self._facts[name]

    @property
    def symtab(self) -> Symtab | None:
        self._fact("file")
        return self._symtab

    @property
    def line(self) -> int:
        return self._fact("line")

    @property
    def pc(self) -> int:
        return self._fact("pc")

    @property
    def last(self) -> int | None:
        end = self._fact("end")
        return None if end is None else end - 1

    def __str__(self) -> str:
        return f"symbol and line for {self.symtab or '<unknown>'}, line {self.line}"


def symtab_and_line(facts: dict[str, Any]) -> Symtab_and_line:
    has_file = facts["unit"] is not None and facts["file"] is not None
    return make(Symtab_and_line, _facts=facts, _symtab=_symtab(facts["unit"], facts["file"]) if has_file else None)


class LineTableEntry(Given):
    __module__ = "gdb"
    line: int
    pc: int


class LineTable(_OfObjfile):
    """The addresses of a source file's lines."""

    __module__ = "gdb"
    _noun = "Symbol Table in line table"
    _unit: Block

    def _entries(self) -> list[LineTableEntry]:
        rows = _wavebreak.line_table(self._unit._handle, self._valid_handle())
        return [make(LineTableEntry, line=line, pc=pc) for line, pc in rows]

    def __iter__(self) -> Iterator[LineTableEntry]:
        return iter(self._entries())

    def line(self, line: int) -> tuple[LineTableEntry, ...] | None:
        return tuple(entry for entry in self._entries() if entry.line == line) or None

    def has_line(self, line: int) -> bool:
        return self.line(line) is not None

    def source_lines(self) -> list[int]:
        return list({entry.line: None for entry in self._entries()})


def lookup_symbol(name: str, block: Block | None = None, domain: int = DOMAINS["VAR"]) -> tuple[Symbol | None, bool]:
    """Also says whether the name is that of a member of `this`."""
    if block is not None and not isinstance(block, Block):
        raise TypeError("argument 2 must be gdb.Block")
    for is_tag in (False, True):
        handle, is_member = _wavebreak.lookup_symbol(name, block and block._valid_handle(), is_tag)
        if is_member:
            return None, True
        if handle is not None and symbol(handle)._is_in(domain):
            return symbol(handle), False
    return None, False


def named(name: str, domain: int, is_global: bool, objfile: _objfile.Objfile | None = None) -> list[Symbol]:
    inferior = objfile.progspace._number if objfile else _wavebreak.selection()[0]
    found = (symbol(it) for it in _wavebreak.symbols_named(inferior, name, objfile and objfile._id))
    return [it for it in found if it._facts["is_global"] == is_global and it._is_in(domain)]


def lookup_global_symbol(name: str, domain: int = DOMAINS["VAR"]) -> Symbol | None:
    return next(iter(named(name, domain, True)), None)


def lookup_static_symbols(name: str, domain: int = DOMAINS["VAR"]) -> list[Symbol]:
    return named(name, domain, False)


def lookup_static_symbol(name: str, domain: int = DOMAINS["VAR"]) -> Symbol | None:
    """That of the selected frame's unit comes first."""
    found = lookup_static_symbols(name, domain)
    here = optional_block(_wavebreak.selected_block(None))
    unit = here and here.static_block
    return next((it for it in found if it.symtab._unit is unit), found[0] if found else None)


def decode_line(expression: str = "") -> tuple[str | None, tuple[Symtab_and_line, ...] | None]:
    places, rest = _wavebreak.decode_location(expression.strip())
    return rest or None, tuple(symtab_and_line(it) for it in places) or None
