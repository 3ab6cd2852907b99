"""The real suites, pool and verdict, on made-up servers: the cases that kind cannot produce."""

import html
import json
import re
import tomllib
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import jsonschema
import nbformat
import pytest

from gpu_conformance import bundled
from gpu_conformance.cli import standard
from gpu_conformance.clients import cache
from gpu_conformance.config import tracing  # noqa: F401 - Or each run here would import it anew.
from gpu_conformance.config.profiles import expectations, selection
from gpu_conformance.config.profiles.variants import expand
from gpu_conformance.errors import ConformanceError
from gpu_conformance.model import images
from gpu_conformance.model.assumptions import Assumption
from gpu_conformance.model.personas import Attempt, PersonaAccess, Route
from gpu_conformance.model.starts import Phase, Start
from gpu_conformance.plugin import console, fixtures, outcomes, reporting, session  # noqa: F401
from gpu_conformance.reports import bundle, page  # noqa: F401
from gpu_conformance.runner import scheduler
from gpu_conformance.targets.health import HubLost
from gpu_conformance.targets.kind.target import KindTarget
from gpu_conformance.targets.target import Target
from tests.builders import node
from tests.runner.scripted import Scripted, kind
from tests.suites import made_up

pytestmark = pytest.mark.e2e

SCHEMA = bundled.MANIFESTS / "schemas/report.schema.json"
SPAWN = bundled.SUITES / "test_2_spawn.py"


class World:
    """A hub with real-looking GPUs. A test spoils one thing, then calls `run`."""

    def __init__(self, pytester, monkeypatch):
        self.pytester = pytester
        self.counts = {"cpu": 0, "gpu-a": 1, "gpu-b": 1}
        self.spoil, self.spawn_error, self.on_close = lambda server: None, None, lambda: None
        self.servers = {}
        self.assumptions, self.room, self.profile_keys = [], kind(), {}
        self.personas = lambda offered: {}
        self.log, self.most_held, self.live = [], 0, {}
        monkeypatch.setattr(KindTarget, "_open_hub", lambda opened, _: self.open(opened))
        monkeypatch.setenv(cache.VARIABLE, str(pytester.path / "cache"))
        self.resource = "nvidia.com/gpu"
        monkeypatch.setattr(scheduler, "ManagedServer", self.server)
        (pytester.path / "gpu-conformance.toml").write_text('cluster = "kind"')

    def open(self, opened):
        opened.assumptions += self.assumptions
        opened.stack.callback(lambda: self.on_close())
        limits = {n: {"extra_resource_limits": {self.resource: c}} for n, c in self.counts.items()}
        profiles = [{"display_name": n, "kubespawner_override": o} for n, o in limits.items()]
        profiles = [each | self.profile_keys.get(each["display_name"], {}) for each in profiles]
        scripted = Scripted(("u1", "u2", "u3"))
        scripted.its_nodes, scripted.get = [node()], lambda path: {"version": "5.5.0", "items": []}
        self.users = scripted.users
        offered = expand({}, profiles)
        picked = selection.choose(offered, opened.settings, dynamic=False)
        opened.variants = list(picked) if opened.settings.profile else offered
        hub = scripted.hub(cluster_info=self.room)
        return replace(hub, variants=offered, personas=self.personas(offered))

    def server(self, hub, settings, user, variant, role, may_queue):
        self.log.append(f"start {variant.id}")
        self.live[variant] = variant.gpu_count
        self.most_held = max(self.most_held, sum(self.live.values()))
        view = made_up.Server(variant)
        view.expected = expectations.from_settings(variant, settings)
        server = made_up.ManagedServer(view, user)

        def wait():
            if self.spawn_error and variant.id == "gpu-a":
                raise self.spawn_error

        def remove():
            self.log.append(f"remove {variant.id}")
            del self.live[variant]
            self.users.remove(user)

        server.wait = wait
        server.remove = remove
        server.folder = settings.report_dir
        view.stop = lambda: self.log.append(f"stop {variant.id}") or view.stopped
        server.start = Start(variant.id, role, seconds=5, marks={Phase.SERVER_READY: 5})
        self.servers[variant.id] = server
        self.spoil(server)
        return server

    def run(self, *args, team=None):
        paths = [self.pytester.makepyfile(test_team=team)] if team else []
        only = ["-m", "not journey and not cluster"]
        result = self.pytester.runpytest_inprocess(
            "--junitxml=junit.xml", *only, *args, *paths, no_reraise_ctrlc=True
        )
        self.text = result.stdout.str()
        self.report_path = self.pytester.path / "gpu-conformance-report/report.json"
        if self.report_path.exists():
            self.report = json.loads(self.report_path.read_text())
            suite = ElementTree.parse(self.pytester.path / "junit.xml").find("testsuite")
            junit_is_red = int(suite.get("failures")) + int(suite.get("errors")) > 0
            assert junit_is_red is (result.ret != 0) or result.ret == 2
        return result.ret

    def waive(self, *tables):
        rows = ", ".join(f'{{reason = "known", {table}}}' for table in tables)
        text = f'cluster = "kind"\nwaivers = [{rows}]'
        (self.pytester.path / "gpu-conformance.toml").write_text(text)

    def having(self, outcome):
        results = self.report["results"]
        return [(r["requirement"], r["variant"]) for r in results if r["outcome"] == outcome]


