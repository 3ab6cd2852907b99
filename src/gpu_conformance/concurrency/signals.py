"""Make every request to stop lead to clean-up, and keep clean-up from being cut short."""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from gpu_conformance import progress
from gpu_conformance.concurrency import threads

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_REPEAT_SECONDS = 10
_RESEND_SECONDS = 0.25


class Halted(KeyboardInterrupt):
    """The run has interrupted itself."""


_halts: list[Halted] = []
_swallowed: list[KeyboardInterrupt] = []
_resent: list[KeyboardInterrupt] = []
_resend_lock = threading.Lock()
_stoppable_waits: list[threading.Event] = []
_interrupted_at = -math.inf


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C while the block runs.

    A signal that closely follows another is ignored. tox, for example, repeats the terminal's
    signal, and that second one would interrupt the run on its way to clean-up.

    An interruption that Python swallows is sent again: see `catching_swallowed`.
    """
    global _interrupted_at

    def interrupt(number: int, frame: FrameType | None) -> None:
        global _interrupted_at
        if _resent:
            raise _resent.pop()
        if _is_repeat():
            _handle_during_clean_up(number, frame)
            return
        _interrupted_at = time.monotonic()
        raise _halts.pop() if _halts else KeyboardInterrupt(signal.Signals(number).name)

    _halts.clear()
    _interrupted_at = -math.inf
    resending = threads.periodic("resend signal", _RESEND_SECONDS, _resend_swallowed)
    with _handled_by(interrupt), resending:
        try:
            with catching_swallowed():
                yield
        finally:
            _forget_swallowed()  # Once the handlers are restored, SIGTERM would kill the process.


@contextmanager
def catching_swallowed() -> Iterator[None]:
    """Keep the interruptions that Python swallows, for `interruptible` to raise again.

    If a signal arrives while a `__del__` method or a weak reference's callback runs, Python only
    passes the exception to `sys.unraisablehook`, and goes on.
    """
    before = sys.unraisablehook

    def keep(unraisable: "sys.UnraisableHookArgs") -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            _swallowed.append(unraisable.exc_value)
            return
        try:
            before(unraisable)
        except KeyboardInterrupt as interruption:  # Python swallows the hook's own errors too.
            _swallowed.append(interruption)

    sys.unraisablehook = keep
    try:
        yield
    finally:
        sys.unraisablehook = before


def halt(reason: str) -> None:
    """Interrupt the main thread from another thread.

    The main thread must be in an `interruptible` block.
    """
    _halts.append(Halted(reason))
    _signal_main_thread()


@contextmanager
def shielded() -> Iterator[None]:
    """Let the block finish despite Ctrl-C, SIGTERM and SIGHUP. They end only a `stoppable_wait`."""
    with _handled_by(_handle_during_clean_up):
        _forget_swallowed()  # The clean-up has begun, so there is nothing left to interrupt.
        yield


@contextmanager
def stoppable_wait(stop: threading.Event) -> Iterator[None]:
    """Set `stop` if Ctrl-C or SIGTERM arrives while the block runs.

    The block may run in any thread. The main thread must be in a `shielded` block.
    """
    _stoppable_waits.append(stop)
    try:
        yield
    finally:
        _stoppable_waits.remove(stop)


@contextmanager
def deferred() -> Iterator[list[int]]:
    """Hold back Ctrl-C, SIGTERM and SIGHUP until the block ends, and yield the list of them.

    Signals interrupt only the main thread, so in other threads this does nothing.
    """
    held: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield held
        return
    try:
        with _handled_by(lambda number, frame: held.append(number)):
            yield held
    finally:
        for number in held:
            signal.raise_signal(number)


def _resend_swallowed() -> None:
    with _resend_lock:
        if _swallowed:
            _resent.append(_swallowed.pop())
            _signal_main_thread()


def _forget_swallowed() -> None:
    with _resend_lock:
        _swallowed.clear()
        _resent.clear()


def _signal_main_thread() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _is_repeat() -> bool:
    return time.monotonic() - _interrupted_at < _REPEAT_SECONDS


def _handle_during_clean_up(number: int, frame: FrameType | None) -> None:
    # SIGHUP only means that the terminal has closed, which is no reason to stop cleaning up.
    is_deliberate = number != signal.SIGHUP and not _is_repeat()
    waits = list(_stoppable_waits) if is_deliberate else []

    def respond() -> None:
        if waits:
            progress.say("No longer waiting; finishing the rest of the clean-up")
        else:
            progress.say("Still cleaning up; the run ends when nothing is left")
        for stop in waits:
            stop.set()

    # Respond from a thread, since the interrupted code may hold a lock or be writing a line.
    threads.start("signal", respond)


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
