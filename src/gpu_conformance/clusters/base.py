"""What the rest of the suite knows about a cluster."""

from dataclasses import dataclass

from gpu_conformance.images import HubImages
from gpu_conformance.kube.client import Kube


@dataclass(frozen=True)
class Cluster:
    description: str
    kube: Kube
    hub_images: HubImages
    can_pull: bool
    """Whether nodes reach a registry. If not, only the suite's own images can run."""
    owner: str
    """A label value that no other live run has on this cluster. What bears it is left over."""
