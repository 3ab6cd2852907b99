"""Notice when a team's Python reads something that the test hub has only a stand-in for.

An error in that Python is excused only if it follows such a read: see excuses.py.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

STUB = "gpu-conformance-stub"
# A read still counts as the team's own when it goes through these modules.
_PLUMBING = ("os", "collections.abc", "pathlib", "codecs", __name__)


class Need(NamedTuple):
    """Something that production must have, and what the test hub did without it."""

    kind: str
    subject: str
    change: str
    key: str = ""


@dataclass
class TeamPython:
    """What the test hub knows of the team's Python, and of the hub that it was written for."""

    adds_code: bool = True
    """Whether production's hub may have modules and files that z2jh's image lacks."""
    has_more_values: bool = True
    """Whether production has values that this run was not given, such as a wrapper chart's."""
    variables: list[str] | None = None
    """The variables that the values set for the hub. None if production may have any others."""
    sources: set[str] = field(default_factory=set)
    """The settings that hold the Python. They are the file names of its frames."""
    lost: dict[str, set[Need]] = field(default_factory=dict)
    """The global names that skipped statements would have defined."""
    derived: dict[str, set[Need]] = field(default_factory=dict)
    """The global names and the settings whose values come from a stand-in."""
    used: set[str] = field(default_factory=set)
    """The global names that any statement uses."""
    skipped: list[tuple[str, set[Need]]] = field(default_factory=list)
    """The text of each skipped statement, and why it was skipped."""
    needs: set[Need] = field(default_factory=set)
    adaptations: list[dict[str, str]] = field(default_factory=list)
    login: object = None
    """Production's authenticator, as a class or by name."""


_watching: ContextVar[tuple[TeamPython, set[Need]] | None] = ContextVar("watching", default=None)


@contextmanager
def watch(python: TeamPython) -> Iterator[set[Need]]:
    """Collect the stand-ins that the team's Python reads within the block."""
    _observe_variables_and_files()
    reads: set[Need] = set()
    token = _watching.set((python, reads))
    try:
        yield reads
    finally:
        _watching.reset(token)


def note(need: Need) -> None:
    if watching := _watching.get():
        watching[1].add(need)


def observe_values(scope: dict[str, Any]) -> None:
    """Wrap the functions with which z2jh's Python reads the chart's values and secrets."""
    if not (z2jh := sys.modules.get("z2jh")):
        return
    for name in ("get_config", "get_secret_value"):
        read = getattr(z2jh, name, None)
        if read and not hasattr(read, "is_observed"):
            setattr(z2jh, name, _observed_value(read))
            if scope.get(name) is read:
                scope[name] = getattr(z2jh, name)


def _observed_value(read: Callable[..., Any]) -> Callable[..., Any]:
    def observed(key: str, *default: Any, **options: Any) -> Any:
        value = None
        try:
            value = read(key, *default, **options)
            return value
        finally:
            watching = _watching.get()
            if value == STUB or (not value and watching and watching[0].has_more_values):
                note(Need("value", key, "the test hub has no such value, or only a stub"))

    observed.is_observed = True
    return observed


@functools.cache
def _observe_variables_and_files() -> None:
    environ = type(os.environ)
    get_variable = environ.__getitem__

    def observed(self: Any, name: str) -> str:
        value = None
        try:
            value = get_variable(self, name)
            return value
        finally:
            if value in (None, STUB) and (watching := _watching.get()):
                _note_variable(watching[0], name, is_stub=value == STUB)

    environ.__getitem__ = observed
    sys.addaudithook(_note_empty_file)


def _note_variable(python: TeamPython, name: str, is_stub: bool) -> None:
    *plumbing, caller = _frames_up_to_caller()
    # With a default of its own, the code does the same in production if the variable is unset.
    has_default = any(frame.f_locals.get("default") for frame in plumbing)
    may_be_set = python.variables is None or name in python.variables
    if caller.f_code.co_filename in python.sources and (
        is_stub or (may_be_set and not has_default)
    ):
        note(Need("variable", name, "the test hub has no such variable, or only a stub"))


def _note_empty_file(event: str, arguments: tuple[Any, ...]) -> None:
    """The stub of a mounted Secret or ConfigMap has empty files."""
    if event != "open" or not (watching := _watching.get()):
        return
    python, path = watching[0], arguments[0]
    is_teams = _frames_up_to_caller()[-1].f_code.co_filename in python.sources
    is_file = isinstance(path, str | os.PathLike) and os.path.isfile(path)
    if is_teams and python.adds_code and is_file and os.path.getsize(path) <= 1:
        note(Need("file", os.fspath(path), "an empty file stood in for it"))


def _frames_up_to_caller() -> list[FrameType]:
    frames = [sys._getframe()]
    while frames[-1].f_back and frames[-1].f_globals.get("__name__", "").startswith(_PLUMBING):
        frames.append(frames[-1].f_back)
    return frames


class AuthState(dict):
    """A test user's auth_state. Where it has no real value, production's login may give one."""

    def __init__(self, content: dict[str, Any], path: str = "") -> None:
        super().__init__()
        self._path = path
        for key, value in content.items():
            self[key] = AuthState(value, f"{path}{key}.") if isinstance(value, dict) else value

    def __getitem__(self, key: str) -> Any:
        if super().get(key) in (None, STUB, []):
            self._note(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        if super().get(key, default or None) in (None, STUB, []):
            self._note(key)
        return super().get(key, default)

    def _note(self, key: str) -> None:
        note(
            Need(
                "auth_state", f"{self._path}{key}", "the test users' login has no real value for it"
            )
        )
