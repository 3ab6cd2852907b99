import signal
import threading

import pytest

from gpu_conformance.concurrency import signals, threads
from gpu_conformance.concurrency.worker import SerialWorker


def test_a_call_waits_for_the_one_before_it_even_if_that_fails():
    worker, may_fail, order = SerialWorker("test"), threading.Event(), []

    def fail():
        assert may_fail.wait(30)
        order.append("first")
        raise ValueError

    first = worker.submit(fail)
    second = worker.submit(lambda: order.append("second"))
    may_fail.set()
    second.result(30)
    assert order == ["first", "second"]
    with pytest.raises(ValueError, match=r"^$"):
        first.result()


def test_draining_waits_for_the_calls_that_calls_add():
    worker, done = SerialWorker("test"), []
    worker.submit(lambda: worker.submit(lambda: worker.submit(lambda: done.append(True))))
    worker.drain()
    assert done == [True]


def test_a_call_keeps_its_turn_if_ctrl_c_arrives_while_it_is_queued(monkeypatch):
    worker = SerialWorker("test")
    start = threads.start
    started = []

    def start_and_interrupt(name, call):
        started.append(start(name, call))
        signal.raise_signal(signal.SIGINT)
        return started[-1]

    with signals.interruptible():
        monkeypatch.setattr(threads, "start", start_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            worker.submit(lambda: None)
    assert worker._last is started[0]
