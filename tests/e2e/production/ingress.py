"""What an ingress controller does, on loopback: TLS under a private CA, and then the proxy."""

import asyncio
import contextlib
import ssl
import threading

import trustme


class Ingress:
    def __init__(self, ca_file, port):
        """`port` is the proxy's, on loopback."""
        ca = trustme.CA()
        ca.cert_pem.write_to_path(ca_file)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        ca.issue_cert("localhost").configure_cert(tls)
        self.ca_file, self.requests, self._port = ca_file, [], port
        self._loop = asyncio.new_event_loop()
        listen = asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls)
        self._server = self._loop.run_until_complete(listen)
        self.url = f"https://localhost:{self._server.sockets[0].getsockname()[1]}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def close(self):
        asyncio.run_coroutine_threadsafe(self._drop_connections(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _drop_connections(self):
        self._server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _serve(self, reader, writer):
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            self.requests.append(first := await reader.readline())
            far_writer.write(first)
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
