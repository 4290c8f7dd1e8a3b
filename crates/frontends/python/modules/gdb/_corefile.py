"""Core files, and the files that their processes had mapped."""

from __future__ import annotations

import os

import _wavebreak
from gdb import _inferior
from gdb._support import Given, make

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# By their inferiors' numbers.
_open: dict[int, Corefile] = {}


class _Record(Given):
    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"attribute '{name}' of 'gdb.{type(self).__name__}' objects is not writable")


class CorefileMappedFileRegion(_Record):
    __module__ = "gdb"
    start: int
    end: int
    file_offset: int


class CorefileMappedFile(_Record):
    __module__ = "gdb"
    filename: str
    build_id: str | None
    is_main_executable: bool
    regions: tuple[CorefileMappedFileRegion, ...]


class Corefile(Given):
    """The core file that an inferior has open."""

    __module__ = "gdb"
    # A script has the dictionary to itself.
    __slots__ = ("_owner", "_path", "_mapped")
    _owner: _inferior.Inferior
    _path: str
    _mapped: tuple[CorefileMappedFile, ...] | None

    def is_valid(self) -> bool:
        return _open.get(self._owner._number) is self

    @property
    def filename(self) -> str:
        if not self.is_valid():
            raise RuntimeError("Corefile no longer exists.")
        return self._path

    def mapped_files(self) -> tuple[CorefileMappedFile, ...]:
        path = self.filename
        if self._mapped is None:
            files: dict[str, list[CorefileMappedFileRegion]] = {}
            for name, start, end, offset in _wavebreak.mapped_files(path):
                files.setdefault(name, []).append(make(CorefileMappedFileRegion, start=start, end=end, file_offset=offset))
            self._mapped = tuple(self._describe(name, regions) for name, regions in files.items())
        return self._mapped

    def _describe(self, name: str, regions: list[CorefileMappedFileRegion]) -> CorefileMappedFile:
        space = self._owner.progspace
        objfile = next(filter(None, (space.objfile_for_address(it.start) for it in regions)), None)
        return make(
            CorefileMappedFile,
            filename=name,
            build_id=objfile and objfile.build_id,
            is_main_executable=objfile is not None and objfile is space.symbol_file,
            regions=tuple(regions),
        )

    def __repr__(self) -> str:
        if not self.is_valid():
            return "<gdb.Corefile (invalid)>"
        return f"<gdb.Corefile inferior={self._owner._number} filename='{self._path}'>"


def of(inferior: _inferior.Inferior) -> Corefile | None:
    path = inferior._fact("core_file")
    if path is None:
        return None
    if inferior._number not in _open:
        made: Any = make(Corefile)
        made._owner = inferior
        made._path = os.path.abspath(path)
        made._mapped = None
        _open[inferior._number] = made
    return _open[inferior._number]


def close(inferior: int) -> None:
    _open.pop(inferior, None)
