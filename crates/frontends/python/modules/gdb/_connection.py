"""The ways that inferiors are reached: as processes, as core files, or through a stub."""

from __future__ import annotations

from gdb import _inferior
from gdb._support import Given, make

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Optional, Tuple

    # Its type, description and details.
    Way = Tuple[str, str, Optional[str]]

_open: dict[Way, TargetConnection] = {}


class TargetConnection(Given):
    """It lasts while some inferior uses it."""

    __module__ = "gdb"
    _way: Way
    _number: int

    def is_valid(self) -> bool:
        return _open.get(self._way) is self

    def _while_valid(self, value: Any) -> Any:
        if not self.is_valid():
            raise RuntimeError("Connection no longer exists.")
        return value

    @property
    def num(self) -> int:
        return self._while_valid(self._number)

    @property
    def type(self) -> str:
        return self._while_valid(self._way[0])

    @property
    def description(self) -> str:
        return self._while_valid(self._way[1])

    @property
    def details(self) -> str | None:
        return self._while_valid(self._way[2])

    def __repr__(self) -> str:
        name = type(self).__name__
        if not self.is_valid():
            return f"<gdb.{name} (invalid)>"
        what = self.type if self.details is None else f"{self.type} {self.details}"
        return f'<gdb.{name} num={self.num}, what="{what}">'


class RemoteTargetConnection(TargetConnection):
    __module__ = "gdb"

    def send_packet(self, packet: str | bytes) -> bytes:
        raise NotImplementedError("Scripts cannot send packets to a stub.")


def _way_to(inferior: _inferior.Inferior) -> Way | None:
    if inferior._fact("pid") is None:
        return None
    if inferior._fact("stub"):
        address, is_extended = inferior._fact("stub")
        return "extended-remote" if is_extended else "remote", "Remote target", address
    return ("native", "Native process", None) if inferior._fact("is_live") else ("core", "Local core dump file", None)


def of(inferior: _inferior.Inferior) -> TargetConnection | None:
    way = _way_to(inferior)
    if way is None:
        return None
    if way not in _open:
        taken = {it._number for it in _open.values()}
        number = min(set(range(1, len(taken) + 2)) - taken)
        _open[way] = make(TargetConnection if way[2] is None else RemoteTargetConnection, _way=way, _number=number)
    return _open[way]


def connections() -> list[TargetConnection]:
    return [it for it in dict.fromkeys(map(of, _inferior.inferiors())) if it]


def unused() -> list[TargetConnection]:
    used = connections()
    return [it for it in _open.values() if it not in used]


def close(connection: TargetConnection) -> None:
    _open.pop(connection._way, None)
