"""Open a kind cluster for one run: reuse or create it, equip it, and leave it as it was found."""

import shlex
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from gpu_conformance import progress, signals
from gpu_conformance.cache import Cache
from gpu_conformance.clusters.base import Cluster
from gpu_conformance.clusters.kind import gpus
from gpu_conformance.clusters.kind.nodes import KindNodes
from gpu_conformance.clusters.kind.source import ImageSource
from gpu_conformance.errors import ConformanceError, UsageError
from gpu_conformance.kube.client import Kube
from gpu_conformance.settings import Settings
from gpu_conformance.tools.programs import KUBECTL


@contextmanager
def open_cluster(cache: Cache, settings: Settings, source: ImageSource) -> Iterator[Cluster]:
    name, export = settings.cluster_name, settings.kubeconfig
    with _exclusive(cache, name), ExitStack() as stack:
        nodes = KindNodes(cache, settings, source)
        kubectl = settings.kind_kubectl_bin or KUBECTL.get(cache)
        reused = nodes.is_reusable()
        if reused:
            progress.say(f"Reusing the kind cluster {name}, which will stay")
        else:
            cleanup = stack.enter_context(ExitStack())
            cleanup.callback(_delete, nodes, export)
            nodes.create()
        try:
            nodes.write_kubeconfig()
            kube = Kube(nodes.kubeconfig, kubectl)
            gpu_nodes = [node for node in kube.nodes() if gpus.NODE_LABEL in node.labels]
        except ConformanceError as error:
            raise ConformanceError(
                f"the kind cluster {name} exists but does not answer, as after a reboot; "
                f"remove it with `{delete_command(name)}`",
                details=[str(error), *error.details],
            ) from None
        if not gpu_nodes:
            raise UsageError(f"the kind cluster {name} is not this suite's: pick another name")
        if not reused and settings.keep_cluster:
            cleanup.pop_all()
        if export:
            export.touch(0o600)
            shutil.copyfile(nodes.kubeconfig, export)

        arch = gpu_nodes[0].status["nodeInfo"]["architecture"]
        driver, toolkit = gpus.build(cache, arch)
        nodes.load(source.archive(arch, toolkit))
        gpus.install(kube, driver)
        description = f"kind cluster {name} ({source.description})"
        yield Cluster(description, kube, source.hub_images, source.can_pull)
        if reused or settings.keep_cluster:
            progress.say(f"The cluster stays; `{delete_command(name)}` removes it")


def delete_cluster(cache: Cache, settings: Settings, source: ImageSource) -> bool:
    """Delete a kept cluster, and say whether there was one."""
    with _exclusive(cache, settings.cluster_name):
        nodes = KindNodes(cache, settings, source)
        existed = nodes.exists()
        _delete(nodes, None)
    return existed


def delete_command(name: str) -> str:
    """With the program's path, since its environment may be one of tox's and not on PATH."""
    program = Path(sysconfig.get_path("scripts"), "gpu-conformance")
    return shlex.join([str(program), "delete-cluster", "--cluster-name", name])


def _exclusive(cache: Cache, name: str) -> AbstractContextManager[None]:
    # Runs take turns, so that none takes another's GPUs or deletes the cluster under it.
    waiting = f"Waiting for another run on the kind cluster {name} (--cluster-name makes a second)"
    return cache.lock(f"cluster-{name}", waiting)


def _delete(nodes: KindNodes, export: Path | None) -> None:
    with signals.shielded():
        nodes.delete()
        if export:
            export.unlink(missing_ok=True)
