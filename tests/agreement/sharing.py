"""Predict, with no cluster, whether a mutant can share a hub without affecting its neighbours.

The prediction only arranges mutants into hubs. It decides neither the truth nor the gate's answer.
"""

import warnings
from types import SimpleNamespace
from typing import Any

import yaml
from kubespawner import KubeSpawner
from traitlets.config import Config

from tests.agreement.mutants import Mutant, combine, ids_in, unmutated

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_BEFORE = "lab998"
_AFTER = "lab999"


def parse(text: str) -> Any:
    """Return the values, or None if they are not YAML."""
    try:
        return yaml.load(text, _LOADER)
    except yaml.YAMLError:
        return None


def can_share(mutant: Mutant) -> bool:
    """Whether the hub still starts and shows its form, and only this mutant's profile differs."""
    config = mutant.config
    for own, original in zip(mutant.sections, config.sections, strict=True):
        if own != original and not own.is_repeated:
            return False
    before = unmutated(config, _BEFORE)
    after = unmutated(config, _AFTER)
    expected = _all_but(mutant.id, combine([before, after]).text)
    # Its first line follows a neighbour's in a shared hub, and a common line in its own hub.
    arrangements = ([before, mutant, after], [mutant, before, after], [before, after, mutant])
    try:
        return all(_all_but(mutant.id, combine(each).text) == expected for each in arrangements)
    except Exception:  # Whatever the mutated YAML or Python raises would stop the hub or its form.
        return False


def _all_but(id: str, text: str) -> tuple[Any, list[Any]]:
    """Return the values without profiles and Python, and the profiles of everyone but `id`."""
    values = parse(text)
    profiles = values["singleuser"].pop("profileList", [])
    settings = Config()
    names = {"c": settings}
    for _, code in sorted(values.get("hub", {}).get("extraConfig", {}).items()):
        with warnings.catch_warnings(action="ignore"):
            exec(code, names)
    if "hub" in values:
        values["hub"]["extraConfig"] = sorted(values["hub"]["extraConfig"])
    if "profile_list" in settings.KubeSpawner:
        profiles = settings.KubeSpawner.profile_list(SimpleNamespace(user=SimpleNamespace(name="")))
    profiles = _FormRenderer().check(profiles)
    others = [each for each in profiles if ids_in(each["slug"]) != {id}]
    return values, [_without_functions(each) for each in others]


class _FormRenderer:
    """KubeSpawner's own code for the form, without the cluster that a whole spawner needs."""

    additional_profile_form_template_paths = ()
    profile_form_template = ""
    user_options = None
    _get_initialized_profile_list = KubeSpawner._get_initialized_profile_list

    def check(self, profiles: list[Any]) -> list[Any]:
        """Return the profiles with their slugs. Raises what KubeSpawner would for the form."""
        KubeSpawner._render_options_form(self, profiles)
        return self._get_initialized_profile_list(profiles)


def _without_functions(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_functions(each) for key, each in value.items()}
    return "function" if callable(value) else value
