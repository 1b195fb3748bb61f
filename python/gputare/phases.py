"""A named part of a run."""

from __future__ import annotations

from collections import Counter
from types import TracebackType

from gputare._client import call
from gputare._marks import Marks, Stretch, check_name, now, together, unanswered, unix_time
from gputare._torch import synchronize
from gputare.errors import Error
from gputare.results import Finding, Judgement, PhaseSummary, Summary, Verdict, gravity


class Timeline:
    """This process's phases in one run. Every `watch` that joins that run shares it."""

    def __init__(self, marks: Marks) -> None:
        self.marks = marks
        # The `watch` blocks and the phases that are open, outermost first.
        self.open: list[Judged] = []
        self.marked: Counter[str] = Counter()
        self.metrics_reported = 0
        self._summary: Summary | None = None
        self._phases: dict[str, PhaseSummary] = {}

    def current_phase(self) -> Phase | None:
        return next((each for each in reversed(self.open) if isinstance(each, Phase)), None)

    def resume(self) -> float:
        """Marks the innermost phase that is open, or the end of all. Returns the time."""
        phase = self.current_phase()
        return self.marks.mark(None if phase is None else phase.name)

    def report(self, name: str, value: float, unit: str | None, better: str | None = None) -> None:
        self.marks.report(name, value, unit, better)
        self.metrics_reported += 1

    def conclude(self, summary: Summary) -> None:
        self._summary = summary
        self._phases = {phase.name: phase for phase in summary.phases}

    def final_verdict(self, name: str) -> Judgement | None:
        """What the summary says of a phase, once there is a summary."""
        phase = self._phases.get(name)
        return None if phase is None else Judgement.from_json(phase.raw)

    def judge(self, stretch: Stretch) -> Judgement:
        if self._summary is None:
            return self.marks.judge(stretch)
        first, last = map(unix_time, stretch)
        document = call(["report", f"--from={first}", f"--to={last}", "--", str(self._summary.record)])
        if document.get("verdict"):
            findings = [each for each in document["findings"] if each["effect"] != "note"]
            return Judgement.from_json(document | {"findings": findings})
        return unanswered(Error(**document["error"]))


class Judged:
    """A stretch of a run whose verdict is worked out when it is first asked for."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._start: float | None = None
        self._end: float | None = None
        self._left_out: list[Stretch] = []
        self._judgement: Judgement | None = None

    def _judge(self, start: float, end: float) -> Judgement:
        edges = [start, *(edge for stretch in self._left_out for edge in stretch), end]
        stretches = zip(edges[::2], edges[1::2])
        return together(self._timeline.judge(stretch) for stretch in stretches)

    def _judged(self) -> Judgement:
        if self._start is None:
            raise Error("there is no verdict before the with block has begun")
        if self._end is None:
            synchronize()
            return self._judge(self._start, now())
        self._judgement = self._judgement or self._judge(self._start, self._end)
        return self._judgement


class Phase(Judged):
    """A named part of a run, which `Run.phase` makes. Use it in a `with` statement."""

    def __init__(self, timeline: Timeline, name: str, is_attempt: bool = False) -> None:
        super().__init__(timeline)
        outer = timeline.current_phase()
        self.name: str = check_name(name if outer is None else f"{outer.name}/{check_name(name)}")
        self._is_attempt = is_attempt
        # In an attempt, these are the inner phases that it has begun so far.
        self._inner_names: set[str] = set()

    def __enter__(self) -> Phase:
        if self._start is not None:
            raise Error(f"the phase {self.name!r} has been entered already", "call run.phase() for each use")
        timeline = self._timeline
        # What an earlier attempt marked inside it is replaced along with that attempt.
        attempts = [each for each in timeline.open if isinstance(each, Phase) and each._is_attempt]
        again = self._is_attempt or (bool(attempts) and self.name not in attempts[-1]._inner_names)
        for each in timeline.open:
            if isinstance(each, Phase):
                each._inner_names.add(self.name)
        synchronize()
        self._start = timeline.marks.mark(self.name, again)
        timeline.marked[self.name] += 1
        timeline.open.append(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            # After an exception the GPU may hang, and Ctrl-C must still get through.
            if error is None:
                synchronize()
        finally:
            self._close()

    def _close(self) -> None:
        self._timeline.open.remove(self)
        # The time between two attempts belongs to no phase, since the visitor may still be there.
        self._end = self._timeline.marks.mark(None) if self._is_attempt else self._timeline.resume()

    def _give_up(self, seconds: float) -> None:
        """Waits for the GPUs before the next attempt, and takes this one out of the verdicts around it."""
        assert self._start is not None
        self._timeline.marks.wait_for_quiet(seconds)
        for each in self._timeline.open:
            each._left_out.append((self._start, now()))

    def _judge(self, start: float, end: float) -> Judgement:
        is_whole_phase = self._timeline.marked[self.name] == 1 and not self._inner_names
        final = self._timeline.final_verdict(self.name) if is_whole_phase else None
        return final or super()._judge(start, end)

    def _graver_in_summary(self) -> Judgement | None:
        """Some evidence takes time, so the summary can be graver than the verdict that was given at once."""
        known = (self._timeline.final_verdict(name) for name in (self.name, *self._inner_names))
        finals = [each for each in known if each and gravity(each.verdict) > gravity(self.verdict)]
        return together(finals) if finals else None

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
