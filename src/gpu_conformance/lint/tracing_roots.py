"""The mistakes in the values that explain a run's failure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpu_conformance.errors import Finding
from gpu_conformance.lint import (
    base_keys,
    containers,
    hub,
    items,
    keys,
    kinds,
    lists,
    profiles,
    resources,
    shapes,
    tracing_losses,
)
from gpu_conformance.lint.config import Config
from gpu_conformance.lint.problem import Problem
from gpu_conformance.lint.tracing_origin import Origin, names

_OF_BLOCKS = (
    *(shapes.check, keys.in_profiles, kinds.check, items.check, profiles.slugs, hub.notes),
    *(base_keys.in_hub_config, base_keys.in_singleuser, base_keys.too_deep, lists.by_layers),
)
_OF_CASES = (lists.by_overrides, containers.clobbered, containers.privileged, resources.check)
_OF_ANOTHER_PROFILE = (
    *("gpu-not-requested", "cpu-profile-holds-gpu", "gpu-promise-broken"),
    *("gpu-count-unexpected", "gpu-model-unexpected", "gpu-memory-unexpected"),
)
QUOTED = (
    "override-key-unknown",
    "override-value-invalid",
    "profile-malformed",
    "guarantee-above-limit",
)
"""A run knows these only by the words of a refusal, so the mistake itself tells more."""
_NO_VOLUME = re.compile(r'volumeMounts\[\d+\]\.name: Not found: \\?"([^"\\]+)')
_CRASH = re.compile(
    r"object (has no attribute '(items|get|values|keys)'|is not \w+able)|indices must"
)
# How Kubernetes and its client name a setting whose value they refuse.
_FIELDS = {
    "tolerations": r"\.tolerations|V1Toleration",
    "node_selector": r"\.nodeSelector",
    "node_affinity_required": r"\.nodeAffinity|V1NodeSelectorTerm",
    "environment": r"\.env\b",
}


def of_blocks(config: Config) -> list[Problem]:
    """The problems that are the same for every variant."""
    return [problem for rule in _OF_BLOCKS for problem in rule(config)]


def find(
    origin: Origin, shared: Sequence[Problem], findings: Sequence[Finding], message: str
) -> Iterator[Problem]:
    own = [problem for problem in shared if origin.holds(problem.path)]
    if origin.is_shadowed:
        differs = not findings and re.search(r"the pod is not|slug", message)
        if differs or any(finding.id in _OF_ANOTHER_PROFILE for finding in findings):
            yield from (problem for problem in own if problem.cause == "profile-slug-collision")
        return
    alone = replace(origin.config, cases=[origin.case])
    own += [problem for rule in _OF_CASES for problem in rule(alone)]
    own += _replaced_tolerations(origin, own)
    needs = [tracing_losses.need_of(origin, finding.id, finding.evidence) for finding in findings]
    needs += map(tracing_losses.volume, _NO_VOLUME.findall(message))
    for need in filter(None, needs):
        certain = list(tracing_losses.explaining(origin, own, need))
        yield from certain or tracing_losses.repeated(origin, shared, need)
    if all(finding.id in QUOTED for finding in findings):
        yield from (problem for problem in own if _is_refusal(origin, problem, message))
    for finding in findings:
        if finding.id == "gpu-not-requested":
            misspelt = (problem for problem in own if problem.cause == "resource-name-mismatch")
            yield from (each for each in misspelt if names(finding.evidence, each.path[-1]))


def _replaced_tolerations(origin: Origin, known: Sequence[Problem]) -> list[Problem]:
    """Lint keeps quiet about the chart's own, which matter only where a node has their taint."""
    block = origin.case.setter("tolerations")
    if not block or block is origin.config.base:
        return []
    path = block.where("tolerations")
    if any(problem.cause == lists.REPLACED and problem.path == path for problem in known):
        return []
    message = "its tolerations take the place of the base ones, which allow for the taint"
    return [
        Problem(lists.REPLACED, "error", path, block.label, message, "Repeat those entries here.")
    ]


def _is_refusal(origin: Origin, problem: Problem, message: str) -> bool:
    """Whether the hub's or Kubernetes' message is about this very mistake."""
    key = str(problem.path[-1]) if problem.path else ""
    match problem.cause:
        case "guarantee-above-limit":
            said = re.findall(r"less than or equal to (cpu|memory) limit", message)
            return any(f"the {name} guarantee" in problem.message for name in said)
        case "resource-name-mismatch":
            return f"[{key}]" in message
        case "privileged-sees-all-gpus":
            return "allowPrivilegeEscalation" in message and "privileged" in message
        case keys.UNKNOWN | keys.MISPLACED:
            is_empty = "which is empty" in problem.message
            crashed = is_empty and (_CRASH.search(message) or "is not a map" in message)
            return bool(crashed) or ("spawn fails" in problem.message and names(message, key))
        case "profile-malformed":
            defects = origin.deployed.defects if origin.deployed else ()
            is_named = any(word in message for word in (*defects, f"'{key}'", "'display_name'"))
            return is_named or bool(_CRASH.search(message))
        case shapes.INVALID:
            return _is_about_value(origin, problem.path, message)
    return False


def _is_about_value(origin: Origin, path: tuple[str | int, ...], message: str) -> bool:
    sources = ((t, block.where(t)) for block in origin.case.blocks for t in block.traits)
    trait = next((t for t, at in sources if at[1:] and at == path[: len(at)]), str(path[-1]))
    said = (
        rf"'{re.escape(trait)}' trait|\b{re.escape(trait)} is not a map",
        rf"(?<!\S){re.escape(str(origin.config.get(*path)))} is not a valid memory",
        *([_FIELDS[trait]] if trait in _FIELDS else []),
    )
    return bool(re.search("|".join(said), message))
