"""Make a user pod one that kind's nodes can run."""

import json
import re

from . import parts
from .stand_ins import Need

_POOL = "gpu-conformance/pool"
_ARCH = ("kubernetes.io/arch", "beta.kubernetes.io/arch")
_OF_THE_IMAGE = {"JUPYTERHUB_SINGLEUSER_APP", "JUPYTERHUB_ROOT_DIR", "LD_PRELOAD", "PYTHONHOME"}
_OWN_FOLDERS = ("/usr", "/usr/bin", "/usr/lib", "/usr/local", "/usr/local/bin", "/usr/local/lib")
# The ways in which a container's spec can point to another system, or hold a key to one.
_REACHES_OUT = re.compile(
    r"://(?!localhost|127\.)|secret|token|passw|credential|auth|[_-]key|configMap|envFrom", re.I
)
_IDLE = ["python3", "-c", "import signal; signal.pause()"]
_PLACEMENT = Need("placement", "", "the nodes were made to fit the config")


def changes(pod, notebook, run):
    """Yields Needs, and each adaptation's name and change."""
    spec = pod["spec"]
    yield from _other_containers(spec, notebook, run)
    if run["stand_in"]:
        yield from _stand_in(notebook, run)
    yield from _what_kind_lacks(spec, run)
    if run.get("fitted_to"):
        yield from _unforeseen(spec, run["fitted_to"])
    _on_the_pools(spec)


def _other_containers(spec, notebook, run):
    for container, is_sidecar in parts.others(spec, notebook, run):
        name, image = container["name"], (run["own_image"], "Never")
        can_pull = run["can_pull"] or container.get("image", "").startswith("localhost/")
        if is_sidecar and (run["stand_in"] or not _is_self_contained(container, spec)):
            yield from () if run["stand_in"] else parts.needs_of_idle(container)
            parts.disarm(container, _IDLE, *image)
            yield f"container {name}", "idle: a sidecar may act on outside systems"
        elif is_sidecar and not can_pull:
            yield Need("image", container["image"], "its sidecar did not run: there is no registry")
            parts.disarm(container, _IDLE, *image)
            yield f"container {name}", "idle: there is no registry for its image"
        elif run["stand_in"] and name != "block-cloud-metadata":
            parts.disarm(container, ["python3", "-c", ""], *image)
            yield f"container {name}", "does nothing: its image is replaced"


def _is_self_contained(container, spec):
    """Whether a sidecar has nothing of production's, so that it can run as it is written."""
    mounted = {mount["name"] for mount in container.get("volumeMounts", [])}
    volumes = [volume for volume in spec["volumes"] if volume.get("name") in mounted]
    is_privileged = (container.get("securityContext") or {}).get("privileged")
    return not (is_privileged or _REACHES_OUT.search(json.dumps([container, volumes])))


def _stand_in(notebook, run):
    if notebook["image"].startswith(run["own_image"].partition(":")[0] + ":"):
        return
    yield f"image {notebook['image']}", "the suite's own, with its command, hooks and paths"
    command = ["/usr/local/bin/jupyterhub-singleuser", "--allow-root"]
    parts.replace(notebook, command, run["own_image"], "Never")
    notebook["volumeMounts"] = [
        mount for mount in notebook.get("volumeMounts", []) if not _is_of_the_image(mount)
    ]
    own = {"JUPYTER_RUNTIME_DIR": "/dev/shm/jupyter"}
    env = [v for v in notebook.get("env", []) if v["name"] not in {*_OF_THE_IMAGE, *own}]
    # A search path in the config was written for another image, and maybe for other nodes.
    more = {"PATH": ":/usr/local/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": ""}
    if run["fitted"]:
        more["PATH"] += ":/usr/local/nvidia/bin"
        more["LD_LIBRARY_PATH"] += ":/usr/local/nvidia/lib64"
    for variable in env:
        if variable["name"] in more and "valueFrom" not in variable:
            variable["value"] = variable.get("value", "") + more[variable["name"]]
    notebook["env"] = [*env, *({"name": name, "value": value} for name, value in own.items())]


