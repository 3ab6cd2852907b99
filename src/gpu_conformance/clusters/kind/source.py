"""How a machine gets its container engine and its images: all that differs between machines."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from gpu_conformance.evidence.kube import Json
from gpu_conformance.images import HubImages


class ImageSource(Protocol):
    name: str
    """As the `image_source` setting has it."""
    description: str
    hub_images: HubImages
    can_pull: bool

    def environment(self) -> Mapping[str, str]:
        """The variables that make kind use this source's container engine."""

    def prepare_nodes(self, config: Json, image: str | None) -> str:
        """Get the node image (`image`, if given), add what it needs to `config`, and name it."""

    def archive(self, arch: str, toolkit: Path) -> Path:
        """The images that nodes cannot pull. The path changes when the content does."""

    def api_server(self, published: str) -> str:
        """The URL that reaches the API server, which kind says is at `published`."""

    def release(self) -> None:
        """Remove what `prepare_nodes` made for the cluster."""
