"""The changes that make a team's z2jh values fit for a throwaway hub.

These concern the chart's objects. The hub's own settings are pinned by manifests/hubs/harness.py.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from gpu_conformance.evidence.variant import Adaptation
from gpu_conformance.images import HubImages
from gpu_conformance.values.layers import lookup

_Rule = tuple[str, Any, str]

# A rule whose value is false, 0, [] or None applies only where the setting is in use.
_ALWAYS: tuple[_Rule, ...] = (
    ("fullnameOverride", "", "unset, so that the objects have their usual names"),
    ("hub.existingSecret", None, "unset: it would override the other changes"),
    ("hub.db.type", "sqlite-memory", "a database in memory"),
    ("hub.db.url", None, "unset"),
    ("hub.service.type", "ClusterIP", "ClusterIP"),
    ("hub.service.annotations", None, "none"),
    ("hub.service.loadBalancerIP", None, "unset"),
    ("hub.service.ports.nodePort", None, "unset"),
    ("hub.extraContainers", [], "none: they may act on outside systems"),
    ("hub.initContainers", [], "none: they may act on outside systems"),
    ("proxy.service.type", "ClusterIP", "ClusterIP"),
    ("proxy.service.annotations", None, "none"),
    ("proxy.service.loadBalancerIP", None, "unset"),
    ("proxy.service.externalIPs", [], "none"),
    ("proxy.service.nodePorts.http", None, "unset"),
    ("proxy.service.nodePorts.https", None, "unset"),
    ("proxy.https.enabled", False, "off"),
    ("ingress.enabled", False, "off"),
    ("httpRoute.enabled", False, "off"),
    ("prePuller.hook.enabled", False, "off"),
    ("prePuller.continuous.enabled", False, "off"),
    ("scheduling.podPriority.enabled", False, "off: its priority classes are cluster-wide"),
    ("scheduling.userPlaceholder.replicas", 0, "0: placeholders can hold GPUs"),
)


def adapt(
    values: Mapping[str, Any], own_images: HubImages | None
) -> tuple[dict[str, Any], list[Adaptation]]:
    """A last layer for `values`, which include the chart's defaults, and what it changes.

    `own_images` replace the chart's on a cluster that reaches no registry.
    """
    overlay: dict[str, Any] = {}
    adaptations = []
    for path, wanted, change in (*_ALWAYS, *(_without_registry(own_images) if own_images else ())):
        present = lookup(values, path)
        # To the chart, a null name is not an empty one.
        if present == wanted or not (present or wanted or wanted == ""):
            continue
        *parents, key = path.split(".")
        target = overlay
        for parent in parents:
            target = target.setdefault(parent, {})
        target[key] = wanted
        if change:
            adaptations.append(Adaptation(path, change))
    return overlay, adaptations


def _without_registry(images: HubImages) -> Iterator[_Rule]:
    for path, image in (("hub.image", images.hub), ("proxy.chp.image", images.proxy)):
        name, _, tag = image.rpartition(":")
        yield f"{path}.name", name, f"{image}: there is no registry"
        yield f"{path}.tag", tag, ""
        yield f"{path}.pullPolicy", "Never", ""
    for path in ("scheduling.userScheduler.enabled", "singleuser.cloudMetadata.blockWithIptables"):
        yield path, False, "off: there is no registry for its image"
