"""The folder that a run writes to."""

from pathlib import Path

from gpu_conformance.errors import UsageError
from gpu_conformance.reports import json_report

_MARK = ".gpu-conformance"


def prepare(folder: Path) -> None:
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
