"""A spawn against a scripted hub, for what a real one does only behind an ingress or by chance."""

import threading
from types import SimpleNamespace

import pytest

from gpu_conformance.errors import Cancelled
from gpu_conformance.evidence.variant import Variant
from gpu_conformance.hubs.api import HubError
from gpu_conformance.servers import spawn
from tests.builders import READY, pod


@pytest.fixture
def attempt(monkeypatch):
    monkeypatch.setattr(spawn, "_POLL_SECONDS", 0)
    over = threading.Event()

    def wait(check, timeout):
        for _ in range(50 if timeout < 10 else 30_000):
            if result := check():
                return result
            over.wait(0.001)
        return None

    def run(events, model, its_pod=None, cancelled=False, **traits):
        def progress(user):
            if events is None:
                over.wait()
            for event in events or ():
                if isinstance(event, Exception):
                    raise event
                yield event

        api = SimpleNamespace(
            create_user=lambda user: None,
            start_server=lambda user, options: None,
            progress=progress,
            server=lambda user: model,
        )
        watch = SimpleNamespace(
            wait=wait, user_pod=lambda user: its_pod, events=lambda pod: [], pods=list
        )
        cancel = SimpleNamespace(is_set=lambda: cancelled)
        hub = SimpleNamespace(api=api, watch=watch)
        return spawn.Spawn(hub, "ada", Variant("gpu", traits=traits), cancel).run()

    yield run
    over.set()


@pytest.mark.parametrize("events", [None, [HubError("cut")]], ids=["held back", "cut"])
def test_a_spawn_needs_no_progress_stream(attempt, events):
    assert attempt(events, {"ready": True}, pod(status=READY)).pod.name == "jupyter-ada"


def test_a_failure_that_leaves_no_pod_is_read_from_the_stream(attempt):
    message = 'Spawn failed: (403)\nHTTP response body: {"message": "exceeded quota: gpus"}'
    with pytest.raises(spawn.SpawnFailed, match=r"\(403\) exceeded quota: gpus$"):
        attempt([{"progress": 0}, {"failed": True, "message": message}], None)


def test_a_server_that_vanishes_fails(attempt):
    with pytest.raises(spawn.SpawnFailed, match="neither starting nor running"):
        attempt([], None)


def test_a_silent_hub_is_given_up_on(attempt, monkeypatch):
    monkeypatch.setattr(spawn, "_MARGIN_SECONDS", 0)
    with pytest.raises(spawn.SpawnFailed, match="nothing final in 3 s"):
        attempt(None, {"ready": False}, start_timeout=2, http_timeout=1)


def test_a_cancelled_spawn_stops(attempt):
    with pytest.raises(Cancelled):
        attempt(None, None, cancelled=True)
