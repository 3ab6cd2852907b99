"""A KubeSpawner hub from a jupyterhub_config.py, on the suite's own manifests."""

import secrets
from pathlib import Path

from gpu_conformance import bundled, files
from gpu_conformance.clusters.base import Cluster
from gpu_conformance.evidence.variant import Adaptation

_MANIFESTS = bundled.MANIFESTS / "hubs"


class PlainHub:
    base_url = "/"

    def __init__(self, config: Path, description: str) -> None:
        self.description = description
        self._source = files.read_python(config)

    def install(self, cluster: Cluster, namespace: str, harness: str) -> list[Adaptation]:
        content = {
            "jupyterhub_config.py": (_MANIFESTS / "plain_config.py").read_text(),
            "team_config.py": self._source,
            "harness.py": harness,
            "proxy-token": secrets.token_hex(32),
        }
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hub"}}
        objects = files.read_yaml(_MANIFESTS / "plain.yaml")
        for deployment in (item for item in objects if item["kind"] == "Deployment"):
            container = deployment["spec"]["template"]["spec"]["containers"][0]
            container["image"] = getattr(cluster.hub_images, container["name"])
        cluster.kube.apply([{**secret, "stringData": content}, *objects], namespace)
        return []

    def uninstall(self, cluster: Cluster, namespace: str) -> None:
        """Every object is in the namespace."""
