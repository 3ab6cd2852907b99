"""Run a team's Python in the test hub, less the statements that need what only production has.

One entry often sets both a login, from a module of the team's image, and the GPU profiles. So only
the statement that fails is skipped, along with those that use a name which it would have defined.
Any error that the test environment does not explain stops the hub, as it would in production.
"""

import ast
import builtins
import contextlib
import json
import re
import symtable
import traceback
from pathlib import Path
from typing import Any

from . import excuses, stand_ins
from .stand_ins import Need, TeamPython

STATE = "_gpu_conformance_python"
"""The name of the TeamPython, in the scope that all of a hub's configuration shares."""
# The kubelet copies this file into the pod's status, where the suite reads it.
TERMINATION_LOG = Path("/dev/termination-log")

_STOCK_CLASSES = {"spawner_class": "kubespawner.KubeSpawner", "proxy_class": "default"}
# The short names of the authenticators in z2jh's own image.
_UPSTREAM_LOGINS = re.compile(
    r"(local-)?(auth0|azuread|bitbucket|cilogon|generic-oauth|github|gitlab|globus|google"
    r"|mediawiki|okpy|openshift)|ldap(authenticator)?|native|tmp|first-?use|lti(11|13)?|null"
)
_PROVIDERS = "Auth0 AzureAd Bitbucket CILogon Generic GitHub GitLab Globus Google Okpy OpenShift"
_UPSTREAM_LOGIN_CLASSES = {
    *(f"oauthenticator.{name.lower()}.{name}OAuthenticator" for name in _PROVIDERS.split()),
    "ldapauthenticator.LDAPAuthenticator",
    "nativeauthenticator.NativeAuthenticator",
    "tmpauthenticator.TmpAuthenticator",
    "firstuseauthenticator.FirstUseAuthenticator",
}
_MUTATORS = ("add", "append", "extend", "insert", "setdefault", "update")
_TRAIT = re.compile(r"\bc\.\w+\.\w+")


def run(scope: dict[str, Any], production: dict[str, Any], setting: str, source: str) -> None:
    """Run `source` in `scope`. `production` has the first fields of TeamPython."""
    python = _state(scope, production)
    python.sources.add(setting)
    stand_ins.observe_values(scope)
    lines, causes, futures = [], set(), []
    try:
        for statement in ast.parse(source, setting).body:
            code = compile(ast.Module([*futures, statement], []), setting, "exec")
            if getattr(statement, "module", "") == "__future__":
                futures.append(statement)
            if needs := _run_statement(code, ast.unparse(statement), scope, python):
                lines.append(str(statement.lineno))
                causes |= needs
    except (Exception, SystemExit) as error:
        _report_crash(excuses.describe(error, python))
        raise
    if lines:
        where = f"{'lines' if lines[1:] else 'line'} {', '.join(lines)}"
        names = ", ".join(sorted(f"{need.kind} {need.subject}".strip() for need in causes))
        change = f"skipped what starts on {where}, for want of {names}"
        python.adaptations.append({"setting": setting, "change": change})


def finish(scope: dict[str, Any], production: dict[str, Any], login: object) -> None:
    """Check what only shows after all the entries. `login` is the values' authenticator_class."""
    from jupyterhub.app import JupyterHub

    python, c = _state(scope, production), scope["c"]
    for text, _ in python.skipped:
        _check_names(text, scope, python)
    for trait, usual in _STOCK_CLASSES.items():
        setting = f"c.JupyterHub.{trait}"
        if need := _missing_class(getattr(JupyterHub, trait), c.JupyterHub.get(trait), python):
            change = f"{usual}: the hub's image has no {c.JupyterHub[trait]}"
            python.adaptations.append({"setting": setting, "change": change})
            python.skipped.append((setting, {need}))
            python.needs.add(need)
            c.JupyterHub[trait] = usual
    in_python = c.JupyterHub.get("authenticator_class", "null")
    login = python.login = login if in_python == "null" else in_python
    if isinstance(login, str) and not _is_upstream_login(login):
        need = _missing_class(JupyterHub.authenticator_class, login, python)
        python.needs |= {need} if need else set()


