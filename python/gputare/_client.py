"""Runs the program, and turns keywords into its flags and its errors into exceptions."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import selectors
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from subprocess import DEVNULL, PIPE, Popen
from typing import Union

from gputare._program import find_program
from gputare.errors import Error, NotReadyError, RestoreError
from gputare.results import Json

_Scalar = Union[str, int, float, timedelta, "os.PathLike[str]"]
Flag = Union[_Scalar, bool, None, Iterable[_Scalar], Mapping[str, str]]

# These have no repeated form: their items are one value, with commas.
_LIST_FLAGS = {"gpus"}


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def to_flags(keywords: Mapping[str, Flag]) -> list[str]:
    """`lock_clocks="base"` becomes `--lock-clocks=base`. The program checks the names and the values."""
    flags = []
    for keyword, value in keywords.items():
        if value is None:
            continue
        if isinstance(value, Mapping):
            items = [f"{key}={item}" for key, item in value.items()]
        elif isinstance(value, Iterable) and not isinstance(value, str):
            items = [_text(item) for item in value]
        else:
            items = [_text(value)]
        if keyword in _LIST_FLAGS:
            items = [",".join(items)]
        flags += [f"--{keyword.replace('_', '-')}={item}" for item in items]
    return flags


def say(text: str) -> None:
    """Writes to sys.stderr, which in a notebook is the cell's output and not descriptor 2."""
    with contextlib.suppress(AttributeError, OSError, ValueError):  # It may be missing, or closed.
        sys.stderr.write(text)
        sys.stderr.flush()


def _read_to_the_end(process: Popen[bytes], tell: Callable[[str], object]) -> bytes:
    """Returns standard output, and passes the messages on as they come."""
    assert process.stdout and process.stderr
    output = bytearray()
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with selectors.PollSelector() as streams:
        streams.register(process.stdout, selectors.EVENT_READ, output.extend)
        streams.register(process.stderr, selectors.EVENT_READ, lambda chunk: tell(decoder.decode(chunk)))
        while streams.get_map():
            for key, _ in streams.select():
                chunk = os.read(key.fd, 1 << 16)
                key.data(chunk) if chunk else streams.unregister(key.fileobj)
    return bytes(output)


def call(
    words: Sequence[str],
    env: Mapping[str, str] | None = None,
    *,
    must_finish: bool = False,
    quiet: bool = False,
) -> Json:
    """Runs a command of the program, and returns its JSON.

    An exception here, such as Ctrl-C, ends the command, unless it `must_finish`.
    """
    try:
        command = [str(find_program()), words[0], "--json", *words[1:]]
        # In a session of its own, the command is out of reach of the terminal's Ctrl-C.
        process = Popen(
            command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=env, start_new_session=must_finish
        )
    except OSError as cause:
        raise Error(f"cannot start gputare: {cause}") from cause
    with process:
        try:
            output = _read_to_the_end(process, (lambda _: None) if quiet else say)
        except BaseException:
            if not must_finish:
                process.terminate()
            process.communicate()
            raise
    try:
        document: Json = json.loads(output)
    except ValueError:
        raise Error(
            f"gputare {words[0]} gave no answer, and ended with status {process.returncode}"
        ) from None
    return document


def check(document: Json) -> Json:
    """Raises what a command's JSON tells of, other than a verdict."""
    if failure := document.get("restore_error"):
        raise RestoreError(failure["message"], failure["next_step"], exit_code=93)
    if failure := document.get("error"):
        raise Error(failure["message"], failure["next_step"])
    gate = document.get("gate") or document
    if gate.get("ready") is False and not gate.get("skipped"):
        blockers = gate["blockers"]
        steps = dict.fromkeys(blocker["next_step"] for blocker in blockers if blocker["next_step"])
        reasons = "".join(f"\n  {blocker['message']}" for blocker in blockers)
        message = f"the GPUs were not ready after {gate['waited_seconds']:.3g} s{reasons}"
        raise NotReadyError(message, "; ".join(steps) or None, exit_code=75)
    return document
