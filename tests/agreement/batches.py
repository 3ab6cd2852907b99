"""Judge many mutants on one hub, and split the batch where its result is not each mutant's own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tests.agreement.mutants import Mutant

T = TypeVar("T")

MAX_SHARING = 25


@dataclass(frozen=True)
class WholeHubProblem:
    """Something went wrong with a shared hub that belongs to no one mutant's profile."""

    reason: str
    suspects: frozenset[str] = frozenset()
    """The ids of the mutants that the evidence names."""


def arrange(mutants: Sequence[Mutant], most: int = MAX_SHARING) -> list[list[Mutant]]:
    """Return the mutants of each hub, the shared hubs first."""
    by_config: dict[str, list[Mutant]] = {}
    for mutant in mutants:
        if mutant.can_share:
            by_config.setdefault(mutant.config.name, []).append(mutant)
    shared = [
        group[start : start + most]
        for group in by_config.values()
        for start in range(0, len(group), most)
    ]
    return shared + [[mutant] for mutant in mutants if not mutant.can_share]


def judge_each(
    batch: Sequence[Mutant], judge: Callable[[Sequence[Mutant]], dict[str, T] | WholeHubProblem]
) -> Iterator[tuple[Mutant, T]]:
    """Yield each mutant with its result. `judge` must give one for a batch of one."""
    found = judge(batch)
    if not isinstance(found, WholeHubProblem):
        yield from ((mutant, found[mutant.id]) for mutant in batch)
        return
    suspects = [mutant for mutant in batch if mutant.id in found.suspects]
    middle = len(batch) // 2
    parts = [batch[:middle], batch[middle:]]
    # A message that names many mutants is only listing the hub's profiles.
    if 0 < len(suspects) <= middle:
        rest = [mutant for mutant in batch if mutant not in suspects]
        parts = [*([suspect] for suspect in suspects), rest]
    for part in parts:
        yield from judge_each(part, judge)


def name_of(batch: Sequence[Mutant]) -> str:
    """Return a name for the batch's folder, such as hooks-lab003+22."""
    more = f"+{len(batch) - 1}" if len(batch) > 1 else ""
    return f"{batch[0].config.name}-{batch[0].id}{more}"
