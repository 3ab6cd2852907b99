"""nvidia-smi through the terminals of a real Jupyter server, with real shells."""

import os
import shutil
import threading
from concurrent.futures import Future
from dataclasses import replace

import httpx
import pytest

from gpu_conformance.errors import Cancelled
from gpu_conformance.model.facts import Terminal
from gpu_conformance.probes import terminal, websocket
from gpu_conformance.probes.errors import AccessDenied, DeadlinePassed, ServerLost
from tests.probes import driver_kit
from tests.probes.conftest import running_jupyter, wait_for

pytestmark = [pytest.mark.e2e, driver_kit.needs_linux]
NOISE = r"""printf '\033]0;title\007\033[1mWelcome\033[0m nvidia-smi: 0'
PS1='\033[32m$? > \033[0m'
HISTFILE=$HOME/.history SAVEHIST=10 PROMPT_COMMAND='history -a'
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("terminals")
    with running_jupyter(folder, terminals=True, SHELL=str(folder / "shell")) as jupyter:
        yield jupyter


@pytest.fixture
def probe(server, no_watch_lag, monkeypatch):
    """Run the probe, and check that it leaves no terminal and no new file in the home folder."""
    monkeypatch.setattr(terminal, "RETYPE_SECONDS", 0.3)
    folder = server.folder
    home = server.folder / "home"

    def run(shell, profile="", smi="echo a table", timeout=60, endpoint=server.endpoint):
        program = shutil.which(shell) or driver_kit.old_programs() / shell
        for path, body in [("shell", f'exec {program} "$@"'), ("bin/nvidia-smi", smi)]:
            (folder / path).write_text(f"#!/bin/sh\n{body}\n")
            (folder / path).chmod(0o755)
        for name in (".profile", ".zshrc"):
            (home / name).write_text(f"PATH={folder}/bin\n{NOISE}{profile}\n")
        return terminal.probe_terminal(endpoint, timeout=timeout)

    yield run
    url = f"{server.endpoint.url}api/terminals"
    token = server.endpoint.token
    headers = {"Authorization": f"token {token}"}
    wait_for(lambda: httpx.get(url, headers=headers, trust_env=False).json() == [])
    assert sorted(os.listdir(home)) == [".profile", ".zshrc"]


@pytest.mark.parametrize("shell", ["bash", "sh", "zsh"])
def test_each_shell_with_a_noisy_prompt(probe, server, shell):
    folder = server.folder / "bin"
    assert probe(shell) == Terminal(
        path=f"{folder}/nvidia-smi", search_path=str(folder), exit_code=0, output="a table"
    )


def test_a_login_shell_that_resets_the_path(probe):
    facts = probe("bash", "PATH=/nowhere")
    assert (facts.available, facts.path, facts.exit_code) == (True, None, None)
    assert (facts.search_path, "not found" in facts.output) == ("/nowhere", True)


def test_a_failure_with_the_token_in_it(probe, server):
    facts = probe("bash", smi=f"printf 'no {server.endpoint.token}' >&2; exit 9")
    assert (facts.exit_code, facts.output) == (9, "no [token]")


def test_a_profile_that_reads_a_line(probe):
    assert probe("bash", "read answer").exit_code == 0


def test_a_hang_is_a_fact(probe, monkeypatch):
    monkeypatch.setattr(terminal, "COMMAND_SECONDS", 0.3)
    facts = probe("bash", smi="exec /bin/sleep 100")
    assert (bool(facts.path), facts.exit_code) == (True, None)
    assert facts.output.endswith("did not finish")


def test_a_shell_that_ends_at_once(probe):
    assert not probe("bash", "exit").available


def test_a_shell_that_never_listens(probe):
    with pytest.raises(DeadlinePassed):
        probe("bash", "exec /bin/sleep 100", timeout=1)


def test_a_cancelled_run_deletes_its_terminal(probe, server, tmp_path):
    endpoint = replace(server.endpoint, cancel=threading.Event())
    started = tmp_path / "started"
    threading.Thread(target=lambda: (wait_for(started.exists), endpoint.cancel.set())).start()
    with pytest.raises(Cancelled):
        probe("bash", smi=f": > {started}; exec /bin/sleep 100", endpoint=endpoint)


@pytest.mark.parametrize("refusals", [1, 3])
def test_a_refused_websocket_is_tried_again(probe, monkeypatch, refusals):
    connect = websocket.open_socket
    left = [websocket.Refused(400)] * refusals

    def refusing(*arguments):
        if left:
            refused = Future()
            refused.set_exception(left.pop())
            return refused
        return connect(*arguments)

    monkeypatch.setattr(websocket, "open_socket", refusing)
    if refusals == 1:
        assert probe("bash").exit_code == 0
    else:
        with pytest.raises(ServerLost, match="websocket failed 3 times: HTTP 400"):
            probe("bash")


def test_a_wrong_token_does_not_pass_for_no_terminals(probe, server):
    with pytest.raises(AccessDenied):
        probe("bash", endpoint=replace(server.endpoint, token="wrong"))


def test_a_server_without_terminals(jupyter):
    assert terminal.probe_terminal(jupyter.endpoint, timeout=60) == Terminal(available=False)


def test_a_flood_keeps_its_head_its_tail_and_the_facts(probe, server):
    flood = "i=0; while [ $i -lt 3000 ]; do printf '%0200d\\n' $i; i=$((i + 1)); done"
    found = probe("sh", profile=flood, smi=f"echo first; {flood}; echo last; exit 3")
    folder = server.folder / "bin"
    assert (found.path, found.search_path) == (f"{folder}/nvidia-smi", str(folder))
    assert (found.exit_code, found.output[:6], found.output[-5:]) == (3, "first\n", "\nlast")
    assert len(found.output) < 100_000
