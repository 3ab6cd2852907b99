"""Have the API server validate what production would submit, before any of it is replaced."""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from .stand_ins import Need

# Admission refuses a pod for these before its fields are validated, where the test cluster lacks
# the object that they name. The suite checks those objects by itself.
_ADMITTED_BY_NAME = ("priorityClassName", "priority", "preemptionPolicy", "runtimeClassName")
_BY_A_POLICY = re.compile(
    r"admission webhook|ValidatingAdmissionPolicy|violates PodSecurity|security context constraint"
)
_PLACEHOLDER = re.compile(r"\$\{|\{\{")
_BEFORE_A_FIELD = re.compile(r"(?:\[|, )(?=(?:spec|metadata)\.\S+: )")

Create = Callable[..., Awaitable[Any]]


async def judge(create: Create, item: dict[str, Any]) -> list[Need]:
    """Raise the error that production would get for a pod or a claim. Nothing is created.

    A policy may treat production's namespace differently, so its refusal is only a need.
    """
    from kubernetes_asyncio.client.rest import ApiException

    spec = {key: value for key, value in item["spec"].items() if key not in _ADMITTED_BY_NAME}
    for key in ("serviceAccount", "serviceAccountName"):
        if isinstance(spec.get(key), str) and re.fullmatch(r"[a-z0-9][a-z0-9.-]*", spec[key]):
            spec[key] = "default"
    try:
        await create({**item, "spec": spec}, dry_run="All")
    except ApiException as error:
        answer = str(error.body)
        if _BY_A_POLICY.search(answer):
            return [Need("admission", "", "a policy here refuses the pod as it is written")]
        if error.status in (400, 422) and _is_all_placeholders(answer):
            return [Need("placeholders", "", "the pod is invalid until they are filled in")]
        # The real request, which comes next, meets any other refusal again.
        if error.status in (400, 422) or error.status == 429 or error.status >= 500:
            raise
    return []


def _is_all_placeholders(answer: str) -> bool:
    """A mount of an invalid volume is refused too, as "Not found"."""
    message = json.loads(answer).get("message", "")
    fields = _BEFORE_A_FIELD.split(message)[1:] or [message]
    placeholders = [_PLACEHOLDER.search(each) for each in fields if "Not found" not in each]
    return bool(placeholders) and all(placeholders)
