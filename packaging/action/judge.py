"""The action's second step: runs or compares, and turns gputare's result into annotations and outputs."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from workflow import annotate, append, assign, output_as_text, refuse, take_input

Summary = dict[str, Any]

HEADLINES = {
    "regression": "The command is worse than the baseline.",
    "disturbed": "The runner was disturbed, so this says nothing of your change. Run the job again.",
    "inconclusive": "gputare cannot vouch for these figures.",
    "failed": "The benchmark failed.",
    "error": "gputare could not do its job.",
}


def script(lines: str) -> str:
    """As in any step, a line that fails ends it."""
    return f"set -e\n{lines}" if "\n" in lines else lines


def run(words: list[str]) -> int:
    """Returns the exit code. If the job is cancelled, gputare gets the signal, and time to restore."""
    with output_as_text(), subprocess.Popen(words, stderr=subprocess.STDOUT) as process:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: process.send_signal(received))
        code = process.wait()
    return code if code >= 0 else 128 - code


def result_of(summary: Summary, code: int) -> str:
    outcome = summary.get("outcome")
    if outcome == "not-ready":
        return "disturbed"
    if outcome == "command-failed":
        # By these codes, `pytest --gputare` says that no test failed but some stayed spoiled.
        return {90: "disturbed", 91: "inconclusive"}.get(code, "failed")
    if outcome == "time-limit" or any(row["outcome"] == "failed" for row in summary.get("comparisons", [])):
        return "failed"
    if outcome != "judged" or code not in (0, 90, 91, 92):
        return "error"
    if code == 92:
        return "regression"
    # --fail-on changes only the exit code.
    return {"contaminated": "disturbed", "inconclusive": "inconclusive"}.get(summary["verdict"], "passed")


def with_next_step(remark: Summary) -> str:
    return "\nNext: ".join(filter(None, (remark["message"], remark.get("next_step"))))


def remarks(summary: Summary, result: str) -> Iterator[tuple[str, str, str]]:
    """The level, title and text of each annotation. What the runner did is a warning, and no error."""
    if not summary:
        yield "error", result, "gputare wrote no result\nNext: see this step's log"
    for key in ("error", "restore_error", "doubt"):
        if summary.get(key):
            yield (
                "error" if result in ("failed", "error") else "warning",
                result,
                with_next_step(summary[key]),
            )
    for blocker in (summary.get("gate") or {}).get("blockers", []):
        yield "warning", "not ready", with_next_step(blocker)
    names = {gpu["uuid"]: f" on GPU {gpu['index']}" for gpu in summary.get("gpus", [])}
    for finding in summary.get("findings", []):
        level = "notice" if finding["effect"] == "note" else "warning"
        yield level, finding["rule"] + names.get(finding["gpu"], ""), with_next_step(finding)
    # A figure that a disturbed or unequal run gave is no evidence against the change.
    worse = "error" if result == "regression" else "warning"
    levels = {"worse": worse, "failed": "error", "better": "notice", "undecided": "notice"}
    for row in summary.get("comparisons", []):
        if row["outcome"] in levels:
            yield levels[row["outcome"]], f"{row['metric']} {row['outcome']}", row["message"]


def outputs(summary: Summary, file: Path, result: str, code: int) -> dict[str, str]:
    ratios = {row["metric"]: row["ratio"] for row in summary.get("comparisons", [])}
    return {
        "result": result,
        "verdict": summary.get("verdict") or "",
        "exit-code": str(code),
        "metrics": json.dumps(summary.get("metrics", ratios)),
        "summary": str(file) if summary else "",
        "record": os.path.abspath(summary["record"]) if summary.get("record") else "",
    }


def refuse_input(message: str) -> NoReturn:
    assign("GITHUB_OUTPUT", outputs({}, Path(), "error", 125))
    refuse(message)


def main() -> int:
    command, baseline, flags = map(take_input, ("command", "baseline", "flags"))
    if not command:
        if baseline or flags:
            refuse_input("there is no `command` to go with `baseline` or `flags`\nNext: give the benchmark")
        return 0
    try:
        own_flags = shlex.split(flags.replace("\\\n", ""))
    except ValueError as error:
        refuse_input(f"cannot read `flags`: {error}\nNext: quote them as in a shell")

    file = Path(tempfile.mkdtemp(prefix="gputare-", dir=os.environ["RUNNER_TEMP"]), "summary.json")
    # The action's flags are first, so that gputare has them even if it refuses one of the user's.
    words = ["--summary", str(file), "--markdown", os.environ["GITHUB_STEP_SUMMARY"], *own_flags, "--"]
    if baseline:
        code = run(["gputare", "compare", *words, script(baseline), script(command)])
    else:
        code = run(["gputare", "run", *words, "sh", "-c", script(command)])

    summary = json.loads(file.read_bytes()) if file.exists() else {}
    result = result_of(summary, code)
    assign("GITHUB_OUTPUT", outputs(summary, file, result, code))
    # GitHub shows only a step's first ten annotations of each level.
    if result in HEADLINES:
        annotate("error" if code else "warning", result, f"{HEADLINES[result]} (exit code {code})")
    for remark in remarks(summary, result):
        annotate(*remark)
    if result == "disturbed":
        append("GITHUB_STEP_SUMMARY", f"\n**{HEADLINES[result]}**")
    return code


if __name__ == "__main__":
    sys.exit(main())
