"""From inside a run: `mark --again`, `--value`, `--between` and `wait --in-run`."""

import csv
import itertools

import pytest
from harness import ROOT, read_until
from test_docs import blocks
from trial import judged

LOOK = "gputare wait --in-run --timeout 0 >/dev/null 2>&1"
# The first attempt leaves a visitor on the GPU, whom the test sends away.
BENCH = f"""#!/bin/sh
[ -e visited ] && exit
touch visited; {LOOK}; {LOOK}; gputare-sim inject tenant name=visitor >/dev/null; {LOOK}; {LOOK}; exit 0
"""


def test_the_references_loop_waits_for_the_visitor_and_ends_in_a_clean_run(node):
    (node.folder / "bench_gemm").write_text(BENCH)
    (node.folder / "bench_gemm").chmod(0o755)
    (loop,) = [text for text in blocks(ROOT / "docs/reference/phases.md", "sh") if "--again" in text]
    running = node.start(cmd=loop.replace("15s", "60s"))
    read_until(running.process.stdout, "gemm: contaminated")
    node.inject("end")
    run = judged(node, running)
    assert (run.verdict, [each["attempts"] for each in run.summary["phases"]]) == ("clean", [2])
    assert "touched no phase's last attempt" in run.findings("foreign-process")[0]["message"]
    assert "clean after 2 attempts" in run.err and "was seen in the attempts that count" in run.err
    # Whoever asks about the first attempt's own time is told of the visitor.
    before_the_repeat = f"{run.summary['phases'][0]['stretches'][0]['start_seconds'] - 0.001:.4f}s"
    assert node.gputare("report", "--to", before_the_repeat, run.record).code == 90


def test_opened_phases_overlap_and_the_csv_names_the_one_that_started_last(node):
    steps = ["plain", "--open a", "--open a", "--open b", "--end", "--close a", "--close b", "--close a"]
    script = "; ".join(f"gputare mark {step}; {LOOK}; {LOOK}" for step in steps)
    run = judged(node, node.start("--csv", "samples.csv", cmd=f"{script}; true"))
    ((plain,), (a,), (b,)) = (each["stretches"] for each in run.summary["phases"])
    edges = [(plain, "start"), (a, "start"), (b, "start"), (plain, "end"), (b, "end"), (a, "end")]
    times = [stretch[f"{edge}_seconds"] for stretch, edge in edges]
    assert times == sorted(times)
    with open(node.folder / "samples.csv") as file:
        names = [name for name, _ in itertools.groupby(row["phase"] for row in csv.DictReader(file)) if name]
    assert names == ["plain", "a", "b", "a"]


def test_wait_in_run_passes_the_runs_own_processes_and_names_others(node):
    script = """gputare-sim work --hold </dev/zero | { read holding; gputare wait --in-run --timeout 0
        gputare-sim inject tenant name=visitor >/dev/null; gputare wait --in-run --timeout 0 >/dev/null 2>&1
        gputare wait --in-run --timeout 0; echo "exit $?"; kill ${holding##* }; }; true"""
    run = node.run(cmd=script)
    assert run.out.startswith("ready after ") and run.out.endswith("exit 75\n"), run.out + run.err
    assert "gputare: not ready after" in run.err and "held by pid" in run.err


def test_the_last_value_of_a_name_is_its_metric_unless_a_flag_reads_one(node):
    script = """gputare mark --value 1 gemm; gputare mark --value 1,234.5 --unit ms gemm
        gputare mark --value 3 --unit tok/s 'a b'; gputare mark --value 0.9 --better higher score
        gputare mark --value 1 read; echo read 7; echo '--value soon late' >>"$GPUTARE_MARKS\""""
    run = judged(node, node.start("--metric", r"read=regex:read (\d)", cmd=script))
    assert run.summary["metrics"] == {"read": 7, "gemm": 1234.5, "a b": 3, "score": 0.9, "late": None}
    assert [each["better"] for each in run.summary["metric_details"][1:4]] == ["lower", "higher", "higher"]
    assert run.summary["phases"] == []


def test_between_judges_a_time_of_the_run_and_refuses_any_other(node):
    script = f"""now() {{ date +%s.%N; }}; a=$(now); b=$(now)
        {LOOK}; {LOOK}; gputare-sim inject tenant >/dev/null
        c=$(now); for times in $a,$b $b,$c 1,2; do gputare mark --judge --between $times >&2; echo $?; done"""
    run = node.run(cmd=script)
    assert run.out.split() == ["0", "90", "125"] and "lies outside the run" in run.err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("mark --judge --between 2,1", "the earlier one first"),
        ("mark --between 1,2", "goes with --judge"),
        ("mark --judge --between 1,2", "no run can be asked"),
        ("mark --again --end", "one name, or --end"),
        ("mark --unit ms gemm", "go with --value"),
        ("mark --value 1 --again gemm", "go with --value"),
        ("mark --value fast gemm", "--value fast"),
        ("wait --in-run", "no run to wait in"),
        ("wait --in-run --gpus 0", "takes no --gpus"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(host, words, said):
    done = host.gputare(*words.split())
    assert done.code == 125 and said in done.err


def test_start_prints_its_json_on_standard_output_after_any_error(node):
    assert "--retries" in node.gputare("start", "--json", "--retries=1").json["error"]["message"]
