"""Compare the gate's answers with the truth."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tests.agreement.gate import Answer, Verdict
from tests.agreement.mutants import Mutant
from tests.agreement.truth import Truth

FALSE_PASS = "false pass"
FALSE_FAILURE = "false failure"


@dataclass(frozen=True)
class Result:
    mutant: Mutant
    truth: Truth
    answer: Answer

    @property
    def miss(self) -> str | None:
        passed = self.answer.verdict is Verdict.PASS
        if passed == self.truth.is_healthy:
            return None
        return FALSE_PASS if passed else FALSE_FAILURE

    def describe(self) -> str:
        mutant = self.mutant
        return "\n".join(
            [
                f"{mutant.id} ({mutant.config.name}, {mutant.operator}): {self.miss or 'agrees'}",
                mutant.diff,
                f"Truth: {'healthy' if self.truth.is_healthy else 'broken'}. {self.truth.reason}",
                f"Gate: {self.answer.verdict}. {self.answer.reason}",
            ]
        )


def score(results: Sequence[Result], is_whole_sample: bool) -> tuple[list[str], bool]:
    """Return the lines to print, with the two counts last, and whether the targets are met."""
    healthy = sum(result.truth.is_healthy for result in results)
    on_broken = Counter(each.answer.verdict for each in results if not each.truth.is_healthy)
    misses = Counter(result.miss for result in results if result.miss)
    lines = [
        f"Mutants: {len(results)}, of which {healthy} healthy and {len(results) - healthy} broken",
        f"Broken and failed: {on_broken[Verdict.FAIL]}",
        f"Broken and inconclusive: {on_broken[Verdict.INCONCLUSIVE]}",
        f"Broken, and the gate crashed: {on_broken[Verdict.CRASH]}",
    ]
    too_few_healthy = is_whole_sample and healthy * 3 < len(results)
    if too_few_healthy:
        lines.append("Fewer than a third are healthy, so this sample does not count.")
    lines.append(f"False passes: {misses[FALSE_PASS]}")
    lines.append(f"False failures: {misses[FALSE_FAILURE]}")
    return lines, not (misses or too_few_healthy or on_broken[Verdict.CRASH])
