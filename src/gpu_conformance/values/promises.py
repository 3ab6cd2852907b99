"""Read the GPU count, model and memory that a profile or a choice shows on the spawn form.

A broken promise fails a run, so only plain statements count. Text that compares, advises or
describes the node is passed over.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from gpu_conformance.evidence.variant import Promise
from gpu_conformance.pools.hardware import MODEL, models_in
from gpu_conformance.values import names

_NUMBERS = {"one": 1, "single": 1, "two": 2, "dual": 2, "three": 3, "four": 4, "quad": 4}
_NUMBERS |= {"six": 6, "eight": 8}
_ADJECTIVES = r"(?:(?:nvidia|tesla|geforce|amd|dedicated|full|whole) )*"
_COUNTS = (
    # "2 x A100", "two GPUs", "(4 GPUs)", "with 2 GPUs"; but not "PyTorch 2 GPU" or "1/2 GPU".
    rf"(?:^|[(,:+|] ?|\b(?:with|and|has|to|gets?) )~?(\d\d?) {_ADJECTIVES}(?:gpu|{MODEL})",
    rf"(?<![\w./])(\d\d?) ?x ?{_ADJECTIVES}(?:gpu|{MODEL})",
    rf"(?<![\w./])(\d\d?) {_ADJECTIVES}(?:{MODEL} )?gpus\b",
    rf"\b({'|'.join(_NUMBERS)}) {_ADJECTIVES}(?:gpu|{MODEL})",
    # "A100 x2", "GPUs: 2"; but not "T4 x 4 CPUs".
    rf"(?:\bgpus?|{MODEL}) ?x ?(\d\d?)(?= ?(?:$|[,)(]))",
    r"\bgpus: ?(\d\d?)(?= ?(?:$|[,)(]))",
)
_RANGE = re.compile(r"\b(\d+|one|two|four) ?(-|\u2013|to|or) ?(\d+|two|three|four|eight|more)\b")
_PART_OF_A_GPU = re.compile(
    r"\b(mig|slic\w+|shar\w+|fraction\w*|partition\w*|half|quarter|vgpu|mps|\dg\.\d+gb)\b"
    r"|\b1/\d|\b0\.\d+ ?x? ?(nvidia|tesla|gpu|[a-z]\d)"
)
# The text may be about the node, of which the user gets a part.
_NODE = re.compile(r"\b(nodes?|machines?|hosts?|instances?|vms?)\b")
# After a model's name, a size is the GPU's only if the model is made in that size.
_SIZES = {"a100": (40, 80), "v100": (16, 32)}
_VIDEO_MEMORY = re.compile(
    r"(?<![\w.])(\d+) ?gi?b (?:of )?(?:vram|hbm\w*|gddr\w*|(?:gpu|video) (?:memory|ram))\b(?!:)"
    r"|\b(?:vram|gpu (?:memory|ram)): ?(\d+) ?gi?b"
)


def of(holder: Mapping[str, object]) -> Promise:
    """Return what a profile or a choice promises. Its name wins over its description."""
    promise = _first_stated([_read(text) for text in _texts(holder)])
    return replace(promise, memory_gb=None) if _offers_a_part(holder) else promise


def combined(profile: Promise, choices: Sequence[Mapping[str, object]]) -> Promise:
    """Return what a variant promises. Its choices win over its profile."""
    if any(map(_offers_a_part, choices)):
        profile = replace(profile, memory_gb=None)
    return _first_stated([*map(of, choices), profile])


def _first_stated(promises: Sequence[Promise]) -> Promise:
    count = next((each.count for each in promises if each.count), None)
    models = next((each.models for each in promises if each.models), ())
    # The memory that is stated for one model says nothing of another.
    sized = (each for each in promises if each.memory_gb and each.models in ((), models))
    return replace(next(sized, Promise()), count=count, models=models)


def _offers_a_part(holder: Mapping[str, object]) -> bool:
    """Tell whether it offers a slice or a share, so that a size may be the whole GPU's."""
    text = f"{holder.get('display_name')} {names.description(holder)}"
    return bool(_PART_OF_A_GPU.search(text.lower()))


def _texts(holder: Mapping[str, object]) -> list[str]:
    """Return the plain statements in its name and its description."""
    name = str(holder.get("display_name") or "")
    return [*names.statements(name), *names.statements(names.description(holder))]


@lru_cache(maxsize=4096)
def _read(text: str) -> Promise:
    is_range = _RANGE.search(text)
    text = re.sub(r"[_-]", " ", text).replace("\u00d7", "x")
    models = models_in(text)
    found = {match[1] for pattern in _COUNTS for match in re.finditer(pattern, text)}
    counts = {_NUMBERS.get(word) or int(word) for word in found}
    is_unclear = len(counts) != 1 or is_range or _PART_OF_A_GPU.search(text) or _NODE.search(text)
    promise = Promise(None if is_unclear else counts.pop() or None, models)
    if len(models) > 1:
        return promise
    for model in models:
        for size in _SIZES.get(model, ()):
            after = rf"{model} (sxm\d? |pcie )?\(?{size} ?gi?b?\b(?! (ram|memory|cpu|system|disk))"
            if re.search(after, text) or re.search(rf"\b{size} ?gi?b {_ADJECTIVES}{model}", text):
                return replace(promise, memory_gb=size)
    if match := _VIDEO_MEMORY.search(text):
        return replace(promise, memory_gb=int(match[1] or match[2]), memory_is_total=True)
    return promise
