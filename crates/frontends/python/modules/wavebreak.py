"""GPU waves, lanes, dispatches and arrays, for scripts. Values and frames are the gdb module's."""

from __future__ import annotations

from typing import Any, NamedTuple

import _wavebreak
import gdb
from gdb import _frame, _value

VERSION: str = _wavebreak.about()["version"]


class Agent(NamedTuple):
    """A GPU."""

    id: int
    name: str
    architecture: str
    cores: int


class Dispatch(NamedTuple):
    """A launch of a kernel that has begun and not ended. Its sizes are in work-items."""

    id: int
    agent: int
    queue: int
    kernel: str
    grid_size: tuple[int, int, int]
    group_size: tuple[int, int, int]


class Wave:
    """A wave, or warp. Once it has ended, its attributes raise RuntimeError."""

    def __init__(self, thread: gdb.InferiorThread) -> None:
        if not thread._fact("is_wave"):
            raise ValueError("That thread is not a GPU wave.")
        self.thread = thread

    def _fact(self, name: str) -> Any:
        self.thread._fact("number")
        return _wavebreak.wave_facts(self.thread._key)[name]

    def _place(self, lane: int, level: int) -> _frame.Place:
        self.thread._fact("number")
        return self.thread._key[0], self.thread._key, lane, level

    def is_valid(self) -> bool:
        return self.thread.is_valid()

    @property
    def size(self) -> int:
        """The lanes of a full wave."""
        return self._fact("size")

    @property
    def architecture(self) -> str:
        return self._fact("architecture")

    @property
    def active_mask(self) -> int:
        if self.thread.is_running():
            raise gdb.error("The wave is running.")
        return self._fact("active_mask")

    @property
    def group(self) -> tuple[int, int, int] | None:
        """Its `blockIdx`. A card does not know that of a wave that it launched before an attach."""
        return self._fact("group")

    @property
    def index_in_group(self) -> int | None:
        return self._fact("index_in_group")

    @property
    def dispatch(self) -> Dispatch | None:
        own = self._fact("dispatch")
        return next((it for it in dispatches(self.thread.inferior) if it.id == own), None)

    @property
    def lanes(self) -> list[Lane]:
        """Those that have a work-item."""
        return [Lane(self, index) for index in range(self._fact("used_lanes"))]

    def across_lanes(self, expression: str, level: int = 0) -> list[gdb.Value | None]:
        """Its value in each lane. An inactive lane's locals mean nothing, so it has None for those."""
        needs_frame = _wavebreak.needs_frame(self._place(0, level), expression)
        mask = self.active_mask
        return [it.evaluate(expression, level) if mask >> it.index & 1 or not needs_frame else None for it in self.lanes]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Wave) and self.thread is other.thread

    def __hash__(self) -> int:
        return hash(self.thread)

    def __repr__(self) -> str:
        return f"<wavebreak.Wave {self.thread.ptid_string if self.is_valid() else '(invalid)'}>"


class Lane(NamedTuple):
    """One work-item of a wave."""

    wave: Wave
    index: int  # type: ignore[assignment]

    @property
    def is_active(self) -> bool:
        return bool(self.wave.active_mask >> self.index & 1)

    @property
    def thread_index(self) -> tuple[int, int, int] | None:
        """Its `threadIdx`."""
        return _wavebreak.work_item(self.wave._place(self.index, 0))

    def frame(self, level: int = 0) -> gdb.Frame:
        return _frame._existing(self.wave._place(self.index, level), f"No frame at level {level}.")

    def evaluate(self, expression: str, level: int = 0) -> gdb.Value:
        """The value stays this lane's, whatever is selected later."""
        return _value.wrap(_wavebreak.evaluate(expression, False, self.frame(level)._place()))

    def switch(self) -> None:
        _wavebreak.select(self.wave._place(self.index, 0))


def agents(inferior: gdb.Inferior | None = None) -> list[Agent]:
    return [Agent(**it) for it in _wavebreak.agents((inferior or gdb.selected_inferior()).num)]


def dispatches(inferior: gdb.Inferior | None = None) -> list[Dispatch]:
    return [Dispatch(**it) for it in _wavebreak.dispatches((inferior or gdb.selected_inferior()).num)]


def waves(inferior: gdb.Inferior | None = None) -> list[Wave]:
    """Those that are on a GPU now."""
    return [Wave(it) for it in (inferior or gdb.selected_inferior()).threads() if it._fact("is_wave")]


def selected_wave() -> Wave | None:
    thread = gdb.selected_thread()
    return Wave(thread) if thread and thread._fact("is_wave") else None


def selected_lane() -> Lane | None:
    wave = selected_wave()
    return None if wave is None else Lane(wave, _wavebreak.selection()[2])


def across_lanes(expression: str) -> list[gdb.Value | None]:
    """`Wave.across_lanes`, in the selected wave and frame."""
    wave = selected_wave()
    if wave is None:
        raise gdb.error("The selected thread is not a GPU wave.")
    return wave.across_lanes(expression, _wavebreak.selection()[3])


def array(source: str | gdb.Value, shape: int | tuple[int, ...] | None = None) -> memoryview:
    """A copy of an array's numbers, for `numpy.asarray`. With a shape, `source` is a pointer."""
    value = gdb.parse_and_eval(source) if isinstance(source, str) else source
    if shape is not None:
        value = value.dereference()
        ty = value.type
        for length in reversed(shape) if isinstance(shape, tuple) else [shape]:
            ty = ty.array(int(length) - 1)
        value = _value.wrap(_wavebreak.retype(value._held, ty._handle))
    contents, lengths, element = _wavebreak.array_contents(value._held)
    return memoryview(contents).cast(element, lengths)
