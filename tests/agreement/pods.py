"""Tell from a pod's status that it will not start, so that nobody waits for the hub's timeout."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tests.agreement.browser import UserFailure

Json = dict[str, Any]

_UNSCHEDULABLE_SECONDS = 4
_FAILED_SECONDS = 2
# A sidecar that crashes is ready for a moment, and KubeSpawner may go on in that moment.
_SIDECAR_SECONDS = 15
_NORMAL_WAITS = ("ContainerCreating", "PodInitializing")


@dataclass(frozen=True)
class PodProblem:
    message: str
    seconds: float
    """How long it must last before the pod counts as stuck."""
    may_be_load: bool = False


def find_problem(pod: Json) -> PodProblem | None:
    status = pod.get("status") or {}
    if status.get("phase") == "Failed":
        message = f"The pod failed: {status.get('reason')}: {status.get('message')}"
        return PodProblem(message, 0, may_be_load=True)
    for condition in status.get("conditions") or []:
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            reason = condition.get("message", "").partition(" preemption:")[0]
            message = f"The pod cannot be scheduled: {reason}"
            return PodProblem(message, _UNSCHEDULABLE_SECONDS, "Insufficient" in reason)
    initial = status.get("initContainerStatuses") or []
    problems = []
    for container in initial + (status.get("containerStatuses") or []):
        if reason := _container_problem(container, must_stay=container not in initial):
            is_sidecar = container not in initial and container["name"] != "notebook"
            has_run = "terminated" in container["state"] or container.get("restartCount")
            seconds = _SIDECAR_SECONDS if is_sidecar and has_run else _FAILED_SECONDS
            problems.append(PodProblem(f"The container {container['name']} {reason}", seconds))
    return min(problems, key=lambda problem: problem.seconds, default=None)


def _container_problem(container: Json, must_stay: bool) -> str | None:
    state = container["state"]
    if ended := state.get("terminated") or container.get("lastState", {}).get("terminated"):
        if ended["exitCode"] == 0 and not must_stay:
            return None
        return f"exited with {ended['exitCode']}: {ended.get('message') or ended.get('reason')}"
    waiting = state.get("waiting") or {}
    if waiting.get("reason") not in (None, *_NORMAL_WAITS):
        return f"cannot start: {waiting['reason']}: {waiting.get('message')}"
    return None


class PodMonitor:
    def __init__(
        self, find_pod: Callable[[], Json | None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._find_pod = find_pod
        self._clock = clock
        self._since: float | None = None

    def check(self) -> None:
        """Raise UserFailure if the pod has had a problem for long enough."""
        problem = find_problem(self._find_pod() or {})
        if problem is None:
            self._since = None
            return
        if self._since is None:
            self._since = self._clock()
        if self._clock() - self._since >= problem.seconds:
            raise UserFailure(problem.message, problem.may_be_load)
