"""Run the gate as a program, and read its answer about each mutant from its status and report."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from tests.agreement.batches import WholeHubProblem
from tests.agreement.mutants import CONTROL, POOLS, HubValues, ids_in

Json = dict[str, Any]

# What takes long and the truth does not look at. A suite that is added later is included.
_LEFT_OUT = "frameworks or compatibility or compute or sharing or lifecycle or journey"
_SELECTION = ("-m", f"not ({_LEFT_OUT})", "-k", "not in_a_terminal")
_VALUES = "values.yaml"
_PLACE = re.compile(rf"{re.escape(_VALUES)}:(\d+)")


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    CRASH = "crash"


# Status 4 is how the gate refuses values that the chart rejects.
_VERDICTS = {0: Verdict.PASS, 1: Verdict.FAIL, 4: Verdict.FAIL, 75: Verdict.INCONCLUSIVE}
_OUTCOMES = {"failed": Verdict.FAIL, "inconclusive": Verdict.INCONCLUSIVE}


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    reason: str = ""


@dataclass(frozen=True)
class GateRun:
    status: int
    output: str
    report: Json | None


@dataclass(frozen=True)
class _Objection:
    """One reason why a run did not pass."""

    verdict: Verdict
    text: str
    owners: set[str]
    """The mutants that it is about. It has none if it is about the hub or a common profile."""


def run_gate(values: str, folder: Path, cluster_name: str, options: Sequence[str]) -> GateRun:
    """Run it in `folder`, which must be empty, and leave its inputs and outputs there."""
    (folder / _VALUES).write_text(values)
    (folder / "pools.yaml").write_text(POOLS.read_text())
    (folder / "gpu-conformance.toml").touch()  # So that no settings file above it is read.
    command = [sys.executable, "-m", "gpu_conformance", "run", "--cluster=kind", "--keep-cluster"]
    command += [f"--cluster-name={cluster_name}", f"--values={_VALUES}", "--pools=pools.yaml"]
    command += ["--report-dir=report", *_SELECTION, *options]
    log = folder / "output.txt"
    with (
        log.open("w") as output,
        subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as gate,
    ):
        try:
            gate.wait()
        finally:
            gate.terminate()  # After an interruption, it removes its hub and then ends.
            gate.wait()
    report = folder / "report" / "report.json"
    content = json.loads(report.read_text()) if report.exists() else None
    return GateRun(gate.returncode, log.read_text(), content)


def answers_of(
    run: GateRun, values: HubValues, ids: Sequence[str]
) -> dict[str, Answer] | WholeHubProblem:
    """Return the gate's answer about each mutant of one hub."""
    if run.status == 0:
        return dict.fromkeys(ids, Answer(Verdict.PASS))
    objections = list(_objections(run.report or {}, values.owners))
    last_lines = " ".join(run.output.strip().splitlines()[-5:])
    summary = f"Exit status {run.status}. {_join(objections) or last_lines}"
    if len(ids) == 1:
        return {ids[0]: Answer(_VERDICTS.get(run.status, Verdict.CRASH), summary)}

    if run.status not in (1, 75) or not objections:
        return WholeHubProblem(summary, _named(last_lines, values.owners))
    if general := _join([each for each in objections if not each.owners]):
        return WholeHubProblem(general, _named(general, values.owners))
    if not _has_tested_the_control(run.report):
        blamed = frozenset().union(*(each.owners for each in objections))
        return WholeHubProblem(f"The run ended before it tested every profile. {summary}", blamed)
    return {id: _answer([each for each in objections if id in each.owners]) for id in ids}


def _answer(objections: Sequence[_Objection]) -> Answer:
    for verdict in (Verdict.FAIL, Verdict.INCONCLUSIVE):
        if any(each.verdict is verdict for each in objections):
            return Answer(verdict, _join(objections))
    return Answer(Verdict.PASS)


def _objections(report: Json, owners: Mapping[int, str]) -> Iterator[_Objection]:
    unaccepted = [each for each in report.get("assumptions", []) if not each["accepted"]]
    for assumption in unaccepted:
        for variant in assumption["variants"] or [""]:
            text = f"It assumes {assumption['name']}."
            yield _Objection(Verdict.INCONCLUSIVE, text, ids_in(variant))
    for result in report.get("results", []):
        verdict = _OUTCOMES.get(result["outcome"])
        if verdict is None:
            continue
        text = f"{result['requirement']} {result['outcome']}: {result['message']}"
        if result["variant"]:
            causes = ", ".join(result["causes"])
            yield _Objection(verdict, f"{text} [{causes}]", ids_in(result["variant"]))
        elif result["causes"] == ["assumption-unlisted"]:
            continue  # It only repeats the assumptions, which have their variants.
        elif result["findings"]:
            # A result about the hub, such as lint's, belongs to the mutants whose lines it cites.
            for finding in result["findings"]:
                place = finding.get("place") or ""
                cited = f"{result['requirement']} {place}: {finding['evidence']} [{finding['id']}]"
                yield _Objection(verdict, cited, _owners_of_lines(place, owners))
        else:
            yield _Objection(verdict, text, set())


def _has_tested_the_control(report: Json) -> bool:
    results = (each for each in report["results"] if each["variant"] == CONTROL)
    return any(
        each["requirement"] == "DRV-1" and each["outcome"] in ("passed", "not-proven")
        for each in results
    )


def _owners_of_lines(text: str, owners: Mapping[int, str]) -> set[str]:
    return {owners[line] for line in map(int, _PLACE.findall(text)) if line in owners}


def _named(text: str, owners: Mapping[int, str]) -> frozenset[str]:
    return frozenset(ids_in(text) | _owners_of_lines(text, owners))


def _join(objections: Sequence[_Objection]) -> str:
    return " ".join(dict.fromkeys(each.text for each in objections))
