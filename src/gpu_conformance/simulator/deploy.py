"""The Kubernetes objects that put simulated GPUs on a cluster's labelled nodes."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

from gpu_conformance import files
from gpu_conformance.bundled import MANIFESTS
from gpu_conformance.simulator.driver import DRIVER_FILES
from gpu_conformance.simulator.spec import Hardware, hardware

__all__ = ["NAMESPACE", "Hardware", "hardware", "objects"]

NAMESPACE = "gpu-simulator"

_NODE_CODE = Path(__file__).resolve().parent / "on_node"


def objects(driver: Path, image: str, gpus: Hardware | None = None) -> list[dict[str, Any]]:
    """Return the objects in the order to apply them.

    `driver` is the folder that `build_driver` filled, and `image` has python3 with grpcio and
    protobuf. `gpus` replaces the bundled hardware.
    """
    code = {path.name: path.read_text("utf-8") for path in sorted(_NODE_CODE.glob("*.py"))}
    binaries = {
        name: base64.b64encode((driver / name).read_bytes()).decode() for name in DRIVER_FILES
    }
    data = {"hardware.json": (gpus or hardware()).model_dump_json()}
    config_maps = [
        _config_map("plugin", data=code),
        _config_map("driver", data=data, binaryData=binaries),
    ]
    checksum = hashlib.sha256(json.dumps(config_maps, sort_keys=True).encode()).hexdigest()

    daemon_set = _manifest("daemonset.yaml")
    pod = daemon_set["spec"]["template"]
    pod["metadata"]["annotations"] = {"gpu-conformance/checksum": checksum}
    for container in (*pod["spec"]["initContainers"], *pod["spec"]["containers"]):
        container["image"] = image
    return [_manifest("namespace.yaml"), *config_maps, daemon_set]


def _manifest(name: str) -> dict[str, Any]:
    manifest: dict[str, Any] = files.read_yaml(MANIFESTS / "simulated-gpu" / name)[0]
    return manifest


def _config_map(name: str, **content: dict[str, str]) -> dict[str, Any]:
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **content}
