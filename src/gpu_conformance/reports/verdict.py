"""The results of a run, and the verdict that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from gpu_conformance.errors import ConformanceError, Finding, Inconclusive
from gpu_conformance.evidence.rehearsal import Rehearsal
from gpu_conformance.evidence.starts import Start
from gpu_conformance.evidence.variant import Adaptation

# Requirements on the run as a whole. They appear only when they fail.
TESTED_A_GPU = "RUN-1"
CLEANED_UP = "RUN-2"
RAN_TO_ITS_END = "RUN-3"


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    WARNED = "warned"
    """A SHOULD did not hold."""
    BLOCKED = "blocked"
    """Not run, because of an earlier result."""
    NOT_PROVEN = "not-proven"
    """This target cannot show it."""
    INCONCLUSIVE = "inconclusive"
    SKIPPED = "skipped"


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_status(self) -> int:
        return {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 75}[self]


@dataclass(frozen=True)
class Result:
    requirement: str
    variant: str | None
    outcome: Outcome
    message: str = ""
    findings: Sequence[Finding] = ()
    details: Sequence[str] = ()
    had_gpu: bool = False
    case: str | None = None
    """Which of the team's notebooks it is about."""

    @property
    def label(self) -> str:
        return f"{self.requirement}[{self.case}]" if self.case else self.requirement

    @classmethod
    def of_error(cls, requirement: str, variant: str | None, error: ConformanceError) -> "Result":
        outcome = Outcome.INCONCLUSIVE if isinstance(error, Inconclusive) else Outcome.FAILED
        return cls(requirement, variant, outcome, str(error), error.findings, error.details)


@dataclass(frozen=True)
class Throughput:
    """Of float32 matmuls, on a server's slowest GPU."""

    variant: str
    framework: str
    tflops: float


@dataclass(frozen=True)
class Report:
    target: str
    results: Sequence[Result]
    simulated: bool
    partial: bool = False
    interrupted: bool = False
    adaptations: Sequence[Adaptation] = ()
    not_proven: Sequence[str] = ()
    """What the target as a whole cannot show, beside the results that say so."""
    run_id: str = ""
    gpu_minutes: float = 0.0
    """That the test servers held."""
    pool_gpu_minutes: float | None = None
    """That the run's own node pool had, held or not."""
    throughputs: Sequence[Throughput] = ()
    starts: Sequence[Start] = ()
    """Of every server that the run asked for."""
    rehearsal: Rehearsal | None = None

    @property
    def verdict(self) -> Verdict:
        outcomes = {result.outcome for result in self.results}
        if Outcome.FAILED in outcomes:
            return Verdict.FAIL
        if Outcome.INCONCLUSIVE in outcomes or self.interrupted:
            return Verdict.INCONCLUSIVE
        return Verdict.FAIL if unproven(self.results) else Verdict.PASS


def unproven(results: Sequence[Result]) -> str | None:
    """Why results that hold no failure are still no pass."""
    if not any(r.had_gpu and r.outcome is Outcome.PASSED for r in results):
        return "no test passed on a server with a GPU, so nothing about GPU access is proven"
    if blocked := next((r for r in results if r.outcome is Outcome.BLOCKED), None):
        return f"{blocked.requirement} did not run: {blocked.message}"
    return None
