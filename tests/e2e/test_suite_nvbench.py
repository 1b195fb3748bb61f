"""--suite nvbench, with a stand-in for nvbench. suite_case.py says what its cases do."""

import json
import sys

import pytest
from suites import HERE, of_cases, plan, reported_again, runs_of_cases
from trial import patient

BENCH = [sys.executable, "-S", str(HERE / "nvbench_stand_in.py")]
RETRY = ["--suite", "nvbench", "--retries", "2"]
I32, F64 = (f"copy/Device=0 T{{ct}}={kind} Block Size=2^6" for kind in ("I32", "F64"))
FLAT, TALL = (f"2d/Device=0 Ratio=0.33333 Shape={shape}" for shape in ("1,2", "3,4"))


def milliseconds(run):
    return {name: value and round(value * 1e3) for name, value in run.summary["metrics"].items()}


def states(text):
    return [state for benchmark in json.loads(text)["benchmarks"] for state in benchmark["states"]]


def milliseconds_in(text):
    return [round(float(state["summaries"][0]["data"][0]["value"]) * 1e3) for state in states(text)]


def test_one_state_on_one_of_several_devices_is_repeated_with_its_benchmarks_options(sim):
    node = patient(sim("2xh100"))
    names = [I32, F64, *(name.replace("Device=0", "Device=1") for name in (I32, F64))]
    plan(node, {names[2]: ["visit"]})
    options = ["--json", "out.json", "-b", "copy", "--min-samples", "7", "--quiet", "--csv", "out.csv"]
    run = node.run(*RETRY, "--gpus", "0,1", cmd=[*BENCH, *options], env={"DEVICES": "2"})
    assert (run.code, run.out, runs_of_cases(node)) == (0, "", [names, [names[2]]]), run.err
    assert (of_cases(run, "name"), of_cases(run, "attempts")) == (names, [1, 1, 2, 1])
    text = (node.folder / "out.json").read_text()
    assert milliseconds_in(text) == list(milliseconds(run).values()) == [1, 1, 2, 1]
    assert {state["min_samples"] for state in states(text)} == {7}
    lengths = [len((node.folder / name).read_text().splitlines()) for name in ("out.csv", "out.attempt2.csv")]
    assert lengths == [4, 1] and "the repeated cases are in out.attempt2.csv" in run.err
    reported_again(node, run)


def test_a_number_is_repeated_exactly_and_a_value_that_cannot_be_chosen_brings_its_axis_along(node):
    plan(node, {TALL: ["visit"]})
    run = node.run(*RETRY, cmd=[*BENCH, "--json", "stdout"])
    assert (run.code, runs_of_cases(node)[1:]) == (0, [[FLAT, TALL]]), run.err
    assert milliseconds(run) == {I32: 1, F64: 1, FLAT: 1, TALL: 2}
    assert milliseconds_in(run.out) == [1, 1, 1, 2] and "also ran 1 other case" in run.err
    assert states(run.out)[3]["axis_values"][0]["value"] == str(1 / 3)


def test_a_retry_waits_for_the_gpu_that_any_chose_at_first(sim):
    node = patient(sim("2xh100"))
    plan(node, {F64: ["arrive"]})
    run = node.run(*RETRY, "--any", "1", "--wait-timeout", "0", cmd=[*BENCH, "-b", "copy"])
    assert (run.code, runs_of_cases(node)) == (90, [[I32, F64]]) and "not ready" in run.err


def test_a_skipped_state_is_no_case_and_a_failed_one_is_unfinished_work(node):
    plan(node, {I32: ["visit skip"], FLAT: ["fail"]})
    run = node.run(*RETRY, cmd=BENCH)
    assert (run.code, milliseconds(run)) == (91, {F64: 1, FLAT: None, TALL: 1}), run.err
    assert (of_cases(run, "name"), of_cases(run, "verdict")) == (
        [F64, FLAT, TALL],
        ["clean", "inconclusive", "clean"],
    )
    assert "Run:  [1/4] copy [Device=0" in run.out and "out of memory" in run.err


def test_after_a_crash_the_log_gives_the_figures(node):
    plan(node, {FLAT: ["crash"]})
    run = node.run(*RETRY, cmd=BENCH)
    assert (run.code, milliseconds(run)) == (3, {I32: 1, F64: 1, FLAT: None})
    assert "the suite ended during this case" in run.err


def test_a_wrapper_that_drops_its_arguments_is_named_as_the_cause(node):
    run = node.run(*RETRY, cmd=["true"])
    assert run.code == 91 and "a wrapper must pass its arguments on" in run.err


@pytest.mark.lengthy
def test_compare_repeats_only_the_case_that_lacks_a_run(node):
    plan(node, {F64: ["visit"]})
    line = f"cd . && {' '.join(BENCH)} -b 'copy' 2>&1 | cat"
    done = node.gputare(
        "compare", "--suite", "nvbench", "--runs", "2", "--threshold", "99%", "--json", line, line
    )
    assert done.json["verdict"] == "clean", done.err
    assert runs_of_cases(node) == [[I32, F64]] * 4 + [[F64]] * 2


def test_sweep_reads_the_cases_figures(node):
    plan(node, {})
    flags = ["--suite", "nvbench", "--clocks", "1200,1410", "--runs", "2", "--warmup", "0", "--json"]
    done = node.gputare("sweep", *flags, "--", *BENCH, "-b", "copy")
    assert [metric["name"] for metric in done.json["metrics"]] == [I32, F64], done.err
