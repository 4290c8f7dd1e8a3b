"""Inferiors, their threads and their memory."""

from __future__ import annotations

import sys

import _wavebreak
from gdb import _architecture, _connection, _corefile, _objfile, _value
from gdb._support import Given, make

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

# Memory is read in pieces, so that a senseless length fails at the first hole.
_CHUNK = 1 << 20

_inferiors: dict[int, Inferior] = {}
_threads: dict[int, InferiorThread] = {}


class Membuf(bytearray):
    """What the view that `read_memory` gives is of."""

    __module__ = "gdb"


class Inferior(Given):
    """A program that is being debugged, with or without a process."""

    __module__ = "gdb"
    _number: int
    # While the event of its end is told, this stands in for what has gone.
    _last_facts: dict[str, Any] | None = None

    def _fact(self, name: str) -> Any:
        facts = self._last_facts or _wavebreak.inferior_facts(self._number)
        if facts is None:
            raise RuntimeError("Inferior no longer exists.")
        return facts[name]

    def _valid_number(self) -> int:
        self._fact("pid")
        return self._number

    def is_valid(self) -> bool:
        return bool(self._last_facts or _wavebreak.inferior_facts(self._number))

    @property
    def num(self) -> int:
        return self._valid_number()

    @property
    def pid(self) -> int:
        return self._fact("pid") or 0

    @property
    def was_attached(self) -> bool:
        return self._fact("was_attached")

    @property
    def progspace(self) -> _objfile.Progspace:
        return _objfile.progspace_of(self.num)

    @property
    def main_name(self) -> str | None:
        return _wavebreak.main_name(self.num)

    @property
    def connection(self) -> _connection.TargetConnection | None:
        return _connection.of(self)

    @property
    def corefile(self) -> _corefile.Corefile | None:
        return _corefile.of(self)

    @property
    def connection_num(self) -> int | None:
        return None if self.connection is None else self.connection.num

    @property
    def arguments(self) -> Any:
        return self._fact("arguments") or None

    @arguments.setter
    def arguments(self, arguments: str | Sequence[str]) -> None:
        if not isinstance(arguments, str):
            if not hasattr(arguments, "__iter__") or not all(isinstance(it, str) for it in arguments):
                raise TypeError("string or sequence required for 'arguments'")
            arguments = " ".join(_for_shell(it) for it in arguments)
        _wavebreak.set_arguments(self.num, arguments)

    def clear_env(self) -> None:
        _wavebreak.clear_environment(self.num)

    def set_env(self, name: str, value: str) -> None:
        _wavebreak.set_environment(self.num, name, value)

    def unset_env(self, name: str) -> None:
        _wavebreak.set_environment(self.num, name, None)

    def architecture(self) -> _architecture.Architecture:
        host = next((it._key for it in self._known_threads() if not it._fact("is_wave")), None)
        return _architecture.named(self._fact("architecture"), (self.num, host, 0, 0))

    def _known_threads(self) -> list[InferiorThread]:
        return [thread(key, number) for key, number in _wavebreak.threads(self.num, False)]

    def threads(self) -> tuple[InferiorThread, ...]:
        """With the GPU's waves."""
        return tuple(thread(key, number) for key, number in _wavebreak.threads(self.num, True))

    def thread_from_handle(self, handle: Any) -> InferiorThread | None:
        self._valid_number()
        try:
            contents = handle.bytes if isinstance(handle, _value.Value) else memoryview(handle).tobytes()
        except TypeError:
            raise TypeError("Argument 'handle' must be a thread handle object") from None
        if len(contents) != 8:
            raise _wavebreak.error(f"Thread handle size mismatch: {len(contents)} vs 8 (from libthread_db)")
        wanted = int.from_bytes(contents, "little")
        return next((it for it in self._known_threads() if wanted and _wavebreak.thread_handle(it._key) == wanted), None)

    thread_from_thread_handle = thread_from_handle

    def read_memory(self, address: Any, length: Any) -> memoryview:
        """A pointer into a wave's private or shared memory is read through that wave."""
        length = _value.address_of(length)
        if length > sys.maxsize:
            raise MemoryError
        contents = Membuf()
        while len(contents) < length:
            size = min(length - len(contents), _CHUNK)
            contents += _wavebreak.read_memory(self.num, _start(address), len(contents), size)
        return memoryview(contents).cast("c") if contents else memoryview(contents)

    def write_memory(self, address: Any, buffer: Any, length: Any = None) -> None:
        contents = _bytes_of(buffer)
        if length is not None and int(length) > len(contents):
            raise ValueError("The length is greater than that of the buffer.")
        _wavebreak.write_memory(self.num, _start(address), contents[: None if length is None else int(length)])

    def search_memory(self, address: Any, length: Any, pattern: Any) -> int | None:
        start, length, wanted = _value.address_of(address), _value.address_of(length), _bytes_of(pattern)
        if length == 0:
            raise ValueError("Search range is empty.")
        if start + length > 1 << 64:
            raise ValueError("The search range is too large.")
        for offset in range(0, length, _CHUNK):
            size = min(length - offset, _CHUNK + len(wanted))
            found = _wavebreak.read_memory(self.num, _start(address), offset, size).find(wanted)
            if found >= 0:
                return start + offset + found
        return None

    def __repr__(self) -> str:
        return f"<gdb.Inferior num={self.num}, pid={self.pid}>" if self.is_valid() else "<gdb.Inferior (invalid)>"


