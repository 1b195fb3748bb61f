"""Past each limit of docs/reference/limits.md on user input: a refusal that names it, in little memory."""

import itertools
import json
import re
from pathlib import Path

import pytest
from built_records import Built
from capped import CAPPED, MIB, refusal, sparse
from harness import ROOT

SAMPLE = ROOT / "tests/samples/record-1.jsonl"
pytestmark = pytest.mark.usefixtures("under_the_cap")


@pytest.mark.heavy
def test_a_record_past_its_limits_is_refused(host):
    header = SAMPLE.read_bytes().splitlines(keepends=True)[0]
    sparse(host.folder / "long", 64 << 30, header)
    (host.folder / "deep").write_bytes(b'{"a":' + b"[" * (8 * MIB))
    (host.folder / "wide").write_bytes(header[:-2] + b',"a":[' + b"{}," * (5 * MIB) + b"0]}\n")
    assert "line 1 is longer than 16 MiB" in refusal(host, "report", "/dev/zero")
    assert "line 2 is longer than 16 MiB" in refusal(host, "report", "long")
    assert "nests deeper than 32" in refusal(host, "report", "deep")
    assert "more than 1000000 values" in refusal(host, "report", "wide")


def test_a_config_file_past_its_limits_is_refused(host):
    assert "larger than 1 MiB" in refusal(host, "status", "--config", "/dev/zero")
    for text in (
        "a = " + "[" * 500_000,
        "a = " + "{a = " * 100_000,
        "a." * 500_000 + "a = 1",
        "[" + "a." * 500_000 + "a]",
    ):
        (host.folder / "c.toml").write_text(text)
        assert "c.toml" in refusal(host, "status", "--config", "c.toml")


def test_an_experiments_index_past_its_limits_is_refused(host):
    index = host.folder / "stored/experiment.ndjson"
    sparse(index, 64 << 30)
    assert "longer than 4 MiB" in refusal(host, "report", "stored")
    for text in (b"[" * MIB, b"\n" * MIB, b"[" + b"{}," * MIB + b"0]"):
        index.write_bytes(text)
        assert "experiment.ndjson" in refusal(host, "report", "stored")


def test_a_result_file_past_its_limits_gives_no_figure_and_costs_no_verdict(sim):
    node = sim("h100")
    sparse(node.folder / "made/large", 64 << 30)
    (node.folder / "made/deep").write_text("[" * MIB)
    case = {"name": "b", "run_type": "iteration", "real_time": 1, "cpu_time": 1, "time_unit": "ns"}
    cases = [case | {"name": f"b{number}"} for number in range(10_001)]
    (node.folder / "made/many").write_text(json.dumps({"context": {}, "benchmarks": cases}))
    metrics = ["large=json:large:/a", "deep=json:deep:/a", "many=json:many", "slow=regex:^(a+)+$"]
    flags = itertools.chain.from_iterable(("--metric", metric) for metric in metrics)
    done = node.run(*flags, cmd=f"mv made/* . && touch large deep many; echo {'a' * 60}!", under=CAPPED)
    assert (done.verdict, set(done.summary["metrics"].values())) == ("clean", {None}), done.err
    for limit in ("larger than 64 MiB", "more than 64 deep", "more than 10000 cases", "takes too long"):
        assert limit in json.dumps(done.summary)


def test_a_regex_that_needs_too_much_memory_gives_no_figure_and_costs_no_verdict(sim):
    # Each repeat keeps a copy of all 1,000 groups, which makes a gigabyte for this line.
    greedy = f"m=regex:^(?:(a)|{'(b)' * 1000})*!"
    done = sim("h100").run("--metric", greedy, cmd=["echo", "a" * 60_000 + "!"], under=CAPPED)
    assert (done.verdict, done.summary["metrics"]) == ("clean", {"m": None})
    assert "heap limit" in done.summary["metric_details"][0]["error"]["message"]


@pytest.mark.parametrize(
    "flood", ["yes '' | head -n 200000", "truncate -s 64G /dev/stdout"], ids=["lines", "length"]
)
def test_marks_past_their_limits_are_left_out_with_a_warning(sim, flood):
    script = f'echo kept >>"$GPUTARE_MARKS"; {flood} >>"$GPUTARE_MARKS"; echo lost >>"$GPUTARE_MARKS"'
    done = sim("h100").run(cmd=script, under=CAPPED)
    assert [event["phase"] for event in done.events if event["event"] == "mark"] == ["kept"]
    assert done.verdict and "takes 100000 lines of up to 1024 bytes" in done.err


def test_huge_files_in_the_state_folder_stop_nobody(sim):
    node = sim("h100")
    assert node.run("-lgc", "1410", cmd=["true"]).code == 0
    state = Path(node.env["GPUTARE_STATE_DIR"])
    sparse(next(state.glob("journal-*")) / f"{node.state()['gpus'][0]['uuid']}.json", 64 << 30)
    sparse(state / "leases/0123456789abcdef.ticket", 64 << 30)
    assert node.gputare("status", under=CAPPED).code == 0
    assert node.run("-lgc", "1410", cmd=["true"], under=CAPPED).code == 0


def test_ranges_are_refused_before_they_are_spelled_out(sim):
    node = sim("h100")
    assert "2000000000" in refusal(node, "status", "--gpus", "0-2000000000")
    assert "over 512 values" in refusal(node, "sweep", "--clocks", "1-1000000:1", "--", "true")
    assert "1 to 10000" in refusal(node, "sweep", "--clocks", "900", "--runs", "2000000000", "--", "true")
    assert "100 commands at most" in refusal(node, "compare", *["true"] * 101)
    assert "over 50000 runs in all" in refusal(node, "compare", "--runs", "10000", *["true"] * 6)


def test_phases_past_the_limit_keep_their_time_and_say_why_they_have_no_energy(host):
    nodes = tuple(f"n{node}" for node in range(32))
    marks = {n / 5000: f"p{n}" for n in range(3908)}
    record = Built(seconds=1, gpus=8, nodes=nodes, window=10, marks=marks).write(host.folder / "r")
    phases = host.gputare("report", "--json", record).json["phases"]
    assert [phase["duration_seconds"] for phase in phases[:-1]] == [0.0002] * 3907
    unmeasured = [phase["name"] for phase in phases if "first 3906 phases" in phase["energy_remark"]]
    assert unmeasured == ["p3906", "p3907"] and phases[-1]["verdict"] == "clean"


def test_options_that_are_too_long_for_a_jobs_nodes_start_no_step(host):
    answers = {"squeue": "7|7|RUNNING|n1", "scontrol": "  Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:0)"}
    for name, line in (
        {name: f"echo '{text}'" for name, text in answers.items()} | {"srun": "touch ran"}
    ).items():
        (host.folder / name).write_text(f"#!/bin/sh\n{line}\n")
        (host.folder / name).chmod(0o755)
    host.env["PATH"] = f"{host.folder}:{host.env['PATH']}"
    (host.folder / "c.toml").write_text("# a remark\n" * 12_000)
    assert "under 100 KB" in refusal(host, "status", "--slurm-job", "7", "--config", "c.toml")
    assert not (host.folder / "ran").exists()


def test_the_manual_cites_tests_that_exist():
    cited = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/evidence/faults.md").read_text()))
    sources = "".join(file.read_text() for file in (ROOT / "tests/e2e").glob("test_*.py"))
    assert len(cited) > 20 and {name for name in cited if f"def {name}(" not in sources} == set()