@pytest.fixture
def world(pytester, monkeypatch):
    return World(pytester, monkeypatch)


def test_real_gpus_prove_computation_and_are_not_called_simulated(world):
    assert world.run() == 0
    assert {("CMP-1", "gpu-b"), ("FWK-2", "gpu-b")} <= set(world.having("passed"))
    assert {"variant": "gpu-a", "framework": "jax", "tflops": 40} in world.report["throughputs"]
    passed = {id for id, variant in world.having("passed") if variant == "gpu-a"}
    assert passed >= {"SPN-1", "SPN-2", "SPN-3", "CMP-1", "LIF-1", "ISO-3", "ISO-5"}
    # The server passes each requirement on its driver and frameworks that applies to it.
    ids = [test.requirement.id for suite in standard.suites() for test in suite.tests]
    assert {id for id in ids if id.startswith(("DRV", "CPT", "FWK"))} - passed == {
        "DRV-14",
        "FWK-12",
        "FWK-22",
    }
    # A requirement that does not apply to this server must not pass.
    assert passed.isdisjoint({"SPN-4", "SPN-7", "SHR-3", "SHR-4", "NBK-1", "CFG-1"})
    assert world.report_path.read_text().startswith('{ "simulated": false,\n')
    assert world.report["schema_version"] == 1
    jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text())).validate(world.report)
    ran_on = world.report["platforms"][1]
    assert (ran_on["variant"], ran_on["gpus"], ran_on["node"]) == ("gpu-a", ["NVIDIA H200"], "n")
    trained = [each["name"] for each in ran_on["frameworks"] if each["version"] and each["losses"]]
    assert trained == ["tensorflow", "pytorch", "jax"]
    assert all(each["statement"] for each in world.report["results"])
    assert world.report["gpu_minutes"] == 3
    assert "3.0 GPU-minutes" in world.text
    assert world.log == [
        *("start cpu", "start gpu-a", "start gpu-b"),
        *("remove cpu", "stop gpu-a", "remove gpu-a", "stop gpu-b", "remove gpu-b"),
    ]


def test_a_broken_driver_is_one_failure_even_past_tests_that_are_left_out(world):
    def spoil(server):
        server.view.nvidia_smi = made_up.changed(server.view.nvidia_smi, cu_init=802)

    world.spoil = spoil
    assert world.run("--profile=gpu-a", "-k", "initialises or jax") == 1
    assert world.having("failed") == [("DRV-5", "gpu-a")]
    assert {id for id, _ in world.having("blocked")} == {
        *("FWK-7", "FWK-8", "FWK-9", "FWK-15", "FWK-18")
    }
    assert "cause:  fabric-manager-down\n" in world.text


