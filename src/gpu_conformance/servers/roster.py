"""Hand out the run's test users, one for each server, and take them back."""

from gpu_conformance.errors import ConformanceError, Finding, Inconclusive
from gpu_conformance.evidence.kube import Json
from gpu_conformance.hubs.base import Hub
from gpu_conformance.servers import tenancy


class Roster:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._free = list(hub.users)
        self._wished: set[str] = set()

    def take(self) -> str | None:
        """A user who has just been created. None if no name is free."""
        user = next((name for name in self._free if tenancy.take(self._hub, name)), None)
        if user:
            self._free.remove(user)
        return user

    def give_back(self, user: str) -> None:
        self._free.append(user)

    def wish(self, user: str, wish: Json | None) -> None:
        """Replace what the harness does to the user's server. None withdraws an earlier wish."""
        if (controls := self._hub.terms.controls) and (wish or user in self._wished):
            self._wished.add(user)
            controls.wish(user, wish or {})

    def shortage(self) -> ConformanceError:
        """Why `take` found no name."""
        if not self._free:
            return ConformanceError("earlier servers could not be removed, so no user is free")
        finding = Finding(
            "test-users-taken",
            f"a user, a pod or a home volume exists for each of {', '.join(self._free)}",
            "Wait for the run that has them, or remove a killed run's with `gpu-conformance "
            "clean`. --test-user gives other names.",
        )
        return Inconclusive("no name for a test user is free", findings=[finding])
