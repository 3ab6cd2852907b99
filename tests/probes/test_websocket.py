"""The websocket, against servers on loopback."""

import concurrent.futures
import socket
import ssl
import threading
from contextlib import closing

import pytest
from websockets.frames import Opcode
from websockets.server import ServerProtocol
from websockets.sync.server import serve

from gpu_conformance.clients.net.endpoint import Endpoint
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


@pytest.fixture
def silent():
    """A websocket and its peer, which answers the handshake and nothing else."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        opening = websocket.open_socket(Endpoint(url, "not-a-real-token"), "silent")
        peer, _ = listener.accept()
    with peer:
        peer.settimeout(60)
        protocol = ServerProtocol()
        protocol.receive_data(peer.recv(2**16))
        protocol.send_response(protocol.accept(*protocol.events_received()))
        peer.sendall(*protocol.data_to_send())
        yield opening.result(60), peer, protocol


def test_closing_tells_the_server_and_does_not_wait_for_its_answer(monkeypatch, request):
    """A tunnel does not pass the end of the connection on, so each notebook would wait."""
    monkeypatch.setattr(websocket, "_CLOSE_SECONDS", 60)
    opened, peer, protocol = request.getfixturevalue("silent")
    opened.close()
    protocol.receive_data(peer.recv(2**16))
    assert [frame.opcode for frame in protocol.events_received()] == [Opcode.CLOSE]
    peer.setblocking(False)
    with pytest.raises(BlockingIOError):  # The connection is still open.
        peer.recv(1)


def test_closing_ends_a_connection_whose_server_has_stopped_reading(silent):
    opened, _, _ = silent
    sending = opened.send("x" * 2**25)  # More than the system's buffers hold.
    opened.close()
    assert concurrent.futures.wait([sending], 60).done
