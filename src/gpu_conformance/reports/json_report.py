"""report.json."""

import dataclasses
import json
import math
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gpu_conformance.reports import timing
from gpu_conformance.reports.folder import JSON, put
from gpu_conformance.reports.verdict import Platform, Report

FILE_NAME = JSON
SCHEMA_VERSION = 1


def write(report: Report, folder: Path) -> None:
    put(folder / FILE_NAME, render(report).encode())


def render(report: Report) -> str:
    # Like every report, it says on its first line whether the GPUs were simulated.
    return json.dumps(document(report), indent=2).replace("{\n  ", "{ ", 1) + "\n"


def document(report: Report) -> dict[str, Any]:
    """As manifests/schemas/report.schema.json has it."""
    offered, unused = report.offered, report.unused_waivers
    return {
        "simulated": report.simulated,
        "schema_version": SCHEMA_VERSION,
        "verdict": report.verdict,
        "partial": report.partial,
        "interrupted": report.interrupted,
        "target": report.target,
        "target_id": report.target_id,
        "run_id": report.run_id,
        "suite_version": report.version,
        "began": datetime.fromtimestamp(report.began, UTC).isoformat(timespec="seconds"),
        "seconds": round(report.seconds, 2),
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
                "findings": [finding.as_json() for finding in result.findings],
                "details": result.details,
                "level": result.level,
                "statement": result.statement,
                "seconds": round(result.seconds, 2),
                "waiver": result.waiver and dataclasses.asdict(result.waiver),
                "inconclusive_runs": result.inconclusive_runs,
            }
            for result in report.results
        ],
        "offered": None if offered is None else [{"id": v, "gpu": offered[v]} for v in offered],
        "variant_configs": [dataclasses.asdict(each) for each in report.variant_configs],
        "platforms": [_platform(each) for each in report.platforms],
        "throughputs": [dataclasses.asdict(each) for each in report.throughputs],
        "starts": [timing.start_json(start) for start in report.starts],
        "rehearsal": report.rehearsal and timing.rehearsal_json(report.rehearsal),
        "not_proven": report.not_proven,
        "assumptions": [dataclasses.asdict(each) for each in report.assumptions],
        "adaptations": [dataclasses.asdict(adaptation) for adaptation in report.adaptations],
        "waivers": [
            {**dataclasses.asdict(each), "matched": each not in unused} for each in report.waivers
        ],
        "comparison": report.comparison and dataclasses.asdict(report.comparison),
    }


def _platform(platform: Platform) -> dict[str, Any]:
    fields = dataclasses.asdict(platform)
    for each in fields["frameworks"]:  # JSON has no NaN.
        each["losses"] = [loss if math.isfinite(loss) else None for loss in each["losses"]]
    return fields
