"""Types and their fields."""

from __future__ import annotations

import _wavebreak
from gdb import _objfile, _symbols, _value
from gdb._constants import TYPE_CODES
from gdb._support import Given, make

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

_WITH_FIELDS = ("STRUCT", "UNION", "ENUM", "FUNC", "METHOD")
_NOT_SCALAR = ("ARRAY", "STRUCT", "UNION", "SET", "STRING")


class Field(Given):
    """A member, base class, enumerator or parameter."""

    __module__ = "gdb"
    name: str | None
    type: Type | None
    parent_type: Type
    is_base_class: bool
    artificial: bool
    bitpos: int | None
    bitsize: int
    enumval: int
    _index: int


class Type(Given):
    """A type of the program."""

    __module__ = "gdb"
    _handle: object
    _own_code: str | None = None
    _own_fields: list[Field] | None = None
    # An array's range is a type of its own, which has only bounds.
    _bounds: tuple[int, int] | None = None

    def _code(self) -> str:
        if self._own_code is None:
            self._own_code = _wavebreak.type_code(self._handle)
        return self._own_code

    def _bare_code(self) -> str:
        return self.strip_typedefs()._code()

    def _derived(self, how: str) -> Type:
        return wrap(_wavebreak.derived_type(self._handle, how))

    @property
    def code(self) -> int:
        return TYPE_CODES[self._code()]

    @property
    def name(self) -> str | None:
        return _wavebreak.type_name(self._handle)

    @property
    def tag(self) -> str | None:
        return self.name if self._code() in ("STRUCT", "UNION", "ENUM") else None

    @property
    def sizeof(self) -> int | None:
        return None if self.dynamic and self._bare_code() == "ARRAY" else _wavebreak.type_size(self._handle)

    @property
    def alignof(self) -> int:
        return _wavebreak.type_alignment(self._handle)

    @property
    def dynamic(self) -> bool:
        return _wavebreak.type_is_dynamic(self._handle)

    @property
    def objfile(self) -> _objfile.Objfile | None:
        module = _wavebreak.type_module(self._handle)
        return None if module is None else _objfile.objfile_of(module)

    @property
    def is_scalar(self) -> bool:
        return self._bare_code() not in _NOT_SCALAR

    @property
    def is_signed(self) -> bool:
        if not self.is_scalar:
            raise ValueError("Type must be a scalar type")
        return _wavebreak.type_is_signed(self._handle)

    @property
    def is_array_like(self) -> bool:
        return self._bare_code() == "ARRAY"

    @property
    def is_string_like(self) -> bool:
        code = self._bare_code()
        if code not in ("ARRAY", "PTR"):
            return code == "STRING"
        element = self.strip_typedefs().target()
        is_wide = element.name in ("wchar_t", "char16_t", "char32_t")
        return is_wide or element._bare_code() in ("INT", "CHAR") and element.sizeof == 1

    def pointer(self) -> Type:
        return self._derived("pointer")

    def reference(self) -> Type:
        return self._derived("reference")

    def const(self) -> Type:
        return self._derived("const")

    def volatile(self) -> Type:
        return self._derived("volatile")

    def unqualified(self) -> Type:
        return self._derived("unqualified")

    def strip_typedefs(self) -> Type:
        return self._derived("stripped") if self._code() == "TYPEDEF" else self

    def target(self) -> Type:
        handle = _wavebreak.type_target(self._handle)
        if handle is None:
            raise RuntimeError("Type does not have a target.")
        return wrap(handle)

    def range(self) -> tuple[int, int]:
        if self._bounds:
            return self._bounds
        if self._code() not in ("ARRAY", "STRING"):
            raise RuntimeError("This type does not have a range.")
        first, length = _wavebreak.type_range(self._handle)
        return first, (0 if length is None else first + length - 1)

    def _sequence(self, n1: int, n2: int | None, is_vector: bool) -> Type:
        if not isinstance(n1, int) and not isinstance(n1, _value.Value):
            raise TypeError(f"'{type(n1).__name__}' object cannot be interpreted as an integer")
        if n2 is not None and not isinstance(n2, (int, _value.Value)):
            raise RuntimeError("Array bound must be an integer")
        first, last = (0, int(n1)) if n2 is None else (int(n1), int(n2))
        if last < first - 1:
            raise ValueError("Array length must not be negative")
        return wrap(_wavebreak.array_type(self._handle, first, last - first + 1, is_vector))

    def array(self, n1: int, n2: int | None = None) -> Type:
        return self._sequence(n1, n2, False)

    def vector(self, n1: int, n2: int | None = None) -> Type:
        return self._sequence(n1, n2, True)

    def optimized_out(self) -> _value.Value:
        return _value.wrap(_wavebreak.absent_value(self._handle))

    def template_argument(self, n: int, block: _symbols.Block | None = None) -> Type | _value.Value:
        if n < 0:
            raise RuntimeError("Template argument number must be non-negative")
        own = self.strip_typedefs()
        if own._code() in ("REF", "RVALUE_REF"):
            own = own.target().strip_typedefs()
        described = _wavebreak.template_arguments(own._handle)
        if n < len(described):
            ty, value = described[n]
            return wrap(ty) if value is None else _value.wrap(value)
        # Compilers leave some arguments out, and then only the name has them.
        written = _written_arguments(own.name or "")
        if not written:
            raise RuntimeError("Type is not a template.")
        if n >= len(written):
            raise RuntimeError(f"No argument {n} in template.")
        return lookup_type(written[n], block)

    def fields(self) -> list[Field]:
        if self._own_fields is None:
            self._own_fields = self._read_fields()
        return list(self._own_fields)

    def _read_fields(self) -> list[Field]:
        bare = self.strip_typedefs()
        if bare._code() == "ARRAY":
            index = make(Type, _handle=_wavebreak.integer_type(64, True), _own_code="RANGE", _bounds=bare.range())
            described = [{"type": index, "bitpos": 0}]
        elif bare._code() in _WITH_FIELDS:
            described = _wavebreak.type_fields(self._handle)
        else:
            raise TypeError("Type is not a structure, union, enum, or function type.")
        return [_field(bare, facts) for facts in described]

    def _composite(self) -> Type:
        own = self.strip_typedefs()
        while own._code() in ("PTR", "REF", "RVALUE_REF"):
            own = own.target().strip_typedefs()
        if own._code() not in _WITH_FIELDS:
            raise TypeError("Type is not a structure, union, enum, or function type.")
        return own

    def values(self) -> list[Field]:
        return self._composite().fields()

    def keys(self) -> list[str]:
        return [name for name, _ in self.items()]

    def items(self) -> list[tuple[str, Field]]:
        return [(field.name or "", field) for field in self.values()]

    def itervalues(self) -> Iterator[Field]:
        return iter(self.values())

    def iterkeys(self) -> Iterator[str]:
        return iter(self.keys())

    def iteritems(self) -> Iterator[tuple[str, Field]]:
        return iter(self.items())

    def has_key(self, name: str) -> bool:
        return name in self.keys()

    def get(self, name: str, default: Any = None) -> Any:
        return next((field for field in self.values() if field.name == name), default)

    def __getitem__(self, name: str) -> Field:
        if not isinstance(name, str):
            raise TypeError("Expected a string object.")
        field = self.get(name)
        if field is None:
            raise KeyError(name)
        return field

    def __iter__(self) -> Iterator[str]:
        return self.iterkeys()

    def __len__(self) -> int:
        return len(self.values())

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Type):
            return NotImplemented
        return self._bounds == other._bounds and _wavebreak.types_are_equal(self._handle, other._handle)

    def __hash__(self) -> int:
        return hash(self.strip_typedefs().name)

    def __str__(self) -> str:
        return "<range type>" if self._bounds else _wavebreak.type_text(self._handle)

    def __repr__(self) -> str:
        return f"<gdb.Type code=TYPE_CODE_{self._code()} name={self}>"


