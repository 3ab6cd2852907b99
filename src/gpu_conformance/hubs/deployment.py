"""Deploy a hub config in a namespace of its own, reach it, and remove it again."""

import secrets
from contextlib import ExitStack, closing

from gpu_conformance import progress
from gpu_conformance.clusters.base import Cluster
from gpu_conformance.errors import ConformanceError
from gpu_conformance.evidence.kube import Json, Pod
from gpu_conformance.evidence.variant import Adaptation
from gpu_conformance.hubs import harness
from gpu_conformance.hubs.api import HubApi, HubError
from gpu_conformance.hubs.base import Hub, HubConfig
from gpu_conformance.kube.readiness import await_pod, describe
from gpu_conformance.kube.tunnel import tunnel
from gpu_conformance.kube.watch import Mirror, NamespaceWatch
from gpu_conformance.values import variants

# One for each server that may run at the same time.
USERS = tuple(f"gpu-conformance-{number}" for number in range(1, 5))

_OWNER_LABEL = "gpu-conformance/owner"
_PROXY_PORT = 8000
_START_SECONDS = 600  # Includes pulling the images.
_ANSWER_SECONDS = 60
_REMOVAL_SECONDS = 180


def deploy(stack: ExitStack, cluster: Cluster, config: HubConfig) -> Hub:
    """Closing `stack` removes the hub, or as much of it as there is after a failure."""
    namespace, token = f"gpu-conformance-{secrets.token_hex(4)}", secrets.token_hex(32)
    kube = cluster.kube
    owned = kube.get("/api/v1/namespaces", labelSelector=f"{_OWNER_LABEL}={cluster.owner}")
    for leftover in owned["items"]:
        _remove(cluster, config, leftover["metadata"]["name"], "the hub of a run that was killed")

    stack.callback(_remove, cluster, config, namespace, "the hub")
    with progress.step(f"Deploying the hub in the namespace {namespace}"):
        metadata = {"name": namespace, "labels": {_OWNER_LABEL: cluster.owner}}
        kube.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}])
        watch = stack.enter_context(closing(NamespaceWatch(kube, namespace)))
        python = harness.source(namespace, config.base_url, token, USERS, cluster.can_pull)
        adaptations = config.install(cluster, namespace, python)
        hub_pod = _await_pods(watch)

        def proxy_pod() -> Pod | None:
            return next((pod for pod in watch.pods() if _is_proxy(pod) and pod.ready), None)

        port = stack.enter_context(tunnel(kube, proxy_pod, _PROXY_PORT))
        url = f"http://127.0.0.1:{port}{config.base_url}"
        api = stack.enter_context(closing(HubApi(url, token)))
        try:
            version = _await_answer(api, watch)
            catalogue = _catalogue(api)
        except HubError as error:
            details = describe(watch, hub_pod, hub_pod.container["name"])
            raise ConformanceError(str(error), details=details) from None
    adaptations += [Adaptation(**item) for item in catalogue["adaptations"]]
    offered = variants.expand(catalogue["base"], catalogue["profiles"])
    return Hub(namespace, version, offered, adaptations, USERS, api, watch, catalogue["per_user"])


def _await_pods(watch: NamespaceWatch) -> Pod:
    """The hub's pod, once it and the proxy are ready."""
    await_pod(watch, "the proxy", _is_proxy, _START_SECONDS)
    # A hub exits while it has no proxy. Those crashes must not count, so it gets a new pod.
    early = [
        pod
        for pod in filter(_is_hub, watch.pods())
        if any(status.get("restartCount") for status in pod.container_statuses)
    ]
    for pod in early:
        watch.kube.delete_pod(pod)
    old = {pod.uid for pod in early}
    return await_pod(watch, "the hub", lambda p: _is_hub(p) and p.uid not in old, _START_SECONDS)


def _is_proxy(pod: Pod) -> bool:
    return pod.labels.get("component") == "proxy"


def _is_hub(pod: Pod) -> bool:
    return pod.labels.get("component") == "hub"


def _await_answer(api: HubApi, watch: NamespaceWatch) -> str:
    """The hub's version. Its Service carries traffic a moment after its pod is ready."""

    def version() -> str | None:
        try:
            return str(api.get("")["version"])
        except HubError:
            return None

    return watch.wait(version, _ANSWER_SECONDS) or str(api.get("")["version"])


def _catalogue(api: HubApi) -> Json:
    """Ask the harness. Profiles can depend on the user, so it takes one."""
    api.create_user(USERS[0])
    catalogue = api.get(f"gpu-conformance/{USERS[0]}")
    api.delete_user(USERS[0])
    if "error" in catalogue:
        raise ConformanceError(f"the hub cannot be tested: {catalogue['error']}")
    return catalogue


def _remove(cluster: Cluster, config: HubConfig, namespace: str, what: str) -> None:
    kube, path = cluster.kube, f"/api/v1/namespaces/{namespace}"
    with progress.step(f"Removing {what}"):
        try:
            config.uninstall(cluster, namespace)
        finally:
            kube.delete(path)
        for item in kube.get(f"{path}/pods")["items"]:
            kube.delete_pod(Pod(item))
        own = Mirror(kube, "/api/v1/namespaces", fieldSelector=f"metadata.name={namespace}")
        with closing(own):
            if not own.wait(lambda: not own.items(), _REMOVAL_SECONDS):
                conditions = [
                    c for item in own.items() for c in item["status"].get("conditions", [])
                ]
                raise ConformanceError(
                    f"the namespace {namespace} is still there after {_REMOVAL_SECONDS} s",
                    details=[c["message"] for c in conditions if c["status"] == "True"],
                )
