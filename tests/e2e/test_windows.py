"""Windows of samples, from a real agent, in a job that the benchmark's stand-in srun makes large."""

import json
import re

import pytest
from harness import ROOT, read_until
from trial import is_busy, judged, start

NODES = 64


def steps_in_the_manual():
    text = (ROOT / "docs/reference/record.md").read_text().partition("### Windows")[2].partition("\n### ")[0]
    rows = re.findall(r"^\| ([\d.]+) \| (.*) \|$", text, re.MULTILINE)
    return {key: float(step) for step, keys in rows for key in re.findall(r"`(\w+)`", keys)}


def read_column(text, step):
    """By the manual, and with none of gputare's code."""
    origin = steps = 0
    for item in text.split():
        word, _, repeats = item.partition("*")
        for _ in range(int(repeats or 1)):
            if word == "." or word[0].isalpha():
                yield None if word == "." else word
                continue
            origin, steps = (float(word[1:]), 0) if word[0] == "=" else (origin, steps + int(word))
            yield round(origin + steps * step, 9)


def unpacked(event):
    if event["event"] != "samples":
        return [event]
    gaps = [int(gap) for gap in read_column(event["gaps_us"], 1)]
    columns = {
        key: list(read_column(event[key], step))
        for key, step in steps_in_the_manual().items()
        if key in event
    }
    assert set(event) - set(columns) == {"event", "time_us", "node", "gpu", "count"}
    return [
        {
            "event": "sample",
            "time_us": event["time_us"] - sum(gaps[at:]),
            "node": event["node"],
            "gpu": event["gpu"],
        }
        | {key: column[at] for key, column in columns.items() if key != "gaps_us"}
        for at in range(event["count"])
    ]


def pretend_a_job(node):
    """The environment in which Slurm's commands tell of a job on many copies of this node."""
    folder = node.folder / "slurm"
    folder.mkdir()
    (folder / "srun").symlink_to(ROOT / "bench/fan_out.py")
    answers = {
        "squeue": f"7|7|RUNNING|n[1-{NODES}]",
        "scontrol": f"Nodes=n[1-{NODES}] CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:0)",
    }
    for name, answer in answers.items():
        (folder / name).write_text(f"#!/bin/sh\necho '{answer}'\n")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{node.env['PATH']}", "SLURM_JOB_ID": "7"}


@pytest.mark.heavy
def test_a_disturbance_inside_a_window_is_judged_as_in_single_samples(sim):
    node = sim("h100")
    running = start(node, "--slurm", cmd=["gputare-sim", "work", "--hold"], env=pretend_a_job(node))
    read_until(running.process.stdout, "work: holding")
    running.await_event("samples", lambda window: any(map(is_busy, unpacked(window))))
    node.inject("thermal")
    running.await_event(
        "samples", lambda window: any(sample["throttle_reason_bits"] == 32 for sample in unpacked(window))
    )
    run = judged(node, running)
    assert run.verdict == "contaminated" and len(run.findings("throttled")) == NODES
    assert f"n[1-{NODES}] GPU 0" in run.err

    def report(events):
        (node.folder / "changed.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
        return node.gputare("report", "--json", "changed.jsonl").json

    events = run.events
    single = report([sample for event in events for sample in unpacked(event)])
    assert single["findings"] == run.summary["findings"]
    for key in ("sample_count", "clock_median_mhz", "power_mean_watts", "energy_joules"):
        packed = [gpu[key] for gpu in run.summary["gpus"]]
        assert [gpu[key] for gpu in single["gpus"]] == pytest.approx(packed, abs=0.002)
    looks = [event["event"] for event in events if "uncorrected_error_count" in event]
    assert looks == ["sample"] * 2 * NODES

    next(event for event in events if event["event"] == "samples")["count"] += 1
    assert any("cannot be unpacked" in finding["message"] for finding in report(events)["findings"])
