"""The way from a benchmark to its live run: marks go into a file, and questions go through the program."""

from __future__ import annotations

import os
from time import CLOCK_BOOTTIME, CLOCK_REALTIME, clock_gettime

from gputare._client import call, check, say
from gputare.errors import Error
from gputare.results import Judgement

# Times are those of the boot clock, which is never set, until they are handed to the program.
Stretch = tuple[float, float]

_LONGEST_NAME = 1023
_LONGEST_UNIT = 32


def now() -> float:
    return clock_gettime(CLOCK_BOOTTIME)


def unix_time(moment: float) -> str:
    return f"{moment - now() + clock_gettime(CLOCK_REALTIME):.6f}"


def check_name(name: str) -> str:
    """Refuses a name that would not come out of the file as it went in."""
    if not isinstance(name, str):
        raise TypeError(f"a phase's name is a string, not {type(name).__name__}")
    is_plain = name == name.strip() and "\n" not in name and not name.startswith("--")
    if not is_plain or not 0 < len(name.encode(errors="replace")) <= _LONGEST_NAME:
        raise ValueError(
            f"{name!r} cannot name a phase: a name is one line of 1 to {_LONGEST_NAME} bytes, "
            "with no blank at either end and no -- at its start"
        )
    return name


def check_metric(unit: str | None, better: str | None) -> None:
    if unit is not None and (unit.split() != [unit] or len(unit.encode()) > _LONGEST_UNIT):
        raise ValueError(
            f"{unit!r} is no unit: give one word of up to {_LONGEST_UNIT} bytes, such as 'tok/s'"
        )
    if better not in (None, "lower", "higher"):
        raise ValueError(f"better is 'lower' or 'higher', not {better!r}")


def unanswered(why: Error) -> Judgement:
    """A verdict raises nothing, so one that cannot be had is inconclusive."""
    finding = {"rule": "telemetry-gap", "effect": "inconclusive", "message": why.message}
    findings = [finding | {"next_step": why.next_step}]
    return Judgement.from_json(
        {"verdict": "inconclusive", "findings": findings, "exit_code": 91, "unanswered": True}
    )


class Marks:
    """The marks file of a live run."""

    def __init__(self, path: str) -> None:
        # The file is never created here, since a missing one belonged to a run that is over.
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK)
        self._file = os.fdopen(descriptor, "ab", buffering=0)
        self.path = path
        # A test may empty os.environ, and the run's variables are in this copy.
        self._env = dict(os.environ)
        self._waited_in_vain = False
        self.values_reported = 0

    def disconnect(self) -> None:
        self._file.close()

    def _append(self, line: str) -> None:
        # Another thread may have ended the run.
        if not self._file.closed:
            self._file.write(f"{line}\n".encode(errors="replace"))

    def _mark(self, words: str) -> float:
        moment = now()
        self._append(f"--at {unix_time(moment)} {words}")
        return moment

    def open(self, name: str, again: bool) -> float:
        """Starts a phase, and returns the time."""
        return self._mark(f"--again --open {name}" if again else f"--open {name}")

    def close(self, name: str) -> float:
        return self._mark(f"--close {name}")

    def report(self, name: str, value: float, unit: str | None = None, better: str | None = None) -> None:
        self.values_reported += 1
        flags = {"--value": repr(float(value)), "--unit": unit, "--better": better}
        self._append(" ".join([*(f"{flag} {word}" for flag, word in flags.items() if word), name]))

    def judge(self, stretch: Stretch) -> Judgement:
        between = ",".join(map(unix_time, stretch))
        try:
            judgement = Judgement.from_json(
                check(call(["mark", "--judge", f"--between={between}"], self._env, quiet=True))
            )
        except Error as why:
            return unanswered(Error(f"the run has ended, or cannot be asked from here ({why.message})"))
        self._waited_in_vain = self._waited_in_vain and judgement.verdict != "clean"
        return judgement

    def wait_for_quiet(self, seconds: float) -> None:
        """Gives a visitor time to leave. One that has stayed is not waited for again before each repeat."""
        if self._waited_in_vain or seconds <= 0:
            return
        gate = call(["wait", "--in-run", "--wait-timeout=0"], self._env, quiet=True)
        if gate["blockers"] and not gate["error"]:
            say(f"gputare: waiting up to {seconds:g} s to try again: {gate['blockers'][0]['message']}\n")
            gate = call(["wait", "--in-run", f"--wait-timeout={seconds:f}s"], self._env, quiet=True)
            self._waited_in_vain = not gate["ready"]