def test_an_incompatible_framework_blocks_only_its_own_tests(world):
    def spoil(server):
        built = {"architectures": ("sm_70",), "gpus": (), "operations": (), "trainings": ()}
        server.view.installed["jax"] = made_up.changed(server.view.installed["jax"], **built)

    world.spoil = spoil
    assert world.run("--profile=gpu-a", "-k", "compatibility or jax or pytorch") == 1
    assert world.having("failed") == [("CPT-2", "gpu-a")]
    blocked = {id for id, _ in world.having("blocked")}
    assert blocked == {"FWK-7", "FWK-8", "FWK-9", "FWK-15", "FWK-18"}
    assert {"FWK-4", "FWK-5", "FWK-6", "FWK-19"} <= {id for id, _ in world.having("passed")}


def test_a_framework_that_the_settings_leave_out_is_not_probed(world, monkeypatch):
    started = []
    monkeypatch.setattr(made_up.ManagedServer, "begin", lambda _, work: started.extend(work))
    settings = 'cluster = "kind"\nexpect."*".frameworks = ["jax"]'
    (world.pytester.path / "gpu-conformance.toml").write_text(settings)
    assert world.run("--profile=gpu-a", "-m", "compatibility or frameworks") == 0
    assert set(started) & {"tensorflow", "pytorch", "jax", "cupy"} == {"jax"}


def test_a_runs_log_goes_only_to_the_report_folder(world):
    team = """
        import logging

        def test_fails(cpu_server):
            logging.getLogger("gpu_conformance.example").debug("-".join(["a", "record"]))
            assert not cpu_server.pod
    """
    assert world.run("-k", "test_fails", "--log-cli-level=DEBUG", team=team) == 1
    assert "a-record" in world.report_path.with_name("debug.log").read_text()
    assert "a-record" not in world.text


def test_the_settings_hold_expectations_notebooks_and_tests(world):
    for name in ("lesson", "intro"):
        nbformat.write(nbformat.v4.new_notebook(), world.pytester.path / f"{name}.ipynb")
    world.pytester.makepyfile(test_listed="def test_listed(cpu_server): assert cpu_server.pod")
    (world.pytester.path / "gpu-conformance.toml").write_text("""
        cluster = "kind"
        tests = "test_listed.py"
        expect."*" = {model = "H200", min_tflops = 10}
        expect.gpu-b.model = "T4"
        notebooks = [{path = "lesson.ipynb"}, {path = "intro.ipynb", profiles = ["cpu", "gpu-b"]}]
    """)
    assert world.run("-m", "spawn and not journey or notebooks or not gpu_requirement") == 1
    assert world.having("failed") == [("SPN-4", "gpu-b")]
    assert {("SPN-4", "gpu-a"), ("test_listed", "cpu")} <= set(world.having("passed"))
    assert [(r["variant"], r["case"]) for r in world.report["results"] if r["case"]] == [
        *(("cpu", "intro.ipynb"), ("gpu-a", "lesson.ipynb")),
        *(("gpu-b", "lesson.ipynb"), ("gpu-b", "intro.ipynb")),
    ]
    assert world.servers["cpu"].view.notebooks == [("intro.ipynb", {})]


@pytest.mark.parametrize("selection", [[], ["-k", "smi or finds or frees"]])
def test_a_failed_spawn_is_one_failure_whichever_tests_run(world, selection):
    world.spawn_error = ConformanceError("no \x1b[31mluck\x07")
    assert world.run(*selection) == 1
    assert [variant for _, variant in world.having("failed")] == ["gpu-a"]
    assert {variant for _, variant in world.having("blocked")} == {"gpu-a"}
    assert ("LIF-1", "gpu-b") in world.having("passed")
    assert "FAILED: no luck\n" in world.text


@pytest.mark.parametrize("selection", [["-k", "hub_starts"], ["-k", "nothing"], ["--profile=cpu"]])
def test_a_run_that_tests_no_gpu_does_not_pass(world, selection):
    assert world.run(*selection) == 1
    assert world.having("failed") == [("RUN-1", None)]


