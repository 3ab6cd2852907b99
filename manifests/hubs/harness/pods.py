"""Change each user pod and claim as the last thing before Kubernetes gets it, after every hook."""

import functools
import json
import math
import time

from . import hooks, judging, on_kind, on_real, placing, references, storage
from .excuses import Refused
from .stand_ins import Need

_PINS = (
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    *("karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict"),
)
_USER = "hub.jupyter.org/username"
# A run that is alive stops its servers first.
_SPARE_SECONDS = 10


def install(c, run):
    from kubernetes_asyncio.client import CoreV1Api

    create_pod = CoreV1Api.create_namespaced_pod
    create_claim = CoreV1Api.create_namespaced_persistent_volume_claim
    claims = set()

    def plain(api, namespace, body):
        if namespace != run["namespace"]:
            raise Refused(f"a test hub may not create anything in the namespace {namespace}")
        return _leased(api.api_client.sanitize_for_serialization(body), run, time.time())

    async def create_namespaced_pod(self, namespace, body, **options):
        pod = plain(self, namespace, body)
        needs = list(complete(pod, run))
        needs += await judging.judge(functools.partial(create_pod, self, namespace), pod)
        pod = adapt(pod, run, claims, time.time(), needs)
        return await create_pod(self, namespace, pod, **options)

    async def create_namespaced_persistent_volume_claim(self, namespace, body, **options):
        asked = plain(self, namespace, body)
        await judging.judge(functools.partial(create_claim, self, namespace), asked)
        if not (claim := adapt_claim(asked, run, time.time())):
            run["unmade_claims"].add(asked["metadata"].get("name"))
            return body
        if (wanted := asked["spec"].get("storageClassName")) != claim["spec"].get(
            "storageClassName"
        ):
            user = asked["metadata"].get("annotations", {}).get(_USER)
            need = Need("storage class", wanted, "the default class stood in for it")
            hooks.notes_of(user, run)["needs"].append(need)
        claims.add(claim["metadata"].get("name"))
        return await create_claim(self, namespace, claim, **options)

    CoreV1Api.create_namespaced_pod = create_namespaced_pod
    CoreV1Api.create_namespaced_persistent_volume_claim = create_namespaced_persistent_volume_claim
    for kind, method in (("Secret", "secret"), ("ConfigMap", "config_map")):
        name = f"create_namespaced_{method}"
        setattr(CoreV1Api, name, _remembering(getattr(CoreV1Api, name), kind, run))


def _remembering(create, kind, run):
    """A hook may create the very object that it puts in the pod."""

    def create_and_remember(self, namespace, body, **options):
        metadata = self.api_client.sanitize_for_serialization(body).get("metadata") or {}
        if run["present"]:
            run["present"].add((kind, metadata.get("name")))
        return create(self, namespace, body, **options)

    return create_and_remember


def complete(pod, run):
    """Add to `pod` what the wrapper chart, whose defaults are not at hand, is left to define."""
    if not run["wrapped"]:
        return
    spec = pod["spec"]
    if "nodeSelector" in spec:  # A null deletes a default of the wrapper's.
        spec["nodeSelector"] = {k: v for k, v in spec["nodeSelector"].items() if v is not None}
    for name in storage.add_wrappers_volumes(spec):
        yield Need("volume", name, "a mount names it; an empty folder stood in for the wrapper's")


def adapt_claim(claim, run, now):
    """A copy of `claim`, or None if it is not to be made."""
    claim = _leased(claim, run, now)
    if not storage.is_dynamic(claim, run):
        return None
    known = run.get("fitted_to")
    if known and claim["spec"].get("storageClassName") not in known["storage"]:
        claim["spec"].pop("storageClassName", None)
    return claim


def adapt(pod, run, claims, now, needs=()):
    """A copy of `pod`, whose annotations say what changed, and what that leaves to be assumed.

    `claims` are this hub's own. `needs` were found earlier.
    """
    pod = _leased(pod, run, now)
    spec = pod["spec"]
    notebook = next((c for c in spec["containers"] if c["name"] == "notebook"), None)
    notebook = notebook or spec["containers"][0]
    annotations = pod["metadata"].setdefault("annotations", {})
    asked = {
        "image": notebook["image"],
        "nodeSelector": dict(spec.get("nodeSelector") or {}),
        "resourceClaims": spec.get("resourceClaims") or [],
    }
    volumes = json.loads(json.dumps(spec.get("volumes", [])))
    steps = [
        *storage.volumes(spec, run, claims),
        *(on_real if run["real"] else on_kind).changes(pod, notebook, run),
        *(references.drop_absent(spec, run["present"]) if run["present"] else ()),
        *((key, "unset: it would pin the node") for key in _PINS if annotations.pop(key, None)),
    ]
    needs = [*needs, *(step for step in steps if isinstance(step, Need))]
    changes = [step for step in steps if not isinstance(step, Need)]
    asked["replacedVolumes"] = []
    for before, after in zip(volumes, spec["volumes"], strict=True):
        claim = before.get("persistentVolumeClaim", {}).get("claimName")
        if claim in run["unmade_claims"] and "emptyDir" in after:
            needs.append(Need("volume for the claim", claim, "an empty folder stood in for it"))
        elif "emptyDir" in after and "emptyDir" not in before:
            asked["replacedVolumes"].append(before)
    placing.apply(spec, notebook, run["wishes"].get(annotations.get(_USER), {}))
    annotations["gpu-conformance/asked"] = json.dumps(asked)
    annotations["gpu-conformance/needs"] = json.dumps(needs)
    annotations["gpu-conformance/adaptations"] = json.dumps({c[0]: c[1] for c in changes})
    annotations["gpu-conformance/not-proven"] = json.dumps(sorted({c[2] for c in changes if c[2:]}))

    left, own = math.ceil(run["expires"] - now) + _SPARE_SECONDS, spec.get("activeDeadlineSeconds")
    spec["activeDeadlineSeconds"] = min(own, left) if isinstance(own, int) else left
    return pod


def _leased(item, run, now):
    """A copy that bears the run's labels."""
    if now >= run["expires"]:
        raise RuntimeError("the run's deadline has passed, so this test hub starts nothing")
    item = json.loads(json.dumps(item))
    item["metadata"]["labels"] = {**(item["metadata"].get("labels") or {}), **run["labels"]}
    return item
