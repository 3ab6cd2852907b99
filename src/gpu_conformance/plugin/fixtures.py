"""The public fixtures. A test that takes a server runs once for each variant of that kind."""

import pytest

from gpu_conformance.evidence.variant import Variant
from gpu_conformance.hubs.base import Hub
from gpu_conformance.plugin import session
from gpu_conformance.plugin.items import VARIANT_FIXTURE
from gpu_conformance.servers.server import Server, file_name


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    names = metafunc.fixturenames
    if VARIANT_FIXTURE in names:
        variants = [
            variant
            for variant in metafunc.config.stash[session.KEY].target.variants
            if ("cpu_server" if variant.is_gpu else "gpu_server") not in names
        ]
        metafunc.parametrize(VARIANT_FIXTURE, variants, ids=list(map(file_name, variants)))


@pytest.fixture
def hub(pytestconfig: pytest.Config) -> Hub:
    """The hub under test."""
    return pytestconfig.stash[session.KEY].target.hub


@pytest.fixture
def hub_variant() -> Variant:
    """Each variant that the run tests."""
    raise pytest.UsageError("take hub_variant or a server as an argument, not by getfixturevalue")


@pytest.fixture
def server(pytestconfig: pytest.Config, hub_variant: Variant) -> Server:
    """The running server of each variant."""
    return pytestconfig.stash[session.KEY].acquire(hub_variant)


@pytest.fixture
def gpu_server(server: Server) -> Server:
    """The running server of each variant that a user would expect a GPU from."""
    return server


@pytest.fixture
def cpu_server(server: Server) -> Server:
    """The running server of each other variant."""
    return server