@pytest.mark.parametrize("test", ["spawns", "sees_as_many", "finds_the_gpus", "frees"])
def test_no_selection_passes_a_gpu_profile_that_has_no_gpu(world, test):
    world.counts = {"gpu-a": 0}
    assert world.run("-k", test) == 1


@pytest.mark.parametrize(
    ("flag", "has_gpu", "status", "is_unknown"),
    [
        ("--profile=small", False, 75, True),
        ("--profile=small", True, 0, False),
        ("--profile=gpu-small", False, 1, False),
        ('--spawn-options=gpu={"profile": "small"}', False, 1, False),
    ],
)
def test_without_values_a_profile_that_may_be_for_cpus_is_not_failed_for_having_no_gpu(
    world, monkeypatch, flag, has_gpu, status, is_unknown
):
    def open_without_values(opened):
        hub = World.open(world, opened)
        opened.variants = list(choose([], opened.settings, dynamic=True))
        return replace(hub, variants=opened.variants)

    def spoil(server):
        server.view.nvidia_smi = made_up.smi(0) if has_gpu else made_up.NO_GPU

    choose = selection.choose
    monkeypatch.setattr(selection, "choose", lambda *_, **__: {})
    monkeypatch.setattr(made_up.Server, "pod_if_visible", None)
    world.open = open_without_values
    world.spoil = spoil
    assert world.run(flag, "-k", "nvidia_smi_runs") == status
    causes = [cause for result in world.report["results"] for cause in result["causes"]]
    assert (causes == ["profile-gpu-unknown"]) is is_unknown


@pytest.mark.parametrize("resource", ["amd.com/gpu", "nvidia.com/a100", "aliyun.com/gpu-mem"])
def test_another_makers_gpu_gets_the_scheduling_checks_only(world, resource):
    world.counts, world.resource = {"large": 1}, resource
    world.spoil = lambda server: setattr(server.view, "may_be_simulated", True)
    assert world.run() == 0
    assert [id for id, variant in world.having("passed") if variant] == [
        *("SPN-1", "SPN-2", "SPN-3", "ISO-5", "LIF-1")
    ]
    assert {"DRV-1", "DRV-2", "CMP-1", "FWK-1"} <= {id for id, _ in world.having("not-proven")}
    assert "AMD and Intel" in world.text


def test_on_arm_the_example_image_leaves_tensorflow_unproven(world):
    def spoil(server):
        server.view.node.raw["status"]["nodeInfo"] = {"architecture": "arm64"}
        server.view.pod.container["image"] = images.NOTEBOOK
        server.view.installed = {"tensorflow": made_up.recorded("tensorflow-cpu-wheel")}

    world.spoil = spoil
    assert world.run("--profile=gpu-a", "-k", "tensorflow or spawns") == 0
    assert {id for id, _ in world.having("not-proven")} == {
        *("FWK-1", "FWK-2", "FWK-3", "FWK-13", "FWK-16")
    }


def test_max_gpus_bounds_what_is_held_and_what_exceeds_it_is_inconclusive(world):
    world.counts = {"gpu-a": 1, "gpu-big": 3, "gpu-b": 2, "gpu-c": 1}
    assert world.run("--max-gpus", "2") == 75
    assert (world.most_held, world.report["verdict"]) == (2, "inconclusive")
    assert world.having("inconclusive") == [("SPN-1", "gpu-big")]
    assert len([id for id, _ in world.having("passed") if id == "LIF-1"]) == 3


def test_a_teams_tests_share_the_spawn_and_a_should_only_warns(world):
    team = """
        from gpu_conformance.api import SHOULD, requirement

        @requirement("TEAM-1", SHOULD)
        def test_a100(gpu_server):
            assert "A100" in gpu_server.nvidia_smi.gpus[0].name, "no A100"
    """
    assert world.run("--profile=gpu-a", "-k", "a100 or test_gpus_stay or frees", team=team) == 0
    assert world.having("warned") == [("TEAM-1", "gpu-a")]
    assert [r["requirement"] for r in world.report["results"]] == ["TEAM-1", "DRV-8", "LIF-1"]
    assert world.log == ["start gpu-a", "stop gpu-a"]
    assert world.run("--profile=gpu-a", "--strict-should", "-k", "a100 or frees", team=team) == 1
    assert world.having("failed") == [("TEAM-1", "gpu-a")]
    assert world.run("--profile=gpu-a", team=team.replace("gpus[0]", "gpus[5]")) == 1


