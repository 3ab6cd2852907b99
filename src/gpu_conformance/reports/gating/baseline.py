"""Read the report that a run is compared with."""

import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pydantic

from gpu_conformance import files
from gpu_conformance.errors import UsageError
from gpu_conformance.reports.gating.known import Document
from gpu_conformance.reports.json_report import FILE_NAME, SCHEMA_VERSION

_SPARE = ".baseline.json"


@dataclass(frozen=True)
class Baseline:
    path: Path
    document: Document | None = None
    """None on the first run."""
    is_in_report_folder: bool = False

    def set_aside(self) -> None:
        """The run clears its folder. Should it then write no report, the next one reads this."""
        if self.is_in_report_folder and self.document:
            with contextlib.suppress(OSError):
                text = self.path.read_bytes()
                self.path.with_name(_SPARE).write_bytes(text)


def drop_spare(report_dir: Path) -> None:
    """Once the folder has a report again."""
    with contextlib.suppress(OSError):  # The reports have given their verdict by now.
        (report_dir / _SPARE).unlink()


def read(named: Path, report_dir: Path) -> Baseline:
    """Only the report folder and an empty folder may lack one: elsewhere it may be a typo."""
    folder = os.path.realpath(report_dir)
    is_folder = os.path.isdir(named) or os.path.realpath(named) == folder
    path = named / FILE_NAME if is_folder else named
    is_own = path.name == FILE_NAME and os.path.realpath(path.parent) == folder
    if os.path.exists(path):
        return Baseline(path, _parse(path), is_own)
    if is_own:
        spare = path.with_name(_SPARE)
        return Baseline(path, _parse(spare) if os.path.exists(spare) else None, is_own)
    if is_folder and os.access(named, os.R_OK) and not os.listdir(named):
        return Baseline(path)
    raise UsageError(f"--baseline {path}: no such file; for a first run, name an empty folder")


def _parse(path: Path) -> Document:
    name = f"--baseline {path}"
    text = files.read_text(path, name)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"broken JSON: {error}" if text.strip() else "the file is empty"
        raise UsageError(f"{name}: {cause}; give the {FILE_NAME} of an earlier run") from None
    version = data.get("schema_version") if isinstance(data, dict) else None
    if type(version) is int and version > SCHEMA_VERSION:
        raise UsageError(
            f"{name} has schema_version {version}, and this suite reads {SCHEMA_VERSION}: "
            "upgrade the suite, or give an older report"
        )
    if version != SCHEMA_VERSION or "verdict" not in data:
        raise UsageError(f"{name} is not a {FILE_NAME} of this suite")
    try:
        return Document.model_validate(data)
    except pydantic.ValidationError as invalid:
        problem = invalid.errors()[0]
        place, cause = ".".join(map(str, problem["loc"])), problem["msg"].partition(" or inst")[0]
        if problem["type"] == "missing":
            raise UsageError(
                f"{name} lacks {place}, so it is corrupt or too old; make a new baseline"
            ) from None
        raise UsageError(f"{name} is corrupt: {place}: {cause[0].lower()}{cause[1:]}") from None
