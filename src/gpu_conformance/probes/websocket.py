"""A websocket to a user's server, for callers that run in threads.

It wraps the asyncio client of websockets. That library's own blocking client reads and writes one
TLS session from two threads, which OpenSSL does not allow, so some of its handshakes hang for good.
"""

import asyncio
import functools
import logging
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus

from gpu_conformance.clients.net import route
from gpu_conformance.clients.net.endpoint import Endpoint
from gpu_conformance.concurrency import threads

T = TypeVar("T")

# A message is held whole, several times over, while it is decoded.
MAX_MESSAGE_BYTES = 32 * 2**20
# At DEBUG level, websockets logs the handshake's headers, which hold the token.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)
# The server holds the handshake for up to a minute while a kernel starts.
_HANDSHAKE_SECONDS = 70
# How long a server has to answer a close frame.
_CLOSE_SECONDS = 0.1


class Refused(Exception):
    """The websocket handshake was answered with an HTTP status instead of an upgrade."""

    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status


class WebSocket:
    """An open connection, which any thread may use."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    def send(self, frame: str) -> Future[None]:
        """Start sending a frame. The future stays pending while the server does not read."""
        return self._start(self._connection.send(frame))

    def receive(self, seconds: float) -> str | bytes:
        """Return the next frame, or raise TimeoutError if none arrives in time."""
        return self._start(self._receive(seconds)).result()

    def close(self) -> None:
        """Close the connection, and wait a moment for the server's answer.

        If a kernel is deleted before its server sees the close, the server keeps a buffer for it.
        """
        self._start(self._close()).result()

    def _start(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._connection.loop)

    async def _receive(self, seconds: float) -> str | bytes:
        async with asyncio.timeout(seconds):
            return await self._connection.recv()

    async def _close(self) -> None:
        # The library's own timeout starts only once the server has read all that was sent.
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._connection.close()
        self._connection.transport.abort()


class _Connection(ClientConnection):
    def data_received(self, data: bytes) -> None:
        """End the connection as soon as the server has answered our close frame.

        The library waits for the server to end it, which tunnels and some proxies do not pass on.
        """
        super().data_received(data)
        if self.protocol.close_rcvd_then_sent is False:  # It is None until both have closed.
            self.transport.abort()

    async def handshake(self, *args: Any, **kwargs: Any) -> None:
        """Follow no redirect, so that the token goes to one address only."""
        try:
            await super().handshake(*args, **kwargs)
        except InvalidStatus as error:
            raise Refused(error.response.status_code) from None


def open_socket(endpoint: Endpoint, path: str) -> Future[WebSocket]:
    """Start opening a websocket to `path` under the server's base URL."""
    url = httpx.URL(endpoint.url)
    is_secure = url.scheme == "https"
    tls = route.tls(endpoint.ca) if is_secure else None
    host = endpoint.host or url.netloc.decode()
    tunnel: dict[str, Any] = {}
    if endpoint.host:
        # Connect to the tunnel. The ws:// address then sets only the Host header and the path.
        tunnel = {"host": url.host, "port": url.port or (443 if is_secure else 80)}
    proxy = None if tunnel else route.proxy(endpoint.url)

    async def open_connection() -> WebSocket:
        connection = await connect(
            f"{'wss' if is_secure else 'ws'}://{host}{url.raw_path.decode()}{path}",
            ssl=tls,
            server_hostname=url.host if is_secure else None,
            additional_headers={"Authorization": f"token {endpoint.token}"},
            proxy=proxy,
            open_timeout=_HANDSHAKE_SECONDS,
            close_timeout=_CLOSE_SECONDS,
            # A server whose kernel takes all its CPU answers pings late. If the server is really
            # dead, the deadline ends the wait.
            ping_timeout=None,
            max_size=MAX_MESSAGE_BYTES,
            max_queue=1,  # Unread messages wait in the server, and not in this process.
            logger=_SILENT,
            create_connection=_Connection,
            **tunnel,
        )
        return WebSocket(connection)

    return asyncio.run_coroutine_threadsafe(open_connection(), _shared_loop())


def close_when_open(opening: Future[WebSocket]) -> None:
    """Close a websocket now, or as soon as it opens if its caller has already given up."""

    def close() -> None:
        if not opening.exception():
            opening.result().close()

    if opening.done():
        close()
    else:  # The callback runs in the loop's thread, which must not wait for itself.
        opening.add_done_callback(lambda _: threads.start("websocket", close))


@functools.cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threads.start("websockets", loop.run_forever)
    return loop
