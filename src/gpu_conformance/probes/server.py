"""Send requests to a Jupyter server, and start and stop its kernels."""

import itertools
import logging
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx

from gpu_conformance.clients.net import route
from gpu_conformance.clients.net.endpoint import Endpoint
from gpu_conformance.concurrency import threads, waiting
from gpu_conformance.concurrency.waiting import Deadline
from gpu_conformance.probes import deadlines
from gpu_conformance.probes.errors import (
    AccessDenied,
    DeadlinePassed,
    KernelDied,
    NoSuchKernel,
    ServerLost,
)

logger = logging.getLogger(__name__)

DEFAULT_PYTHON = "<default>"
"""A kernel name that selects the server's default kernel if it is Python, or else any Python."""

# What a proxy or the hub answers while it has no route to the server.
_NO_ROUTE = frozenset({302, 424, 429, 502, 503, 504, 599})
_CONNECT_SECONDS = 10.0
_ANSWER_SECONDS = 60.0
_SHUTDOWN_SECONDS = 15.0
_LOST_SHUTDOWN_SECONDS = 1.0
_SHUTDOWN_TRIES = 5


@dataclass(frozen=True)
class Kernel:
    id: str
    name: str
    display_name: str
    language: str


@contextmanager
def fresh_kernel(endpoint: Endpoint, name: str, deadline: Deadline) -> Iterator[Kernel]:
    """Start a kernel, and shut it down however the block ends."""
    name, spec = _choose_kernelspec(name, kernelspecs(endpoint, deadline))
    # We choose the id, so that a repeated request finds the kernel that a lost request started.
    body = {"name": name, "kernel_id": str(uuid.uuid4())}
    starts: list[Future[httpx.Response]] = []

    def start() -> Future[httpx.Response]:
        # The request outlasts the deadline, so that a kernel that starts late is still deleted.
        seconds = deadline.remaining + _SHUTDOWN_SECONDS
        starts.append(submit(endpoint, "POST", "api/kernels", body, seconds))
        return starts[-1]

    try:
        response = reach(endpoint, start, deadline)
        if not (kernel_id := _kernel_id(starts[-1])):
            deadlines.rule_out_pod_failure(endpoint)
            raise KernelDied(f"kernel {name!r} did not start: {describe(response, endpoint)}")
        logger.debug("Kernel %s: started from the kernelspec %s", kernel_id, name)
        yield Kernel(kernel_id, name, spec.get("display_name", name), spec.get("language", ""))
    finally:
        if starts:
            _shut_down(starts[-1], body["kernel_id"], endpoint)


def await_kernel(endpoint: Endpoint, kernel_id: str, deadline: Deadline) -> bool:
    """Wait until the proxy has a route to the kernel. Return whether it had one at once."""
    asked = 0

    def ask() -> Future[httpx.Response]:
        nonlocal asked
        asked += 1
        return submit(endpoint, "GET", f"api/kernels/{kernel_id}")

    if reach(endpoint, ask, deadline).status_code == 404:
        deadlines.rule_out_pod_failure(endpoint)
        raise KernelDied("the kernel is gone: it was shut down, or its server restarted")
    return asked == 1


def check_certificate(error: Exception, endpoint: Endpoint) -> None:
    """Raise ServerLost if `error` was caused by an untrusted certificate."""
    if finding := route.certificate_finding(error, endpoint.url):
        raise ServerLost(finding.evidence, findings=[finding]) from None


def kernelspecs(endpoint: Endpoint, deadline: Deadline) -> dict[str, Any]:
    """Return the server's listing of kernelspecs, or raise if it is not a Jupyter server."""
    send = partial(submit, endpoint, "GET", "api/kernelspecs")
    response = reach(endpoint, send, deadline, has_answered=False)
    body = json_body(response)
    if not isinstance(body.get("kernelspecs"), dict):
        raise ServerLost(f"{endpoint.url} is not a Jupyter server: {describe(response, endpoint)}")
    return body


def reach(
    endpoint: Endpoint,
    send: Callable[[], Future[httpx.Response]],
    deadline: Deadline,
    has_answered: bool = True,
) -> httpx.Response:
    """Repeat a request until the server itself answers, and not a proxy or the hub.

    `has_answered` is passed on to `is_misrouted`.
    """
    last = "no answer"
    with suppress(DeadlinePassed):
        for _ in deadlines.attempts(deadline):
            try:
                response = deadlines.result(send(), deadline)
            except httpx.HTTPError as error:
                check_certificate(error, endpoint)
                last = repr(error)
                continue
            if not is_misrouted(response, has_answered):
                _check_access(response, endpoint)
                return response
            last = f"HTTP {response.status_code}"
    raise ServerLost(f"{endpoint.url} could not be reached within {deadline.seconds:g} s: {last}")


