"""What pytest and Python write by themselves."""

import sys
import threading

import pytest

from gpu_conformance import redaction
from gpu_conformance.redaction import HIDDEN, streams

SECRET = "k3J9xa8Fq2Zp0L7m4Tt6"
WIRING = """
    from gpu_conformance.plugin.redacting import Redacting

    def pytest_configure(config):
        config.pluginmanager.register(Redacting(config))
"""
TESTS = f"""
    import logging, warnings, pytest

    def test_fails(record_property):
        held = "{SECRET}"
        print("printed", held)
        logging.error("logged %s", held)
        warnings.warn("warned " + held)
        record_property("recorded", held)
        raise ValueError("raised " + held) from KeyError(held)

    def test_skips():
        pytest.skip("skipped {SECRET}")
"""


@pytest.mark.parametrize("capture", ["sys", "no"])
def test_failures_logs_and_junit(pytester, monkeypatch, capture):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    redaction.learn(SECRET)
    pytester.makeconftest(WIRING)
    pytester.makepyfile(TESTS)
    files = ["--junitxml=junit.xml", "-o", "junit_logging=all", "--log-file=log"]
    result = pytester.runpytest_inprocess("--showlocals", "-ra", f"--capture={capture}", *files)
    result.assert_outcomes(failed=1, skipped=1)
    junit, log = ((pytester.path / name).read_text() for name in ("junit.xml", "log"))
    for word in ("printed", "logged", "warned", "raised", "skipped"):
        assert f"{word} {HIDDEN}" in result.stdout.str()
    assert f"raised {HIDDEN}" in junit
    assert f"logged {HIDDEN}" in log
    assert SECRET not in result.stdout.str() + result.stderr.str() + junit + log


def test_lines_that_are_written_at_once(capsys):
    redaction.learn(SECRET)
    streams.Guarded(sys.stdout).writelines([SECRET, "\n"])
    assert capsys.readouterr().out == f"{HIDDEN}\n"


def test_tracebacks_that_nothing_catches(monkeypatch, capsys):
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    monkeypatch.setattr(threading, "excepthook", threading.__excepthook__)
    redaction.learn(SECRET)
    streams.guard_tracebacks()
    thread = threading.Thread(target=int, args=[SECRET])
    thread.start()
    thread.join()
    sys.excepthook(KeyError, KeyError(SECRET), None)
    assert capsys.readouterr().err.endswith(f"base 10: '{HIDDEN}'\nKeyError: '{HIDDEN}'\n")
