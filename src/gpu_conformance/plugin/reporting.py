"""End a session: clean up, reach the verdict, and let it drive the status and the reports."""

from pathlib import Path

import pytest

from gpu_conformance import bundled
from gpu_conformance.errors import ConformanceError
from gpu_conformance.plugin.outcomes import Outcomes
from gpu_conformance.plugin.session import Session
from gpu_conformance.reports import json_report, terminal
from gpu_conformance.reports.verdict import (
    CLEANED_UP,
    RAN_TO_ITS_END,
    TESTED_A_GPU,
    Outcome,
    Report,
    Result,
    Throughput,
    Verdict,
    unproven,
)

_BROKEN = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR)


class Reporting:
    def __init__(self, session: Session, outcomes: Outcomes) -> None:
        self._session, self._results = session, outcomes.results
        self._deselected = False
        self._report: Report | None = None

    def pytest_report_header(self) -> str:
        target = self._session.target
        where = "kind, with simulated GPUs" if target.is_kind else target.description
        return f"gpu-conformance: {where}; run {target.lease.run}, until {target.lease.end}"

    def pytest_deselected(self) -> None:
        self._deselected = True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            message = f"{report.nodeid} could not be collected"
            self._results.append(Result(TESTED_A_GPU, None, Outcome.FAILED, message))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        option = session.config.option
        failures: dict[str, ConformanceError] = {}
        try:
            self._session.close()
        except ConformanceError as error:
            failures[CLEANED_UP] = error
        stopped = exitstatus in _BROKEN
        if failures and not (stopped or self._has_problem()):
            self._demand_proof(session)  # Or it would hide why the hub did not open.
        if halt := self._session.guard.error:
            failures = {RAN_TO_ITS_END: halt, **failures}
        for id, failure in failures.items():
            self._fail(session, id, failure)
        only_looked = option.collectonly or option.setuponly or option.setupplan
        if exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        if only_looked and self._session.target.is_open and not self._results:
            return
        if not stopped and not self._has_problem():
            self._demand_proof(session)
        self._report = self._make_report(session, stopped)
        json_report.write(self._report, self._session.target.settings.report_dir)
        if not stopped or halt or session.shouldstop or self._report.verdict is Verdict.FAIL:
            session.exitstatus = self._report.verdict.exit_status

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if report := self._report:
            colour = {Verdict.PASS: "green", Verdict.FAIL: "red"}.get(report.verdict, "yellow")
            terminalreporter.write_sep("=", terminal.headline(report), **{colour: True})
            terminalreporter.write_line(terminal.summary(report))
            folder = self._session.target.settings.report_dir
            terminalreporter.write_line(f"\nreport.json and the executed notebooks: {folder}")

    def _has_problem(self) -> bool:
        return any(r.outcome in (Outcome.FAILED, Outcome.INCONCLUSIVE) for r in self._results)

    def _demand_proof(self, session: pytest.Session) -> None:
        try:
            self._session.target.hub  # noqa: B018 - No selected test may have met its error.
            if reason := unproven(self._results):
                raise ConformanceError(reason)
        except ConformanceError as error:
            self._fail(session, TESTED_A_GPU, error)

    def _fail(self, session: pytest.Session, id: str, error: ConformanceError) -> None:
        """Fail the run as a whole, in a form that pytest's summary and JUnit XML count too."""
        result = Result.of_error(id, None, error)
        self._results.append(result)
        nodeid, location = f"gpu-conformance::{id}", ("gpu-conformance", None, id)
        hook = session.config.hook
        text = terminal.failure(result)
        hook.pytest_runtest_logreport(
            report=pytest.TestReport(nodeid, location, {}, "failed", text, "call")
        )
        hook.pytest_runtest_logreport(
            report=pytest.TestReport(nodeid, location, {}, "passed", None, "teardown")
        )

    def _make_report(self, session: pytest.Session, stopped: bool) -> Report:
        target, servers = self._session.target, self._session.every_server
        every = [server.evidence for server in self._session.every_server]
        probed = (facts for each in every for facts in (each.nvidia_smi, *each.frameworks))
        devices = [facts.simulated for facts in probed if facts and facts.gpus]
        adaptations = [
            *(target.hub.adaptations if target.is_open else ()),
            *(adaptation for server in servers for adaptation in server.adaptations),
        ]
        of_servers = dict.fromkeys(line for server in servers for line in server.not_proven)
        return Report(
            target.description,
            self._results,
            # Where no device could be read, the target decides: kind has no other GPUs.
            simulated=any(devices) if devices else target.is_kind,
            partial=stopped or self._is_partial(session),
            interrupted=stopped and not self._has_problem(),
            adaptations=list(dict.fromkeys(adaptations)),
            not_proven=[*target.not_proven, *of_servers],
            run_id=target.lease.run,
            gpu_minutes=self._session.gpu_minutes,
            pool_gpu_minutes=target.pool_gpu_minutes(),
            starts=self._session.starts,
            rehearsal=self._session.rehearsal,
            throughputs=[
                Throughput(each.variant.id, facts.name, facts.tflops)
                for each in every
                for facts in each.frameworks
                if facts.tflops is not None
            ],
        )

    def _is_partial(self, session: pytest.Session) -> bool:
        config, target = session.config, self._session.target
        covers_suites = any(Path(arg).resolve() == bundled.SUITES for arg in config.args)
        filters = (config.getoption(name, None) for name in ("lf", "ignore", "ignore_glob"))
        cut_short = session.shouldfail or session.shouldstop
        return bool(
            self._deselected or any(filters) or target.is_narrowed or cut_short or not covers_suites
        )
