"""The pool of servers on a hub that others use."""

from unittest.mock import Mock

import pytest

from gpu_conformance.errors import ConformanceError, Inconclusive
from gpu_conformance.evidence.variant import Variant
from gpu_conformance.hubs.api import HubError
from gpu_conformance.servers import tenancy
from gpu_conformance.servers.pool import ServerPool
from gpu_conformance.settings import Settings
from tests.builders import node
from tests.servers.scripted import RUNNING, STARTING

ONE_GPU = {"extra_resource_limits": {"nvidia.com/gpu": 1}}
SIX = [Variant(f"gpu-{number}", traits=ONE_GPU, is_gpu=True) for number in range(6)]


@pytest.fixture
def pool_for(scripted):
    scripted.its_nodes = [node(gpus=8)]

    def make(variants, limit=5, **settings):
        hub = scripted.hub(is_production=True, failure_limit=limit)
        return ServerPool(hub, Settings(**settings), dict.fromkeys(variants, ()))

    return make


def starts(scripted):
    return [line for line in scripted.calls if line.startswith("start")]


@pytest.mark.parametrize(("limit", "sent"), [(5, 2), (None, 2), (2, 1), (1, 0), (0, 6)])
def test_failed_spawns_stay_below_the_hubs_limit(scripted, pool_for, limit, sent):
    scripted.script = lambda profile: (None, None, [{"failed": True, "message": "no"}])
    pool, errors = pool_for(SIX, limit), []
    for variant in SIX:
        with pytest.raises(ConformanceError) as error:
            pool.acquire(variant)
        errors.append(isinstance(error.value, Inconclusive))
        pool.release(variant)
    assert len(starts(scripted)) == sent
    assert errors == [False] * sent + [True] * (6 - sent)
    assert scripted.users == set()


def test_spawns_in_flight_count_too(scripted, pool_for):
    scripted.script = lambda profile: (STARTING, {}, None)
    pool = pool_for(SIX)
    pool._admit(SIX[0])
    assert len(pool.servers) == 2
    pool.close()
    assert (scripted.users, scripted.servers) == (set(), {})


def test_a_variant_that_cannot_start_is_not_sent(scripted, pool_for):
    broken = Variant("gpu", defects=("it has no choices",))
    with pytest.raises(ConformanceError, match="not sent to the hub: it has no choices"):
        pool_for([broken]).acquire(broken)
    assert starts(scripted) == []


def test_a_name_that_has_a_user_or_a_home_volume_is_left_alone(scripted, pool_for):
    scripted.users = {"u1"}
    home = {"name": "claim-u2", "uid": "1", "annotations": {"hub.jupyter.org/username": "u2"}}
    scripted.its_claims = [{"metadata": home}]
    pool = pool_for(SIX[:1])
    assert pool.acquire(SIX[0]).user == "u3"
    pool.close()
    assert scripted.calls == ["start gpu-0 as u3", "stop u3", "delete u3"]
    assert (scripted.users, len(scripted.its_claims)) == ({"u1"}, 1)


def test_with_every_name_taken_nothing_is_spawned(scripted, pool_for):
    scripted.users = set(scripted.names)
    with pytest.raises(Inconclusive) as error:
        pool_for(SIX).acquire(SIX[0])
    assert (error.value.findings[0].id, scripted.calls) == ("test-users-taken", [])


def test_a_server_that_a_borrowed_user_starts_is_never_stopped(scripted, pool_for):
    scripted.names, scripted.borrowed = ("ada",), True
    pool = pool_for(SIX[:2])
    pool.acquire(SIX[0]).stop()
    scripted.servers["ada"] = RUNNING
    pool.release(SIX[0])
    scripted._started.clear()
    with pytest.raises(ConformanceError, match="already has a server"):
        pool.acquire(SIX[1])
    pool.close()
    assert (scripted.calls.count("stop ada"), scripted.servers) == (1, {"ada": RUNNING})


def test_gpu_minutes_count_only_pods_that_have_a_node(scripted, pool_for):
    pool = pool_for(SIX[:2], max_gpus=1)
    unplaced = pool.acquire(SIX[0])
    scripted.spec = {"nodeName": "gpu-node"}
    pool.release(SIX[0])
    placed = pool.acquire(SIX[1])
    pool.close()
    assert unplaced.gpu_minutes == 0 < placed.gpu_minutes == placed.gpu_minutes


def test_a_claim_whose_pod_was_refused_is_removed_too(scripted, pool_for, monkeypatch):
    def refuse(profile):
        home = {"name": "claim-u1", "uid": "1", "annotations": {"hub.jupyter.org/username": "u1"}}
        scripted.its_claims = [{"metadata": home}]
        return None, None, [{"failed": True, "message": "exceeded quota"}]

    scripted.script = refuse
    monkeypatch.setattr(tenancy, "volumes", Mock())
    pool = pool_for(SIX[:1])
    with pytest.raises(ConformanceError):
        pool.acquire(SIX[0])
    pool.close()
    assert (scripted.its_claims, scripted.users) == ([], set())


def test_variants_of_unknown_size_run_one_at_a_time(scripted, pool_for):
    unknown = [Variant(name, is_gpu=True, assumed=True) for name in "ab"]
    pool = pool_for(unknown, max_gpus=2)
    pool.acquire(unknown[0])
    assert len(pool.servers) == 1


def test_a_removal_that_fails_is_not_tried_again_on_a_closed_client(scripted, pool_for):
    pool = pool_for(SIX[:1])
    pool.acquire(SIX[0])
    scripted.delete = Mock(side_effect=HubError("the hub is gone"))
    with pytest.raises(HubError):
        pool.close()
    pool.close()
    assert scripted.delete.call_count == 1