@pytest.mark.parametrize("taken", ["journeys, server", "cpu_variant, pool_variant"])
def test_fixtures_that_cannot_go_together_are_refused(world, taken):
    assert world.run(team=f"def test_mixed({taken}): pass") == 1
    assert "test_mixed takes a" in world.text


@pytest.mark.parametrize("flags", [[], ["-rA", "-x", "--durations=3"]])
def test_the_terminal_ends_with_the_problems_and_the_verdict(world, flags):
    world.spawn_error = ConformanceError("no luck")
    assert world.run(SPAWN, "--profile=gpu-a", *flags) == 1
    title, headline, unmet, _, counts, verdict = world.text.splitlines()[-6:]
    assert (title, headline) == ("Problems", "  FAILED: no luck")
    assert unmet.endswith(f"SPN-1 on gpu-a. Required: {world.report['results'][0]['statement']}")
    assert counts.startswith("1 failed")
    assert world.text.count("1 failed") == 1
    assert "GPU conformance: FAIL" in verdict


def test_only_a_teams_own_assertion_shows_its_expression(world, monkeypatch):
    team = """
        def test_explained(gpu_server):
            assert gpu_server.variant.id == "other", "the wrong variant"

        def test_bare(gpu_server):
            assert gpu_server.variant.id == "other"
    """
    arguments = "--profile=gpu-a", "-k", "explained or bare", "--assert=rewrite"
    assert world.run(*arguments, team=team) == 1
    assert world.report_path.read_text().count("assert 'gpu-a' == 'other'") == 2
    monkeypatch.setattr(outcomes, "bundled", SimpleNamespace(SUITES=world.pytester.path.resolve()))
    assert world.run(*arguments, team=team) == 1
    assert world.report["results"][0]["message"] == "the wrong variant"
    assert "'other'" not in world.report_path.read_text()


@pytest.mark.parametrize("is_privileged", [True, False])
def test_an_assertions_advice_gives_way_to_the_fix_of_a_cause(world, is_privileged):
    def spoil(server):
        if server.variant.id == "cpu":
            server.view.nvidia_smi = made_up.smi(0)
            server.view.pod.container["securityContext"] = {"privileged": is_privileged}
            server.investigate = lambda: replace(
                server.evidence, nvidia_smi=server.view.nvidia_smi if is_privileged else None
            )

    world.spoil = spoil
    assert world.run("-k", "cpu_profile_gets_no_gpu", "--assert=rewrite") == 1
    [result] = [each for each in world.report["results"] if each["requirement"] == "ISO-1"]
    assert result["causes"] == ["privileged-sees-all-gpus"] * is_privileged
    seen = "The profile offers no GPU, but its notebook sees 1 GPUs."
    advice = " Set NVIDIA_VISIBLE_DEVICES to void for this profile."
    assert result["message"] == (seen if is_privileged else seen + advice)


def test_a_teams_file_that_does_not_import_is_a_failure(world):
    assert world.run(team="import absent_module") == 1
    assert world.report["verdict"] == "fail"


def test_a_clean_up_that_fails_turns_the_run_red(world, monkeypatch):
    def fail():
        raise ConformanceError("the namespace is still there")

    world.on_close = fail
    assert world.run() == 1
    assert world.having("failed") == [("RUN-2", None)]
    monkeypatch.setattr(KindTarget, "_leftover_findings", Target._leftover_findings)
    assert world.run() == 1
    assert world.report["results"][-1]["causes"] == ["run-left-over"]


