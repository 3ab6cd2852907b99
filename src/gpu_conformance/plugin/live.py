"""A table of the servers' phases, under the lines that scroll.

It is drawn below the cursor, which stays visible and where other output expects it. So it never
erases what someone else wrote, and a killed run leaves the terminal in no special mode.
"""

import contextlib
import io
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TextIO

import pytest
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpu_conformance import progress, redaction
from gpu_conformance.reports.terminal import printable

_TICK_SECONDS = 0.25
_MOST_ROWS, _FEWEST_ROWS, _FEWEST_COLUMNS, _GAP = 16, 2, 20, 2
_COLOURS = {"ready": "green", "cannot start": "red", "unschedulable": "yellow"}
_ERASE_BELOW, _SAVE, _RESTORE = "\x1b[J", "\x1b7", "\x1b8"
_DOWN_OR_SCROLL, _DOWN, _UP = "\x1bD", "\x1b[B", "\x1b[A"  # Each keeps the column.

Phases = Mapping[str, tuple[str, float]]


class LiveView:
    def __init__(self, descriptor: int, *, colour: bool) -> None:
        self.is_paused = False
        self._descriptor, self._colour = descriptor, colour
        self._shown: Sequence[str] = ()
        self._in_mid_line = False
        self._lock, self._over = threading.RLock(), threading.Event()
        self._patches = pytest.MonkeyPatch()
        for stream in (sys.stdout, sys.stderr):
            if stream.isatty():
                self._patches.setattr(stream, "write", self._making_way(stream))
        threading.Thread(target=self._keep, name="live view", daemon=True).start()

    def shows_phase(self, server: str) -> bool:
        """Tell whether the table is on display and includes this server."""
        return self._is_ours() and server in progress.phases()

    def write(self, line: str) -> None:
        with self._lock:
            self._draw(self._shown if self._is_ours() else (), "\n" * self._in_mid_line + line)
            self._in_mid_line = False

    def refresh(self) -> None:
        with self._lock:
            rows = self._rows() if self._is_ours() else ()
            if rows != self._shown:
                self._draw(rows)

    def close(self) -> None:
        self._over.set()
        self.refresh()
        self._patches.undo()

    def _keep(self) -> None:
        while not self._over.wait(_TICK_SECONDS):
            self.refresh()

    def _making_way(self, stream: TextIO) -> Callable[[str], int]:
        """For what pytest writes, and with -s a test. The next tick brings the table back."""
        write = stream.write

        def erase_and_write(text: str) -> int:
            with self._lock:
                if text:
                    self._draw(())
                count = write(text)
                with contextlib.suppress(OSError):
                    stream.flush()
                if visible := printable(text):
                    self._in_mid_line = not visible.endswith("\n")
                return count

        return erase_and_write

    def _is_ours(self) -> bool:
        return not (self.is_paused or self._over.is_set() or self._is_in_background())

    def _is_in_background(self) -> bool:
        try:
            return os.tcgetpgrp(self._descriptor) not in (0, os.getpgrp())
        except OSError:  # It is not the controlling terminal, so it has no jobs.
            return False

    def _rows(self) -> Sequence[str]:
        try:
            width, height = os.get_terminal_size(self._descriptor)
        except OSError:
            return ()
        size = (width or 80) - 1, min((height or 24) // 2, _MOST_ROWS)
        return render(progress.phases(), time.monotonic(), *size, colour=self._colour)

    def _draw(self, rows: Sequence[str], above: str = "") -> None:
        text = (_ERASE_BELOW if self._shown and not self._is_in_background() else "") + above
        if rows:
            room = _DOWN_OR_SCROLL * len(rows) + _UP * len(rows)
            text += room + _SAVE + "".join(f"{_DOWN}\r{row}" for row in rows) + _RESTORE
        data, self._shown = text.encode(errors="replace"), rows
        with contextlib.suppress(OSError):  # A terminal that has gone must not stop the clean-up.
            while data:
                data = data[os.write(self._descriptor, data) :]


def render(phases: Phases, now: float, width: int, height: int, *, colour: bool) -> Sequence[str]:
    """A row for each server or, if those are too many, for each phase."""
    if not phases or width < _FEWEST_COLUMNS or height < _FEWEST_ROWS:
        return ()
    if len(phases) < height:
        header = "SERVER", "PHASE", "FOR"
        rows = [(subject, phase, since) for subject, (phase, since) in phases.items()]
    else:
        header, rows = ("SERVERS", "PHASE", "LONGEST"), _by_phase(phases, height - 1)
    cells = [(_plain(who), _plain(phase), _age(now - since)) for who, phase, since in rows]
    first, second, last = (max(map(cell_len, each)) for each in zip(header, *cells, strict=True))
    room = width - last - 2 * _GAP
    first = min(first, max(room - second, room // 2))
    table = Table(box=None, padding=(0, _GAP, 0, 0), pad_edge=False, header_style="dim")
    table.add_column(header[0], width=first, no_wrap=True)
    table.add_column(header[1], width=min(second, room - first), no_wrap=True)
    table.add_column(header[2], width=last, no_wrap=True, justify="right")
    for who, phase, age in cells:
        table.add_row(Text(who), Text(phase, _COLOURS.get(phase, "")), Text(age))
    drawn = io.StringIO()
    Console(
        file=drawn, width=width, height=height, color_system="standard" if colour else None
    ).print(table)
    return tuple(drawn.getvalue().splitlines())


def _by_phase(phases: Phases, most: int) -> list[tuple[str, str, float]]:
    """If not all fit, the last row has those with the fewest servers."""
    began: dict[str, list[float]] = {}
    for phase, since in phases.values():
        began.setdefault(phase, []).append(since)
    groups = sorted(began.items(), key=lambda group: (-len(group[1]), group[0]))
    if len(groups) > most:
        rest = groups[most - 1 :]
        groups[most - 1 :] = [(f"in {len(rest)} phases", [t for _, each in rest for t in each])]
    return [(str(len(times)), phase, min(times)) for phase, times in groups]


def _plain(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in redaction.text(printable(text)))


def _age(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}"