def _is_of_the_image(mount):
    """Whether it would hide our programs, or configure extensions that our image lacks."""
    path = mount["mountPath"].rstrip("/")
    return path in _OWN_FOLDERS or "/etc/jupyter/" in f"{path}/" or "/.jupyter/" in f"{path}/"


def _what_kind_lacks(spec, run):
    for container in parts.containers(spec):
        resources = container.get("resources", {})
        resources.pop("claims", None)
        limits, requests = resources.get("limits", {}), resources.get("requests", {})
        for name, amount in {**limits, **requests}.items():
            if name.startswith(("ephemeral-storage", "hugepages-")):
                limits.pop(name, None)
                requests.pop(name, None)
                yield f"resource {name}", "not asked for: kind's nodes have this machine's"
                yield Need("resource", f"{name}={amount}", "the pod started without asking for it")
    for volume in spec["volumes"]:
        if volume.get("emptyDir", {}).get("medium", "").startswith("HugePages"):
            volume["emptyDir"] = {}
    for claim in spec.pop("resourceClaims", None) or ():
        yield "resourceClaims", "none: kind has no DRA driver"
        source = claim.get("source") or claim
        name = source.get("resourceClaimTemplateName") or source.get("resourceClaimName")
        yield Need("resource claim", name, "the pod started without it")
    nodes = [spec.pop("nodeName", None)]
    for term in _terms(spec):
        if fields := term.pop("matchFields", None):
            nodes += [name for field in fields for name in field.get("values", [])]
            term.setdefault("matchExpressions", []).append({"key": _POOL, "operator": "Exists"})
    for name in filter(None, nodes):
        yield "nodeName", "not asked for: kind's nodes have other names"
        yield Need("node", name, "the pod could go to any node")
    scheduler = spec.get("schedulerName") or "default-scheduler"
    if scheduler != "default-scheduler" and not scheduler.startswith(run["namespace"]):
        del spec["schedulerName"]
        yield f"scheduler {scheduler}", "the default one: kind has no other"
        yield Need("scheduler", scheduler, "the default scheduler placed the pod")


def _terms(spec):
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get(parts.REQUIRED) or {}
    return required.get("nodeSelectorTerms", [])


def _unforeseen(spec, known):
    """Fitted nodes lack whatever a hook adds, and all labels where those took too many nodes."""
    change = "not asked for: the nodes that were made to fit the profiles lack it"
    for key, value in list(spec.get("nodeSelector", {}).items()):
        if [key, value] not in known["labels"]:
            del spec["nodeSelector"][key]
            yield f"node selector {key}", change
            yield _PLACEMENT
    for term in _terms(spec):
        for each in term.get("matchExpressions", []):
            values = {value for key, value in known["labels"] if key == each["key"]}
            has = values & set(each.get("values") or values)
            if each["operator"] not in ("NotIn", "DoesNotExist") and not has:
                yield f"node affinity {each['key']}", change
                yield _PLACEMENT
                each.update(key=_POOL, operator="Exists", values=[])
    for key, names in known["classes"].items():
        if spec.get(key) and spec[key] not in names:
            kind = key.replace("ClassName", " class")
            yield Need(kind, spec[key], "the pod started without it")
            yield f"{key} {spec.pop(key)}", change


def _on_the_pools(spec):
    """Make kind's nodes answer as the pools would. This changes no outcome, so it goes unsaid."""
    selector = spec.get("nodeSelector", {})
    for key in selector.keys() & set(_ARCH):  # The kubelet keeps the real label true.
        selector["gpu-conformance/arch"] = selector.pop(key)
    for term in _terms(spec):
        for each in term.get("matchExpressions", []):
            each["key"] = "gpu-conformance/arch" if each["key"] in _ARCH else each["key"]
    tolerated = {toleration.get("key") or "" for toleration in spec.get("tolerations", [])}
    if tolerated & {"", "node-role.kubernetes.io/control-plane"}:
        terms = _terms(spec) or [{}]
        for term in terms:
            term.setdefault("matchExpressions", []).append({"key": _POOL, "operator": "Exists"})
        affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
        affinity[parts.REQUIRED] = {"nodeSelectorTerms": terms}
