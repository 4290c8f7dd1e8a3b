"""Values, and the functions that give them."""

from __future__ import annotations

import _wavebreak
from gdb import _type
from gdb._support import Given, check, make

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_FLAGS = (
    "raw pretty_arrays pretty_structs array_indexes symbols unions address styling nibbles "
    "deref_refs actual_objects static_members summary"
).split()
_LIMITS = ("max_characters", "max_elements", "max_depth", "repeat_threshold")
_REFERENCES = ("REF", "RVALUE_REF")
_INTEGRAL = ("INT", "ENUM", "FLAGS", "CHAR", "BOOL", "PTR", "RANGE", "MEMBERPTR")
_ENCODINGS = {2: "utf-16-le", 4: "utf-32-le"}


def _operator(text: str, is_reflected: bool = False) -> Callable[[Value, object], Value]:
    def apply(self: Value, other: object) -> Value:
        if is_reflected:
            return wrap(_wavebreak.binary(text, held(other), self._held))
        return wrap(_wavebreak.binary(text, self._held, held(other)))

    return apply


def _comparison(text: str, with_none: bool) -> Any:
    def apply(self: Value, other: object) -> bool:
        if other is None:
            return with_none
        return _wavebreak.value_truth(_wavebreak.binary(text, self._held, held(other)))

    return apply


