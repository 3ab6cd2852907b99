"""What every kind of hub config provides, and the hub that results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gpu_conformance.clusters.base import Cluster
from gpu_conformance.evidence.variant import Adaptation, Variant
from gpu_conformance.hubs.api import HubApi
from gpu_conformance.kube.watch import NamespaceWatch


class HubConfig(Protocol):
    """Makes pods labelled `component: hub` and `component: proxy`, and Services for them."""

    description: str
    base_url: str

    def install(self, cluster: Cluster, namespace: str, harness: str) -> list[Adaptation]:
        """Create the objects, without waiting. The hub must run the Python `harness` last."""

    def uninstall(self, cluster: Cluster, namespace: str) -> None:
        """Remove what deleting the namespace would not. Works after any part of `install`."""


@dataclass(frozen=True)
class Hub:
    """A deployed hub that answers.

    >>> def test_has_two_gpu_profiles(hub):
    ...     assert len({v.profile for v in hub.variants if v.is_gpu}) == 2
    """

    namespace: str
    version: str
    variants: Sequence[Variant]
    """All that it offers, whichever of them the run tests."""
    adaptations: Sequence[Adaptation] = field(repr=False)
    users: Sequence[str] = field(repr=False)
    """The names that the run's token may create, start and reach."""
    api: HubApi = field(repr=False)
    watch: NamespaceWatch = field(repr=False)
    profiles_per_user: bool = False
    """Whether Python picks each user's profiles, so that others may see more of them."""
