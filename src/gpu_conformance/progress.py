"""Say what a run is doing. Whoever owns the terminal listens."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpu_conformance import redaction

HEARTBEAT_SECONDS = 15.0

_listeners: list[Callable[[str], None]] = []
_phases: dict[str, tuple[str, float]] = {}


@contextmanager
def heard_by(listener: Callable[[str], None]) -> Iterator[None]:
    """`listener` is called from any thread."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def say(message: str) -> None:
    for listener in tuple(_listeners):
        listener(redaction.text(message))


def enter(subject: str, phase: str | None) -> None:
    """Tell what a server is doing now, for a live view. With None it is gone."""
    if phase is None:
        _phases.pop(subject, None)
    elif _phases.get(subject, ("",))[0] != phase:
        _phases[subject] = phase, time.monotonic()


def phases() -> dict[str, tuple[str, float]]:
    """Each server's phase, and when it began by `time.monotonic`."""
    return redaction.data(dict(_phases))


@contextmanager
def step(title: str) -> Iterator[None]:
    """Announce a long step, and repeat it with its age for as long as it lasts."""
    started = time.monotonic()
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            say(f"{title}: {time.monotonic() - started:.0f} s so far")

    say(title)
    threading.Thread(target=beat, name="progress", daemon=True).start()
    try:
        yield
    finally:
        done.set()
