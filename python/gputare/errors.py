"""What the package raises. A verdict is never an exception."""

from __future__ import annotations

from collections.abc import Sequence

from gputare.results import Finding


class Error(Exception):
    """gputare could not do its job.

    `exit_code` is the code that the program gives for this, and `next_step` is its advice, if it has any.
    """

    def __init__(self, message: str, next_step: str | None = None, exit_code: int = 125) -> None:
        super().__init__(message, next_step, exit_code)
        self.message = message
        self.next_step = next_step
        self.exit_code = exit_code

    def __str__(self) -> str:
        return self.message + (f"\n  next: {self.next_step}" if self.next_step else "")


class NotReadyError(Error):
    """The GPUs were not ready in time."""


class RestoreError(Error):
    """A setting could not be put back. `next_step` has the command that does it."""


class NotCleanError(Error):
    """No attempt of `Run.measure` was clean. `value`, `verdict` and `findings` are those of the last one."""

    value: float | None = None
    verdict: str = "inconclusive"
    findings: Sequence[Finding] = ()
