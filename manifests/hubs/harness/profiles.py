"""Tell the suite which profiles the hub really has, and hear of its nodes and its wishes."""

import json
import re

from jupyterhub import apihandlers
from jupyterhub.scopes import needs_scope
from jupyterhub.utils import maybe_future
from kubespawner import KubeSpawner

from . import hooks

_ABOUT_SPAWNS = re.compile(r"[sS]pawner|profile|\bc\)")


def install(c, run):
    class Catalogue(apihandlers.APIHandler):
        @needs_scope("read:servers")
        async def get(self, user_name):
            try:
                with hooks.noting_errors(user_name, run):
                    answer = await _catalogue(self.find_user(user_name), run)
            except Exception as error:
                self.log.exception("Cannot list the profiles")
                answer = {"error": f"listing its profiles raised {type(error).__name__}: {error}"}
            self.write(json.dumps(answer, default=_plain))

        @needs_scope("servers")
        def put(self, user_name):
            told = self.get_json_body()
            if "present" in told:
                run["present"] = set(map(tuple, told["present"]))
            if "fitted_to" in told:
                run["fitted_to"] = told["fitted_to"]

    class Notes(apihandlers.APIHandler):
        @needs_scope("read:servers")
        def get(self, user_name):
            self.write(json.dumps(hooks.notes_of(user_name, run)))

    class Wish(apihandlers.APIHandler):
        @needs_scope("servers")
        def put(self, user_name):
            run["wishes"][user_name] = self.get_json_body()

    apihandlers.default_handlers.append((r"/api/gpu-conformance/([^/]+)/wish", Wish))
    apihandlers.default_handlers.append((r"/api/gpu-conformance/([^/]+)/notes", Notes))
    apihandlers.default_handlers.append((r"/api/gpu-conformance/([^/]+)", Catalogue))


async def _catalogue(user, run):
    spawner, python = user.spawner, run["python"]
    if not isinstance(spawner, KubeSpawner):
        return {"error": f"its spawner is {type(spawner).__name__}, not KubeSpawner"}
    await spawner.run_auth_state_hook(await user.get_auth_state())
    if getattr(spawner, "group_overrides", None):
        await spawner.apply_group_overrides()
    profiles = spawner.profile_list
    if per_user := callable(profiles):
        profiles = await maybe_future(profiles(spawner))
    if isinstance(profiles, dict):
        profiles = [profiles[key] for key in sorted(profiles)]
    own_start = type(spawner).start is not KubeSpawner.start
    has_hook = bool(spawner.pre_spawn_hook or spawner.modify_pod_hook)
    return {
        "base": {trait: getattr(spawner, trait, None) for trait in run["traits"]},
        "profiles": _evaluated(profiles or [], spawner, run["traits"]),
        "adaptations": run["adaptations"],
        "skipped": python.adaptations,
        "needs": sorted(python.needs),
        "skipped_spawn_code": any(_ABOUT_SPAWNS.search(text) for text, _ in python.skipped),
        "culls_after": run["culls_after"],
        "other_culler": run["other_culler"],
        "per_user": per_user,
        "own_form": type(spawner).__name__ != "KubeSpawner" or "options_form" in _set(spawner),
        "hooks": own_start or has_hook or "options_from_form" in _set(spawner),
    }


def _set(spawner):
    return {*spawner.config.Spawner, *spawner.config.KubeSpawner}


def _evaluated(value, spawner, traits):
    """A copy with no callables. Only those for `traits`, which the suite reads, are called."""
    if isinstance(value, list):
        return [_evaluated(item, spawner, traits) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: _evaluated(child, spawner, traits) for key, child in value.items()}
    if isinstance(overrides := value.get("kubespawner_override"), dict):
        copy["kubespawner_override"] = {
            trait: setting(spawner) if callable(setting) and trait in traits else setting
            for trait, setting in overrides.items()
        }
    return copy


def _plain(value):
    """A Kubernetes client's model as the API's JSON, and anything else as text."""
    if not hasattr(value, "attribute_map"):
        return str(value)
    fields = {key: getattr(value, name) for name, key in value.attribute_map.items()}
    return {key: field for key, field in fields.items() if field is not None}
