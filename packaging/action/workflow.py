"""What a step and GitHub's runner say to each other: inputs, outputs, annotations and the job's summary."""

from __future__ import annotations

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


def take_input(name: str) -> str:
    """The benchmark does not inherit the variable, so a dump of its environment cannot show it."""
    return os.environ.pop(f"INPUT_{name.upper()}", "").strip()


def append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8", errors="surrogateescape") as file:
        file.write(text + "\n")


def assign(variable: str, values: dict[str, str]) -> None:
    """Sets outputs or variables. No value can end its own block and start another, as its end is random."""
    for name, value in values.items():
        end = secrets.token_hex(16)
        append(variable, f"{name}<<{end}\n{value}\n{end}")


def annotate(level: str, title: str, message: str) -> None:
    def escaped(text: str, special: str) -> str:
        return "".join(f"%{ord(letter):02X}" if letter in special else letter for letter in text)

    heading, body = escaped(f"gputare: {title}", "%\r\n:,"), escaped(message, "%\r\n")
    sys.stdout.buffer.write(f"::{level} title={heading}::{body}\n".encode(errors="backslashreplace"))
    sys.stdout.flush()


def refuse(message: str) -> NoReturn:
    """Ends the step with the exit code by which gputare says that it could not do its job."""
    annotate("error", "error", message)
    sys.exit(125)


@contextmanager
def output_as_text() -> Iterator[None]:
    """The runner obeys commands in a step's output, which here has the names of other users' processes.

    It reads the two streams apart, so whatever runs meanwhile must send its errors to standard output too.
    """
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{token}::", flush=True)
