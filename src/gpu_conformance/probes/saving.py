"""Write an executed notebook without its secrets. The one in memory keeps them."""

import math
import re
import time
from collections import defaultdict
from typing import Any

import nbformat
from papermill.engines import NotebookExecutionManager
from papermill.iorw import write_ipynb

from gpu_conformance import redaction
from gpu_conformance.probes.errors import OutputNotSaved

_SAVE_SECONDS = 2


class Manager(NotebookExecutionManager):  # type: ignore[misc]
    """papermill saves twice for each cell, which takes longer than most cells do."""

    _saved_at = -math.inf

    def save(self, **_: object) -> None:
        if self.end_time is None and time.monotonic() < self._saved_at + _SAVE_SECONDS:
            return
        if self.output_path:
            try:
                write_ipynb(without_secrets(self.nb), self.output_path)
            except OSError as error:
                raise OutputNotSaved(self.output_path, error) from None
        self.last_save_time, self._saved_at = self.now(), time.monotonic()


def without_secrets(notebook: Any) -> Any:
    # A copy. Each stream is one text, since the other one or a new cell can cut through a secret.
    shown = nbformat.from_dict(notebook)  # type: ignore[no-untyped-call]
    streams = defaultdict(list)
    for cell in shown.cells:
        printed = [each for each in cell.get("outputs", ()) if each.output_type == "stream"]
        for output in printed:
            streams[output.name].append(output)
        if cell.metadata.get("papermill", {}).get("status") == Manager.RUNNING:
            for name in streams:
                _drop_last_word([output for output in printed if output.name == name])
    for outputs in streams.values():
        texts = redaction.pieces([output.text for output in outputs])
        for output, text in zip(outputs, texts, strict=True):
            output.text = text
    return nbformat.from_dict(redaction.data(shown))  # type: ignore[no-untyped-call]


def _drop_last_word(outputs: list[Any]) -> None:
    """It may be the start of a secret, and as yet too short to be known for one."""
    for output in reversed(outputs):
        output.text = re.sub(r"^\S+", "", output.text[::-1])[::-1]
        if output.text:
            return