def _state(scope: dict[str, Any], production: dict[str, Any]) -> TeamPython:
    return scope.setdefault(STATE, TeamPython(**production))


def _run_statement(code: Any, text: str, scope: dict[str, Any], python: TeamPython) -> set[Need]:
    """Return why the statement was skipped, or nothing if it ran."""
    defined, used, used_later = _names(text)
    python.used |= used | used_later
    # A hook that lacks a name would be accepted now, and fail every spawn.
    lacking = (used_later - defined - scope.keys()) & python.lost.keys()
    needs = set().union(*(python.lost[name] for name in lacking))
    if not needs:
        with stand_ins.watch(python) as reads:
            try:
                exec(code, scope)
            except (Exception, SystemExit) as error:
                needs = excuses.find(error, reads, python, _TRAIT.findall(text))
                if not needs:
                    raise
                traceback.print_exc()
        reads = reads.union(*(python.derived.get(name, ()) for name in used))
        python.derived |= dict.fromkeys(defined - {"c"}, reads)
    else:
        reads = set()
    for name in _changed_in_place(text) if reads or needs else ():
        python.derived[name] = {*python.derived.get(name, ()), *reads, *needs}
    if needs:
        is_star_import = text.startswith("from ") and text.endswith("import *")
        python.lost |= dict.fromkeys(["*"] if is_star_import else defined, needs)
        python.skipped.append((text, needs))
        python.needs |= needs
    return needs


def _changed_in_place(text: str) -> set[str]:
    """Return the settings and the containers that a statement assigns into, or adds to."""
    changed = set()
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            target = ast.unparse(node)
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _MUTATORS:
            target = ast.unparse(node.func)
        else:
            continue
        if found := _TRAIT.match(target) or re.match(r"(?!c\b)\w+", target):
            changed.add(found[0])
    return changed


def _check_names(text: str, scope: dict[str, Any], python: TeamPython) -> None:
    """A skipped statement cannot fail on a misspelt name, so each suspect one is a need."""
    defined, used, used_later = _names(text)
    for name in defined - python.used if text.startswith("from ") else ():
        python.needs.add(Need("name", name, "an import that could not run has it, for no use"))
    known = {*scope, *python.lost, *defined, *dir(builtins)}
    for name in (used | used_later) - known if "*" not in python.lost else ():
        python.needs.add(excuses.unknown_name(name))


def _names(text: str) -> tuple[set[str], set[str], set[str]]:
    """The global names that a statement defines, that it uses, and that its functions use."""
    table = symtable.symtable(text, "", "exec")
    symbols, inner, used_later = table.get_symbols(), table.get_children(), set()
    for child in inner:
        inner += child.get_children()
        used_later |= {symbol.get_name() for symbol in child.get_symbols() if symbol.is_global()}
    defined = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    return defined, {s.get_name() for s in symbols if s.is_referenced()}, used_later


def _is_upstream_login(name: str) -> bool:
    return bool(_UPSTREAM_LOGINS.fullmatch(name.lower())) or name in _UPSTREAM_LOGIN_CLASSES


def _missing_class(trait: Any, name: object, python: TeamPython) -> Need | None:
    """The hub imports a class that is given by name only after the configuration has run."""
    from traitlets import import_item

    if not isinstance(name, str) or name.lower() in trait.load_entry_points():
        return None
    try:
        import_item(name)
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and excuses.missing_module(name, python):
            return Need("class", name, "the test hub's image cannot import it")
        setting = f"hub.config.JupyterHub.{trait.name}"
        _report_crash({"setting": setting, "line": 0, "error": f"ImportError: {error}"})
        raise
    return None


def _report_crash(error: dict[str, object] | None) -> None:
    if error and TERMINATION_LOG.exists():
        with contextlib.suppress(OSError):  # It must not hide the error.
            TERMINATION_LOG.write_text(json.dumps({**error, "error": str(error["error"])[:500]}))
