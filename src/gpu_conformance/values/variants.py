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
from gpu_conformance.values.layers import merge

# The KubeSpawner settings that the suite reads.
TRAITS = (
    *("image", "node_selector", "extra_resource_limits", "extra_resource_guarantees"),
    *("cpu_limit", "cpu_guarantee", "mem_limit", "mem_guarantee", "start_timeout", "http_timeout"),
)
MAX_VARIANTS = 10_000

_SAYS_GPU = re.compile(r"gpu|nvidia|\b([tl]4|a10g?|[ahvp]100|[hb]200|l40s?|k80)\b")
_SAYS_NO_GPU = re.compile(
    r"\b(no|non|without|zero|0)( x)? ?(a |nvidia )?gpus?\b|\bgpus? ?(less|free|none|no|0)$"
    r"|\bcpu only\b|^cpu$"
)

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

    # Where a choice decides on the GPU, a name such as "CPU or GPU" promises nothing.
    choice_decides = len({_asks_for_gpu(variant.traits) for variant in variants}) > 1
    for variant in variants:
        names = [] if choice_decides else [slug, profile["display_name"]]
        for option, key in variant.options.items():
            choice = choices[option][key]
            if _override(choice).keys() != {"image"}:  # An image for GPUs may run without one.
                names += [key, choice.get("display_name", "")]
        yield replace(variant, is_gpu=_expects_gpu(variant, names))


def _expects_gpu(variant: Variant, names: Sequence[object]) -> bool:
    if _asks_for_gpu(variant.overrides):
        return True
    words = [re.sub(r"[\W_]+", " ", str(name).lower()).strip() for name in names]
    if any(_SAYS_NO_GPU.search(text) for text in words):
        return False
    return _asks_for_gpu(variant.traits) or any(_SAYS_GPU.search(text) for text in words)


def _asks_for_gpu(traits: _Json) -> bool:
    """Also by a guarantee alone or by a fraction, which Kubernetes will refuse."""
    maps = (traits.get("extra_resource_limits"), traits.get("extra_resource_guarantees"))
    return any(amount.strip("0.") for given in maps for amount in gpu_amounts(given).values())
