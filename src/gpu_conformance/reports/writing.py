"""Write every report of a run."""

from pathlib import Path

from gpu_conformance.reports import json_report
from gpu_conformance.reports.verdict import Report


def write_all(report: Report, folder: Path) -> None:
    """`report` must be redacted already."""
    json_report.write(report, folder)