def test_each_clean_up_that_fails_is_reported_once(world, monkeypatch):
    @contextmanager
    def failing(what):
        try:
            yield
        finally:
            try:
                raise ConformanceError("refused")
            except ConformanceError as error:
                raise ConformanceError(f"the {what}: {error}") from None

    def open_with_two(run, test_upgrade):
        run.stack.enter_context(failing("pool"))
        run.stack.enter_context(failing("namespace"))
        return world.open(run)

    monkeypatch.setattr(KindTarget, "_open_hub", open_with_two)
    assert world.run("--profile=gpu-a", "-k", "spawn") == 1
    last = world.report["results"][-1]
    assert last["message"].endswith("the namespace: refused")
    assert last["details"] == ["the pool: refused"]


def test_notebooks_of_one_name_have_results_of_their_own(world):
    paths = ["a/one/x.ipynb", "a/two/x.ipynb", "b/two/x.ipynb", "a/y.ipynb", "a/y.ipynb"]
    settings = 'cluster = "kind"\n'
    for number, path in enumerate(paths):
        (file := world.pytester.path / path).parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(nbformat.v4.new_notebook(), file)
        settings += f'[[notebooks]]\npath = "{path}"\nparameters.n = {number}\n'
    (world.pytester.path / "gpu-conformance.toml").write_text(settings)
    assert world.run("--profile=gpu-a") == 0
    cases = [each["case"] for each in world.report["results"] if each["requirement"] == "NBK-1"]
    assert cases == ["one/x.ipynb", "a/two/x.ipynb", "b/two/x.ipynb", "y.ipynb", "y.ipynb#2"]


def test_the_deadline_interrupts_whatever_is_running_and_cleans_up(world):
    team = """
        import threading

        def test_hangs(gpu_server, pytestconfig):
            from gpu_conformance.model.run_info import RunInfo
            from gpu_conformance.plugin.session import KEY

            pytestconfig.stash[KEY].target.run_info = RunInfo("0123abcd", 1)
            threading.Event().wait()
    """
    world.on_close = lambda: world.log.append("closed")
    assert world.run("--profile=gpu-a", team=team) == 75
    assert (world.having("inconclusive"), world.report["partial"]) == ([("RUN-3", None)], True)
    assert world.log[-1] == "closed"
    assert world.report["results"][-1]["causes"] == ["run-deadline"]


def test_a_signal_that_lands_in_a_finalizer_still_ends_the_run(world):
    team = """
        import signal
        import threading

        class Finalized:
            def __del__(self):
                signal.raise_signal(signal.SIGTERM)

        def test_goes_on(gpu_server):
            Finalized()
            threading.Event().wait(10)
    """
    world.on_close = lambda: world.log.append("closed")
    assert world.run("--profile=gpu-a", team=team) == 2
    assert world.log[-1] == "closed"


def test_a_bug_in_the_watchdogs_check_ends_the_run_and_cleans_up(world):
    team = """
        import threading

        def test_hangs(gpu_server, pytestconfig):
            from gpu_conformance.plugin.session import KEY

            pytestconfig.stash[KEY].watchdog._check = lambda: {}["status"]
            threading.Event().wait(10)
    """
    world.on_close = lambda: world.log.append("closed")
    assert world.run("--profile=gpu-a", team=team) == 1
    assert (world.having("failed"), world.log[-1]) == ([("RUN-3", None)], "closed")
    assert "KeyError('status')" in world.report["results"][-1]["message"]


def test_an_error_that_every_test_would_meet_ends_the_run(world):
    world.spawn_error = HubLost("the hub is gone")
    assert world.run() == 1
    assert "gpu-b" not in {result["variant"] for result in world.report["results"]}


def test_an_earlier_runs_report_never_stands_for_this_one(world):
    assert world.run() == 0
    assert world.run("--profile=absent") == 4
    assert not world.report_path.exists()


def test_a_report_folder_with_someone_elses_files_is_refused(world):
    (own := world.pytester.path / "notebooks/course/lesson.ipynb").parent.mkdir(parents=True)
    own.touch()
    assert world.run("--report-dir=.") == 4
    assert own.exists()