def wrap(handle: object) -> Type:
    made = object.__new__(Type)
    made._handle = handle
    return made


def _field(parent: Type, facts: dict[str, Any]) -> Field:
    field = make(Field, name=None, type=None, bitsize=0, artificial=False, is_base_class=False, parent_type=parent)
    vars(field).update(facts)
    if field.type is not None and not isinstance(field.type, Type):
        field.type = wrap(field.type)
    # Scripts know a static member by its having no position.
    if vars(field).pop("_is_static", False):
        del field.bitpos
    return field


def _written_arguments(name: str) -> list[str]:
    """Those between the last pair of angle brackets."""
    arguments: list[str] = []
    depth = 0
    start = 0
    for at, letter in enumerate(name):
        if letter in "<([":
            depth += 1
            if depth == 1 and letter == "<":
                arguments = []
                start = at + 1
        elif letter in ">)]":
            depth -= 1
        if start and (letter, depth) in ((",", 1), (">", 0)):
            arguments.append(name[start:at].strip())
            start = at + 1
    return arguments if name.endswith(">") else []


def lookup_type(name: str, block: _symbols.Block | None = None) -> Type:
    if block is not None and not isinstance(block, _symbols.Block):
        raise RuntimeError("'block' argument must be a Block.")
    handle = _wavebreak.lookup_type(name, block and block._valid_handle())
    if handle is None:
        keyword, _, tag = name.partition(" ")
        if keyword in ("struct", "union", "enum"):
            raise _wavebreak.error(f"No {keyword} type named {tag}.")
        raise _wavebreak.error(f"No type named {name}.")
    return wrap(handle)
