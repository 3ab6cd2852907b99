"""Put the simulated GPUs on a kind cluster's GPU nodes."""

from contextlib import closing
from pathlib import Path

from gpu_conformance import images, progress
from gpu_conformance.cache import Cache, fingerprint
from gpu_conformance.errors import ConformanceError
from gpu_conformance.evidence.kube import Node, Pod
from gpu_conformance.kube.client import Kube
from gpu_conformance.kube.readiness import await_pod
from gpu_conformance.kube.watch import Mirror, NamespaceWatch
from gpu_conformance.simulator import deploy, driver

NODE_LABEL = "gpu-conformance/simulated-gpu"
_TIMEOUT_SECONDS = 120


def build(cache: Cache, arch: str) -> tuple[Path, Path]:
    """The folders of the simulated driver and of the user image's stand-in CUDA libraries."""

    def compile_into(out: Path) -> None:
        driver.build_driver(arch, out / "driver")
        driver.build_toolkit_stubs(arch, out / "toolkit")

    source = Path(driver.__file__)
    key = fingerprint(source, source.with_name("csrc"))
    folder = cache.entry(f"driver-{arch}-{key}", "Compiling the simulated driver", compile_into)
    return folder / "driver", folder / "toolkit"


def install(kube: Kube, driver_folder: Path) -> None:
    """Deploy the device plugin, and wait until every node is ready and offers its GPUs."""
    hardware = deploy.hardware()
    objects = deploy.objects(driver_folder, images.NOTEBOOK, hardware)
    marks = objects[-1]["spec"]["template"]["metadata"]["annotations"]

    def is_current(pod: Pod) -> bool:
        return bool(marks.items() <= pod.annotations.items())

    with progress.step(f"Simulating {hardware.count} x {hardware.model}"):
        kube.apply(objects)
        with closing(NamespaceWatch(kube, deploy.NAMESPACE)) as watch:
            await_pod(watch, "the simulated device plugin", is_current, _TIMEOUT_SECONDS)
        with closing(Mirror(kube, "/api/v1/nodes")) as nodes:

            def problems() -> list[str]:
                return [
                    text for raw in nodes.items() if (text := _problem(Node(raw), hardware.count))
                ]

            if not nodes.wait(lambda: not problems(), _TIMEOUT_SECONDS):
                raise ConformanceError("the kind cluster's nodes are not ready", details=problems())


def _problem(node: Node, gpus: int) -> str | None:
    if not node.ready or any(t["key"].startswith("node.kubernetes.io/") for t in node.taints):
        return f"{node.name}: {node.condition('Ready').get('message')}; taints: {node.taints}"
    if NODE_LABEL in node.labels and node.gpus != gpus:
        return f"{node.name} offers {node.gpus} GPUs, not {gpus}"
    return None
