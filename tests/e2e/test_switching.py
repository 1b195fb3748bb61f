"""The new lines of docs/guides/switching.md."""

import re

import pytest
from harness import ROOT

BENCH = """#!/bin/sh
start=$(date +%s.%N)
gputare-sim work --seconds 0.3
printf '{"benchmark_start_time_unix": %s, "benchmark_end_time_unix": %s}' \\
  "$start" "$(date +%s.%N)" >result.json
"""


def new_lines():
    lines = re.findall(
        r"\| `(gputare [^`]*)` \|$", (ROOT / "docs/guides/switching.md").read_text(), re.MULTILINE
    )
    assert len(lines) > 10
    return [line for line in lines if "--slurm" not in line]


@pytest.mark.parametrize("line", new_lines())
def test_the_new_line_succeeds(sim, line):
    node = sim("a100" if "-lmc" in line else "8xh100" if "check" in line else "h100")
    (node.folder / "bench").write_text(BENCH)
    (node.folder / "bench").chmod(0o755)
    # Not for minutes, and on no port.
    line = re.sub(r"-d \d+", "-d 2" if "validate" in line else "-d 0.1", line)
    done = node.call("bash", "-ec", re.sub(r"--listen \S+", "--once", line) + "\ntrue")
    assert done.code == 0, done.out + done.err
