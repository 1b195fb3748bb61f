"""`watch`, which is `gputare run` around a block of Python."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Literal, TypeVar

from gputare._client import Flag, call, check, say, to_flags
from gputare._marks import Marks, check_metric, check_name, now, unanswered
from gputare._torch import synchronize
from gputare.errors import Error, NotCleanError
from gputare.phases import Block, Judged, Phase, Timeline, full_name
from gputare.results import Finding, Judgement, Summary, Verdict

Value = TypeVar("Value", bound="float | None")

DEFAULT_RETRY_WAIT = 15.0
_MOST_PHASES_NAMED = 8

# The runs that this process is in, by their marks files.
_timelines: dict[str, Timeline] = {}


def _set_variables(variables: Mapping[str, str | None]) -> dict[str, str | None]:
    """Returns what they were."""
    before = {name: os.environ.get(name) for name in variables}
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    return before


def _timeline_of(path: str) -> Timeline:
    if path not in _timelines:
        _timelines[path] = Timeline(Marks(path))
    return _timelines[path]


def describe(findings: Sequence[Finding]) -> str:
    """The findings that decide a verdict, a line each, with their advice."""
    lines: list[str] = []
    for finding in findings:
        if finding.effect != "note":
            lines += [str(finding), *([f"  next: {finding.next_step}"] if finding.next_step else [])]
    return "".join(f"  {line}\n" for line in lines)


def _spoiled_phases(summary: Summary) -> str:
    names = [phase.name for phase in summary.phases if phase.verdict != "clean"]
    more = f" and {len(names) - _MOST_PHASES_NAMED} more" if len(names) > _MOST_PHASES_NAMED else ""
    return f"; do not trust the figures of {', '.join(names[:_MOST_PHASES_NAMED])}{more}" if names else ""


def _report_result(phase: Phase, value: object, unit: str | None, better: str | None) -> None:
    if isinstance(value, Real):
        phase._timeline.marks.report(phase.name, float(value), unit, better)
    elif value is None and phase.duration_seconds is not None:
        phase._timeline.marks.report(phase.name, phase.duration_seconds, "s")
    else:
        raise TypeError(
            f"the function of {phase.name!r} returned a {type(value).__name__}: "
            "return one number, or None to have the call timed"
        )


class Run(Block):
    """A watched block of code, which `watch` makes. Use it in a `with` statement."""

    def __init__(self, flags: Sequence[str], quiet: bool = False) -> None:
        self._flags = list(flags)
        self._quiet = quiet
        self._pid = os.getpid()
        self._folder = ""
        self._env: dict[str, str] = {}
        self._variables_before: dict[str, str | None] = {}
        self._block: Judged | None = None
        self._is_open = False
        self.joined = False
        """Whether the block is part of an outer run, whose flags then hold."""
        self.summary: Summary | None = None
        """All that is known of the run, once it has ended. An outer run keeps its own."""

    def __enter__(self) -> Run:
        if self._block is not None:
            raise Error("this run has been entered already", "call gputare.watch() for each block")
        self._pid = os.getpid()
        synchronize()
        timeline = self._join() or self._start()
        self._block = Judged(timeline)
        self._block._start = now()
        self._is_open = True
        return self

    def _join(self) -> Timeline | None:
        path = os.environ.get("GPUTARE_MARKS", "")
        if not os.access(path, os.W_OK):
            return None
        self.joined = True
        if self._flags and not self._quiet:
            say(f"gputare: joining the outer run, whose flags hold in place of {' '.join(self._flags)}\n")
        return _timeline_of(path)

    def _start(self) -> Timeline:
        self._env = dict(os.environ)
        with contextlib.suppress(FileNotFoundError):
            self._folder = os.getcwd()
        try:
            started = check(call(["start", f"--parent={self._pid}", *self._flags]))
            self._variables_before = _set_variables(started["variables"])
            return _timeline_of(started["variables"]["GPUTARE_MARKS"])
        except Error:
            raise
        except BaseException:
            # Ctrl-C may have come just as the run began.
            _set_variables(self._variables_before)
            with contextlib.suppress(Error):
                call(["stop", f"--parent={self._pid}"], self._env, must_finish=True, quiet=True)
            raise

    def _close(self) -> None:
        block = self._open_block()
        self._is_open = False
        block._end = now()
        # A forked child leaves the block too, but the run is its parent's.
        self.joined = self.joined or os.getpid() != self._pid
        if not self.joined:
            self._stop(block)

    def _stop(self, block: Judged) -> None:
        timeline = block._timeline
        try:
            document = call(["stop", f"--parent={self._pid}"], self._env, must_finish=True)
        finally:
            _set_variables(self._variables_before)
            _timelines.pop(timeline.marks.path).marks.disconnect()
        if document["record"]:
            document["record"] = os.path.join(self._folder, document["record"])
            self.summary = Summary.from_json(document)
            timeline.conclude(self.summary)
            check(document)
        if document["outcome"] != "judged":
            is_late = document["outcome"] == "time-limit"
            cause = "the run reached its time limit" if is_late else "the run's gputare was ended"
            error = Error(
                f"{cause}, and the rest of the block was not watched", None, 124 if is_late else 125
            )
            block._judgement = unanswered(error)
            raise error
        block._judgement = Judgement.from_json(document)
        if self.summary and self.verdict != "clean" and not self._quiet:
            say(f"gputare: {self.verdict}{_spoiled_phases(self.summary)}\n{describe(self.findings)}")

    def _open_block(self) -> Judged:
        if self._block is None or not self._is_open:
            raise Error("the run is not under way", "use it inside: with gputare.watch() as run")
        return self._block

    def _entered_block(self) -> Judged:
        return self._block or self._open_block()

    @property
    def verdict(self) -> Verdict:
        """The block's verdict. Inside the block, that is the verdict so far."""
        return self._entered_block()._judged().verdict

    @property
    def findings(self) -> list[Finding]:
        """What the rules saw, gravest first."""
        return self._entered_block()._judged().findings

    @property
    def energy_joules(self) -> float | None:
        """The judged GPUs' energy. It is None until there is a summary, and where it cannot be measured."""
        return self.summary.energy_joules if self.summary else None

    def phase(self, name: str) -> Phase:
        """A named part of the run, with its own verdict. Inside the phase "a", "b" is named "a/b"."""
        return Phase(self._open_block()._timeline, full_name(name))

    def metric(
        self,
        name: str,
        value: float,
        *,
        unit: str | None = None,
        better: Literal["lower", "higher"] | None = None,
    ) -> None:
        """Gives the run a metric. One with the name of a phase has that phase's verdict."""
        check_metric(unit, better)
        self._open_block()._timeline.marks.report(full_name(name), value, unit, better)

    def measure(
        self,
        name: str,
        function: Callable[[], Value],
        *,
        retries: int = 3,
        retry_wait: float = DEFAULT_RETRY_WAIT,
        unit: str | None = None,
        better: Literal["lower", "higher"] | None = None,
    ) -> Value:
        """Calls `function` as the phase `name` until that is clean, and returns its value.

        The value becomes the metric `name`. If it is None, the time of the call does. Before each of the
        `retries` repeats, other processes get up to `retry_wait` seconds to leave the GPUs. If no attempt is
        clean, NotCleanError is raised.
        """
        check_metric(unit, better)
        if retries < 0:
            raise ValueError(f"retries is a count, not {retries}")
        timeline = self._open_block()._timeline
        name = check_name(timeline.free_name(full_name(name)))
        for attempts in range(1, retries + 2):
            with Phase(timeline, name, is_attempt=True) as phase:
                value = function()
            _report_result(phase, value, unit, better)
            if phase.verdict == "clean":
                return value
            if attempts > retries or not phase._judged().is_answer:
                break
            timeline.marks.wait_for_quiet(retry_wait)
        gravest = phase.findings[0]
        error = NotCleanError(
            f"{phase.name} was {phase.verdict} after {attempts} attempt{'s' * (attempts > 1)}: {gravest}",
            gravest.next_step,
            exit_code=90 if phase.verdict == "contaminated" else 91,
        )
        error.value, error.verdict, error.findings = value, phase.verdict, phase.findings
        raise error


def watch(**flags: Flag) -> Run:
    """Waits for the GPUs, locks their clocks, watches a `with` block, restores, and judges it.

    The keywords are the flags of `gputare start`, such as `gpus=0` or `lock_clocks="base"`. Inside an outer
    run, the block joins that one.
    """
    return Run(to_flags(flags))