def test_journeys_come_after_the_servers_and_the_nodes_last(world):
    def collected(*args):
        lines = world.pytester.runpytest_inprocess("--collect-only", "-q", *args).outlines
        return [line.partition("::")[2] for line in lines if "::" in line]

    names, journeys = collected(), collected("-m", "journey")
    assert {name.partition("[")[2] for name in journeys} == {"cpu]", "gpu-a]"}
    assert names[-len(journeys) - 6 : -5] == ["test_stopping_frees_the_gpus[gpu-b]", *journeys]
    assert set(collected("-m", "cluster")) < {*names[:6], *names[-5:]}
    assert collected("-m", "upgrade") == []


def test_a_waiver_leaves_what_it_blocks_unproven_and_pytest_agrees(world):
    world.spawn_error = ConformanceError("no luck")
    world.waive(*(f'requirement = "{id}", expires = 2999-01-01' for id in ("SPN-1", "ABSENT")))
    assert world.run(SPAWN) == 0
    assert world.having("waived") == [("SPN-1", "gpu-a")]
    assert ("SPN-2", "gpu-a") in world.having("not-proven")
    assert [each["matched"] for each in world.report["waivers"]] == [True, False]
    junit = (world.pytester.path / "junit.xml").read_text()
    assert "waived: SPN-1, until 2999-01-01: known" in junit


def test_an_unlisted_assumption_is_inconclusive_until_the_printed_lines_are_pasted(world):
    awkward = 'claim "home"\\' + "x" * 700
    world.assumptions = [Assumption("Secret hf-token", "a stub"), Assumption("placement", "fitted")]
    world.spoil = lambda server: server.assumptions.append(
        Assumption(awkward, "an empty folder", (server.variant.id,))
    )
    file = world.pytester.path / "gpu-conformance.toml"
    file.write_text('cluster = "kind"\nassume = ["module ldap3", "claim"]')
    spawns = SPAWN, "-k", "spawns"

    assert world.run(*spawns, "--assume", "placement") == 75
    assert world.having("inconclusive") == [("RUN-8", None)]
    assert [tuple(each.values()) for each in world.report["assumptions"]] == [
        ("Secret hf-token", "a stub", [], False),
        (awkward, "an empty folder", ["cpu", "gpu-a", "gpu-b"], False),
        ("placement", "fitted", [], True),
    ]
    assert world.report["results"][-1]["causes"] == ["assumption-unlisted"]
    folder = world.report_path.parent
    assert 'name="RUN-8"' in (folder / "junit.xml").read_text()
    in_html = html.unescape((folder / "report.html").read_text())
    for shown in (in_html, (folder / "report.md").read_text(), world.text):
        assert "Secret hf-token - a stub" in shown
        (lines,) = re.findall(r"assume = \[\n.*?\n]", shown, re.DOTALL)
        assert tomllib.loads(lines) == {
            "assume": ["module ldap3", "claim", "placement", "Secret hf-token", awkward]
        }

    file.write_text(f'cluster = "kind"\n{lines}')
    assert world.run(*spawns) == 0
    assert all(each["accepted"] for each in world.report["assumptions"])
    assert "not needed in this run: module ldap3, claim\n" in world.text
    assert "assume = [" not in world.text


def test_a_failure_wins_over_an_unlisted_assumption_which_is_still_reported(world, monkeypatch):
    world.assumptions = [Assumption("placement", "fitted")]
    assert world.run(SPAWN, "--profile=cpu") == 1
    assert world.having("failed") == [("RUN-1", None)]

    def fail_to_open(opened, test_upgrade):
        opened.assumptions += world.assumptions
        raise ConformanceError("the hub does not start")

    monkeypatch.setattr(KindTarget, "_open_hub", fail_to_open)
    assert world.run() == 1
    assert world.having("inconclusive") == [("RUN-8", None)]


def in_a_stand_in(image):
    def spoil(server):
        server.view.pod.container["image"] = image
        server.view.pod = made_up.replaced(server.view.pod, stand_in=True)

    return spoil