class Value:
    """A value of the program. It is read when its contents are first needed."""

    __module__ = "gdb"
    _held: object
    _own_type: _type.Type | None = None

    def __init__(self, val: Any, type: _type.Type | None = None) -> None:
        self._own_type = None
        if type is None:
            self._held = held(val)
            return
        if not isinstance(type, _type.Type):
            raise TypeError("type argument must be a gdb.Type.")
        contents = _contents(val)
        if len(contents) < (type.sizeof or 0):
            raise ValueError("Size of type is larger than that of buffer object.")
        self._held = _wavebreak.value_of_bytes(type._handle, contents)

    @property
    def type(self) -> _type.Type:
        if self._own_type is None:
            self._own_type = _type.wrap(_wavebreak.value_type(self._held))
        return self._own_type

    def _code(self) -> str:
        """That of its type, through typedefs and references."""
        own = self.type.strip_typedefs()
        return own.target()._bare_code() if own._code() in _REFERENCES else own._code()

    @property
    def dynamic_type(self) -> _type.Type:
        return _type.wrap(_wavebreak.dynamic_type(self._held))

    @property
    def address(self) -> Value | None:
        try:
            return wrap(_wavebreak.unary("&", self._held))
        except _wavebreak.error:
            return None

    @property
    def is_lazy(self) -> bool:
        return _wavebreak.value_is_unread(self._held)

    @property
    def is_optimized_out(self) -> bool:
        return _wavebreak.value_absence(self._held) == "optimized out"

    @property
    def is_unavailable(self) -> bool:
        return _wavebreak.value_absence(self._held) == "unavailable"

    @property
    def bytes(self) -> Any:
        return _wavebreak.value_bytes(self._held)

    @bytes.setter
    def bytes(self, buffer: Any) -> None:
        if len(_contents(buffer)) != self.type.sizeof:
            raise ValueError("Size of type is not equal to that of buffer object.")
        self.assign(Value(buffer, self.type))

    def fetch_lazy(self) -> None:
        _wavebreak.read_value(self._held)

    def assign(self, rhs: object) -> None:
        self._held = _wavebreak.binary("=", self._held, held(rhs))

    def _cast(self, type: _type.Type, kind: str) -> Value:
        if not isinstance(type, _type.Type):
            raise RuntimeError("Argument must be a type.")
        return wrap(_wavebreak.cast(self._held, type._handle, kind))

    def cast(self, type: _type.Type) -> Value:
        return self._cast(type, "plain")

    def dynamic_cast(self, type: _type.Type) -> Value:
        return self._cast(type, "dynamic")

    def reinterpret_cast(self, type: _type.Type) -> Value:
        return self._cast(type, "reinterpret")

    def dereference(self) -> Value:
        return wrap(_wavebreak.unary("*", self._held))

    def referenced_value(self) -> Value:
        code = self.type._bare_code()
        if code in _REFERENCES:
            return wrap(_wavebreak.referent(self._held))
        if code != "PTR":
            raise _wavebreak.error(
                "Trying to get the referenced value from a value which is neither a pointer nor a reference."
            )
        return self.dereference()

    def reference_value(self) -> Value:
        return wrap(_wavebreak.reference_to(self._held, False))

    def rvalue_reference_value(self) -> Value:
        return wrap(_wavebreak.reference_to(self._held, True))

    def const_value(self) -> Value:
        return wrap(_wavebreak.retype(self._held, self.type.const()._handle))

    def to_array(self) -> Value:
        if self._code() != "ARRAY":
            raise TypeError("Value is not array-like.")
        return self

    def _element(self) -> _type.Type | None:
        """The type of its characters, if it is a string."""
        own = self.type.strip_typedefs()
        if own._code() in _REFERENCES:
            own = own.target().strip_typedefs()
        if own._code() not in ("ARRAY", "PTR", "STRING"):
            return None
        return own.target() if own.target()._bare_code() in ("INT", "CHAR") else None

    def string(self, encoding: str | None = None, errors: str = "strict", length: Any = -1) -> str:
        element = self._element()
        if element is None:
            raise _wavebreak.error(f"Trying to read string with inappropriate type `{self.type}'")
        characters = _wavebreak.characters(self._held, int(length) if int(length) >= 0 else None)
        return characters.decode(encoding or _ENCODINGS.get(element.sizeof or 1, "utf-8"), errors or "strict")

    def lazy_string(self, encoding: str | None = None, length: Any = -1) -> LazyString:
        length = int(length)
        if length < -1:
            raise ValueError("Invalid length.")
        own = self.type.strip_typedefs()
        if own._code() == "PTR":
            start, ty = self, self.type
        elif own._code() == "ARRAY":
            first, last = own.range()
            bound = last - first + 1
            if length > bound > 1:
                raise ValueError("Length is larger than array size.")
            length = bound if length == -1 else length
            ty = self.type if length == bound else own.target().array(first, first + length - 1)
            start = wrap(_wavebreak.unary("&", self[first]._held))
        else:
            raise TypeError("Cannot make lazy string from this object")
        if length != 0 and int(start) == 0 and length != -1:
            raise _wavebreak.MemoryError("Cannot create a lazy string with address 0x0, and a non-zero length.")
        return make(LazyString, _start=start, address=int(start), length=length, encoding=encoding or None, type=ty)

    def format_string(self, *positional: object, **options: Any) -> str:
        if positional:
            raise TypeError(f"format_string() takes 0 positional arguments but {len(positional)} were given")
        for name, value in options.items():
            if name in _FLAGS:
                check(value, bool, _FLAGS.index(name) + 1)
            elif name in _LIMITS:
                options[name] = value.__index__()
            elif name != "format":
                raise TypeError(f"'{name}' is an invalid keyword argument for this function")
            elif len(value) != 1:
                raise ValueError("a single character is required.")
        # Values are never coloured.
        options.pop("styling", None)
        return _wavebreak.format_value(self._held, list(options.items()))

    def __str__(self) -> str:
        return _wavebreak.format_value(self._held, ())

    def __getitem__(self, key: object) -> Value:
        if isinstance(key, str):
            return wrap(_wavebreak.member(self._held, key))
        if isinstance(key, _type.Field):
            return self._field(key)
        if self._code() not in ("ARRAY", "PTR", "STRING", "STRUCT"):
            raise _wavebreak.error("Cannot subscript requested type.")
        return wrap(_wavebreak.binary("[]", self._held, held(key)))

    def _field(self, field: _type.Field) -> Value:
        if not _wavebreak.value_is_of(self._held, field.parent_type._handle):
            raise TypeError("Invalid lookup for a field not contained in the value.")
        if not field.is_base_class:
            return wrap(_wavebreak.value_field(self._held, field.parent_type._handle, field._index))
        base = wrap(_wavebreak.value_base(self._held, field.parent_type._handle, field._index))
        code = self.type._bare_code()
        if code in _REFERENCES:
            return wrap(_wavebreak.reference_to(base._held, code == "RVALUE_REF"))
        return wrap(_wavebreak.unary("&", base._held)) if code == "PTR" else base

    def __setitem__(self, key: object, value: object) -> None:
        raise NotImplementedError("Setting of struct elements is not currently supported.")

    def __len__(self) -> int:
        raise NotImplementedError("Invalid operation on gdb.Value.")

    def __call__(self, *arguments: object) -> Value:
        if self._code() not in ("FUNC", "METHOD", "INTERNAL_FUNCTION"):
            raise RuntimeError("Value is not callable (not TYPE_CODE_FUNC or TYPE_CODE_METHOD).")
        return wrap(_wavebreak.call(self._held, [held(argument) for argument in arguments]))

    def __bool__(self) -> bool:
        is_number = self._code() in _INTEGRAL or self._code() in ("FLT", "DECFLOAT")
        return _wavebreak.value_truth(self._held) if is_number else True

    def __int__(self) -> int:
        if self._code() in _INTEGRAL or self._code() in ("FLT", "DECFLOAT"):
            return _wavebreak.value_integer(self._held)
        raise _wavebreak.error("Cannot convert value to long.")

    __index__ = __int__

    def __float__(self) -> float:
        return _wavebreak.value_float(self._held)

    def __hash__(self) -> int:
        return object.__hash__(self)

    __add__ = _operator("+")
    __sub__ = _operator("-")
    __mul__ = _operator("*")
    __truediv__ = _operator("/")
    __mod__ = _operator("%")
    __lshift__ = _operator("<<")
    __rshift__ = _operator(">>")
    __and__ = _operator("&")
    __or__ = _operator("|")
    __xor__ = _operator("^")
    __radd__ = _operator("+", True)
    __rsub__ = _operator("-", True)
    __rmul__ = _operator("*", True)
    __rtruediv__ = _operator("/", True)
    __rmod__ = _operator("%", True)
    __rlshift__ = _operator("<<", True)
    __rrshift__ = _operator(">>", True)
    __rand__ = _operator("&", True)
    __ror__ = _operator("|", True)
    __rxor__ = _operator("^", True)
    __eq__ = _comparison("==", False)
    __ne__ = _comparison("!=", True)
    __lt__ = _comparison("<", False)
    __le__ = _comparison("<=", False)
    __gt__ = _comparison(">", True)
    __ge__ = _comparison(">=", True)

    def __pow__(self, other: object) -> Value:
        exponent = Value(other)
        ty = (self * exponent).type
        if ty._bare_code() == "FLT":
            return Value(float(self) ** float(exponent)).cast(ty)
        if int(exponent) < 0:
            return Value(int(int(self) ** int(exponent))).cast(ty)
        return Value(pow(int(self), int(exponent), 1 << 64)).cast(ty)

    def __rpow__(self, other: object) -> Value:
        return Value(other) ** self

    def __neg__(self) -> Value:
        return wrap(_wavebreak.unary("-", self._held))

    def __pos__(self) -> Value:
        return wrap(self._held)

    def __invert__(self) -> Value:
        return wrap(_wavebreak.unary("~", self._held))

    def __abs__(self) -> Value:
        return -self if self < 0 else +self


