"""Open a kind cluster for one run: reuse or create it, equip it, and leave it as it was found."""

import shlex
import shutil
import socket
import sysconfig
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from gpu_conformance import progress, signals
from gpu_conformance.cache import Cache, fingerprint
from gpu_conformance.clusters.base import Cluster
from gpu_conformance.clusters.kind import gpus
from gpu_conformance.clusters.kind.nodes import KindNodes
from gpu_conformance.clusters.kind.source import ImageSource
from gpu_conformance.errors import ConformanceError, UsageError
from gpu_conformance.kube.client import Kube
from gpu_conformance.settings import Settings
from gpu_conformance.tools.programs import KUBECTL


def open_cluster(
    stack: ExitStack, cache: Cache, settings: Settings, source: ImageSource
) -> Cluster:
    """Closing `stack` deletes the cluster, if this run made it and is not to keep it."""
    name, export = settings.cluster_name, settings.kubeconfig
    stack.enter_context(_exclusive(cache, name))
    nodes = KindNodes(cache, settings, source)
    kubectl = settings.kind_kubectl_bin or KUBECTL.get(cache)
    stays = nodes.is_reusable()

    @stack.callback
    def leave() -> None:
        if stays:
            progress.say(f"The cluster stays; `{_delete_command(name)}` removes it")
            return
        nodes.delete()
        if export:
            export.unlink(missing_ok=True)

    if stays:
        progress.say(f"Reusing the kind cluster {name}")
    else:
        nodes.create()
        stays = settings.keep_cluster
    try:
        nodes.write_kubeconfig()
        kube = Kube(nodes.kubeconfig, kubectl)
        gpu_nodes = [node for node in kube.nodes() if gpus.NODE_LABEL in node.labels]
    except ConformanceError as error:
        raise ConformanceError(
            f"the kind cluster {name} exists but does not answer, as after a reboot; "
            f"remove it with `{_delete_command(name)}`",
            details=[str(error), *error.details],
        ) from None
    if not gpu_nodes:
        raise UsageError(f"the kind cluster {name} is not this suite's: pick another name")
    if export:
        export.touch(0o600)
        shutil.copyfile(nodes.kubeconfig, export)

    driver, toolkit = gpus.build(cache, gpu_nodes[0].architecture)
    nodes.load(source.archive(gpu_nodes[0].architecture, toolkit))
    gpus.install(kube, driver)
    owner = fingerprint(socket.gethostname(), str(cache.root))  # Runs that share both take turns.
    description = f"kind cluster {name} ({source.description})"
    return Cluster(description, kube, source.hub_images, source.can_pull, owner)


def delete_cluster(cache: Cache, settings: Settings, source: ImageSource) -> bool:
    """Delete a kept cluster, and say whether there was one."""
    with _exclusive(cache, settings.cluster_name):
        nodes = KindNodes(cache, settings, source)
        existed = nodes.exists()
        with signals.shielded():
            nodes.delete()
    return existed


def _delete_command(name: str) -> str:
    """With the program's path, since its environment may be one of tox's and not on PATH."""
    program = Path(sysconfig.get_path("scripts"), "gpu-conformance")
    return shlex.join([str(program), "delete-cluster", "--cluster-name", name])


def _exclusive(cache: Cache, name: str) -> AbstractContextManager[None]:
    # Runs take turns, so that none takes another's GPUs or deletes the cluster under it.
    waiting = f"Waiting for another run on the kind cluster {name} (--cluster-name makes a second)"
    return cache.lock(f"cluster-{name}", waiting)
