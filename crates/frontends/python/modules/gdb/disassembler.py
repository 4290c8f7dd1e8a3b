"""Scripts' own disassemblers, which come before the built-in ones."""

from __future__ import annotations

import re

import _wavebreak
import gdb
from gdb import _architecture, _value
from gdb._support import Given, check, make, type_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

    from gdb._frame import Place

# Instructions are never coloured, so a style is only kept.
STYLE_TEXT = 0
STYLE_MNEMONIC = 1
STYLE_SUB_MNEMONIC = 2
STYLE_ASSEMBLER_DIRECTIVE = 3
STYLE_REGISTER = 4
STYLE_IMMEDIATE = 5
STYLE_ADDRESS = 6
STYLE_ADDRESS_OFFSET = 7
STYLE_SYMBOL = 8
STYLE_COMMENT_START = 9
_STYLE_NAMES = {number: name for name, number in vars().copy().items() if name.startswith("STYLE_")}

# By the name of an architecture. That of None is for all the others.
_registered: dict[str | None, Any] = {}


class DisassemblerPart(Given):
    """A piece of an instruction's text."""

    string: str

    def __str__(self) -> str:
        return self.string


class DisassemblerTextPart(DisassemblerPart):
    style: int

    def __repr__(self) -> str:
        return f"<gdb.disassembler.DisassemblerTextPart string='{self.string}', style='{_STYLE_NAMES[self.style]}'>"


class DisassemblerAddressPart(DisassemblerPart):
    address: int

    def __repr__(self) -> str:
        return f"<gdb.disassembler.DisassemblerAddressPart address='{self.string}'>"


class _Request:
    """What an info shares with its copies."""

    def __init__(self, place: Place, address: int, architecture: str, decoder: object) -> None:
        self.place = place
        self.address = address
        self.architecture = architecture
        self.decoder = decoder
        self.is_open = True


class DisassembleInfo:
    """The instruction that is wanted. A subclass, made from another info, may have its own `read_memory`."""

    __request: _Request | None = None

    def __init__(self, info: DisassembleInfo) -> None:
        check(info, DisassembleInfo, 1)
        self.__request = info.__request

    def _request(self) -> _Request:
        if self.__request is None or not self.__request.is_open:
            raise RuntimeError("DisassembleInfo is no longer valid.")
        return self.__request

    @classmethod
    def _of(cls, request: _Request) -> DisassembleInfo:
        info = object.__new__(cls)
        info.__request = request
        return info

    def is_valid(self) -> bool:
        return self.__request is not None and self.__request.is_open

    @property
    def address(self) -> int:
        return self._request().address

    @property
    def architecture(self) -> gdb.Architecture:
        return _architecture.named(self._request().architecture, self._request().place)

    @property
    def progspace(self) -> gdb.Progspace:
        self._request()
        return gdb.current_progspace()

    def read_memory(self, length: int, offset: int = 0) -> Any:
        return gdb.selected_inferior().read_memory((self.address + offset) % (1 << 64), length)

    def text_part(self, style: int, string: str) -> DisassemblerTextPart:
        self._request()
        check(string, str, 2)
        if style not in _STYLE_NAMES:
            raise ValueError("Invalid disassembler style.")
        if not string:
            raise ValueError("String must not be empty.")
        return make(DisassemblerTextPart, style=style, string=string)

    def address_part(self, address: Any) -> DisassemblerAddressPart:
        self._request()
        number = _value.address_of(address)
        return make(DisassemblerAddressPart, address=number, string=gdb.format_address(number))

    def __repr__(self) -> str:
        name = "gdb.disassembler.DisassembleInfo" if type(self) is DisassembleInfo else type(self).__name__
        if not self.is_valid():
            return f"<{name} (invalid)>"
        return f"<{name} address={self.address:#x} architecture={self._request().architecture}>"


