"""Chosen mutants, for the tests of the measurement itself."""

from dataclasses import replace

from tests.agreement.mutants import Mutant, load_configs

CONFIGS = {config.name: config for config in load_configs()}


def edited(config: str, id: str, old: str, new: str) -> Mutant:
    """Return the mutant in which `new` replaces `old`, which one line of the config has."""
    sections = []
    for section in CONFIGS[config].sections:
        lines = tuple(line.replace(old, new) for line in section.lines)
        sections.append(replace(section, lines=lines))
    assert sum(old in line for each in CONFIGS[config].sections for line in each.lines) == 1
    return Mutant(id, CONFIGS[config], tuple(sections))
