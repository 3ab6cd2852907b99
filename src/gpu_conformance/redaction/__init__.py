"""Keep secrets out of every output: learn them where they enter, and hide them where text leaves.

>>> text("postgresql://hub:s3cr3t@db/hub")
'postgresql://hub:(hidden)@db/hub'
"""

import copy
import functools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, TypeVar, cast

from gpu_conformance.redaction import names, patterns, sources
from gpu_conformance.redaction.known import Known, Span
from gpu_conformance.redaction.names import HIDDEN

__all__ = ["HIDDEN", "data", "forget", "learn", "learn_from", "pieces", "text"]

_T = TypeVar("_T")
_COLOUR = re.compile(r"(\x1b\[[0-9;]*m)")
# Fields of our dataclasses that results are matched by.
_IDS = frozenset(("id", "requirement", "variant", "profile", "run_id"))

_known = Known()


def learn(secret: str) -> None:
    """Hide it from now on, unless it is so ordinary that messages would hold it by chance."""
    if not names.is_ordinary(secret := secret.strip()):
        _known.add(secret)


def learn_from(data: object) -> None:
    """Learn what is secret in values, Kubernetes objects, variables or the text of a config."""
    for secret in sources.secrets(data):
        learn(secret)


def forget() -> None:
    """Start afresh, as between tests."""
    global _known
    _known = Known()
    _learn_environment.cache_clear()


def text(value: str) -> str:
    return pieces([value])[0]


def pieces(parts: Sequence[str]) -> list[str]:
    """Hide the secrets of a text that comes in parts, also those that span several."""
    split = [_COLOUR.split(part) for part in parts]
    shown = iter(_pieces([piece for each in split for piece in each[::2]]))
    for each in split:
        each[::2] = [next(shown) for _ in each[::2]]
    return ["".join(each) for each in split]


def _pieces(parts: Sequence[str]) -> list[str]:
    whole = "".join(parts)
    spans, shown, at = _spans(whole)[::-1], [], 0
    for part in parts:
        kept, limit = [], at + len(part)
        while spans and spans[-1][0] < limit:
            start, end = spans[-1]
            if start >= at:
                kept += [whole[at:start], HIDDEN]
            at = min(end, limit)
            if end > limit:
                break
            spans.pop()
        shown.append("".join([*kept, whole[at:limit]]))
        at = limit
    return shown


def data(value: _T) -> _T:
    """A copy with every text in it passed through `text`. Enums and ids stay whole."""
    return cast(_T, _data(value))


@functools.cache
def _learn_environment() -> None:
    learn_from(dict(os.environ))


def _spans(whole: str) -> list[Span]:
    _learn_environment()
    merged: list[Span] = []
    for start, end in sorted([*_known.spans(whole), *patterns.spans(whole)]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _data(value: Any) -> Any:
    if isinstance(value, Enum | type):
        return value
    if isinstance(value, str):
        return text(value)
    if isinstance(value, Mapping):
        return _mapping(value)
    if isinstance(value, list | tuple | set | frozenset):
        if all(type(item) is str for item in value):  # Such as the lines of a log.
            items = pieces([part for line in value for part in (line, "\n")])[::2]
        else:
            items = [_data(item) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    if isinstance(value, BaseException):
        error = type(value).__new__(type(value))
        error.args = _data(value.args)
        vars(error).update(_data(vars(value)))
        return error
    if is_dataclass(value):
        twin = copy.copy(value)
        for field in fields(value):
            held = getattr(value, field.name, None)
            if not (field.name in _IDS and isinstance(held, str)):
                object.__setattr__(twin, field.name, _data(held))
        return twin
    return value


def _mapping(item: Mapping[Any, Any]) -> Any:
    shown = {}
    for key, child in item.items():
        name = item.get("name") if key == "value" else key
        is_secret = isinstance(name, str) and isinstance(child, str) and names.holds(name, child)
        shown[_data(key)] = HIDDEN if is_secret and child else _data(child)
    return shown
