"""Watch the team's Python while it serves a test user.

A hook that fails for a reason of the test environment is cut short, and the spawn goes on. Any
other error takes its course, as in production. Both are noted for the suite, under the user's name.
"""

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from . import excuses, stand_ins

_HOOKS = ("auth_state_hook", "pre_spawn_hook", "modify_pod_hook", "after_pod_created_hook")


def install(c: Any, run: dict[str, Any]) -> None:
    from jupyterhub.spawner import Spawner
    from jupyterhub.user import User

    for section in [name for name in c if name.endswith("Spawner")]:
        for trait in _HOOKS:
            if callable(hook := c[section].get(trait)):
                c[section][trait] = _spawner_hook(hook, f"c.{section}.{trait}", run)
        if callable(chooser := c[section].get("profile_list")):
            c[section].profile_list = _or_all_profiles(chooser, f"c.{section}.profile_list", run)

    User.spawn = _noting_errors(User.spawn, lambda user: user.name, run)
    for method in ("get_options_form", "run_options_from_form"):
        noted = _noting_errors(getattr(Spawner, method), lambda spawner: spawner.user.name, run)
        setattr(Spawner, method, noted)


def notes_of(user: str, run: dict[str, Any]) -> dict[str, Any]:
    """What has happened to the team's Python since this user last logged in."""
    return run["notes"].setdefault(user, {"needs": [], "cut_short": [], "error": None})


@contextmanager
def forgiving(setting: str, user: str, run: dict[str, Any]) -> Iterator[None]:
    """Swallow an error that comes from the test environment, and note what was lacking."""
    with stand_ins.watch(run["python"]) as reads:
        try:
            yield
        except Exception as error:
            if not (needs := excuses.find(error, reads, run["python"])):
                raise
            notes_of(user, run)["needs"] += sorted(needs)
            notes_of(user, run)["cut_short"].append(setting)


@contextmanager
def noting_errors(user: str, run: dict[str, Any]) -> Iterator[None]:
    """Note the first error that the team's Python raises, and let it pass."""
    with stand_ins.watch(run["python"]) as reads:
        try:
            yield
        except Exception as error:
            notes = notes_of(user, run)
            if not notes["error"] and (found := excuses.describe(error, run["python"])):
                needs = excuses.find(error, reads, run["python"])
                notes["error"] = {**found, "is_excused": bool(needs)}
                notes["needs"] += sorted(needs)
            raise


async def awaited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


def _spawner_hook(hook: Callable[..., Any], setting: str, run: dict[str, Any]) -> Any:
    async def call(spawner: Any, *arguments: Any) -> Any:
        with forgiving(setting, spawner.user.name, run):
            return await awaited(hook(spawner, *arguments))
        return arguments[0] if arguments else None  # modify_pod_hook has to return the pod.

    return call


def _or_all_profiles(chooser: Callable[..., Any], setting: str, run: dict[str, Any]) -> Any:
    """A filter that cannot run here lets every profile in the values through."""
    try:
        from z2jh import get_config
    except ImportError:
        written = []
    else:
        written = get_config("singleuser.profileList") or []

    async def profile_list(spawner: Any) -> Any:
        with forgiving(setting, spawner.user.name, run):
            return await awaited(chooser(spawner))
        return json.loads(json.dumps(written))

    return profile_list


def _noting_errors(method: Any, user_of: Callable[[Any], str], run: dict[str, Any]) -> Any:
    @functools.wraps(method)
    async def call(self: Any, *arguments: Any, **options: Any) -> Any:
        with noting_errors(user_of(self), run):
            return await awaited(method(self, *arguments, **options))

    return call
