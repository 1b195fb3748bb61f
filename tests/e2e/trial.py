"""A run that a test steers: the benchmark stays on its GPU until the test lets it go."""

import os
import re

import pytest
from harness import eventually, read_until

GPU_OF = {"nvidia": "h100", "amd": "mi300x"}
both_vendors = pytest.mark.parametrize("vendor", GPU_OF)

# The tests' own host is loaded. That must not read as a gap, nor as a finding to explain.
PATIENT = "[thresholds]\nlate_sample_seconds = 60\nhost_load_ratio = 1\nhost_starved_ratio = 1\n"


def is_busy(sample):
    return isinstance(sample.get("busy_ratio"), int | float) and sample["busy_ratio"] >= 0.5


def has_list(sample):
    return isinstance(sample.get("process_count"), int | float)


def gist(run):
    """The verdict, and the rules that spoke."""
    return run.verdict, {finding["rule"] for finding in run.summary["findings"]}


def without_sparklines(text):
    """A summary's lines. A short run has sparklines only where the host is slow."""
    return [line for line in text.splitlines() if not re.match(r"  (clock|busy|power|heat) {4}", line)]


def patient(node):
    """Makes PATIENT the config file of every later command on this node."""
    (node.folder / "config.toml").write_text(PATIENT)
    node.env["GPUTARE_CONFIG"] = "config.toml"
    return node


def metrics(*specs):
    return [word for spec in specs for word in ("--metric", spec)]


def start(node, *flags, config=PATIENT, **options):
    (node.folder / "config.toml").write_text(config)
    return node.start("--config", "config.toml", *flags, **options)


def judged(node, running):
    """Ends a run, and checks that `report` makes the same of its record."""
    run = running.finish()
    assert run.summary, run.err
    report = node.gputare("report", "--json", run.record)
    assert report.json == run.summary | {"record": report.json["record"]}
    if run.summary["outcome"] == "judged":
        assert run.code == report.code == {"clean": 0, "contaminated": 90, "inconclusive": 91}[run.verdict], (
            run.err
        )
    return run


def run_to_end(node, *flags, **options):
    return judged(node, start(node, *flags, **options))


def fake_procfs(folder):
    """A /proc that says only which cgroup we are in."""
    (folder / "self").mkdir(parents=True)
    (folder / "self/cgroup").write_text("0::/bench\n")
    return folder


def replace_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".new").write_text(text)
    os.replace(path.with_suffix(".new"), path)


class Trial:
    def __init__(self, node, *flags, work=(), **options):
        self.node = node
        self.running = start(node, *flags, cmd=["gputare-sim", "work", "--hold", *work], **options)
        read_until(self.running.process.stdout, "work: holding")
        self.samples(2, has_list)

    def samples(self, count, matches=lambda sample: True):
        """Waits until one GPU has sent so many more samples that match."""
        old = len(self.running.events("sample"))

        def enough():
            gpus = [sample["gpu"] for sample in self.running.events("sample")[old:] if matches(sample)]
            return any(gpus.count(gpu) >= count for gpu in gpus)

        eventually(enough, f"{count} more samples")
        return self

    def inject(self, *arguments):
        self.node.inject(*arguments)
        return self

    def finish(self):
        return judged(self.node, self.running)
