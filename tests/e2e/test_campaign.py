"""A slice of the campaign behind docs/evidence/accuracy.md, and the log that its truth comes from."""

import json
import re
import sys

import pytest
from harness import BIN, ROOT, SIM, eventually, read_events, read_until


def campaign(host, programs, *flags):
    done = host.call(sys.executable, "-B", ROOT / "bench/campaign", programs, "--folder", "runs", *flags)
    if "needs FUSE and PID namespaces" in done.err:
        pytest.skip(done.err)
    return done


def test_the_benchmarks_log_tells_what_an_event_cost_it(sim):
    node = sim("2xh100")
    node.inject("set", "lock=990")
    node.inject("slow-clock", "id=harmless", "clock=1500")
    node.inject("tenant", "id=rival", "gpu=0")
    node.inject("thermal", "id=elsewhere", "gpu=1")
    work = node.spawn(SIM, "work", "--hold", "--log", "log.jsonl")
    read_until(work.stdout, "work: holding")
    eventually(lambda: read_events(node.folder / "log.jsonl"), "the log's first line")
    work.communicate()
    first, last = read_events(node.folder / "log.jsonl")
    assert (first["working"], first["events"]) == (True, {"harmless": 0, "rival": 0.5})
    assert first["lock"] == pytest.approx(1 - 990 / 1500)
    assert not last["working"] and last["seconds"] > first["seconds"]

    refused = node.call(SIM, "work", "--log", "no/such/folder")
    assert refused.code == 1 and "cannot open no/such/folder" in refused.err


@pytest.mark.lengthy
def test_a_slice_meets_the_targets_and_a_judge_that_sees_nothing_does_not(host):
    done = campaign(host, BIN, "--runs", 16, "--keep-all")
    assert "| **all** | 16 |" in done.out and "Of all 16 disturbed runs" in done.out, done.err
    # A host that stalls makes a gap that is real. A fault of the rules comes back.
    missed = set(re.findall(r"MISSED (\S+):", done.err))
    done = campaign(host, BIN, "--jobs", 2, "--only", "healthy-0", *missed)
    assert done.code == 0, done.err

    blind = host.folder / "blind"
    blind.mkdir()
    (blind / "gputare-sim").symlink_to(SIM)
    (blind / "gputare").write_text("""#!/bin/sh\necho '{"outcome": "judged", "verdict": "clean"}'\n""")
    (blind / "gputare").chmod(0o755)
    done = campaign(host, blind, "--judge-again")
    assert done.code == 1 and done.err.count("MISSED disturbed-") > 1 and "MISSED healthy-" not in done.err


@pytest.mark.lengthy
def test_a_variant_lengthens_the_benchmark_and_judges_only_its_phase(host):
    done = campaign(host, BIN, "--phase", "--longer", 2, "--only", "healthy-0")
    assert done.code == 0, done.err
    summary = json.loads((host.folder / "runs/seed-1-2x-phase/healthy-0/summary.json").read_text())
    [phase] = summary["phases"]
    assert 2 * 2.6 < phase["duration_seconds"] == summary["duration_seconds"]
    assert summary["command_duration_seconds"] > phase["duration_seconds"] + 2 * 0.3

    refused = campaign(host, BIN, "--longer", 0)
    assert refused.code == 2 and "--longer must be from 1 to 100" in refused.err
