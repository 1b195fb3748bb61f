"""A pytest session under `--gputare`: one run, in which each test's call is a phase."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pytest

from gputare import _pytest_results as results
from gputare._pytest_repeat import Repeater
from gputare._torch import synchronize
from gputare.errors import Error, NotCleanError
from gputare.phases import PHASE_VARIABLE, Phase, Timeline
from gputare.results import Judgement, gravity
from gputare.run import Run, describe

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

# pytest 7.2's pluggy has only the older kind of wrapper, whose yield gives an outcome.
Wrapper = Generator[None, Any, None]

# This leaves room in a phase's name for the phases that a test marks itself.
_LONGEST_NAME = 800
_MOST_TESTS_LISTED = 20


def phase_name(node_id: str) -> str:
    """A test's id is its phase's name, unless it is too long or has a line break."""
    name = node_id.replace("\n", "\\n").strip().lstrip("-")
    encoded = name.encode(errors="replace")
    if name == node_id and len(encoded) <= _LONGEST_NAME:
        return name
    digest = hashlib.sha256(node_id.encode(errors="replace")).hexdigest()[:8]
    return f"{encoded[:_LONGEST_NAME].decode(errors='ignore')}...{digest}"


@dataclass
class Case:
    """A test's last attempt."""

    phase: Phase
    judgement: Judgement
    attempts: int
    report: pytest.TestReport
    # The attempts before it that failed.
    failures: int


