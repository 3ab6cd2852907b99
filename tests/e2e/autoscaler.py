"""A stand-in for the Cluster Autoscaler and its cloud, with one pool: kind's GPU worker.

At zero, that worker has no Node, no running kubelet, no device plugin and no driver.

The events, the status and the taint follow Cluster Autoscaler 1.34. To keep the tests short, the
stand-in answers at once, where the real one ignores a GPU pod for its first 30 s.
"""

import json
import threading
from datetime import UTC, datetime

from gpu_conformance.clients.kube.objects import find
from gpu_conformance.concurrency import threads
from gpu_conformance.harness.protocol import POOL_LABEL
from gpu_conformance.model import autoscaler
from gpu_conformance.model.kube import Node
from gpu_conformance.simulator import deploy
from gpu_conformance.simulator.on_node.faults import FOLDER
from tests.e2e.driver import until

GROUP = "t4-group"
_FORGET = f"rm -rf {FOLDER.parent}/* /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
_KUBELET = "if type systemctl; then systemctl {} kubelet; else pid=$(</run/kubelet.pid); {}; fi"
_STOP = _KUBELET.format("stop", "kill -STOP $pid")
# Without systemd, the entry point starts another after a pause. Until then, _STOP would fail.
_START = _KUBELET.format(
    "start", 'kill -KILL $pid; while [ "$(</run/kubelet.pid)" = $pid ]; do sleep 0.05; done'
)


class Autoscaler:
    def __init__(self, stack, cluster, watch):
        """Closing `stack` puts the nodes back as they were."""
        self._cluster, self._kube, self._watch = cluster, cluster.kube, watch
        self.node = cluster.gpu_node
        self._path = f"/api/v1/nodes/{self.node}"
        self._was = self._kube.get(self._path)
        self.in_stock, self.is_text, self.scales_down = True, False, True
        self.has_booted = self.has_driver = lambda: True
        """It holds the machine, and then the driver, back until these say yes."""
        self.scale_ups = 0
        self._is_up, self._target, self._error = True, 1, ""
        self._promised, self._over = set(), threading.Event()
        self._out_of_stock = []
        """The pods whose scale-up the next scan finds to have failed."""
        self._awaits_driver, self._idle_scans = False, 0
        self._lock = threading.Lock()
        for node in self._kube.nodes():  # With this label, the suite would know kind.
            stack.callback(self._label, node.name, {POOL_LABEL: node.labels.get(POOL_LABEL)})
            self._label(node.name, {POOL_LABEL: None})
        stack.callback(self._kube.delete, autoscaler.PATH)
        stack.callback(self.bring_up)
        self._publish()
        self._work = threads.start("autoscaler", self._scan)
        stack.callback(self._stop)

    def reset(self, **behaviour):
        """Go to zero, and behave in this way from now on."""
        usual = {"in_stock": True, "is_text": False, "scales_down": True}
        usual |= dict.fromkeys(("has_booted", "has_driver"), lambda: True)
        with self._lock:
            vars(self).update(usual | behaviour, scale_ups=0, _error="")
            self._take_down()

    def bring_up(self):
        with self._lock:
            self.scales_down, self._error, self._target = False, "", 1
            self._boot()
            self._shell(f"rm -f {FOLDER}/installer-slow")
            self._publish()
        until(lambda: Node(self._kube.get(self._path)).gpus)

    def _stop(self):
        self._over.set()
        self._work.result()

    def _scan(self):
        while not self._over.wait(0.5):
            with self._lock:
                self._step()
                self._publish()

    def _step(self):
        while self._out_of_stock:
            self._back_off(self._out_of_stock.pop())
        users = [pod for pod in self._watch.pods() if pod.user]
        for pod in users:
            is_stuck = pod.condition("PodScheduled").get("reason") == "Unschedulable"
            if is_stuck and not self._is_up and pod.uid not in self._promised:
                self._promised.add(pod.uid)
                self._scale_up(pod)
        if self._target and self.in_stock and not self._is_up and self.has_booted():
            self._boot()
            self._awaits_driver = True
        elif self._is_up and self._awaits_driver and self.has_driver():
            self._shell(f"rm -f {FOLDER}/installer-slow")
            self._awaits_driver = False
        elif self._is_up and self.scales_down and self.scale_ups and not users:
            self._idle_scans += 1
            if self._idle_scans > 6:
                self._cordon()
                self._take_down()
        if users:
            self._idle_scans = 0

    def _scale_up(self, pod):
        self.scale_ups += 1
        text = f"pod triggered scale-up: [{{{GROUP} 0->1 (max: 1)}}]"
        self._post(pod, "Normal", "TriggeredScaleUp", text)
        self._target = 1
        if not self.in_stock:
            self._out_of_stock.append(pod)

    def _back_off(self, pod):
        """Only the status says why. The pod's `FailedScaleUp` event is an addition of GKE's."""
        self._target = 0
        self._error = "RESOURCE_POOL_EXHAUSTED"
        text = "pod didn't trigger scale-up: 1 in backoff after failed scale-up"
        self._post(pod, "Normal", "NotTriggerScaleUp", text)

    def _cordon(self):
        taint = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
        taints = [*Node(self._kube.get(self._path)).taints, taint]
        self._kube.patch(self._path, {"spec": {"taints": taints, "unschedulable": True}})

    def _boot(self):
        if self._is_up:
            return
        about, spec = self._was["metadata"], self._was["spec"]
        labels = {key: value for key, value in about["labels"].items() if key != POOL_LABEL}
        metadata = {"name": self.node, "labels": labels, "annotations": about["annotations"]}
        self._shell(f"mkdir -p {FOLDER}; touch {FOLDER}/installer-slow")
        self._kube.create("/api/v1/nodes", {"metadata": metadata, "spec": spec})
        self._shell(_START)
        self._is_up = True
        self._publish()

    def _take_down(self):
        if self._is_up:
            self._label(self.node, {deploy.NODE_LABEL: None})
            for pod in self._guests():
                self._kube.delete_pod(pod)
            until(lambda: not self._guests())
            self._shell(f"{_STOP}; {_FORGET}")
            self._kube.delete(self._path)
        self._is_up, self._target = False, 0
        self._publish()

    def _guests(self):
        here = (pod for pod in self._kube.pods() if pod.node == self.node)
        return [pod for pod in here if pod.namespace != "kube-system"]

    def _label(self, node, labels):
        self._kube.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": labels}})

    def _shell(self, script):
        self._cluster.nodes.run_on(self.node, "bash", "-ec", script)

    def _post(self, pod, kind, reason, message):
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        subject = {"kind": "Pod", "name": pod.name, "namespace": pod.namespace, "uid": pod.uid}
        event = {"metadata": {"generateName": f"{pod.name}."}, "involvedObject": subject}
        event |= {"type": kind, "reason": reason, "message": message, "lastTimestamp": now}
        event["source"] = {"component": "cluster-autoscaler"}
        self._kube.create(f"/api/v1/namespaces/{pod.namespace}/events", event)

    def _publish(self):
        found = find(self._kube, self._path)
        # A node that does not offer its GPUs yet counts as not started, however ready it is.
        ready = int(bool(found and Node(found).gpus))
        nodes = {"total": int(bool(found)), "ready": ready, "notStarted": bool(found) - ready}
        state = "Backoff" if self._error else "InProgress" if self._target > ready else "NoActivity"
        write = _as_text if self.is_text else _as_yaml
        now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f} +0000 UTC"
        metadata = {"name": autoscaler.PATH.rpartition("/")[2], "namespace": "kube-system"}
        data = {"status": write(now, nodes, self._target, state, self._error)}
        self._kube.apply(
            [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}]
        )


