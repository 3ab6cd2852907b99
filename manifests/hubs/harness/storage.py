"""Keep user pods away from production's storage, which init containers often chown."""

import posixpath
import re

from . import parts
from .stand_ins import Need

_LOCAL_VOLUMES = {"name", "emptyDir", "configMap", "secret", "projected", "downwardAPI"}
_SYSTEM = ("/etc/", "/usr/", "/lib/", "/lib64", "/bin/", "/sys/", "/proc/")
_FILES = ("File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice")
_MADE_IF_ABSENT = ("DirectoryOrCreate", "FileOrCreate")
_LEGACY_CLASS = "volume.beta.kubernetes.io/storage-class"
_GPU_DEVICE = re.compile(r"/dev/(nvidia[^/]*|dri|kfd|dxg|gdrdrv|infiniband)(/.*)?")
_DRIVER = re.compile(
    r"/(nvidia([-_](\d+|drivers?|current|smi|mps|cuda-mps[^/]*))?|lib(nvidia|cuda)[^/]*"
    r"|(cuda|rocm)(-[\d.]+)?)(/|$)"
)


def is_dynamic(claim, run):
    """Whether it gets a new and empty volume. Any other would bind or clone one of production's."""
    spec = claim["spec"]
    name = (claim["metadata"].get("annotations") or {}).get(
        _LEGACY_CLASS, spec.get("storageClassName")
    )
    if name == "" or spec.get("selector") or "volumeName" in spec:
        return False
    if not run["real"]:
        return True
    is_static = not {"*", name or ""}.isdisjoint(run["real"]["static_storage"])
    return not (is_static or spec.get("dataSource") or spec.get("dataSourceRef"))


def volumes(spec, run, claims):
    """`claims` are this hub's own."""
    for volume in spec.setdefault("volumes", []):
        name = volume.get("name")
        is_own = volume.get("persistentVolumeClaim", {}).get("claimName") in claims
        if is_own or f"volume {name}" in run["kept"] or volume.keys() <= _LOCAL_VOLUMES:
            continue
        if "hostPath" not in volume:
            yield f"volume {name}", _emptied(volume)
        elif run["real"]:
            yield from _host_path_on_real(spec, volume, run)
        elif (path := volume["hostPath"].get("path", "")).startswith("/dev/") or "nvidia" in path:
            # A way to the GPU, which is under test. kind's nodes may lack it.
            if volume["hostPath"].pop("type", None) not in (None, "", *_MADE_IF_ABSENT):
                yield Need("host path", path, "the pod started whether or not the node has it")
        else:
            yield f"volume {name}", _without_the_host(spec, volume)


def _host_path_on_real(spec, volume, run):
    """The ways to the GPU stay, since they are under test."""
    setting, mounts = f"volume {volume['name']}", parts.mounts(spec, volume["name"])
    path = posixpath.normpath(volume["hostPath"].get("path", ""))
    is_device = _GPU_DEVICE.fullmatch(path)
    is_driver = not is_device and (
        _DRIVER.search(path) or any(m["mountPath"].startswith("/usr/local/nvidia") for m in mounts)
    )
    # The kubelet makes a missing subPath on the node, even for a read-only mount.
    is_shared = any("conformance" in m.get("subPath", "") or "subPathExpr" in m for m in mounts)
    is_in_dev = f"{path}/".startswith("/dev/") and path != "/dev/shm"
    if parts.refuses_privileges(run):
        change = _without_the_host(spec, volume, is_in_dev or is_driver)
        yield setting, change, parts.refused(run, "host paths")
    elif is_shared or not (is_device or is_driver):
        yield (
            setting,
            _without_the_host(spec, volume, is_in_dev),
        )
    elif is_driver and not all(mount.get("readOnly") for mount in mounts):
        for mount in mounts:
            mount["readOnly"] = True
            if mount.get("mountPropagation") == "Bidirectional":
                mount["mountPropagation"] = "HostToContainer"
        yield setting, "read-only: production uses the node's driver too"


def _without_the_host(spec, volume, is_special=False):
    name, host = volume["name"], volume["hostPath"]
    hides = any(mount["mountPath"].startswith(_SYSTEM) for mount in parts.mounts(spec, name))
    change = _emptied(volume)
    if host.get("path", "").rstrip("/") == "/dev/shm":
        volume["emptyDir"]["medium"] = "Memory"
    if not (is_special or hides or host.get("type") in _FILES):
        return change
    for container in parts.containers(spec):
        mounts = container.get("volumeMounts", [])
        mounts[:] = [mount for mount in mounts if mount["name"] != name]
    return "not mounted: an empty folder cannot stand for it"


def _emptied(volume):
    name = volume.get("name")
    volume.clear()
    volume.update(name=name, emptyDir={})
    return "an empty folder"


def add_wrappers_volumes(spec):
    """Give each mount that has no volume an empty one, and yield its name."""
    for container in parts.containers(spec):
        mounts = container.get("volumeMounts", [])
        known = {volume.get("name") for volume in spec.setdefault("volumes", [])}
        if missing := sorted({mount["name"] for mount in mounts if mount.get("name")} - known):
            # The wrapper's storage also replaces the chart's, at the same path.
            container["volumeMounts"] = list({m.get("mountPath"): m for m in mounts}.values())
        for name in missing:
            spec["volumes"].append({"name": name, "emptyDir": {}})
            yield name
