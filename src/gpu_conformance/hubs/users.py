"""The users that a run spawns as. Deleting a user deletes their home volume."""

import contextlib
import functools
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from gpu_conformance import progress
from gpu_conformance.errors import ConformanceError, Finding
from gpu_conformance.evidence.kube import Json
from gpu_conformance.hubs.api import HubApi, HubError, MaybeCreated, release
from gpu_conformance.lease import PREFIX, Lease, Leftover

# Fixed, because a token's filters have no wildcards.
DEFAULT_NAMES = tuple(f"{PREFIX}{number}" for number in range(1, 5))

_TO_SPAWN = ("servers", "access:servers")
# Most versions match a service's filter for a user's tokens as if that user were a service.
_TO_OWN = ("admin:users!user={0}", "tokens!user={0}", "tokens!service={0}")
_REMOVAL_SECONDS = 180
_POLL_SECONDS = 1.0


def for_a_class(names: Sequence[str], users: int | None) -> list[str]:
    """`names`, and after them numbered ones until there are `users`."""
    numbered = (f"{PREFIX}{number}" for number in range(1, (users or 0) + 1))
    return list(dict.fromkeys([*names, *numbered]))[: max(len(set(names)), users or 0)]


class Users(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    @property
    def borrowed(self) -> bool:
        """Whether they are real users, whose volumes must stay."""

    def create(self, name: str) -> bool:
        """False: the name is someone else's, and nothing of theirs was changed."""

    def delete(self, name: str) -> bool:
        """Stop the server and give the name back. False: try again."""


class NotOurs(ConformanceError):
    """The user is not the one that the run created, and was left alone."""

    def __init__(self, name: str) -> None:
        super().__init__(f"the hub's user {name} is not this run's, so it was left alone")


class UserBusy(ConformanceError):
    """The borrowed user has a server of their own."""

    ends_run = True


class TestUsers:
    """Users that exist for one server each. With a lease they bear it, for `leftovers`."""

    __test__ = False
    borrowed = False

    def __init__(self, api: HubApi, names: Sequence[str], lease: Lease | None) -> None:
        self.names = tuple(names)
        self._api, self._lease = api, lease
        self._created: dict[str, str] = {}  # When each was, by the hub's clock.

    def create(self, name: str) -> bool:
        if name not in self.names:
            raise NotOurs(name)
        try:
            created = self._created[name] = self._api.add_user(name)["created"]
        except HubError as error:
            if isinstance(error, MaybeCreated):
                progress.say(f"Leaving a user alone: {error}. If no run uses it, delete it.")
            if error.status == 409:
                return False
            raise
        try:
            if self._lease:
                note = " ".join(f"{key}={value}" for key, value in self._lease.labels.items())
                self._api.add_note(name, note, lambda model: model["created"] == created)
            self._api.join_groups(name)
        except ConformanceError:
            with contextlib.suppress(ConformanceError):
                self._api.delete_user(name, lambda model: model["created"] == created)
            raise
        return True

    def delete(self, name: str) -> bool:
        """Raises NotOurs for a user that this did not create, whatever their name."""
        return _delete(self._api, name, self._is_ours)

    def _is_ours(self, model: Json) -> bool:
        if model["name"] not in self._created:
            return False
        # The mark comes first, since MySQL rounds the time. A hub may make tokens expire, though.
        if self._lease and (marks := _marks(self._api, model["name"])):
            return marks == {self._lease}
        return bool(model["created"] == self._created[model["name"]])


class OwnUser:
    """One existing user, who is kept. The hub remembers the last options that they spawned with."""

    borrowed = True

    def __init__(self, api: HubApi, name: str) -> None:
        self.names = (name,)
        self._api = api

    def create(self, name: str) -> bool:
        if name not in self.names:
            raise NotOurs(name)
        if server := self._api.server(name):
            state = {"spawn": "starting", "stop": "stopping"}.get(server["pending"], "running")
            evidence = f"the server of {name} is {state}, and the suite leaves it alone"
            fix = "Stop that server, or give the token of another user."
            raise UserBusy(evidence, findings=[Finding("test-user-busy", evidence, fix)])
        return True

    def delete(self, name: str) -> bool:
        """Stops only a server that the run started."""
        if name in self.names and self._api.own_server(name):
            self._api.stop_server(name)
            return self._api.own_server(name) is None
        return True


def leftovers(api: HubApi, names: Sequence[str]) -> list[Leftover]:
    """The users among `names` that bear one run's mark, whether or not it has expired."""
    found = []
    for name in names:
        if len(marks := _marks(api, name)) == 1:
            lease = marks.pop()
            remove = functools.partial(_remove, api, name, lease)
            found.append(Leftover("hub user", name, lease, remove))
    return found


def scopes(names: Sequence[str], groups: Sequence[str], *, borrowed: bool = False) -> list[str]:
    """The smallest role that works on every version. A borrowed user joins no group."""
    to_spawn = [f"{scope}!user={{0}}" for scope in _TO_SPAWN]
    each = to_spawn if borrowed else [*_TO_OWN, *to_spawn]
    own = [scope.format(name) for name in names for scope in each]
    return own + [f"groups!group={group}" for group in groups if not borrowed]


def missing_scopes(
    whoami: Json, names: Sequence[str], groups: Sequence[str], *, borrowed: bool = False
) -> list[str]:
    """Those of `scopes` that the token lacks."""
    held = set(whoami.get("scopes", ()))

    def is_held(wanted: str) -> bool:
        scope, _, only = wanted.partition("!")
        if only.startswith("service=") and not _filters_as_service(whoami):
            return True
        forms = {wanted, scope}
        if scope in _TO_SPAWN:
            forms.add(f"{scope}!server={only.removeprefix('user=')}/")
        return bool(forms & held)

    return [wanted for wanted in scopes(names, groups, borrowed=borrowed) if not is_held(wanted)]


def _filters_as_service(whoami: Json) -> bool:
    if whoami.get("kind") != "service" or "hub_version" not in whoami:
        return False
    version = release(whoami["hub_version"])
    return version < (5, 5, 3) or (6,) <= version < (6, 1)


def _marks(api: HubApi, name: str) -> set[Lease]:
    labels = (dict(word.partition("=")[::2] for word in note.split()) for note in api.notes(name))
    return {lease for each in labels if (lease := Lease.of_labels(each))}


def _delete(api: HubApi, name: str, is_ours: Callable[[Json], bool]) -> bool:
    if (model := api.user(name)) is None:
        return True
    if not is_ours(model):
        raise NotOurs(name)
    if api.server(name):
        api.stop_server(name)
        # The hub would delete a user whose spawn is pending, and lose track of the pod.
        if api.server(name):
            return False
    return api.delete_user(name, is_ours)


def _remove(api: HubApi, name: str, lease: Lease) -> None:
    deadline = time.monotonic() + _REMOVAL_SECONDS
    while not _delete(api, name, lambda model: _marks(api, name) == {lease}):
        if time.monotonic() > deadline:
            raise ConformanceError(f"the server of {name} did not stop in {_REMOVAL_SECONDS} s")
        time.sleep(_POLL_SECONDS)
