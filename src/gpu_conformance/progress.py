"""Say what a run is doing. Whoever owns the terminal attaches a handler to `LOG`."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

LOG = logging.getLogger("gpu_conformance.progress")
LOG.setLevel(logging.INFO)
LOG.propagate = False

HEARTBEAT_SECONDS = 15.0


def say(message: str) -> None:
    LOG.info("%s", message)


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
