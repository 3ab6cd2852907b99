"""Make every request to stop lead to clean-up, and keep clean-up from being cut short."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

from gpu_conformance import progress

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interruptible() -> AbstractContextManager[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C. Only the first of them interrupts."""
    received = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal received
        if received:
            _keep_cleaning(number, frame)
            return
        received = True
        raise KeyboardInterrupt(signal.Signals(number).name)

    return _handled_by(interrupt)


def shielded() -> AbstractContextManager[None]:
    """Let the block finish, whichever of those signals arrive."""
    return _handled_by(_keep_cleaning)


def _keep_cleaning(number: int, frame: FrameType | None) -> None:
    # From a thread, since the interrupted code may be in the middle of writing a line.
    message = "Still cleaning up; the run ends when nothing is left"
    threading.Thread(target=progress.say, args=(message,), daemon=True).start()


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    before = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    for number, current in before.items():
        if not (number == signal.SIGHUP and current == signal.SIG_IGN):  # As under nohup.
            signal.signal(number, handler)
    try:
        yield
    finally:
        for number, current in before.items():
            signal.signal(number, current)
