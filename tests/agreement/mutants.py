"""The configs, their mutants, and the values file of a hub that several mutants share."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
POOLS = HERE / "pools.yaml"
PLACEHOLDER = "lab000"
"""What a config has where a mutant has its id."""
CONTROL = "control"
"""The slug of the GPU profile that every config has once, whichever mutants share the hub."""

_ID = re.compile(r"lab\d{3}")
_BEGIN = "# for each mutant"
_END = "# end"


@dataclass(frozen=True)
class Section:
    """Consecutive lines of a config. A shared hub has a repeated section once for each mutant."""

    lines: tuple[str, ...]
    is_repeated: bool


@dataclass(frozen=True)
class Config:
    name: str
    sections: tuple[Section, ...]


@dataclass(frozen=True)
class Mutant:
    id: str
    config: Config
    sections: tuple[Section, ...]
    operator: str = "none"
    can_share: bool = True

    @property
    def values(self) -> str:
        """The values file of a hub that has only this mutant."""
        return combine([self]).text

    @property
    def diff(self) -> str:
        before = unmutated(self.config, self.id).values.splitlines()
        lines = difflib.unified_diff(before, self.values.splitlines(), lineterm="", n=2)
        return "\n".join(list(lines)[2:])


@dataclass(frozen=True)
class HubValues:
    text: str
    owners: dict[int, str]
    """The id of the mutant that each line belongs to, by line number. Common lines have none."""


def load_configs() -> list[Config]:
    return [_read(path) for path in sorted((HERE / "configs").glob("*.yaml"))]


def _read(path: Path) -> Config:
    sections = []
    lines: list[str] = []
    for line in path.read_text().splitlines():
        if line.strip() in (_BEGIN, _END):
            sections.append(Section(tuple(lines), is_repeated=line.strip() == _END))
            lines = []
        elif not line.startswith("#"):
            lines.append(line)
    sections.append(Section(tuple(lines), is_repeated=False))
    return Config(path.stem, tuple(sections))


def unmutated(config: Config, id: str = PLACEHOLDER) -> Mutant:
    return Mutant(id, config, config.sections)


def combine(mutants: Sequence[Mutant]) -> HubValues:
    """Return one values file for mutants of one config. The common lines are the first's."""
    lines = []
    owners = {}
    for number, section in enumerate(mutants[0].sections):
        if not section.is_repeated:
            lines += section.lines
            continue
        for mutant in mutants:
            for line in mutant.sections[number].lines:
                lines.append(line.replace(PLACEHOLDER, mutant.id))
                owners[len(lines)] = mutant.id
    return HubValues("\n".join(lines) + "\n", owners)


def ids_in(text: str) -> set[str]:
    """Return the ids of the mutants that a slug, a variant's id or a message names."""
    return set(_ID.findall(text))