def _start(address: Any) -> object:
    return address._held if isinstance(address, _value.Value) else _value.address_of(address)


def _bytes_of(buffer: Any) -> bytes:
    return buffer.encode("utf-8", "surrogateescape") if isinstance(buffer, str) else memoryview(buffer).tobytes()


def _for_shell(word: str) -> str:
    if "\n" in word or not word:
        return "'" + word.replace("'", "'\\''") + "'"
    return "".join(it if it.isalnum() or it in "_-+=/.,:@%" else "\\" + it for it in word)


class InferiorThread(Given):
    """A host thread, or a GPU wave."""

    __module__ = "gdb"
    _key: tuple[int, int]
    _number: int
    _first_facts: dict[str, Any]
    # While the event of its end is told, this stands in for what has gone.
    _last_facts: dict[str, Any] | None = None

    def _facts(self) -> dict[str, Any] | None:
        facts = _wavebreak.thread_facts(self._key)
        return facts if facts and facts["number"] == self._number else self._last_facts

    def _fact(self, name: str) -> Any:
        facts = self._facts()
        if facts is None or name not in facts:
            raise RuntimeError("Thread no longer exists.")
        return facts[name]

    def is_valid(self) -> bool:
        return self._facts() is not None

    @property
    def global_num(self) -> int:
        return self._fact("number")

    @property
    def num(self) -> int:
        self._fact("number")
        return self._key[1]

    @property
    def inferior(self) -> Inferior:
        self._fact("number")
        return inferior(self._key[0])

    @property
    def ptid(self) -> tuple[int, int, int]:
        """A wave has no LWP, so its id comes last."""
        own = self._fact("id")
        return (self.inferior.pid, 0, own) if self._fact("is_wave") else (self.inferior.pid, own, 0)

    @property
    def ptid_string(self) -> str:
        return self._fact("label")

    @property
    def details(self) -> None:
        self._fact("number")

    @property
    def name(self) -> str | None:
        return None if self.is_exited() else _wavebreak.thread_name(self._key)

    @name.setter
    def name(self, name: str | None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError("The value of `name' must be a string.")
        self._fact("number")
        _wavebreak.name_thread(self._key, name)

    def is_exited(self) -> bool:
        self._fact("number")
        return self._last_facts is not None

    def is_running(self) -> bool:
        return not self.is_exited() and self._fact("is_running")

    def is_stopped(self) -> bool:
        return not self.is_exited() and not self._fact("is_running")

    def switch(self) -> None:
        _wavebreak.select((self._key[0], self._key, self._fact("lane"), 0))

    def handle(self) -> bytes:
        self._fact("number")
        handle = _wavebreak.thread_handle(self._key)
        if not handle:
            raise RuntimeError("Thread handle not found.")
        return handle.to_bytes(8, "little")

    def __repr__(self) -> str:
        if not self.is_valid():
            return "<gdb.InferiorThread (invalid)>"
        return f'<gdb.InferiorThread id={self._key[0]}.{self._key[1]} target-id="{self.ptid_string}">'


def inferior(number: int) -> Inferior:
    if number not in _inferiors:
        _inferiors[number] = make(Inferior, _number=number)
    return _inferiors[number]


def thread(key: tuple[int, int], number: int) -> InferiorThread:
    if number not in _threads:
        _threads[number] = make(InferiorThread, _key=key, _number=number, _first_facts=_wavebreak.thread_facts(key) or {})
    return _threads[number]


def thread_of(key: tuple[int, int] | None) -> InferiorThread | None:
    facts = key and _wavebreak.thread_facts(key)
    return thread(key, facts["number"]) if key and facts else None


def forget_threads(number: int) -> None:
    """Waves end without an event, so theirs are dropped with the process."""
    for known in [it for it in _threads.values() if it._key[0] == number and not it.is_valid()]:
        del _threads[known._number]


def inferiors() -> tuple[Inferior, ...]:
    return tuple(inferior(number) for number in _wavebreak.inferiors())


def selected_inferior() -> Inferior:
    return inferior(_wavebreak.selection()[0])


def selected_thread() -> InferiorThread | None:
    return thread_of(_wavebreak.selection()[1])