def _cluster_wide(state):
    """Only a node group is ever in backoff."""
    return "NoActivity" if state == "Backoff" else state


def _as_yaml(now, nodes, target, state, error):
    health = {"status": "Healthy", "nodeCounts": {"registered": nodes}}
    sizes = {"cloudProviderTarget": target, "minSize": 0, "maxSize": 1}
    scale_up = {"status": state, **({"backoffInfo": {"errorCode": error}} if error else {})}
    group = {"name": GROUP, "health": health | sizes, "scaleUp": scale_up}
    whole = {"health": health, "scaleUp": {"status": _cluster_wide(state)}}
    return json.dumps({"time": now, "clusterWide": whole, "nodeGroups": [group]})


def _as_text(now, nodes, target, state, error):
    ready = f"ready={nodes['ready']}"
    counts = f"{ready} unready=0 notStarted={nodes['notStarted']} registered={nodes['total']}"
    return (
        f"Cluster-autoscaler status at {now}:\n"
        f"Cluster-wide:\n  Health:      Healthy ({counts})\n"
        f"  ScaleUp:     {_cluster_wide(state)} ({counts})\n\n"
        f"NodeGroups:\n  Name:        {GROUP}\n"
        f"  Health:      Healthy ({counts} cloudProviderTarget={target} (minSize=0, maxSize=1))\n"
        f"  ScaleUp:     {state} ({ready} cloudProviderTarget={target})\n"
    )
