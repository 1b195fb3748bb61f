"""The verdict on real GPUs' data: public logs, dips put into them, and their replay under `gputare run`."""

import csv
import sys

import pytest
from harness import BIN, ROOT, shared
from trial import run_to_end


def report(host, entry):
    columns = ["--columns", entry["columns"]] * bool(entry["columns"])
    return host.gputare("report", "--json", *columns, shared("data/telemetry") / entry["file"])


def labelled(label):
    with (shared("data/telemetry") / "index.csv").open() as index:
        return [entry for entry in csv.DictReader(index) if entry["label"] == label]


def rules(summary):
    return {finding["rule"] for finding in summary["findings"]}


@pytest.mark.heavy
def test_no_healthy_log_is_contaminated_or_clean_or_has_a_finding_on_its_clock(host):
    entries = labelled("healthy")
    assert len(entries) > 50
    for entry in entries:
        done = report(host, entry)
        assert (done.code, done.json["verdict"]) == (91, "inconclusive"), entry["file"]
        assert "not-logged" in rules(done.json), entry["file"]
        assert not rules(done.json) & {"slow-clock", "clock-moved", "throttled"}, entry["file"]


def test_the_faulty_gpu_is_contaminated_though_it_is_at_its_power_limit(host):
    (entry,) = labelled("faulty")
    done = report(host, entry)
    assert (done.code, done.json["verdict"]) == (90, "contaminated")
    assert {"slow-clock", "power-capped"} <= rules(done.json)


@pytest.mark.heavy
def test_a_dip_of_a_tenth_for_a_second_is_caught_in_real_logs(host):
    bench = [sys.executable, "-B", ROOT / "bench/real_logs.py", BIN, shared("data/telemetry")]
    done = host.call(*bench, "--target-only", "--tries", 2)
    assert done.code == 0, done.out + done.err


@pytest.mark.parametrize(("depth", "found"), [(0, set()), (0.1, {"slow-clock"})])
def test_a_run_on_a_replayed_rtx_4090_finds_only_the_dip_that_is_put_in(sim, tmp_path, depth, found):
    # It rests at 2520 MHz, works at 2655 from 1.4 s to 7.3 s, and rests again from 9 s.
    lines = (shared("data/telemetry") / "load-steps/Transient_Response_4090_TR_gpudata.csv").read_text()
    header, *rows = (line.split(", ") for line in lines.splitlines()[:1500])
    clock = header.index("clocks.current.sm [MHz]")
    for row in rows[500:720]:
        row[clock] = str(round(int(row[clock]) * (1 - depth)))
    log = tmp_path / "gpu.csv"
    log.write_text(
        "".join(
            ", ".join([*row, reasons]) + "\n"
            for row, reasons in [(header, "clocks_event_reasons.active"), *((row, "0x0") for row in rows)]
        )
    )
    run = run_to_end(sim(f"replay:{log}"), cmd=["gputare-sim", "work"])
    assert rules(run.summary) & {"slow-clock", "clock-moved"} == found, run.err
    assert run.verdict == ("contaminated" if found else "clean"), run.err
