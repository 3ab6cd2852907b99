"""Replace the hub's login with one that admits only the run's test users.

It gives them an auth_state like OAuthenticator's, so that the team's hooks run to their end.
"""

import contextlib
import secrets
from typing import Any

from . import hooks, stand_ins
from .stand_ins import STUB

_OFF = ("auto_login", "auto_login_oauth2_authorize", "manage_groups", "manage_roles")
_PROVIDERS = "Auth0 AzureAd Bitbucket CILogon Generic GitHub GitLab Globus Google MW Okpy OpenShift"
_OTHER_LOGINS = "Dummy FirstUse LDAP LTI LTI11 LTI13 Native PAM SharedPassword Tmp Local"
# The authenticators in z2jh's own image, with their base classes last.
_UPSTREAM_CLASSES = (
    *(f"{name}OAuthenticator" for name in _PROVIDERS.split()),
    *(f"{name}Authenticator" for name in _OTHER_LOGINS.split()),
    "OAuthenticator",
    "Authenticator",
)


def install(c: Any, run: dict[str, Any]) -> None:
    from jupyterhub.user import User

    if "c.JupyterHub.authenticator_class" in run["kept"]:
        return
    if c.JupyterHub.get("authenticator_class", "null") != "null":
        change = "a login for the test users alone"
        run["adaptations"].append({"setting": "c.JupyterHub.authenticator_class", "change": change})
    # A class whose definition was skipped may be the authenticator.
    names = [*run["python"].lost, *_class_names(run["python"].login)]
    sections = [c[name] for name in names if name[:1].isupper() and name in c]
    # Without this setting production has no auth_state either, and a hook that needs one fails.
    has_state = any(section.get("enable_auth_state") for section in sections)
    has_state = has_state or (run["wrapped"] and run["python"].has_more_values)
    post_auth_hook = next(filter(None, (each.get("post_auth_hook") for each in sections)), None)

    login = _test_login(c.JupyterHub.get("authenticator_class"), post_auth_hook, run)
    c.JupyterHub.authenticator_class = login
    c[login.__name__].update(dict.fromkeys(set(_OFF) & set(login.class_trait_names()), False))
    c[login.__name__].enable_auth_state = has_state
    # Production blocks the test users' names. After an upgrade, the hub would stop their servers.
    c[login.__name__].blocked_users = set()
    if has_state and not c.CryptKeeper.get("keys"):
        c.CryptKeeper["keys"] = [run["token"]]

    get_auth_state = User.get_auth_state

    async def observed_auth_state(user: Any) -> Any:
        state = await get_auth_state(user)
        return stand_ins.AuthState(state) if isinstance(state, dict) else state

    User.get_auth_state = observed_auth_state


def _class_names(login: Any) -> list[str]:
    """Return the sections that may configure production's authenticator. Others are ignored."""
    from jupyterhub.app import JupyterHub
    from traitlets import import_item

    if isinstance(login, str):
        entry = JupyterHub.authenticator_class.load_entry_points().get(login.lower())
        with contextlib.suppress(ImportError):
            login = entry.load() if entry else import_item(login)
    if isinstance(login, type):
        return [each.__name__ for each in login.__mro__]
    return [str(login).rpartition(".")[2], *_UPSTREAM_CLASSES]


def auth_state(name: str, groups: list[str]) -> dict[str, Any]:
    """The default persona's: the tokens, and the claims that most providers give."""
    user = {
        **dict.fromkeys(("sub", "name", "login", "username", "preferred_username"), name),
        "id": 1000,
        "email": f"{name}@example.invalid",
        "groups": groups,
    }
    tokens = dict.fromkeys(("access_token", "refresh_token", "id_token"), STUB)
    return {
        **tokens,
        "scope": ["openid", "profile", "email"],
        "token_response": {**tokens, "token_type": "Bearer"},
        **dict.fromkeys(("oauth_user", "github_user", "gitlab_user", "google_user"), user),
    }


def _test_login(teams_class: Any, post_auth_hook: Any, run: dict[str, Any]) -> type:
    from jupyterhub.auth import Authenticator

    # Teams subclass their authenticator in order to pass the auth_state on to the spawner.
    method = getattr(teams_class, "pre_spawn_start", None)
    source = getattr(getattr(method, "__code__", None), "co_filename", None)
    has_own_start = source in run["python"].sources

    class GpuConformanceLogin(Authenticator):
        is_test_login = True

        async def get_authenticated_user(self, handler: Any, data: Any) -> Any:
            """The team's lists and patterns of names do not apply to the test users."""
            name, password = ((data or {}).get(key, "") for key in ("username", "password"))
            is_right = secrets.compare_digest(password.encode(), run["token"].encode())
            if not (is_right and name in run["users"]):
                return None
            run["notes"].pop(name, None)
            state = stand_ins.AuthState(auth_state(name, list(run["groups"])))
            model = {"name": name, "admin": False, "auth_state": state, "user_info": None}
            if post_auth_hook:
                with hooks.noting_errors(name, run), hooks.forgiving("post_auth_hook", name, run):
                    return await hooks.awaited(post_auth_hook(self, handler, model))
            return model

        def validate_username(self, username: str) -> bool:
            return True

        def normalize_username(self, username: str) -> str:
            return username.lower()

        async def pre_spawn_start(self, user: Any, spawner: Any) -> None:
            if has_own_start:
                with hooks.forgiving(f"{teams_class.__name__}.pre_spawn_start", user.name, run):
                    theirs = teams_class(parent=self.parent)
                    await hooks.awaited(theirs.pre_spawn_start(user, spawner))

    return GpuConformanceLogin
