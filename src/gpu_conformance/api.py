"""The names that requirements and a team's own tests import.

>>> from gpu_conformance.api import MUST, Server, requirement
"""

from gpu_conformance.errors import Finding
from gpu_conformance.evidence.rehearsal import Rehearsal
from gpu_conformance.evidence.variant import Variant
from gpu_conformance.hubs.base import Hub
from gpu_conformance.requirements import (
    MUST,
    SHOULD,
    fail_on,
    not_applicable,
    not_proven,
    requirement,
)
from gpu_conformance.servers.autoscaling import Autoscaling
from gpu_conformance.servers.journeys import Journeys
from gpu_conformance.servers.server import Server

__all__ = [
    "MUST",
    "SHOULD",
    "Autoscaling",
    "Finding",
    "Hub",
    "Journeys",
    "Rehearsal",
    "Server",
    "Variant",
    "fail_on",
    "not_applicable",
    "not_proven",
    "requirement",
]
