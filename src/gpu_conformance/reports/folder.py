"""The folder that a run writes to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpu_conformance.cache import Cache, fingerprint
from gpu_conformance.errors import UsageError
from gpu_conformance.reports import json_report

_MARK = ".gpu-conformance"


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Have the folder to oneself, with no earlier output in it."""
    waiting = f"Waiting for another run that writes to {folder} (--report-dir names another)"
    with Cache.locate().lock(f"report-{fingerprint(str(folder.resolve()))}", waiting):
        _clear(folder)
        yield


def _clear(folder: Path) -> None:
    """Remove an earlier run's output, so that none of it passes for this run's."""
    outputs = [*folder.glob(json_report.FILE_NAME), *folder.glob("notebooks/*/*.ipynb")]
    if outputs and not (folder / _MARK).exists():
        raise UsageError(
            f"--report-dir {folder} holds {outputs[0].relative_to(folder)}, which this suite did "
            "not write; name another folder"
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARK).write_text("The next run replaces report.json and notebooks/ here.\n")
        for path in outputs:
            path.unlink()
    except OSError as error:
        raise UsageError(f"--report-dir {folder}: {error.strerror}") from None