def test_stand_in_images_on_fitted_nodes_pass_and_prove_no_isolation_or_framework(world):
    world.spoil, world.room = in_a_stand_in("lab:1"), kind(is_fitted=True)
    assert world.run() == 0
    passed = {id for id, _ in world.having("passed") if id[:3] in ("ISO", "FWK", "CPT")}
    assert passed == {"ISO-5", "FWK-11"}


def test_the_baseline_lists_a_new_image_gate_and_assumption_under_stand_ins(world):
    gate = "--baseline=gpu-conformance-report", SPAWN, "-k", "spawns", "--profile=gpu-a"
    world.spoil = in_a_stand_in("lab:1")
    assert world.run(*gate) == 0
    world.spoil = in_a_stand_in("lab:2")
    world.profile_keys = {"gpu-b": {"allowed_groups": ["staff", "lab"]}}
    world.assumptions = [Assumption("claim data", "an empty folder")]
    assert world.run(*gate) == 75
    assert [tuple(each.values()) for each in world.report["comparison"]["changes"]] == [
        ("new-assumption", None, "the assumption claim data", "not needed", "made and not listed"),
        ("group-gate", "gpu-b", "group gate", "open to all", "lab or staff"),
        ("image", "gpu-a", "image", "lab:1", "lab:2"),
    ]


def test_the_report_folder_is_the_baseline_also_past_a_run_that_wrote_no_report(world):
    gate = "--baseline=gpu-conformance-report", SPAWN, "-k", "spawns"
    assert world.run(*gate, "--profile=gpu-a") == 0
    assert world.run(*gate, "--profile=absent") == 4
    del world.counts["gpu-b"]
    assert world.run(*gate) == 1
    assert world.having("failed") == [("RUN-4", "gpu-b")]
    world.report_path.write_text("{")
    refused = world.pytester.runpytest_inprocess(*gate)
    assert (refused.ret, world.report_path.read_text()) == (4, "{")
    assert "broken JSON" in refused.stderr.str()


@pytest.mark.parametrize("flag", ["--class-ramp=5", "--gpu-price=1", "--class-notebook=a.ipynb"])
def test_a_flag_for_a_class_needs_one(world, flag):
    refused = world.pytester.runpytest_inprocess(flag)
    assert refused.ret == 4
    assert refused.stderr.str().startswith(f"ERROR: {flag.partition('=')[0]} needs --users")


def test_each_persona_has_results_of_its_own_and_spawns_its_own_variant(world):
    def personas(offered):
        found = {}
        for name, gpu, has_gpu in (
            ("staff", True, True),
            ("tutor", True, False),
            ("student", False, True),
            ("guest", False, False),
        ):
            own = replace(offered[1], persona=name)
            found[name] = PersonaAccess(name, gpu, [own], [Attempt(own, Route.FORM, has_gpu)])
        return found

    world.personas = personas
    gpu = {"staff": "true", "tutor": "true", "student": "false", "guest": "false"}
    tables = "".join(f"\npersonas.{name}.gpu = {value}" for name, value in gpu.items())
    (world.pytester.path / "gpu-conformance.toml").write_text(f'cluster = "kind"{tables}')
    assert world.run("-m", "personas") == 1
    results = {(each["requirement"], each["case"]): each for each in world.report["results"]}
    assert {key: (each["outcome"], each["causes"]) for key, each in results.items()} == {
        **{("PER-1", name): ("passed", []) for name in gpu},
        ("PER-2", "staff"): ("passed", []),
        ("PER-2", "tutor"): ("failed", ["persona-gets-no-gpu"]),
        ("PER-3", "student"): ("failed", ["persona-gets-gpu"]),
        ("PER-3", "guest"): ("passed", []),
    }
    assert [server.variant.persona for server in world.servers.values()] == ["staff"]
    assert "PER-3[student]" in world.text


def test_a_run_without_personas_has_no_persona_results(world):
    assert world.run() == 0
    assert [each for each in world.report["results"] if "PER-" in each["requirement"]] == []