def is_misrouted(response: httpx.Response, has_answered: bool = True) -> bool:
    """Return whether a proxy or the hub sent `response`, for lack of a route to the server.

    If the server `has_answered` such requests before, an error that is not JSON counts too.
    """
    # A request with no route can end at the hub's pages, which answer a POST with 403 or 405.
    is_page = not response.is_success and not json_body(response)
    return response.status_code in _NO_ROUTE or (has_answered and is_page)


def python_kernelspecs(listing: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the Python kernelspecs by name. The first is the one that DEFAULT_PYTHON selects."""
    specs = {key: entry.get("spec", {}) for key, entry in listing["kernelspecs"].items()}
    return {
        key: specs[key]
        for key in (listing.get("default", ""), "python3", *sorted(specs))
        if specs.get(key, {}).get("language", "").lower().startswith("python")
    }


def _choose_kernelspec(name: str, listing: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the name and the spec of the kernelspec that `name` selects."""
    specs = {key: entry.get("spec", {}) for key, entry in listing["kernelspecs"].items()}
    if name == DEFAULT_PYTHON:
        wanted = "Python kernel"
        candidates = list(python_kernelspecs(listing))
    else:
        wanted = f"kernel named {name!r}"
        candidates = [key for key in specs if key.lower() == name.lower()]
    if not candidates:
        raise NoSuchKernel(
            f"the server has no {wanted}; it has: {', '.join(sorted(specs)) or 'none'}"
        )
    return candidates[0], specs[candidates[0]]


def _shut_down(start: Future[httpx.Response], asked_id: str, endpoint: Endpoint) -> None:
    """Delete the kernel that `start` created, or may still create after the run gave up."""

    def delete() -> None:
        is_unknown = start.exception() or is_misrouted(start.result())
        if not (kernel_id := asked_id if is_unknown else _kernel_id(start)):
            return

        def send() -> Future[httpx.Response]:
            return submit(endpoint, "DELETE", f"api/kernels/{kernel_id}")

        # The first request goes out even if the run is cancelled. Later ones continue after the
        # wait below has ended, since a kernel that is left behind holds GPU memory.
        first = send()
        deadline = deadlines.for_server(endpoint, deadlines.OUTAGE_SECONDS)
        if first.exception() or is_misrouted(first.result()) or first.result().is_server_error:
            # The server answers 500 for as long as it is restarting a kernel that died.
            for _ in itertools.islice(deadlines.attempts(deadline), _SHUTDOWN_TRIES):
                if not reach(endpoint, send, deadline).is_server_error:
                    return

    # A failure here must not hide the run's outcome, and the kernel ends with its pod anyway.
    seconds = _LOST_SHUTDOWN_SECONDS if endpoint.pod_trouble() else _SHUTDOWN_SECONDS
    waiting.wait_for(threads.start("delete kernel", delete), Deadline.after(seconds))


def submit(
    endpoint: Endpoint,
    method: str,
    path: str,
    body: object = None,
    seconds: float = _ANSWER_SECONDS,
) -> Future[httpx.Response]:
    """Start a request to the server in another thread, and return its future."""
    headers = {"Authorization": f"token {endpoint.token}"}
    if endpoint.host:
        headers["Host"] = endpoint.host
    timeout = httpx.Timeout(seconds, connect=_CONNECT_SECONDS)

    def request() -> httpx.Response:
        client = route.shared_client(endpoint.url, endpoint.ca)
        url = httpx.URL(f"{endpoint.url.rstrip('/')}/{path}")
        started = time.monotonic()
        outcome = "no answer"
        try:
            response = client.request(method, url, headers=headers, json=body, timeout=timeout)
            outcome = str(response.status_code)
            return response
        finally:
            logger.debug(
                "%s %s: %s in %.3f s", method, url.path, outcome, time.monotonic() - started
            )

    return threads.start("server request", request)


def _kernel_id(start: Future[httpx.Response]) -> str | None:
    if start.exception() or not start.result().is_success:
        return None
    return json_body(start.result()).get("id")


def _check_access(response: httpx.Response, endpoint: Endpoint) -> None:
    if response.status_code in {401, 403}:
        raise AccessDenied(
            f"{endpoint.url} refused the token (HTTP {response.status_code}); "
            "it needs the access:servers scope for this user"
        )


def json_body(response: httpx.Response) -> dict[str, Any]:
    """Return the response's JSON object, or an empty one if the body is anything else."""
    with suppress(ValueError):
        if isinstance(body := response.json(), dict):
            return body
    return {}


def describe(response: httpx.Response, endpoint: Endpoint) -> str:
    """Return the response's status and message, without the token."""
    message = endpoint.redact(str(json_body(response).get("message") or response.reason_phrase))
    return f"HTTP {response.status_code} {message}"
