"""Find what runs have created, live or not, wherever the settings say to look."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from gpu_conformance import progress
from gpu_conformance.cache import Cache
from gpu_conformance.clusters import real
from gpu_conformance.clusters.kind import kept
from gpu_conformance.errors import ConformanceError, UsageError
from gpu_conformance.hubs import running
from gpu_conformance.kube.client import Kube
from gpu_conformance.lease import Leftover
from gpu_conformance.leftovers.cluster import ClusterSearch
from gpu_conformance.settings import Settings

T = TypeVar("T")


@dataclass
class Found:
    leftovers: list[Leftover] = field(default_factory=list)
    """The costliest first."""
    errors: list[ConformanceError] = field(default_factory=list)
    """Why some places could not be searched."""

    def attempt(self, action: Callable[[], T]) -> T | None:
        try:
            return action()
        except UsageError:
            raise
        except ConformanceError as error:
            if str(error) not in map(str, self.errors):
                self.errors.append(error)
            return None

    def add(self, search: Callable[[], Iterable[Leftover]]) -> None:
        self.attempt(lambda: self.leftovers.extend(search()))


def find(stack: ExitStack, settings: Settings) -> Found:
    """Only reads. A place that cannot be searched does not hide the others."""
    if not settings.cluster and (settings.hub_namespace or not settings.hub_url):
        raise UsageError("clean needs --cluster gke, context:NAME or kind, or else --hub-url alone")
    found = Found()
    kube = _connect(stack, settings, found)
    cluster = ClusterSearch(kube, settings.hub_namespace) if kube else None
    if cluster:
        found.add(cluster.namespaces)
    # The hub stops a server in good order, so its users come before their pods.
    is_cut_off = settings.hub_namespace and (not cluster or cluster.lost)
    if (settings.hub_namespace or settings.hub_url) and not is_cut_off:
        found.add(partial(running.leftovers, stack, settings, kube))
    if cluster:
        for search in (cluster.pods, cluster.claims, cluster.volumes, cluster.cluster_objects):
            found.add(search)
    return found


def _connect(stack: ExitStack, settings: Settings, found: Found) -> Kube | None:
    """Adds a GKE cluster's node pools, which take no Kubernetes API to find or to delete."""
    if settings.cluster == "kind":
        return _kept_kind(settings.cluster_name)
    if settings.cluster != "gke":
        connection = settings.cluster and found.attempt(partial(real.connect, stack, settings))
        return connection.kube if connection else None
    if not (gke := found.attempt(partial(real.gke, settings))):
        return None
    found.add(gke.leftovers)
    for note in gke.notes:
        progress.say(f"Note: {note}")
    try:
        return Kube(gke.access(stack))
    except ConformanceError as error:
        found.errors.append(error)
        return None


def _kept_kind(name: str) -> Kube | None:
    cache = Cache.locate()
    if not kept.kubeconfig(cache, name).exists():
        progress.say(f"There is no kind cluster named {name}")
        return None
    return Kube(kept.access(cache, name))
