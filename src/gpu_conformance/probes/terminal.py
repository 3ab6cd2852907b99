"""Run nvidia-smi in one of the server's terminals, whose login shell may have reset PATH."""

import json
import logging
import secrets
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial

import httpx
from websockets.exceptions import WebSocketException

from gpu_conformance.clients.net.endpoint import Endpoint
from gpu_conformance.concurrency import threads, waiting
from gpu_conformance.concurrency.waiting import Deadline
from gpu_conformance.model.facts import Terminal
from gpu_conformance.probes import deadlines, server, websocket
from gpu_conformance.probes.errors import AccessDenied, DeadlinePassed, NoResult, ServerLost
from gpu_conformance.probes.machine.interpreter import Interpreter
from gpu_conformance.probes.terminal_screen import LINE, Screen

logger = logging.getLogger(__name__)

# A start-up file may swallow what is typed while it runs.
RETYPE_SECONDS = 2.0
COMMAND_SECONDS = 60.0
_TRIES = 3
_DELETE_SECONDS = 15.0


def probe_terminal(endpoint: Endpoint | Interpreter, *, timeout: float) -> Terminal:
    """Run nvidia-smi in a new terminal, and delete the terminal afterwards.

    If nvidia-smi fails, that is reported in the result, and is not an error.
    """
    if isinstance(endpoint, Interpreter):
        from gpu_conformance.probes.machine import execution  # A hub's run does not import it.

        return execution.probe_terminal(endpoint, timeout=timeout)
    deadline = deadlines.for_server(endpoint, timeout)
    reason = ""
    if not _offers_terminals(endpoint, deadline):
        return Terminal(available=False)
    for _ in zip(range(_TRIES), deadlines.attempts(deadline), strict=False):
        with _fresh_terminal(endpoint, deadline) as name:
            screen = Screen(f"m{secrets.token_hex(6)}", endpoint.redact)
            try:
                with _connected(endpoint, name, deadline) as socket:
                    return _run_command(socket, screen, deadline)
            except (websocket.Refused, OSError, WebSocketException) as error:
                logger.debug("Terminal %s: its websocket failed", name, exc_info=True)
                server.check_certificate(error, endpoint)
                reason = endpoint.redact(str(error))
            if not screen.field("path") and _has_ended(endpoint, name, deadline):
                deadlines.rule_out_pod_failure(endpoint)
                return Terminal(available=False, output=screen.text.strip())
    deadlines.rule_out_pod_failure(endpoint)
    raise ServerLost(f"the terminal's websocket failed {_TRIES} times: {reason}")


def _run_command(socket: websocket.WebSocket, screen: Screen, deadline: Deadline) -> Terminal:
    """Type the command until the shell runs it, and then read its output."""

    def listen() -> None:
        deadlines.enforce(deadline)
        with suppress(TimeoutError):
            kind, content, *_ = json.loads(socket.receive(waiting.POLL_SECONDS))
            if kind == "stdout":
                screen.add(content)

    retype = Deadline.after(0)
    try:
        while not (path := screen.field("path")):
            if retype.has_passed:
                # If the shell has ended, what it showed is still to be read.
                with suppress(WebSocketException):
                    line = json.dumps(["stdin", LINE.format(tag=screen.tag)])
                    deadlines.result(socket.send(line), deadline)
                retype = Deadline.after(RETYPE_SECONDS)
            listen()
    except DeadlinePassed as error:
        raise DeadlinePassed(
            f"the terminal's shell ran no command: {error}", details=screen.text.splitlines()[-10:]
        ) from None
    deadline = deadline.within(COMMAND_SECONDS)
    with suppress(DeadlinePassed):
        while not screen.field("exit"):
            listen()
    return screen.facts(path)


def _offers_terminals(endpoint: Endpoint, deadline: Deadline) -> bool:
    # If this works, the token is good, so a refusal below is about terminals only.
    server.kernelspecs(endpoint, deadline)
    ask = partial(server.submit, endpoint, "GET", "api/terminals")
    try:
        return server.reach(endpoint, ask, deadline, has_answered=False).status_code != 404
    except AccessDenied:
        return False


def _has_ended(endpoint: Endpoint, name: str, deadline: Deadline) -> bool:
    ask = partial(server.submit, endpoint, "GET", f"api/terminals/{name}")
    return server.reach(endpoint, ask, deadline).status_code == 404


@contextmanager
def _fresh_terminal(endpoint: Endpoint, deadline: Deadline) -> Iterator[str]:
    """Start a terminal and yield its name. Delete the terminal however the block ends."""
    # We choose the name, so that the terminal can be deleted even if the answer is lost.
    # Old servers ignore our name and pick their own.
    asked = f"conformance{secrets.token_hex(4)}"
    starts: list[Future[httpx.Response]] = []

    def start() -> Future[httpx.Response]:
        starts.append(server.submit(endpoint, "POST", "api/terminals", {"name": asked}))
        return starts[-1]

    def name() -> str:
        answer = {} if starts[-1].exception() else server.json_body(starts[-1].result())
        return str(answer.get("name", asked))

    def delete() -> None:
        send = partial(server.submit, endpoint, "DELETE", f"api/terminals/{name()}")
        first = send()  # This request goes out even if the run is cancelled.
        if first.exception() or server.is_misrouted(first.result()):
            server.reach(endpoint, send, deadlines.for_server(endpoint, deadlines.OUTAGE_SECONDS))

    try:
        if not (response := server.reach(endpoint, start, deadline)).is_success:
            raise NoResult(f"no terminal started: {server.describe(response, endpoint)}")
        yield name()
    finally:
        if starts:
            seconds = 1 if endpoint.pod_trouble() else _DELETE_SECONDS
            waiting.wait_for(threads.start("delete terminal", delete), Deadline.after(seconds))


@contextmanager
def _connected(endpoint: Endpoint, name: str, deadline: Deadline) -> Iterator[websocket.WebSocket]:
    opening = websocket.open_socket(endpoint, f"terminals/websocket/{name}")
    try:
        yield deadlines.result(opening, deadline)
    finally:
        websocket.close_when_open(opening)
