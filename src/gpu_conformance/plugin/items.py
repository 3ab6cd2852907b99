"""What a collected test declares: its requirement and its variant."""

import pytest

from gpu_conformance.evidence.variant import Variant
from gpu_conformance.requirements import Requirement

VARIANT_FIXTURE = "hub_variant"


def requirement_of(item: pytest.Item) -> Requirement:
    """A test that declares none is a MUST, known by its name."""
    if marker := item.get_closest_marker("gpu_requirement"):
        declared: Requirement = marker.args[0]
        return declared
    return Requirement(getattr(item, "originalname", item.name))


def variant_of(item: pytest.Item | None) -> Variant | None:
    callspec = getattr(item, "callspec", None)
    variant = callspec.params.get(VARIANT_FIXTURE) if callspec else None
    return variant if isinstance(variant, Variant) else None