class LazyString(Given):
    """A string of the program that is read only as far as it is shown."""

    __module__ = "gdb"
    _start: Value
    address: int
    length: int
    encoding: str | None
    type: _type.Type

    def value(self) -> Value:
        if self.address == 0:
            raise _wavebreak.MemoryError("Cannot create a value from NULL.")
        if self.length == -1:
            return self._start
        first = self._start.dereference()
        return wrap(_wavebreak.retype(first._held, first.type.array(self.length - 1)._handle))

    def __str__(self) -> str:
        return self.value().format_string(address=False, symbols=False)


def wrap(handle: object) -> Value:
    made = object.__new__(Value)
    made._held = handle
    return made


def held(thing: object) -> object:
    """The debugger's value for something of Python's."""
    if isinstance(thing, Value):
        return thing._held
    if isinstance(thing, int) and not -(1 << 63) <= thing < 1 << 64:
        raise OverflowError("int too big to convert")
    if isinstance(thing, (int, float, str)):
        return _wavebreak.value_of_plain(thing)
    if isinstance(thing, LazyString):
        return thing.value()._held
    raise TypeError(f"Could not convert Python object: {thing}.")


def _contents(buffer: Any) -> bytes:
    try:
        return memoryview(buffer).tobytes()
    except TypeError:
        raise TypeError("Object must support the python buffer protocol.") from None


def address_of(thing: Any) -> int:
    """A number or a pointer, as an address."""
    if isinstance(thing, Value) and thing._code() in ("ARRAY", "FUNC", "METHOD"):
        return int(wrap(_wavebreak.unary("&", thing._held)))
    if not isinstance(thing, (int, Value)):
        thing = int(thing)
    if isinstance(thing, int) and not 0 <= thing < 1 << 64:
        raise OverflowError("can't convert negative int to unsigned" if thing < 0 else "int too big to convert")
    return int(thing) % (1 << 64)


def parse_and_eval(expression: str, global_context: bool = False) -> Value:
    check(expression, str, 1)
    check(global_context, bool, 2)
    return wrap(_wavebreak.evaluate(expression, global_context, None))


def history(number: int) -> Value:
    return wrap(_wavebreak.history(int(number)))


def history_count() -> int:
    return _wavebreak.history_length()


def add_history(value: object) -> int:
    return _wavebreak.add_history(held(value))


def convenience_variable(name: str) -> Value | None:
    handle = _wavebreak.convenience_variable(name)
    return None if handle is None else wrap(handle)


def set_convenience_variable(name: str, value: object) -> None:
    _wavebreak.set_convenience_variable(name, None if value is None else held(value))


def print_options() -> dict[str, Any]:
    """Those in force, by the names that `Value.format_string` takes."""
    limits, flags = _wavebreak.print_options()
    return {name: value for name, value in {**limits, **flags}.items() if value is not None}