class DisassemblerResult:
    """An instruction's length, and its text either whole or in parts."""

    def __init__(self, length: int, string: str | None = None, parts: Sequence[DisassemblerPart] | None = None) -> None:
        if length <= 0:
            raise ValueError("Length must be greater than 0.")
        if (string is None) == (parts is None):
            raise ValueError("Exactly one of 'string' and 'parts' is needed.")
        if string is not None:
            check(string, str, 2)
            parts = [make(DisassemblerTextPart, style=STYLE_TEXT, string=string)]
        self.__length = length
        self.__parts = list(parts or ())
        if not all(isinstance(it, DisassemblerPart) for it in self.__parts):
            raise TypeError("Each of 'parts' must be a gdb.disassembler.DisassemblerPart.")
        if not self.string:
            raise ValueError("String must not be empty.")

    @property
    def length(self) -> int:
        return self.__length

    @property
    def parts(self) -> list[DisassemblerPart]:
        return list(self.__parts)

    @property
    def string(self) -> str:
        return "".join(it.string for it in self.__parts)

    def __str__(self) -> str:
        return self.string

    def __repr__(self) -> str:
        return f'<gdb.disassembler.DisassemblerResult length={self.length} string="{self.string}">'


class Disassembler:
    """A subclass is called with a `DisassembleInfo`, and gives a `DisassemblerResult` or None."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, info: DisassembleInfo) -> DisassemblerResult | None:
        raise NotImplementedError("A disassembler needs a __call__ method of its own.")


def register_disassembler(disassembler: Disassembler | None, architecture: str | None = None) -> Disassembler | None:
    """Gives the one that it replaces. None takes that away."""
    if disassembler is not None and not isinstance(disassembler, Disassembler):
        raise TypeError("disassembler should sub-class gdb.disassembler.Disassembler")
    before = _registered.pop(architecture, None)
    if disassembler is not None:
        _registered[architecture] = disassembler
    _wavebreak.use_disassemblers(bool(_registered))
    return before


def _read_byte(info: DisassembleInfo, offset: int) -> bytes:
    given = info.read_memory(1, offset)
    try:
        contents = memoryview(given).tobytes()
    except TypeError:
        raise TypeError("Result from read_memory is not a buffer") from None
    if len(contents) != 1:
        raise ValueError(f"Buffer returned from read_memory is sized {len(contents)} instead of the expected 1")
    return contents


def builtin_disassemble(info: DisassembleInfo) -> DisassemblerResult:
    """What the debugger itself makes of the bytes that `info` reads. It asks for no more than it needs."""
    check(info, DisassembleInfo, 1)
    decoder = info._request().decoder
    contents = b""
    found = None
    while found is None:
        contents += _read_byte(info, len(contents))
        found = _wavebreak.decode_instruction(decoder, contents)
    length, text, reference = found
    ending = f"{reference:#x}" if reference is not None else ""
    has_address = bool(ending) and text.endswith(ending)
    words = re.split(r"(\s.*)", text[: -len(ending)] if has_address else text, maxsplit=1)
    parts: list[DisassemblerPart] = [info.text_part(*it) for it in zip((STYLE_MNEMONIC, STYLE_TEXT), words) if it[1]]
    return DisassemblerResult(length, parts=parts + [info.address_part(reference)] if has_address else parts)


def _disassemble(place: Place, address: int, architecture: str, decoder: object) -> tuple[int, str] | None:
    disassembler = _registered.get(architecture) or _registered.get(None)
    if disassembler is None:
        return None
    request = _Request(place, address, architecture, decoder)
    try:
        result = disassembler(DisassembleInfo._of(request))
    except gdb.MemoryError as error:
        raise gdb.GdbError(str(error) or f"Cannot access memory at address {address:#x}") from None
    finally:
        request.is_open = False
    if result is not None and not isinstance(result, DisassemblerResult):
        raise TypeError(f"Result from Disassembler must be gdb.DisassemblerResult, not {type_name(result)}.")
    return None if result is None else (result.length, result.string)
