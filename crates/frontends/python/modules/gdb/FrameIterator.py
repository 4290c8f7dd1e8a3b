"""Walking a stack."""

from __future__ import annotations

import gdb


class FrameIterator:
    """A frame, and then its callers."""

    def __init__(self, frame_obj: gdb.Frame | None) -> None:
        self.frame = frame_obj

    def __iter__(self) -> FrameIterator:
        return self

    def __next__(self) -> gdb.Frame:
        current = self.frame
        if current is None:
            raise StopIteration
        self.frame = current.older()
        return current
