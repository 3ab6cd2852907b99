"""Turn KubeSpawner's profiles into the variants that a user can start."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from slugify import slugify

from gpu_conformance.errors import ConformanceError, UsageError
from gpu_conformance.evidence.kube import gpu_amounts
from gpu_conformance.evidence.variant import Variant
from gpu_conformance.values import names
from gpu_conformance.values.layers import merge

# The KubeSpawner settings that the suite reads.
TRAITS = (
    *("image", "node_selector", "extra_resource_limits", "extra_resource_guarantees"),
    *("cpu_limit", "cpu_guarantee", "mem_limit", "mem_guarantee", "start_timeout", "http_timeout"),
)
MAX_VARIANTS = 10_000

_Json = Mapping[str, Any]


def expand(base: _Json, profiles: Sequence[_Json]) -> list[Variant]:
    """Every combination of each profile's choices, applied over the `base` traits."""
    if not profiles:
        return [Variant("", traits=merge(base), is_gpu=_asks_for_gpu(base))]
    count = sum(math.prod(map(len, _choices(profile).values())) for profile in profiles)
    if count > MAX_VARIANTS:
        raise ConformanceError(f"the hub has {count} variants; the suite takes {MAX_VARIANTS}")
    return [variant for profile in profiles for variant in _variants_of(base, profile)]


def select(variants: Sequence[Variant], wanted: Sequence[str]) -> list[Variant]:
    """The variants that match any `SLUG[,OPTION=CHOICE...]` in `wanted`; all, if it is empty."""
    chosen = {variant for text in wanted for variant in _matching(variants, text)}
    return [variant for variant in variants if variant in chosen or not wanted]


def parse_selection(text: str) -> tuple[str, dict[str, str]]:
    slug, *pairs = text.split(",")
    if not slug or not all(re.fullmatch(r"[^=]+=.+", pair) for pair in pairs):
        raise UsageError(f"--profile {text}: write it as SLUG[,OPTION=CHOICE...]")
    return slug, dict(pair.split("=", 1) for pair in pairs)


def _matching(variants: Sequence[Variant], text: str) -> list[Variant]:
    slug, options = parse_selection(text)
    found = [variant for variant in variants if (variant.profile or "default") == slug]
    if not found:
        known = ", ".join(dict.fromkeys(variant.profile or "default" for variant in variants))
        raise UsageError(f"--profile {text}: the hub has no such profile; it has {known}")
    for option, choice in options.items():
        if option not in found[0].options:
            known = ", ".join(found[0].options) or "none"
            raise UsageError(f"--profile {text}: {slug} has no option {option}; it has {known}")
        choices = dict.fromkeys(variant.options[option] for variant in found)
        if choice not in choices:
            known = ", ".join(choices)
            raise UsageError(f"--profile {text}: {option} has no choice {choice}; it has {known}")
        found = [variant for variant in found if variant.options[option] == choice]
    return found


def _choices(profile: _Json) -> dict[str, _Json]:
    options = profile.get("profile_options") or {}
    return {name: option["choices"] for name, option in options.items() if option.get("choices")}


def _override(holder: _Json) -> _Json:
    return holder.get("kubespawner_override") or {}


def _variants_of(base: _Json, profile: _Json) -> Iterator[Variant]:
    if "display_name" not in profile:
        raise ConformanceError("a profile has no display_name, which KubeSpawner requires")
    slug = profile.get("slug") or slugify(str(profile["display_name"]))
    choices = _choices(profile)
    variants = []
    for keys in itertools.product(*choices.values()):
        options = dict(zip(choices, keys, strict=True))
        layers = [_override(profile), *(_override(choices[o][key]) for o, key in options.items())]
        variants.append(Variant(slug, options, merge(base, *layers), merge(*layers)))

    choice_decides = len({_asks_for_gpu(variant.traits) for variant in variants}) > 1
    for variant in variants:
        chosen = [
            str(name)
            for option, key in variant.options.items()
            # An image made for GPUs may be offered without one.
            if _override(choices[option][key]).keys() != {"image"}
            for name in (key, choices[option][key].get("display_name", ""))
        ]
        own = [str(profile.get(name) or "") for name in ("slug", "display_name")]
        if choice_decides and (names.leave_it_open(own, chosen) or _sets_no_gpu(variant.overrides)):
            own = []
        promise = names.promise(own, chosen)
        expected = _asks_for_gpu(variant.traits) if promise is None else promise
        yield replace(variant, is_gpu=_asks_for_gpu(variant.overrides) or expected)


def _sets_no_gpu(overrides: _Json) -> bool:
    return "0" in gpu_amounts(overrides.get("extra_resource_limits")).values()


def _asks_for_gpu(traits: _Json) -> bool:
    """Also by a guarantee alone or by a fraction, which Kubernetes will refuse."""
    maps = (traits.get("extra_resource_limits"), traits.get("extra_resource_guarantees"))
    return any(amount.strip("0.") for given in maps for amount in gpu_amounts(given).values())
