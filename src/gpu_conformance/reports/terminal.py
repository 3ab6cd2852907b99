"""The text that a person reads: one failure, and the summary of a run."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from gpu_conformance.errors import Finding
from gpu_conformance.reports import timing
from gpu_conformance.reports.verdict import Outcome, Report, Result
from gpu_conformance.requirements import SUITES

_BAD = (Outcome.FAILED, Outcome.INCONCLUSIVE, Outcome.WARNED)


def failure(result: Result) -> str:
    lines = [result.message]
    for finding in result.findings:
        lines += ["", *_finding(finding, result)]
    if not result.findings and result.variant and result.details:
        lines += ["", "cause: the evidence below points to none that the suite knows"]
    if result.details:
        lines += ["", *result.details]
    return printable("\n".join(lines))


def headline(report: Report) -> str:
    notes = [
        *(["simulated GPUs"] if report.simulated else []),
        *(["interrupted"] if report.interrupted else ["partial run"] if report.partial else []),
    ]
    return f"GPU conformance: {report.verdict.upper()}" + (
        f" ({', '.join(notes)})" if notes else ""
    )


def summary(report: Report) -> str:
    rehearsal = report.rehearsal
    sections = {
        report.target: list(_table(report)),
        "Problems": list(_problems([r for r in report.results if r.outcome in _BAD])),
        "Throughput": [
            f"{each.variant}: {each.framework} {each.tflops:.3g} TFLOPS"
            for each in report.throughputs
        ],
        "Cold starts": list(timing.cold_starts(report.starts)),
        "Warm starts": list(timing.warm_starts(report.starts)),
        "Class rehearsal": list(timing.rehearsal_lines(rehearsal)) if rehearsal else [],
        "Not proven": list(_not_proven(report)),
        "Adapted for the test": [str(adaptation) for adaptation in report.adaptations],
    }
    blocks = (
        "\n".join([title, *(f"  {line}" for line in lines)])
        for title, lines in sections.items()
        if lines
    )
    return printable("\n\n".join([*blocks, _cost(report)]))


def _cost(report: Report) -> str:
    text = f"Run {report.run_id} held GPUs for {report.gpu_minutes:.1f} GPU-minutes"
    if report.pool_gpu_minutes is None:
        return text
    return f"{text}; its own node pool had {report.pool_gpu_minutes:.1f}"


def _table(report: Report) -> Iterator[str]:
    """Rows for each variant, since a hub can have far more variants than fit across."""
    rows: dict[str, dict[Outcome, list[str]]] = {}
    for result in report.results:
        row = rows.setdefault(result.variant or "(hub)", {})
        row.setdefault(result.outcome, []).append(result.label)
    width = max(map(len, rows), default=0)
    for name, row in rows.items():
        for index, outcome in enumerate(filter(row.__contains__, Outcome)):
            yield f"{'' if index else name:<{width}}  {outcome} {_listed(row[outcome])}"


def _listed(ids: Iterable[str]) -> str:
    """The standard's are sorted, and three or more in a row become a range, as DRV-1..8."""
    numbers: dict[str, set[int]] = {prefix: set() for prefix in SUITES.values()}
    others = []
    for id in dict.fromkeys(ids):
        prefix, _, number = id.partition("-")
        if prefix in numbers and number.isdecimal():
            numbers[prefix].add(int(number))
        else:
            others.append(id)
    words = []
    for prefix, own in numbers.items():
        for _, group in itertools.groupby(enumerate(sorted(own)), lambda pair: pair[1] - pair[0]):
            run = [f"{prefix}-{number}" for _, number in group]
            words += [f"{run[0]}..{run[-1].partition('-')[2]}"] if run[2:] else run
    return " ".join([*words, *others])


def _problems(results: Sequence[Result]) -> Iterator[str]:
    """Those that have the same causes stand together, so that each fault is told once."""
    groups: dict[object, list[Result]] = {}
    for number, result in enumerate(results):
        groups.setdefault(tuple(map(_fault, result.findings)) or number, []).append(result)
    for first, *rest in groups.values():
        yield f"{_subject(first)}: {first.message}"
        if rest:
            yield f"  likewise: {', '.join(map(_subject, rest))}"
        for finding in first.findings:
            yield from (f"  {line}" for line in _finding(finding, first))


def _fault(finding: Finding) -> object:
    """A failed spawn also quotes the log of a daemon that the nodes' checks only name."""
    return finding.id, finding.place, finding.evidence.partition("; its log says")[0]


def _subject(result: Result) -> str:
    return " ".join(filter(None, [result.label, result.variant]))


def _finding(finding: Finding, result: Result) -> list[str]:
    evidence = "" if finding.evidence in result.message else f": {finding.evidence}"
    count = len(result.findings)
    rank = f" ({result.findings.index(finding) + 1} of {count})" if count > 1 else ""
    place = [f"at:    {finding.place}"] if finding.place else []
    return [f"cause: {finding.id}{rank}{evidence}", *place, f"fix:   {finding.fix}"]


def _not_proven(report: Report) -> Iterator[str]:
    reasons: dict[str, list[str]] = {}
    for result in report.results:
        if result.outcome is Outcome.NOT_PROVEN:
            reasons.setdefault(result.message, []).append(result.requirement)
    yield from (f"{_listed(ids)}: {reason}" for reason, ids in reasons.items())
    yield from report.not_proven


def printable(text: str) -> str:
    """Text from pods and profiles must not drive the terminal."""
    return re.sub(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)
