"""Make a user pod harmless on a cluster that holds production, and one that the platform admits."""

import re

from . import parts
from .stand_ins import Need

# As process 1, a shell ignores SIGTERM unless it has a trap, and runs a trap only during `wait`.
IDLE = ["sh", "-c", "trap 'exit 0' TERM; while :; do sleep 3600 & wait $!; done"]
# These are kube-scheduler, which heeds the run's priority class. Others evict by their own rules.
_SCHEDULERS = re.compile(r"default-scheduler|gke\.io/(default|optimize-utilization)-scheduler")
_METADATA = {
    "it grants a cloud identity or secrets": re.compile(
        r"aadpodidbinding|(iam\.amazonaws\.com|eks\.amazonaws\.com|azure\.workload\.identity"
        r"|iam\.gke\.io|vault\.hashicorp\.com|vault\.security\.banzaicloud\.io)/.*"
        r"|ram\.aliyuncs\.com/.*|gke-gcsfuse/volumes"
    ),
    "it names a queue, network or address of production's": re.compile(
        r"(kueue\.x-k8s\.io|external-dns\.(alpha\.)?kubernetes\.io)/.*"
        r"|k8s\.v1\.cni\.cncf\.io/networks|cni\.projectcalico\.org/ipAddrs.*"
    ),
}
_OF_THE_HUB = ("JUPYTERHUB_", "JPY_")
_IDS = ("runAsUser", "runAsGroup", "fsGroup")


def changes(pod, notebook, run):
    """Yields Needs, and each adaptation's name, change and sometimes what it leaves unproven."""
    spec = pod["spec"]
    yield from _other_containers(spec, notebook, run)
    yield from _variables(spec, run)
    yield from _metadata(pod["metadata"], run)
    yield from _priority(spec, run)
    yield from _scheduler(spec, run)
    yield from _anti_affinity(spec)
    yield from _own_pool(spec, run["real"])
    if run["real"]["platform"] == "OpenShift":
        yield from _ids(spec, run)


def _other_containers(spec, notebook, run):
    """The notebook's image is the only one that is sure to have a shell."""
    image = notebook["image"], notebook.get("imagePullPolicy")
    user = notebook.get("securityContext", {}).get("runAsUser")
    for container, is_sidecar in parts.others(spec, notebook, run):
        name, security = container["name"], container.get("securityContext") or {}
        is_refused = security.get("privileged") and parts.refuses_privileges(run)
        needs = parts.needs_of_idle(container)
        if is_sidecar:
            parts.disarm(container, IDLE, *image)
            change = "idle: a sidecar may act on outside systems"
        elif is_refused or (security.get("privileged") and name != "block-cloud-metadata"):
            parts.disarm(container, ["sh", "-c", ":"], *image)
            change = "does nothing: with its privileges it could change the node"
        else:
            continue
        own = dict(notebook.get("securityContext", {})) if is_refused else security
        container["securityContext"] = own if user is None else {"runAsUser": user, **own}
        unproven = [parts.refused(run, "privileged containers")] if is_refused else []
        yield f"container {name}", change, *unproven
        yield from needs


def _variables(spec, run):
    for container in parts.containers(spec):
        for variable in container.get("env", []):
            name = variable["name"]
            is_secret = re.search(run["real"]["credential"], name, re.IGNORECASE)
            stays = name.startswith(_OF_THE_HUB) or f"variable {name}" in run["kept"]
            if is_secret and variable.get("value") and not stays:
                variable["value"] = run["real"]["stub"]
                yield f"variable {name}", "a stub: it looks like a credential"


def _metadata(metadata, run):
    for word in ("label", "annotation"):
        present = metadata.get(f"{word}s", {})
        for reason, pattern in _METADATA.items():
            for key in [key for key in present if pattern.fullmatch(key)]:
                if f"{word} {key}" not in run["kept"]:
                    value = present.pop(key)
                    yield f"{word} {key}", f"unset: {reason}"
                    if key.startswith("kueue."):  # A pod waits for a queue that does not exist.
                        yield Need(word, f"{key}={value}", "the pod started outside any queue")


def _priority(spec, run):
    name = spec.get("priorityClassName") or ""
    # With scheduling.podPriority.enabled kept, the chart names its class after the release.
    if f"priorityClassName {name}" in run["kept"] or name.startswith(f"{run['namespace']}-"):
        return
    for key in ("priority", "preemptionPolicy"):  # Admission wants them to be the class's.
        spec.pop(key, None)
    spec["priorityClassName"] = run["namespace"]
    if name:
        yield f"priorityClassName {name}", "the run's own, which never preempts"
        yield Need("priority class", name, "the run's own class stood in for it")


def _scheduler(spec, run):
    name = spec.get("schedulerName") or "default-scheduler"
    is_safe = _SCHEDULERS.fullmatch(name) or name.startswith(run["namespace"])
    if not is_safe and f"scheduler {name}" not in run["kept"]:
        del spec["schedulerName"]
        change = "the default one: another may evict production's pods"
        yield f"scheduler {name}", change
        yield Need("scheduler", name, "the default scheduler placed the pod")


def _anti_affinity(spec):
    """It works both ways, so across namespaces it would keep production's pods off the node."""
    for term in spec.get("affinity", {}).get("podAntiAffinity", {}).get(parts.REQUIRED) or []:
        if term.keys() & {"namespaces", "namespaceSelector"}:
            term.pop("namespaces", None)
            term.pop("namespaceSelector", None)
            yield "podAntiAffinity", "only to the test hub's pods"


def _own_pool(spec, real):
    amounts = (c.get("resources", {}).get("limits", {}).items() for c in parts.containers(spec))
    asked = (name for each in amounts for name, amount in each if str(amount).strip("0."))
    if real["tolerations"] and any(re.search(r"^nvidia\.com/|gpu", name) for name in asked):
        spec["tolerations"] = [*spec.get("tolerations", []), *real["tolerations"]]
        nodes = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
        own = {"weight": 100, "preference": {"matchExpressions": [real["own_nodes"]]}}
        nodes[parts.PREFERRED] = [*(nodes.get(parts.PREFERRED) or []), own]
        yield "tolerations", "also the run's own GPU pool, which the pod prefers"


def _ids(spec, run):
    """Python and profiles can set them as well as the values."""
    for holder in (spec, *parts.containers(spec)):
        security = holder.get("securityContext") or {}
        for key in _IDS:
            if security.get(key) is not None and not _is_kept(key, run):
                del security[key]
                yield key, "unset: OpenShift assigns it", parts.refused(run, "fixed ids")


def _is_kept(key, run):
    return ("singleuser.fsGid" if key == "fsGroup" else "singleuser.uid") in run["kept"]
