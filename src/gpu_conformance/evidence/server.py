"""Everything known about one user's server, for the causes to read."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpu_conformance.evidence.facts import NvidiaSmi, TensorFlow
from gpu_conformance.evidence.kube import Node, Pod
from gpu_conformance.evidence.pod_trouble import Trouble
from gpu_conformance.evidence.variant import Variant


@dataclass(frozen=True)
class Evidence:
    """A part that was not gathered is None or empty."""

    variant: Variant
    pod: Pod | None = None
    trouble: Trouble | None = None
    nodes: Sequence[Node] = ()
    other_pods: Sequence[Pod] = ()
    """The pods of all other namespaces."""
    nvidia_smi: NvidiaSmi | None = None
    tensorflow: TensorFlow | None = None


@dataclass(frozen=True)
class Stopped:
    """What was left of a server once it had been given the time to stop."""

    listed_by_hub: bool
    gpus_held: int
    seconds: float
