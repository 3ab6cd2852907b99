"""Signals, and the programs that the suite starts."""

import os
import signal
import sys
import threading

import pytest

from gpu_conformance.clients import process
from gpu_conformance.concurrency import signals, waiting


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_repeated_signal_interrupts_once(number):
    before = signal.getsignal(number)
    with signals.interruptible():
        with pytest.raises(KeyboardInterrupt, match=number.name):
            signal.raise_signal(number)
        signal.raise_signal(number)
    assert signal.getsignal(number) == before


class CallsAsItIsFreed:
    def __init__(self, call):
        self._call = call

    def __del__(self):
        self._call()


@pytest.mark.parametrize(
    ("stop", "reason"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), "SIGINT"),
        (lambda: signals.halt("the deadline has passed"), "deadline"),
    ],
)
def test_an_interruption_that_python_swallows_comes_again(stop, reason):
    def work():
        CallsAsItIsFreed(stop)
        waiting.pause(30)

    with signals.interruptible():
        with pytest.raises(KeyboardInterrupt, match=reason):
            work()
        signal.raise_signal(signal.SIGINT)  # It still counts as a repeat.


def test_a_swallowed_interruption_does_not_disturb_the_clean_up(monkeypatch):
    monkeypatch.setattr(signals, "_REPEAT_SECONDS", 0)
    stop = threading.Event()
    with signals.interruptible():
        CallsAsItIsFreed(lambda: signal.raise_signal(signal.SIGINT))
        with signals.shielded(), signals.stoppable_wait(stop):
            assert not stop.wait(0.6)


def test_a_swallowed_interruption_comes_only_once():
    """A run of several hubs passes each deferred signal on to its child."""
    received = []

    def work():
        with signals.deferred() as held:
            CallsAsItIsFreed(lambda: signal.default_int_handler(signal.SIGINT, None))
            waiting.wait_until(lambda: held, waiting.Deadline.after(30))
            waiting.pause(0.6)
            received.extend(held)

    with signals.interruptible(), pytest.raises(KeyboardInterrupt):
        work()
    assert received == [signal.SIGTERM]


def test_an_interruption_of_the_report_of_another_error_comes_again(monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", lambda _: signal.raise_signal(signal.SIGINT))

    def work():
        CallsAsItIsFreed(lambda: 1 / 0)
        waiting.pause(30)

    with signals.interruptible(), pytest.raises(KeyboardInterrupt, match="SIGINT"):
        work()


def test_other_errors_that_python_swallows_are_still_reported(monkeypatch):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", lambda each: reported.append(each.exc_type))
    before = sys.unraisablehook
    with signals.interruptible():
        CallsAsItIsFreed(lambda: 1 / 0)
    assert reported == [ZeroDivisionError]
    assert sys.unraisablehook is before


def test_a_shielded_block_finishes():
    finished = False
    with signals.interruptible():
        with signals.shielded():
            signal.raise_signal(signal.SIGTERM)
            finished = True
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
    assert finished


def test_an_interruption_ends_the_programs_children_too(tmp_path):
    """The child holds a pipe open, so the read ends only once the child has."""
    os.mkfifo(pipe := tmp_path / "pipe")

    def interrupt_once_it_runs():
        with pipe.open() as held:
            held.readline()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
            held.read()

    reader = threading.Thread(target=interrupt_once_it_runs, daemon=True)
    with signals.interruptible():
        reader.start()
        with pytest.raises(KeyboardInterrupt):
            process.run(["sh", "-c", '(trap "" TERM; echo; sleep 600) >"$0" & wait', pipe])
    reader.join(30)
    assert not reader.is_alive()


def test_a_signal_just_as_a_program_starts_still_ends_it(monkeypatch):
    start = process._start
    started = []

    def start_then_signal(*args):
        started.append(start(*args))
        signal.raise_signal(signal.SIGTERM)
        return started[0]

    monkeypatch.setattr(process, "_start", start_then_signal)
    with signals.interruptible(), pytest.raises(KeyboardInterrupt):
        process.run(["sleep", "60"])
    assert started[0].returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    ("command", "message", "details"),
    [
        (["sh", "-c", "echo why >&2; exit 3"], "exited with 3", ("why",)),
        (["sleep", "600"], "did not end within 0.5 s", ()),
        (["no-such-program"], "cannot run no-such-program: No such file", ()),
    ],
)
def test_a_failed_program_says_why(command, message, details):
    with pytest.raises(process.CommandFailed, match=message) as raised:
        process.run(command, timeout=0.5 if "sleep" in command else 60)
    assert raised.value.details == details


def test_a_program_that_a_signal_caught_before_it_began_starts_again(monkeypatch):
    start = process._start

    def caught(args, *rest):
        monkeypatch.setattr(process, "_start", start)
        child = start(["sleep", "600"], *rest)
        for pid in (child.pid, os.getpid()):
            os.kill(pid, signal.SIGTERM)
        return child

    monkeypatch.setattr(process, "_start", caught)
    with signals.shielded():
        assert process.run(["echo", "cleaned"]) == "cleaned\n"


def test_a_closed_terminal_interrupts_the_run(set_hangup_handler):
    set_hangup_handler(lambda number, frame: None)
    with signals.interruptible(), pytest.raises(KeyboardInterrupt, match="SIGHUP"):
        signal.raise_signal(signal.SIGHUP)


def test_a_run_under_nohup_still_ignores_a_closed_terminal(set_hangup_handler):
    set_hangup_handler(signal.SIG_IGN)
    with signals.interruptible():
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
