"""A named part of a run."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections import Counter
from contextvars import ContextVar
from types import TracebackType

from gputare._client import call
from gputare._marks import Marks, Stretch, check_name, now, unanswered, unix_time
from gputare._torch import synchronize
from gputare.errors import Error
from gputare.results import Finding, Judgement, PhaseSummary, Summary, Verdict

# The phase that a thread or a task is in. Outside any, this variable may name one for a whole process and its
# children, as pytest's plugin does for a test.
_current: ContextVar[str | None] = ContextVar("gputare_phase", default=None)
PHASE_VARIABLE = "GPUTARE_PHASE"


def full_name(name: str) -> str:
    outer = _current.get() or os.environ.get(PHASE_VARIABLE)
    return check_name(f"{outer}/{check_name(name)}" if outer else name)


class Timeline:
    """What this process knows of one run. Every `watch` that joins that run shares it."""

    def __init__(self, marks: Marks) -> None:
        self.marks = marks
        self.uses: Counter[str] = Counter()
        self._summary: Summary | None = None
        self._phases: dict[str, PhaseSummary] = {}

    def free_name(self, name: str) -> str:
        """A name that is taken gets a number, so that no figure replaces another."""
        number, free = 1, name
        while free in self.uses:
            number += 1
            free = f"{name} #{number}"
        return free

    def forget_inside(self, name: str) -> None:
        """A new attempt frees the names that the last one used."""
        for inner in [each for each in self.uses if each.startswith(f"{name}/")]:
            del self.uses[inner]

    def conclude(self, summary: Summary) -> None:
        self._summary = summary
        self._phases = {phase.name: phase for phase in summary.phases}

    def in_summary(self, name: str) -> PhaseSummary | None:
        return self._phases.get(name)

    def judge(self, stretch: Stretch) -> Judgement:
        if self._summary is None:
            return self.marks.judge(stretch)
        first, last = map(unix_time, stretch)
        words = ["report", f"--from={first}", f"--to={last}", "--", str(self._summary.record)]
        document = call(words, quiet=True)
        if not document.get("verdict"):
            return unanswered(Error(**document["error"]))
        findings = [each for each in document["findings"] if each["effect"] != "note"]
        return Judgement.from_json(document | {"findings": findings})


class Judged:
    """A stretch of a run, whose verdict is worked out when it is first asked for."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._start: float | None = None
        self._end: float | None = None
        self._judgement: Judgement | None = None

    def _judge(self, stretch: Stretch) -> Judgement:
        return self._timeline.judge(stretch)

    def _judged(self) -> Judgement:
        if self._start is None:
            raise Error("there is no verdict before the with block has begun")
        if self._end is None:
            synchronize()
            return self._judge((self._start, now()))
        self._judgement = self._judgement or self._judge((self._start, self._end))
        return self._judgement


class Block(ABC):
    """A `with` block that ends only once the GPU has done the work that it queued."""

    @abstractmethod
    def _close(self) -> None: ...

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            # After an exception the GPU may hang, and Ctrl-C must still get through.
            if error is None:
                synchronize()
        finally:
            self._close()


class Phase(Judged, Block):
    """A named part of a run, which `Run.phase` makes. Use it in a `with` statement."""

    def __init__(self, timeline: Timeline, name: str, is_attempt: bool = False) -> None:
        super().__init__(timeline)
        self.name = name
        self._is_attempt = is_attempt
        self._pid = 0
        self._outer: str | None = None

    def __enter__(self) -> Phase:
        if self._start is not None:
            raise Error(f"the phase {self.name!r} has been entered already", "call run.phase() for each use")
        if self._is_attempt and self.name in self._timeline.uses:
            self._timeline.forget_inside(self.name)
        self._timeline.uses[self.name] += 1
        synchronize()
        self._pid = os.getpid()
        self._outer = _current.get()
        _current.set(self.name)
        self._start = self._timeline.marks.open(self.name, self._is_attempt)
        return self

    def _close(self) -> None:
        _current.set(self._outer)
        # A forked child leaves the block too, but the phase is its parent's.
        self._end = self._timeline.marks.close(self.name) if os.getpid() == self._pid else now()

    def _judge(self, stretch: Stretch) -> Judgement:
        whole = self._timeline.in_summary(self.name)
        is_all_of_it = whole is not None and whole.attempts == 1 and self._timeline.uses[self.name] == 1
        return Judgement.from_json(whole.raw) if whole and is_all_of_it else super()._judge(stretch)

    @property
    def verdict(self) -> Verdict:
        """The verdict of this use of the phase. While it is still open, that is the verdict so far."""
        return self._judged().verdict

    @property
    def findings(self) -> list[Finding]:
        """The disturbances that reached the phase, gravest first."""
        return self._judged().findings

    @property
    def duration_seconds(self) -> float | None:
        """It is None until the phase has ended."""
        return None if self._start is None or self._end is None else self._end - self._start

    def __repr__(self) -> str:
        return f"<gputare.Phase {self.name!r}>"
