"""Draw mutants from a seed, in proportions that one small cluster can measure."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum
from random import Random

from tests.agreement import sharing
from tests.agreement.mutants import Config, Mutant, load_configs, unmutated
from tests.agreement.operators import OPERATORS, Target, indentation

MAX_COUNT = 500
_MAX_DRAWS = 2000


class Cost(Enum):
    """How much of the cluster a mutant needs."""

    NO_HUB = "Helm rejects it"
    OWN_HUB = "needs a hub of its own"
    SHARED_HUB = "shares a hub"


def draw(seed: int, count: int, helm_accepts: Callable[[str], bool]) -> list[Mutant]:
    """Return `count` different mutants. A larger count begins with the same ones."""
    configs = load_configs()
    mutants = []
    seen = {config.sections for config in configs}
    for number in range(count):
        row, column = divmod(number, len(configs))
        random = Random(f"{seed}/{number}")
        for mutant in _candidates(configs[column], mutant_id(number), random):
            if mutant.sections not in seen and _has_cost(mutant, _cost_of_row(row), helm_accepts):
                seen.add(mutant.sections)
                mutants.append(replace(mutant, can_share=_cost_of_row(row) is Cost.SHARED_HUB))
                break
    return mutants


def mutant_id(number: int) -> str:
    return f"lab{number + 1:03}"


def _cost_of_row(row: int) -> Cost:
    """Of each config's 30 mutants, 2 get a hub of their own, 5 need none and 23 share one."""
    if row % 15 == 2:
        return Cost.OWN_HUB
    return Cost.NO_HUB if row % 6 == 1 else Cost.SHARED_HUB


def _has_cost(mutant: Mutant, cost: Cost, helm_accepts: Callable[[str], bool]) -> bool:
    if sharing.can_share(mutant):
        return cost is Cost.SHARED_HUB
    if cost is Cost.SHARED_HUB:
        return False
    if sharing.parse(mutant.values) == sharing.parse(unmutated(mutant.config, mutant.id).values):
        return False  # A comment in the common lines is not worth a hub.
    return helm_accepts(mutant.values) == (cost is Cost.OWN_HUB)


def _candidates(config: Config, id: str, random: Random) -> Iterator[Mutant]:
    """Yield mutants with any operator on any line, all equally likely."""
    targets = list(_targets(config))
    for _ in range(_MAX_DRAWS):
        number, target = random.choice(targets)
        operator = random.choice(list(OPERATORS))
        sections = list(config.sections)
        sections[number] = replace(sections[number], lines=OPERATORS[operator](target, random))
        yield Mutant(id, config, tuple(sections), operator)
    raise RuntimeError(f"The config {config.name} has no further mutant for {id}: lower --count.")


def _targets(config: Config) -> Iterator[tuple[int, Target]]:
    """Yield each line with the number of its section. A YAML block of text is Python."""
    block_indentation = None
    for number, section in enumerate(config.sections):
        for index, line in enumerate(section.lines):
            if block_indentation is not None and indentation(line) <= block_indentation:
                block_indentation = None
            yield number, Target(section.lines, index, is_python=block_indentation is not None)
            if line.endswith(": |"):
                block_indentation = indentation(line)
