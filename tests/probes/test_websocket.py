"""The websocket, against servers on loopback."""

import concurrent.futures
import socket
import ssl
import threading
from contextlib import closing, contextmanager

import pytest
from websockets.frames import Opcode
from websockets.server import ServerProtocol
from websockets.sync.server import serve

from gpu_conformance.clients.net.endpoint import Endpoint
from gpu_conformance.concurrency import threads
from gpu_conformance.probes import websocket
from tests.e2e.production.ingress import Ingress


@pytest.fixture
def endpoint(tmp_path):
    """An echo server behind TLS."""

    def echo(connection):
        for frame in connection:
            connection.send(frame)

    with serve(echo, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with closing(Ingress(tmp_path / "ca.pem", server.socket.getsockname()[1])) as ingress:
            yield Endpoint(f"{ingress.url}/", "not-a-real-token", ca=ingress.ca_file)


def test_one_thread_reads_and_writes_a_tls_session(endpoint, monkeypatch):
    """OpenSSL forbids two at once, and a handshake then hangs now and then."""
    used_by = set()

    def spy_on(kind, name):
        call = getattr(kind, name)

        def spy(session, *args):
            if not session.server_side:
                used_by.add(threading.current_thread())
            return call(session, *args)

        monkeypatch.setattr(kind, name, spy)

    for name in ("read", "write"):
        spy_on(ssl.SSLObject, name)
    for name in ("read", "send"):
        spy_on(ssl.SSLSocket, name)

    with closing(websocket.open_socket(endpoint, "echo").result(60)) as opened:
        opened.send("hello").result(60)
        assert opened.receive(60) == "hello"
    assert len(used_by) == 1


def test_a_wait_that_times_out_loses_no_frame(endpoint):
    with closing(websocket.open_socket(endpoint, "echo").result(60)) as opened:
        with pytest.raises(TimeoutError):
            opened.receive(0.01)
        opened.send("late").result(60)
        assert opened.receive(60) == "late"


@contextmanager
def scripted_peer():
    """Yield an opening websocket and its peer, which does only what the test tells it to."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        opening = websocket.open_socket(Endpoint(url, "not-a-real-token"), "scripted")
        connection, _ = listener.accept()
    with connection:
        connection.settimeout(60)
        yield opening, Peer(connection)


class Peer:
    """Like a server behind a tunnel, it never ends the connection."""

    def __init__(self, connection):
        self.connection = connection
        self._protocol = ServerProtocol()

    def accept(self):
        self._protocol.send_response(self._protocol.accept(self.read()))
        self.answer()

    def read(self):
        self._protocol.receive_data(self.connection.recv(2**16))
        [event] = self._protocol.events_received()
        return event

    def answer(self):
        self.connection.sendall(b"".join(self._protocol.data_to_send()))


def test_closing_waits_for_the_servers_answer_and_no_longer(monkeypatch):
    monkeypatch.setattr(websocket, "_CLOSE_SECONDS", 3600)
    with scripted_peer() as (opening, peer):
        peer.accept()
        closed = threads.start("close", opening.result(60).close)
        assert peer.read().opcode == Opcode.CLOSE
        assert not closed.done()
        peer.answer()
        closed.result(60)
        assert peer.connection.recv(1) == b""


def test_closing_ends_a_connection_whose_server_has_stopped_reading():
    with scripted_peer() as (opening, peer):
        peer.accept()
        opened = opening.result(60)
        sending = opened.send("x" * 2**25)  # More than the system's buffers hold.
        threads.start("close", opened.close).result(60)
        assert concurrent.futures.wait([sending], 60).done


def test_a_websocket_that_opens_after_its_caller_gave_up_is_closed():
    with scripted_peer() as (opening, peer):
        websocket.close_when_open(opening)
        peer.accept()
        assert peer.read().opcode == Opcode.CLOSE
