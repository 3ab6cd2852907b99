"""Say what a run is doing. Whoever owns the terminal listens."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gpu_conformance import redaction

HEARTBEAT_SECONDS = 15.0


@dataclass(frozen=True)
class _Listener:
    hear: Callable[[str], None]
    shows_phase: Callable[[str], bool] | None


_listeners: list[_Listener] = []
_phases: dict[str, tuple[str, float]] = {}


@contextmanager
def heard_by(
    listener: Callable[[str], None], shows_phase: Callable[[str], bool] | None = None
) -> Iterator[None]:
    """Pass each message to `listener`, which is called from any thread.

    `shows_phase` tells whether a server's phase and its age are on display already. The listener
    then gets no heartbeats of that server's steps.
    """
    added = _Listener(listener, shows_phase)
    _listeners.append(added)
    try:
        yield
    finally:
        _listeners.remove(added)


def say(message: str) -> None:
    for listener in tuple(_listeners):
        listener.hear(redaction.text(message))


def heartbeat(title: str, seconds: float, server: str | None = None) -> None:
    """Say that a step is still going on. `server` is the one that the step is about, if any."""
    for listener in tuple(_listeners):
        if not (server and listener.shows_phase and listener.shows_phase(server)):
            listener.hear(redaction.text(f"{title}: {seconds:.0f} s so far"))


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
def step(title: str, server: str | None = None) -> Iterator[None]:
    """Announce a long step, and repeat it with its age for as long as it lasts.

    If the step is about one server, `server` is its name in `enter`, and goes before the title.
    """
    if server:
        title = f"{server}: {title}"
    started = time.monotonic()
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            heartbeat(title, time.monotonic() - started, server)

    say(title)
    threading.Thread(target=beat, name="progress", daemon=True).start()
    try:
        yield
    finally:
        done.set()
