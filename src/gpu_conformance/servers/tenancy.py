"""What one test user has on the hub and the cluster: bound it, meter it, and remove it."""

import time
from datetime import datetime

from gpu_conformance import progress
from gpu_conformance.errors import ConformanceError
from gpu_conformance.evidence.kube import Json, Pod
from gpu_conformance.evidence.variant import Variant
from gpu_conformance.hubs.base import Hub
from gpu_conformance.kube import volumes
from gpu_conformance.kube.client import KubeError
from gpu_conformance.kube.watch import wait
from gpu_conformance.lease import Lease

_REMOVAL_SECONDS = 60
_LONGEST_START_SECONDS = 1800
_POLL_SECONDS = 0.5
# The run reports its deadline before its pods meet theirs.
_POD_GRACE_SECONDS = 10
_SLACK_SECONDS = 30


def take(hub: Hub, user: str) -> bool:
    """Create the user, unless the name, or a pod or home volume under it, is someone else's."""
    users, watch = hub.terms.users, hub.cluster
    if not (hub.terms.is_production and watch) or users.borrowed:
        return users.create(user)
    is_in_use = _claims(hub, user) or any(pod.user == user for pod in watch.pods())
    return not is_in_use and users.create(user)


class Tenancy:
    """For a user that `take` gave."""

    def __init__(self, hub: Hub, user: str, variant: Variant) -> None:
        self._hub, self.user, self._variant = hub, user, variant
        self.has_server = False
        """Whether the run has asked for one. Any other is a borrowed user's own."""
        self._bounded: tuple[str, str | None] | None = None
        self._labelled: set[str] = set()
        self._has_user = True
        self._gpus, self._since, self._until = 0, 0.0, 0.0

    @property
    def pod(self) -> Pod | None:
        watch = self._hub.cluster
        return watch.user_pod(self.user) if watch and self.has_server else None

    @property
    def gpu_minutes(self) -> float:
        return self._gpus * ((self._until or time.monotonic()) - self._since) / 60

    def holds(self, gpus: int) -> None:
        if gpus and not self._gpus:
            self._gpus, self._since = gpus, time.monotonic()

    def bound(self, pod: Pod) -> None:
        """Make the pod end with the run, even if the run is killed. A profile cannot undo this."""
        self.holds(pod.gpus_held)
        lease, kube = self._hub.terms.lease, self._hub.watch.kube
        labels = {"metadata": {"labels": lease.labels}}
        # The deadline counts from when the pod gets a node, so it is set again then.
        if self._bounded != (pod.uid, pod.node):
            left = int(lease.remaining + _age(pod)) + _POD_GRACE_SECONDS
            present = pod.spec.get("activeDeadlineSeconds")
            is_late = present is None or present > left + _SLACK_SECONDS
            if is_late or not lease.marks(pod.labels):
                spec = {"spec": {"activeDeadlineSeconds": left}} if is_late else {}
                kube.patch_if_there(f"{self._base}/pods/{pod.name}", labels | spec)
            self._bounded = pod.uid, pod.node
        self._label_claims()

    def _label_claims(self) -> None:
        lease, kube = self._hub.terms.lease, self._hub.watch.kube
        for about in (claim["metadata"] for claim in _claims(self._hub, self.user)):
            marked = Lease.of_labels(about.get("labels"))
            if about["uid"] not in self._labelled and marked in (None, lease):
                self._labelled.add(about["uid"])
                if not marked:
                    path = f"{self._base}/persistentvolumeclaims/{about['name']}"
                    kube.patch_if_there(path, {"metadata": {"labels": lease.labels}})

    def stop(self, timeout: float) -> bool:
        """Whether the hub and the cluster have let the server go. Hub 4 stops none that starts."""
        api, asked_at, is_listed = self._hub.api, -_POLL_SECONDS, True
        if not self.has_server:
            return True
        # Someone else may start a server under this name at any time.
        uid = self._bounded[0] if self._bounded and self._hub.terms.is_production else None

        def is_gone() -> bool:
            nonlocal asked_at, is_listed
            if is_listed and time.monotonic() >= asked_at + _POLL_SECONDS:
                asked_at, model = time.monotonic(), api.own_server(self.user)
                if model and model.get("pending") != "stop":
                    api.stop_server(self.user)
                    model = api.own_server(self.user)
                is_listed = model is not None
            return not is_listed and ((pod := self.pod) is None or uid not in (None, pod.uid))

        if not self._hub.wait(is_gone, timeout, self.user):
            return False
        self._until = self._until or time.monotonic()
        self.has_server = self.has_server and not self._hub.terms.is_production
        return True

    def remove(self) -> None:
        """Free the GPUs and the user's name. A borrowed user and their home stay."""
        if self._has_user:
            self._remove_user()
            self._has_user = self.has_server = False
        if self._hub.cluster:
            self._remove_claims()

    def _remove_user(self) -> None:
        hub, users = self._hub, self._hub.terms.users
        timeout = _REMOVAL_SECONDS + (self._patience() if hub.terms.is_production else 0)
        if not hub.terms.is_production and (pod := self.pod):
            hub.api.stop_server(self.user)
            # The kubelet does not shorten a grace period that a preStop hook is already using.
            timeout += (self.pod or pod).raw["metadata"].get("deletionGracePeriodSeconds", 0)
            hub.watch.kube.delete_pod(pod)
        try:
            is_gone = self.stop(timeout)
            if hub.cluster:
                self._label_claims()  # A claim can be made for a pod that is then refused.
            if hub.terms.is_production and self._labelled:
                volumes.doom(hub.watch.kube, self._had, hub.terms.lease)
        except KubeError:
            # The hub can still free the GPUs.
            wait(lambda: users.delete(self.user), _REMOVAL_SECONDS)
            raise
        if not (is_gone and wait(lambda: users.delete(self.user), timeout)):
            raise ConformanceError(
                f"the server of {self.user} was still there {timeout} s after its removal"
            )

    def _patience(self) -> int:
        """What a running hub may need beyond the usual, to let the server go."""
        api, traits = self._hub.api, self._variant.traits
        if api.can_cancel or (api.own_server(self.user) or {}).get("pending") != "spawn":
            return int(traits.get("delete_grace_period", 0))
        progress.say(f"JupyterHub {api.version} cannot cancel {self.user}'s spawn; waiting it out")
        if not self._hub.terms.timeouts_known:
            return _LONGEST_START_SECONDS
        return int(traits.get("start_timeout", 300) + traits.get("http_timeout", 30))

    @property
    def _base(self) -> str:
        return f"/api/v1/namespaces/{self._hub.watch.namespace}"

    def _remove_claims(self) -> None:
        """The next variant under this name may need another class or zone."""
        hub, watch = self._hub, self._hub.watch

        def own() -> list[Json]:
            abouts = [claim["metadata"] for claim in _claims(hub, self.user)]
            in_use = {name for pod in watch.pods() for name in pod.claim_names} if abouts else ()
            return [a for a in abouts if a["uid"] in self._labelled and a["name"] not in in_use]

        for about in own():
            watch.kube.delete(f"{self._base}/persistentvolumeclaims/{about['name']}", about["uid"])
        if not watch.wait(lambda: not own(), _REMOVAL_SECONDS, self.user):
            raise ConformanceError(
                f"the claim {own()[0]['name']} was still there {_REMOVAL_SECONDS} s "
                "after its removal"
            )
        if hub.terms.is_production and self._labelled:
            volumes.release(watch.kube, self._had, hub.terms.lease)

    def _had(self, volume: Json) -> bool:
        return volume["spec"].get("claimRef", {}).get("uid") in self._labelled


def _claims(hub: Hub, user: str) -> list[Json]:
    """Those that the hub has made for a test user. A borrowed user's are never the run's."""
    return [] if hub.terms.users.borrowed else hub.watch.claims(user)


def _age(pod: Pod) -> float:
    started = pod.status.get("startTime")
    return max(0.0, time.time() - datetime.fromisoformat(started).timestamp()) if started else 0.0