class JudgedSession:
    def __init__(self, config: pytest.Config, flags: Sequence[str]) -> None:
        self._config = config
        # Only the tests are judged, and not the collection or the fixtures, unless the flags choose a part.
        chooses_part = any(flag.startswith(("--phase", "--window")) for flag in flags)
        self._flags = list(flags)
        self._run = Run([*flags, *([] if chooses_part else ["--phase=*"])], quiet=True)
        self._is_watching = False
        self._error: Error | None = None
        self._cases: dict[str, Case] = {}
        self._late: list[str] = []
        self._phase: Phase | None = None
        self._values_before = 0
        self._repeater: Repeater | None = None
        # The test has an outcome that no repeat would change, or could take back.
        self._is_settled = False
        self._times_plain_tests = False

    @property
    def _timeline(self) -> Timeline:
        return self._run._entered_block()._timeline

    # This comes before the collection, since a test module may start CUDA when it is imported.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        try:
            self._run.__enter__()
        except Error as error:
            pytest.exit(f"gputare: {error}", returncode=error.exit_code)
        self._is_watching = True

    def pytest_report_header(self) -> str:
        if not self._run.joined:
            return (
                f"gputare: watching, with up to {self._config.getoption('gputare_retries')} retries of a test"
            )
        unused = f", whose flags hold in place of {' '.join(self._flags)}" if self._flags else ""
        return f"gputare: part of an outer run{unused}"

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._times_plain_tests = not any(
            "benchmark" in getattr(item, "fixturenames", ()) for item in session.items
        )

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        self._repeater = Repeater(item)
        self._is_settled = False
        yield

    # A subtest's failure is reported at once.
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._is_settled = self._is_settled or report.failed

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        results.forget_benchmark(item)
        self._values_before = self._timeline.marks.values_reported
        self._phase = Phase(self._timeline, phase_name(item.nodeid), is_attempt=True).__enter__()
        os.environ[PHASE_VARIABLE] = self._phase.name
        yield
        os.environ.pop(PHASE_VARIABLE, None)
        self._phase._close()

    # A kernel's fault shows only when the GPU is waited for. Raised here, it is the test's failure.
    @pytest.hookimpl(specname="pytest_runtest_call", trylast=True)
    def pytest_runtest_call_end(self) -> None:
        synchronize()

    # The repeats happen while the call's report is made. So other plugins see one setup, call and teardown
    # for each test, and the fixtures of its module and session stay as they are.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Wrapper:
        phase, repeater = self._phase, self._repeater
        # A subtest's report is of a call too, and is made while the test's phase is still open.
        if call.when != "call" or phase is None or phase.duration_seconds is None or repeater is None:
            yield
            return
        # A test's own `measure` has had its repeats, and its exception tells of the GPU and not of the code.
        if call.excinfo and call.excinfo.errisinstance(NotCleanError) and phase.verdict != "clean":
            call.excinfo = None
            self._is_settled = True
        outcome = yield
        if repeater.is_repeating or outcome.excinfo:
            return
        try:
            case = self._repeat_until_clean(repeater, phase, outcome.get_result())
        except (KeyboardInterrupt, pytest.exit.Exception) as interruption:
            if not hasattr(outcome, "force_exception"):
                raise
            outcome.force_exception(interruption)
            return
        self._phase = None
        outcome.force_result(case.report)
        if not case.report.failed and case.attempts > 1:
            call.excinfo = None
        if case.report.skipped:
            return
        self._cases[item.nodeid] = case
        if case.report.passed:
            self._record_figure(item, case.phase)
        results.label(item, case.report, case.judgement, case.attempts)

    def _repeat_until_clean(self, repeater: Repeater, phase: Phase, report: pytest.TestReport) -> Case:
        case = Case(phase, phase._judged(), 1, report, 0)
        while self._is_worth_a_repeat(case):
            self._timeline.marks.wait_for_quiet(self._config.getoption("gputare_retry_wait"))
            failures = case.failures + case.report.failed
            report = repeater.call_again()
            assert self._phase is not None
            case = Case(self._phase, self._phase._judged(), case.attempts + 1, report, failures)
            if report.when != "call":
                report.when = "call"
                break
        return case

    def _is_worth_a_repeat(self, case: Case) -> bool:
        if self._is_settled or case.report.skipped or not case.judgement.is_answer:
            return False
        return case.judgement.verdict != "clean" and case.attempts <= int(
            self._config.getoption("gputare_retries")
        )

    def _record_figure(self, item: pytest.Item, phase: Phase) -> None:
        marks = self._timeline.marks
        seconds = results.benchmark_median(item)
        if seconds is None and self._times_plain_tests and marks.values_reported == self._values_before:
            seconds = phase.duration_seconds
        if seconds is not None:
            marks.report(phase.name, seconds, "s")

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, Any] | None:
        verdict = getattr(report, "gputare_verdict", "clean")
        if verdict == "clean" or not report.passed or hasattr(report, "wasxfail"):
            return None
        return verdict, verdict[0].upper(), (verdict.upper(), {"yellow": True})

    def _stop(self) -> None:
        if not self._is_watching:
            return
        self._is_watching = False
        try:
            self._run._close()
        except Error as error:
            self._error = error
        for node_id, case in self._cases.items():
            final = self._timeline.in_summary(case.phase.name)
            if final and gravity(final.verdict) > gravity(case.judgement.verdict):
                case.judgement = Judgement.from_json(final.raw)
                self._late.append(node_id)

    # pytest-benchmark writes its files in this hook too, so the run ends first. JUnit's is amended last.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Wrapper:
        self._stop()
        for node_id in self._late:
            case = self._cases[node_id]
            results.relabel(self._config, case.report, case.judgement)
        results.compare_only_clean(self._config)
        if code := self._exit_code(session.exitstatus):
            session.exitstatus = code
        yield
        results.amend_junit(self._config, {node_id: self._cases[node_id].judgement for node_id in self._late})

    def pytest_unconfigure(self) -> None:
        self._stop()

    def _exit_code(self, status: int) -> int | None:
        if self._error and (status == pytest.ExitCode.OK or self._error.exit_code == 93):
            return self._error.exit_code
        # An outer run exits by these verdicts itself, and would take any other code for a failed benchmark.
        if status != pytest.ExitCode.OK or self._run.summary is None or not self._cases:
            return None
        codes = {case.judgement.exit_code for case in self._cases.values()}
        if self._late:
            codes.add(self._run.summary.exit_code)
        return next((code for code in (90, 91) if code in codes), None)

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        if not self._cases and not self._error:
            return
        write = terminalreporter.write
        terminalreporter.section("gputare")
        ordered = sorted(self._cases.items(), key=lambda item: -gravity(item[1].judgement.verdict))
        listed = [item for item in ordered if item[1].judgement.verdict != "clean" or item[1].attempts > 1]
        told = ""
        for node_id, case in listed[:_MOST_TESTS_LISTED]:
            terminalreporter.line(self._headline(node_id, case), yellow=case.judgement.verdict != "clean")
            reasons = describe(case.judgement.findings)
            write(reasons if reasons != told else "")
            told = reasons
        if len(listed) > _MOST_TESTS_LISTED:
            write(f"and {len(listed) - _MOST_TESTS_LISTED} more\n")

        clean = sum(case.judgement.verdict == "clean" for case in self._cases.values())
        summary = self._run.summary
        simulated = any(case.judgement.raw.get("simulated") for case in self._cases.values())
        line = f"{clean} of {len(self._cases)} tests were clean{' (simulated)' * simulated}"
        write(f"{line}; the record is {summary.record}\n" if summary else f"{line}\n")
        if self._error:
            terminalreporter.line(f"gputare: {self._error}", red=True)

    def _headline(self, node_id: str, case: Case) -> str:
        line = f"{case.judgement.verdict.upper()} {node_id}"
        if case.attempts > 1:
            line += f" after {case.attempts} attempts"
        if case.failures and not case.report.failed:
            line += f"; it failed in {case.failures} of the spoiled ones"
        if case.report.failed:
            line += "; it failed"
        if node_id in self._late:
            line += "; that showed only later, so it was not repeated"
        return line
