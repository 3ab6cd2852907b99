"""Reach a hub that is already running. Nothing here creates or changes anything."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from gpu_conformance.errors import ConformanceError, Finding
from gpu_conformance.evidence.kube import Pod
from gpu_conformance.evidence.pullers import Puller
from gpu_conformance.evidence.variant import Variant
from gpu_conformance.hubs import pullers, users
from gpu_conformance.hubs.api import HubApi, HubError
from gpu_conformance.hubs.running import accounts, offer
from gpu_conformance.hubs.running.connection import Connection
from gpu_conformance.hubs.users import Users
from gpu_conformance.kube.client import Kube
from gpu_conformance.kube.watch import NamespaceWatch
from gpu_conformance.lease import Lease, Leftover
from gpu_conformance.settings import Settings
from gpu_conformance.values.document import Values


@dataclass(frozen=True)
class Reached:
    """While there are `problems`, nothing may be spawned, and `api` may not answer."""

    description: str
    api: HubApi = field(repr=False)
    users: Users = field(repr=False)
    watch: NamespaceWatch | None = field(repr=False)
    """On the namespace where the users' pods land."""
    hub_watch: NamespaceWatch | None = field(repr=False)
    """On the hub's own namespace. Usually it is the same object."""
    hub_pod: Pod | None
    variants: Sequence[Variant]
    """All that the values offer."""
    chosen: Sequence[Variant]
    dynamic: bool
    """Whether the hub may offer profiles that `variants` lacks."""
    timeouts_known: bool
    """Whether the variants' traits tell when the hub gives up on a spawn."""
    failure_limit: int | None
    """How many failed spawns in a row exit the hub. 0 if none do, and None if it is unknown."""
    not_proven: list[str]
    problems: list[Finding]
    pullers: Sequence[Puller] | None = None
    """None if they are unknown."""


def reach(
    stack: ExitStack, settings: Settings, values: Values | None, lease: Lease, kube: Kube | None
) -> Reached:
    """Raises ConformanceError, with every finding so far, if there is no address or no token."""
    connection = Connection(stack, settings, kube)
    release, problems = connection.release, connection.problems
    if settings.hub_namespace and not release:
        raise connection.failure()
    offered = offer.read(settings, release, values, problems)
    not_proven = list(offered.not_proven)
    watch = hub_watch = connection.watch(settings.hub_namespace)
    if release:
        namespace, why_not = offer.user_namespace(offered, release)
        watch = connection.watch(namespace)
        not_proven += [f"what the users' pods show, and their deadline: {why_not}"] * bool(why_not)

    door = connection.door(values, hub_watch)
    api, wanted = connection.api(door), _wanted(settings)
    who: Users = users.TestUsers(api, wanted, lease)
    if whoami := connection.whoami(door, api):
        needs = accounts.needs(offered.chosen, settings.group)
        try:
            who = accounts.choose(api, whoami, wanted, needs, lease, problems)
        except HubError as error:
            problems.append(connection.problem(door, error))
    if not who.borrowed:
        problems += offered.deletion_risks

    where = f" in the namespace {release.namespace}" if release else ""
    way = f" at {door.address.url}" if door.address.source else ", through a tunnel"
    return Reached(
        f"the running hub{where}{way}" + (f", as the user {who.names[0]}" if who.borrowed else ""),
        api,
        who,
        watch,
        hub_watch,
        release.hub if release else None,
        offered.variants,
        offered.chosen,
        offered.dynamic,
        offered.timeouts_known,
        offered.failure_limit,
        [*not_proven, *door.address.not_proven],
        problems,
        pullers.live(kube, release.namespace, release.values) if kube and release else None,
    )


def leftovers(stack: ExitStack, settings: Settings, kube: Kube | None) -> list[Leftover]:
    """The test users of any run, live or not. A token that may make none has left none."""
    connection = Connection(stack, settings, kube)
    door = connection.door(None, None)
    api = connection.api(door)
    if not (whoami := connection.whoami(door, api)):
        raise connection.failure()
    names = accounts.coverable(whoami, wanted := _wanted(settings))
    if not (names or accounts.is_user(whoami)):
        connection.problems.append(accounts.no_scopes(whoami, wanted[0]))
        raise connection.failure()
    found = users.leftovers(api, names)
    values = connection.release.values if connection.release else None
    if found and values and (risks := offer.deletion_risks(values)):
        left = ", ".join(each.name for each in found)
        raise ConformanceError(f"not deleting {left}: {risks[0].evidence}", findings=risks)
    return found


def _wanted(settings: Settings) -> list[str]:
    return users.for_a_class(settings.test_user or users.DEFAULT_NAMES, settings.users)
