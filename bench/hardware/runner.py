"""Runs commands within a budget of time."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

Json = dict[str, Any]

GRACE_SECONDS = 6


class Failure(Exception):
    """A part of the check cannot go on."""


class Skipped(Exception):
    """A part of the check does not apply here."""


@dataclass
class Done:
    code: int
    out: str
    err: str

    def json(self) -> Json:
        try:
            document: Json = json.loads(self.out)
        except ValueError:
            raise Failure(f"exit code {self.code} and no JSON: {self.err.strip()[-2000:]}") from None
        return document


@dataclass
class Started:
    process: subprocess.Popen[bytes]
    out: IO[bytes]
    err: IO[bytes]

    def finish(self, seconds: float) -> Done:
        try:
            code = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise Failure(f"it had not ended after {seconds:.0f} s: {read(self.err)[-2000:]}") from None
        return Done(code, read(self.out), read(self.err))


def read(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def end(process: subprocess.Popen[bytes]) -> None:
    """Asks first, so that kernels finish. A process that is stuck in the driver is left behind."""
    for number, seconds in ((signal.SIGTERM, GRACE_SECONDS), (signal.SIGKILL, 1)):
        if process.poll() is None:
            os.killpg(process.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)


class Runner:
    def __init__(self, folder: str, seconds: float) -> None:
        self.folder = folder
        self.deadline = time.monotonic() + seconds
        # A user's own config file may lock clocks.
        self.env = {name: value for name, value in os.environ.items() if name != "GPUTARE_CONFIG"}

    def allow(self, seconds: float) -> float:
        left = self.deadline - time.monotonic()
        if left <= 1:
            raise Failure("the time was up before it could start")
        return min(seconds, left)

    @contextlib.contextmanager
    def start(self, words: Sequence[str]) -> Iterator[Started]:
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=self.folder,
                env=self.env,
                start_new_session=True,
            )
            try:
                yield Started(process, out, err)
            finally:
                end(process)

    def call(self, words: Sequence[str], seconds: float) -> Done:
        allowed = self.allow(seconds)
        with self.start(words) as started:
            return started.finish(allowed)
