#!/usr/bin/env python3
"""The record of a 24-hour run on 8 GPUs, and what `report` takes for it, beside a run of a tenth of that.

Prints Markdown, and exits 1 if a target is missed. docs/evidence/performance.md gives the method.
"""

import json
import sys
import tempfile
from operator import attrgetter
from pathlib import Path

from large_job import PLAIN_PARSER, cost_of
from speed import Environment, call, command_line, simulated_node

ROUNDS = 5
MOST_MEGABYTES = 300
MOST_TIMES_THE_PARSER = 3
MOST_REPORT_MEBIBYTES = 100
MOST_GROWTH_MEBIBYTES = 1
SAMPLES_AN_HOUR = 8 * 36_000


def find_stretcher(env: Environment) -> str:
    stretcher = Path(env["PATH"].split(":")[0]).with_name("bench") / "stretch-record"
    if not stretcher.exists():
        sys.exit(f"{stretcher} is missing: build the target stretch-record")
    return str(stretcher)


def record_a_second(scenario: str, record: Path, env: Environment) -> None:
    work = ["gputare-sim", "work", "--gpus=all", "--seconds=1"]
    with simulated_node(scenario, env) as node:
        call(["gputare", "run", f"--record={record}", "--", *work], node)


def measure(env: Environment, short: Path, hours: float) -> bool:
    record, output = short.with_name("long.jsonl"), short.with_name("output")
    record.unlink(missing_ok=True)
    lines = call([find_stretcher(env), str(short), f"{hours}h", str(record)], env).splitlines()
    first, *_, last = (int(line.split()[0]) / 1024 for line in lines)

    # The two take turns, since the speed of a virtual machine drifts by more than the margin of the target.
    commands = [sys.executable, "-c", PLAIN_PARSER], ["gputare", "report", "--json"]
    rounds = [[cost_of([*words, str(record)], env, output) for words in commands] for _ in range(ROUNDS)]
    parser, report = (min(costs, key=attrgetter("cpu_seconds")) for costs in zip(*rounds, strict=True))
    summary = json.loads(output.read_text())
    samples = sum(gpu["sample_count"] for gpu in summary["gpus"])
    if summary["verdict"] != "clean" or samples < 0.999 * SAMPLES_AN_HOUR * hours:
        sys.exit(f"report judged {samples} samples, and found: {summary['findings']}")

    megabytes = record.stat().st_size / 1e6
    print(
        f"| {hours:g} | {samples:,} | {megabytes:.0f} | {first:.1f}, {last:.1f} "
        f"| {report.cpu_seconds:.1f} | {report.mebibytes:.0f} | {parser.cpu_seconds:.1f} |"
    )
    return (
        megabytes <= MOST_MEGABYTES
        and report.cpu_seconds < MOST_TIMES_THE_PARSER * parser.cpu_seconds
        and report.mebibytes <= MOST_REPORT_MEBIBYTES
        and last - first <= MOST_GROWTH_MEBIBYTES
    )


def main() -> None:
    env, _, hours = command_line(__doc__, "--hours", 24, "of the longer run", needs_peers=False)
    with tempfile.TemporaryDirectory() as scratch:
        short = Path(scratch) / "short.jsonl"
        record_a_second("8xh100", short, env)
        print(
            "| Hours | Samples | Record, MB | MiB after a tenth, and at the end "
            "| `report`, CPU s | `report`, MiB | Python's `json`, CPU s |"
        )
        print("|--:|--:|--:|--:|--:|--:|--:|")
        measure(env, short, hours / 10)
        met = measure(env, short, hours)
    print(
        f"\nTargets for the last: {MOST_MEGABYTES} MB; {MOST_GROWTH_MEBIBYTES} MiB of growth; "
        f"for `report`, {MOST_REPORT_MEBIBYTES} MiB and under {MOST_TIMES_THE_PARSER} times Python's time."
    )
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
