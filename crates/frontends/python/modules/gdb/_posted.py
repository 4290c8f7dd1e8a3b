"""Work that scripts' threads leave for the debugger's own."""

from __future__ import annotations

import os

from gdb._support import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_waiting: list[Callable[[], object]] = []
_doorbell = -1


def begin(descriptor: int) -> None:
    global _doorbell
    _doorbell = descriptor
    os.set_blocking(descriptor, False)


def post_event(event: Callable[[], object]) -> None:
    """Has the debugger's thread call `event` when it next waits. Any thread may do this."""
    if not callable(event):
        raise RuntimeError("Posted event is not callable")
    _waiting.append(event)
    try:
        os.write(_doorbell, b".")
    except BlockingIOError:
        pass  # It has been rung already.


def run_posted() -> None:
    for _ in range(len(_waiting)):
        if _waiting:
            attempt(_waiting.pop(0))


def interrupt() -> None:
    """Does what Ctrl-C does. Any thread may do this."""
    import signal

    os.kill(os.getpid(), signal.SIGINT)


class blocked_signals:
    """Keeps the debugger's signals from the threads that are started within it."""

    def __enter__(self) -> None:
        import signal

        own = [signal.SIGCHLD, signal.SIGINT, signal.SIGALRM, signal.SIGWINCH]
        self._before = signal.pthread_sigmask(signal.SIG_BLOCK, own)

    def __exit__(self, *exception: object) -> None:
        import signal

        signal.pthread_sigmask(signal.SIG_SETMASK, self._before)


def thread_class() -> Any:
    """`gdb.Thread`, which is made on demand because `threading` is slow to import."""
    import threading

    class Thread(threading.Thread):
        __module__ = "gdb"

        def start(self) -> None:
            with blocked_signals():
                super().start()

    return Thread
