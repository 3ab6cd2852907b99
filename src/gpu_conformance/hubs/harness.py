"""Fill in the Python that every test hub runs after its own configuration."""

from collections.abc import Sequence

from gpu_conformance import bundled
from gpu_conformance.values.variants import TRAITS

_SCOPES = ("admin:users", "servers", "access:servers")
# Production pre-pulls its images. A new kind node pulls them during the first spawn.
_PULL_SECONDS = 1800


def source(
    namespace: str, base_url: str, token: str, users: Sequence[str], cold_nodes: bool
) -> str:
    """The token that it admits can act on `users` and on nobody else."""
    run = {
        "namespace": namespace,
        "base_url": base_url,
        "token": token,
        "scopes": [f"{scope}!user={user}" for user in users for scope in _SCOPES],
        "traits": TRAITS,
        "least_start_timeout": _PULL_SECONDS if cold_nodes else 0,
    }
    return f"RUN = {run!r}\n{(bundled.MANIFESTS / 'hubs' / 'harness.py').read_text()}"
