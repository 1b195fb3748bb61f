"""The commands that only answer a question. Each takes its flags as keywords."""

from __future__ import annotations

import os

from gputare._client import Flag, call, check, to_flags
from gputare.errors import Error
from gputare.results import Ready, Status, Summary, Who


def wait(**flags: Flag) -> Ready:
    """Waits until the GPUs are empty and idle, but for this process. It raises NotReadyError in time."""
    return Ready.from_json(check(call(["wait", *to_flags(flags)])))


def status(**flags: Flag) -> Status:
    """Reads every GPU once."""
    return Status.from_json(check(call(["status", *to_flags(flags)])))


def who(**flags: Flag) -> Who:
    """Lists the processes on every GPU."""
    return Who.from_json(check(call(["who", *to_flags(flags)])))


def report(path: str | os.PathLike[str] | None = None, **flags: Flag) -> Summary:
    """Judges a record, or a log of nvidia-smi, dcgmi or amd-smi. Without a path, it is the newest record."""
    operands = [] if path is None else ["--", os.fspath(path)]
    document = call(["report", *to_flags(flags), *operands])
    # The record of a run that failed has an error too, and is an answer all the same.
    if not document.get("record"):
        check(document)
    if "findings" not in document:
        raise Error(f"{path} is not the record of one run", "read it with the command gputare report --json")
    return Summary.from_json(document)
