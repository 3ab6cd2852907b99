"""The causes that the suite recognises. Each gives a finding only on evidence that points to it."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from gpu_conformance.errors import Finding
from gpu_conformance.evidence.kube import gpu_amounts
from gpu_conformance.evidence.pod_trouble import IMAGE_REASONS
from gpu_conformance.evidence.server import Evidence

GPUS_ALL_ALLOCATED = "gpus-all-allocated"


def diagnose(evidence: Evidence) -> list[Finding]:
    """The findings of the earliest stage that has any: later ones would be its symptoms."""
    stages = (_request, _scheduling, _image, _search_paths, _framework)
    return next(filter(None, (list(stage(evidence)) for stage in stages)), [])


def _request(evidence: Evidence) -> Iterator[Finding]:
    variant, pod, trouble = evidence.variant, evidence.pod, evidence.trouble
    limit = gpu_amounts(variant.traits.get("extra_resource_limits"))
    request = gpu_amounts(variant.traits.get("extra_resource_guarantees"))
    valid = request.items() <= limit.items() and all(map(str.isdecimal, limit.values()))
    if trouble and "(422)" in trouble.message and ".resources." in trouble.message and not valid:
        yield Finding(
            "gpu-request-limit-invalid",
            f"the GPU limit is {limit or 'not set'} and the guarantee {request or 'not set'}",
            "Give extra_resource_limits a whole number of GPUs, and leave the GPU out of "
            "extra_resource_guarantees.",
        )
    if pod is None:
        return
    other_devices = pod.spec.get("resourceClaims") or any(
        "/" in name and not name.startswith("nvidia.com/") for name in pod.limits
    )
    if variant.is_gpu and not pod.gpu_limit and not other_devices:
        yield Finding(
            "gpu-not-requested",
            f"{variant.id} is offered as a GPU profile, but its pod has no GPU limit",
            "Add `extra_resource_limits: {nvidia.com/gpu: 1}` under the profile's "
            "kubespawner_override.",
        )
    if not variant.is_gpu and pod.gpu_limit:
        yield Finding(
            "cpu-profile-holds-gpu",
            f"{variant.id} is not offered as a GPU profile, but its pod holds {pod.gpu_limit}",
            "Move the GPU limit out of the settings that all profiles share, into GPU profiles.",
        )


def _scheduling(evidence: Evidence) -> Iterator[Finding]:
    pod, trouble = evidence.pod, evidence.trouble
    if not (pod and trouble and trouble.reason == "Unschedulable" and evidence.nodes):
        return
    selector = pod.spec.get("nodeSelector", {})
    nodes = [node for node in evidence.nodes if selector.items() <= node.labels.items()]
    if not nodes:
        unmet = [
            f"{key}={value}"
            for key, value in selector.items()
            if not any(node.labels.get(key) == value for node in evidence.nodes)
        ]
        yield Finding(
            "node-selector-mismatch",
            f"no node is labelled {' or '.join(unmet) or selector}",
            "Correct the profile's node_selector, or the node pool's labels.",
        )
        return
    offered = {name for node in nodes for name in gpu_amounts(node.status.get("allocatable"))}
    asked = gpu_amounts(pod.limits)
    if offered and (unknown := [n for n in asked if n not in offered and asked[n] != "0"]):
        yield Finding(
            "resource-name-mismatch",
            f"the pod asks for {', '.join(unknown)}; the nodes offer {', '.join(sorted(offered))}",
            "Ask for the resource by the name that the nodes offer.",
        )
        return
    largest = max(node.gpus for node in nodes)
    if pod.gpu_limit > largest > 0:
        yield Finding(
            "request-exceeds-node",
            f"the pod asks for {pod.gpu_limit} GPUs, and the largest node has {largest}",
            "Lower the profile's GPU count, or use larger nodes.",
        )
        return
    holders = [other for other in evidence.other_pods if other.gpus_held]
    free = max(n.gpus - sum(p.gpus_held for p in holders if p.node == n.name) for n in nodes)
    if largest >= pod.gpu_limit > free and "Insufficient nvidia.com/" in trouble.message:
        names = ", ".join(f"{other.namespace}/{other.name}" for other in holders)
        yield Finding(
            GPUS_ALL_ALLOCATED,
            f"the pod needs {pod.gpu_limit} and {free} are free; the GPUs are held by {names}",
            "Stop the pods that hold the GPUs, or add GPUs.",
        )


def _image(evidence: Evidence) -> Iterator[Finding]:
    if evidence.pod and evidence.trouble and evidence.trouble.reason in IMAGE_REASONS:
        for status in evidence.pod.container_statuses:
            if status.get("state", {}).get("waiting", {}).get("reason") in IMAGE_REASONS:
                yield Finding(
                    "image-not-pullable",
                    f"the node cannot get the image {status['image']}",
                    "Correct the image's name or its pull secret. A kind cluster that was built "
                    "from packages has only the suite's own images.",
                )


def _search_paths(evidence: Evidence) -> Iterator[Finding]:
    if not (smi := evidence.nvidia_smi):
        return
    if smi.off_path:
        yield Finding(
            "nvidia-bin-not-on-path",
            f"{smi.off_path} exists, but the kernel's PATH is {smi.environment.get('PATH')}",
            f"Add {PurePosixPath(smi.off_path).parent} to PATH in the image.",
        )
    if library := smi.libcuda.off_path or smi.libnvml.off_path:
        search_path = smi.environment.get("LD_LIBRARY_PATH") or "not set"
        yield Finding(
            "driver-libs-not-on-loader-path",
            f"{library} exists, but does not load by name; LD_LIBRARY_PATH is {search_path}",
            f"Add {PurePosixPath(library).parent} to LD_LIBRARY_PATH in the image.",
        )


def _framework(evidence: Evidence) -> Iterator[Finding]:
    smi, tensorflow = evidence.nvidia_smi, evidence.tensorflow
    if not (smi and tensorflow and tensorflow.version):
        return
    if not tensorflow.built_with_cuda:
        yield Finding(
            "cpu-only-build",
            f"TensorFlow {tensorflow.version} in the image was built without CUDA",
            "Install a CUDA build, such as `tensorflow[and-cuda]`.",
        )
        return
    visible = smi.environment.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and len(smi.gpus) > (smi.cuda_device_count or 0):
        yield Finding(
            "cuda-visible-devices-masks",
            f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides GPUs that nvidia-smi lists",
            "Unset CUDA_VISIBLE_DEVICES in the image and the profile.",
        )
    elif not tensorflow.gpus and "Cannot dlopen some GPU libraries" in tensorflow.log:
        yield Finding(
            "cuda-libs-missing",
            'the driver loads, but TensorFlow logs "Cannot dlopen some GPU libraries"',
            "Install the CUDA libraries and cuDNN that match it, as `tensorflow[and-cuda]` does.",
        )
