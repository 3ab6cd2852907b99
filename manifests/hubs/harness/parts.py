"""Find and replace parts of a pod's spec."""

from .stand_ins import Need

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_OF_THE_PROGRAM = ("args", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe")


def containers(spec):
    return [*spec.get("initContainers", []), *spec["containers"]]


def others(spec, notebook, run):
    """Each container that may be changed, and whether it is a sidecar."""
    for container in containers(spec):
        if container is not notebook and f"container {container['name']}" not in run["kept"]:
            lasts = container in spec["containers"] or container.get("restartPolicy") == "Always"
            yield container, lasts


def mounts(spec, name):
    every = (mount for each in containers(spec) for mount in each.get("volumeMounts", []))
    return [mount for mount in every if mount["name"] == name]


def replace(container, command, image, pull_policy):
    for key in _OF_THE_PROGRAM:
        container.pop(key, None)
    container.update(image=image, imagePullPolicy=pull_policy, command=command)


def disarm(container, command, image, pull_policy):
    """It keeps its resources, so that the pod needs the same room."""
    replace(container, command, image, pull_policy)
    for key in ("env", "envFrom", "volumeMounts", "volumeDevices", "workingDir"):
        container.pop(key, None)


def needs_of_idle(container):
    """What goes unchecked when a container does not run. Call this before `disarm`."""
    return [
        Need("container", container["name"], "it did not run, since it may act on other systems"),
        Need("image", container.get("image", ""), "its container did not run, nor pull it"),
    ]


def refuses_privileges(run):
    """Whether the platform admits no privileged container and no host path."""
    return bool(run["real"]) and run["real"]["platform"] in ("GKE Autopilot", "OpenShift")


def refused(run, what):
    """What is left unproven when a change gets a pod past the platform's admission."""
    platform = run["real"]["platform"]
    return f"that {platform} admits your user pods as they are: by default it refuses {what}"
