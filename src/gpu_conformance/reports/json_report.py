"""report.json."""

import dataclasses
import json
from pathlib import Path

from gpu_conformance.reports import timing
from gpu_conformance.reports.verdict import Report

FILE_NAME = "report.json"
SCHEMA_VERSION = 1


def write(report: Report, folder: Path) -> None:
    document = {
        "simulated": report.simulated,
        "schema_version": SCHEMA_VERSION,
        "verdict": report.verdict,
        "partial": report.partial,
        "target": report.target,
        "run_id": report.run_id,
        "gpu_minutes": round(report.gpu_minutes, 2),
        "pool_gpu_minutes": report.pool_gpu_minutes and round(report.pool_gpu_minutes, 2),
        "results": [
            {
                "requirement": result.requirement,
                "variant": result.variant,
                "case": result.case,
                "outcome": result.outcome,
                "causes": [finding.id for finding in result.findings],
                "message": result.message,
                "findings": [dataclasses.asdict(finding) for finding in result.findings],
                "details": result.details,
            }
            for result in report.results
        ],
        "throughputs": [dataclasses.asdict(each) for each in report.throughputs],
        "starts": [timing.start_json(start) for start in report.starts],
        "rehearsal": report.rehearsal and timing.rehearsal_json(report.rehearsal),
        "not_proven": report.not_proven,
        "adaptations": [dataclasses.asdict(adaptation) for adaptation in report.adaptations],
    }
    # Like every report, it says on its first line whether the GPUs were simulated.
    text = json.dumps(document, indent=2).replace("{\n  ", "{ ", 1)
    unfinished = folder / f".{FILE_NAME}"
    unfinished.write_text(text + "\n")
    unfinished.replace(folder / FILE_NAME)
