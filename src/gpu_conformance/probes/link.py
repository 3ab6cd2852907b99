"""A kernel's websocket, which is opened again whenever it drops."""

import contextlib
import logging
import uuid
from concurrent.futures import Future

from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.frames import CloseCode

from gpu_conformance.causes.lifecycle import WEBSOCKET_BLOCKED
from gpu_conformance.clients.net.endpoint import Endpoint
from gpu_conformance.concurrency import waiting
from gpu_conformance.concurrency.waiting import Deadline
from gpu_conformance.probes import deadlines, websocket
from gpu_conformance.probes.errors import (
    DeadlinePassed,
    OutputDropped,
    ServerLost,
    WebsocketBlocked,
)
from gpu_conformance.probes.server import await_kernel, check_certificate

logger = logging.getLogger(__name__)

# A route that is just coming back can explain one refusal, but not this many in a row.
_REFUSALS = 5


class Link:
    """The websocket to one kernel.

    It keeps its session id when it reconnects. The server buffers a session's messages while no
    client is connected.
    """

    def __init__(self, endpoint: Endpoint, kernel_id: str) -> None:
        self.endpoint = endpoint
        self.session = uuid.uuid4().hex
        self.drops = 0
        self._kernel_id = kernel_id
        self._opening: Future[websocket.WebSocket] = Future()

    def open(self, deadline: Deadline) -> None:
        """Connect, and keep trying for as long as the proxy has no route to the server."""
        endpoint = self.endpoint
        refusals = 0
        path = f"api/kernels/{self._kernel_id}/channels?session_id={self.session}"
        with contextlib.suppress(DeadlinePassed):
            for _ in deadlines.attempts(deadline):
                self._opening = websocket.open_socket(endpoint, path)
                try:
                    deadlines.result(self._opening, deadline)
                    logger.debug("Kernel %s: its websocket is open", self._kernel_id)
                    return
                except (websocket.Refused, OSError, WebSocketException) as error:
                    logger.debug("Kernel %s: its websocket failed", self._kernel_id, exc_info=True)
                    check_certificate(error, endpoint)
                    had_route = await_kernel(endpoint, self._kernel_id, deadline)
                    refusals = refusals + 1 if had_route else 0
                    if refusals == _REFUSALS:
                        raise _refusal(error, endpoint) from None
        raise DeadlinePassed(
            f"not finished within {deadline.seconds:g} s: the kernel's websocket did not open"
        )

    def close(self) -> None:
        websocket.close_when_open(self._opening)

    def send(self, frame: str, deadline: Deadline) -> None:
        """Send one frame, reconnecting first if the connection has dropped."""
        while True:
            try:
                return deadlines.result(self._opening.result().send(frame), deadline)
            except ConnectionClosed:  # The frame was not sent whole, so no kernel has run it.
                self._reopen(deadline)

    def receive(self, deadline: Deadline) -> str | bytes | None:
        """Return the next frame, or None if none arrives within a moment."""
        try:
            return self._opening.result().receive(waiting.POLL_SECONDS)
        except TimeoutError:
            return None
        except ConnectionClosed as error:
            if error.sent and error.sent.code == CloseCode.MESSAGE_TOO_BIG:
                raise OutputDropped(
                    f"one output is larger than {websocket.MAX_MESSAGE_BYTES // 2**20} MiB; "
                    "make the cell show less"
                ) from None
        self._reopen(deadline)
        return None

    def _reopen(self, deadline: Deadline) -> None:
        logger.debug("Kernel %s: its websocket dropped", self._kernel_id)
        self.drops += 1
        self.close()
        waiting.pause(waiting.POLL_SECONDS, deadline)
        self.open(deadline.within(deadlines.OUTAGE_SECONDS))


def _refusal(error: Exception, endpoint: Endpoint) -> ServerLost:
    deadlines.rule_out_pod_failure(endpoint)
    # A 500 comes from the server itself, when its kernel is broken. No proxy is at fault.
    if isinstance(error, websocket.Refused) and error.status == 500:
        return ServerLost("the kernel's websocket answered HTTP 500")
    cause = endpoint.redact(str(error)) or type(error).__name__
    evidence = f"the server answers requests, but the kernel's websocket is refused: {cause}"
    return WebsocketBlocked(evidence, findings=[WEBSOCKET_BLOCKED.finding(evidence)])
