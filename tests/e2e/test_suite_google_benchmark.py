"""--suite google-benchmark, with the real Google Benchmark. suite_case.py says what its cases do."""

import csv
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest
from harness import read_until
from suites import HERE, of_cases, plan, reported_again, runs_of_cases

# Its cases are the lines of cases.txt. Those that start with "instant" do nothing.
SOURCE = r"""
#include <benchmark/benchmark.h>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>

void perform(benchmark::State& state, const std::string& name) {
  char said[16] = "1";
  if (name.rfind("instant", 0) != 0) {
    setenv("CASE", name.c_str(), 1);
    FILE* hook = popen(getenv("PERFORM"), "r");
    if (!fgets(said, sizeof said, hook) || pclose(hook) != 0) abort();
  }
  if (said == std::string{"crash"}) raise(SIGKILL);
  if (said == std::string{"fail"}) return state.SkipWithError("out of memory");
  for (auto _ : state) state.SetIterationTime(atof(said) / 1e3);
  state.SetComplexityN(state.range(0));
  state.counters["attempt"] = atof(said);
  state.counters["loss"] = NAN;
}

int main(int argc, char** argv) {
  std::ifstream cases{"cases.txt"};
  for (std::string name; std::getline(cases, name);) {
    auto* family = benchmark::RegisterBenchmark(name.c_str(), [=](benchmark::State& state) {
      perform(state, name + (state.range(0) == 2 ? " again" : ""));
    });
    family->Arg(1)->Iterations(1)->UseManualTime()->Unit(benchmark::kMillisecond);
    if (name == "fitted") family->Arg(2)->Complexity();
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
}
"""
SUITE = ["--suite", "google-benchmark"]
RETRY = [*SUITE, "--retries", "2"]


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """It is built once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with (folder / "suite.cc").open("a") as source:
        fcntl.flock(source, fcntl.LOCK_EX)
        if not (folder / "suite").exists():
            source.truncate(0)
            print(SOURCE, file=source, flush=True)
            if subprocess.run(
                "g++ -E suite.cc", shell=True, cwd=folder, capture_output=True, check=False
            ).returncode:
                pytest.skip("it needs g++ and Google Benchmark, which Debian has as libbenchmark-dev")
            subprocess.run(
                ["g++", "suite.cc", "-o", "suite", "-lbenchmark", "-pthread"], cwd=folder, check=True
            )
    return folder / "suite"


@pytest.fixture
def suite(node, program):
    """suite(names, actions) gives the node a ./bench with these cases."""

    def make(names, actions=None):
        (node.folder / "bench").symlink_to(program)
        (node.folder / "cases.txt").write_text("".join(f"{name}\n" for name in names))
        plan(node, actions or {})
        node.env["PERFORM"] = f"{sys.executable} -S {HERE / 'suite_case.py'}"
        return node

    return make


def full(name):
    return f"{name}/1/iterations:1/manual_time"


def times(run):
    return {name.removesuffix(full("")): value for name, value in run.summary["metrics"].items()}


def rows(text, *keys):
    return [tuple(row.get(key) for key in keys) for row in json.loads(text)["benchmarks"]]


def script(node, text):
    (node.folder / "wrapper").write_text(f"#!/bin/sh\n{text}\n")
    (node.folder / "wrapper").chmod(0o755)
    return "./wrapper"


def test_a_quiet_suite_gives_each_case_a_figure_and_a_verdict_and_leaves_nothing_behind(suite):
    node = suite("abc")
    (node.folder / "tmp").mkdir()
    run = node.run(*RETRY, cmd=["./bench"], env={"TMPDIR": str(node.folder / "tmp")})
    assert (run.code, times(run), runs_of_cases(node)) == (0, dict.fromkeys("abc", 1), [list("abc")]), run.err
    assert of_cases(run, "name") == [full(name) for name in "abc"]
    assert (of_cases(run, "verdict"), of_cases(run, "attempts")) == (["clean"] * 3, [1] * 3)
    assert run.summary["metric_details"][0]["unit"] == "ms" and run.summary["command"] == ["./bench"]
    assert full("c") in run.out and list((node.folder / "tmp").iterdir()) == []
    reported_again(node, run)


def test_only_the_spoiled_case_runs_again_and_every_output_has_its_last_attempt(suite):
    node = suite("abc", {"b": ["visit"]})
    exports = ["--junit", "run.xml", "--csv", "run.csv", "--trace", "trace.json", "--html", "run.html"]
    run = node.run(*RETRY, *exports, cmd=["./bench"])
    assert (run.code, run.verdict, runs_of_cases(node)) == (0, "clean", [list("abc"), ["b"]]), run.err
    assert (times(run), of_cases(run, "attempts")) == ({"a": 1, "b": 2, "c": 1}, [1, 2, 1])
    assert of_cases(run, "findings") == [[]] * 3
    assert {finding["effect"] for finding in run.findings("foreign-process")} == {"note"}
    assert f"1 of 3 cases was not clean\n  {full('b')}: foreign-process" in run.err
    assert reported_again(node, run).code == 0

    junit = ET.parse(node.folder / "run.xml")
    assert {full(name) for name in "abc"} <= {case.get("name") for case in junit.iter("testcase")}
    assert junit.find(".//failure") is None and junit.find(".//error") is None
    samples = list(csv.DictReader((node.folder / "run.csv").read_text().splitlines()))
    elapsed = [float(sample["elapsed_seconds"]) for sample in samples]
    first, again = run.summary["judged_part"]
    assert len({sample["run_id"] for sample in samples}) == 2 and elapsed == sorted(elapsed)
    assert first["end_seconds"] < again["start_seconds"] <= of_cases(run, "stretches")[1][0]["start_seconds"]
    assert elapsed[-1] >= again["start_seconds"]
    node.gputare("report", run.record, "--csv", "again.csv", "--trace", "again.json")
    for live, stored in (("run.csv", "again.csv"), ("trace.json", "again.json")):
        assert (node.folder / live).read_text() == (node.folder / stored).read_text()

    # The first attempt is contaminated by itself, and does not count twice beside the last.
    (earlier,) = run.summary["earlier_records"]
    assert node.gputare("report", earlier).code == 90
    assert node.gputare("report", "--json", earlier, run.record).json == run.summary
    shutil.move(earlier, node.folder / "renamed.jsonl")
    assert node.gputare("report", "--json", run.record).json["metrics"] == run.summary["metrics"]
    (node.folder / "renamed.jsonl").unlink()
    alone = node.gputare("report", run.record)
    assert alone.code == 91 and "run1.attempt1.jsonl, is missing" in alone.out


@pytest.mark.lengthy
def test_when_the_retries_run_out_the_gravest_case_gives_the_exit_code(suite):
    node = suite("abc", {"a": ["visit"], "c": ["visit", "visit"]})
    run = node.run(*SUITE, "--retries", "1", cmd=["./bench"])
    assert (run.code, of_cases(run, "attempts")) == (90, [2, 1, 2]), run.err
    assert of_cases(run, "verdict") == ["clean", "clean", "contaminated"]
    counted = [finding for finding in run.summary["findings"] if finding["effect"] != "note"]
    assert counted == of_cases(run, "findings")[2]
    assert reported_again(node, run).code == 90
    assert node.gputare("report", "--fail-on", "never", run.record).code == 0
    assert node.gputare("report", "--rule", "foreign-process=off", run.record).code == 0


def test_a_disturbance_that_touches_no_case_does_not_count(suite):
    node = suite("ab", {"tidying": ["visit"]})
    run = node.run(*RETRY, cmd=[script(node, "./bench && CASE=tidying $PERFORM")])
    assert (run.code, of_cases(run, "attempts")) == (0, [1, 1]), run.err
    assert "touched no case" in run.findings("foreign-process")[0]["message"]


@pytest.mark.parametrize("more", [[], ["--benchmark_report_aggregates_only"]], ids=["all", "aggregates"])
def test_the_users_filter_holds_and_their_file_gets_each_cases_last_rows(suite, more):
    node = suite(["a", "unwanted", "b", "c"], {"b": ["visit"]})
    (node.folder / "out.json").write_text("an earlier and longer result " * 10000)
    flags = ["--benchmark_filter=-unwanted", "--benchmark_out=out.json", "--benchmark_repetitions=2", *more]
    row = 4 if more else 6
    metrics = ["--metric", "json:out.json", "--metric", f"counter=json:out.json:/benchmarks/{row}/attempt"]
    run = node.run(*RETRY, *metrics, cmd=["./bench", *flags])
    assert (run.code, runs_of_cases(node)) == (0, [list("abc"), ["b"]]), run.err
    assert times(run) == {"a": 1, "b": 2, "c": 1, "counter": 2}
    text = (node.folder / "out.json").read_text()
    kinds = [*([] if more else [None, None]), "mean", "median", "stddev", "cv"]
    assert rows(text, "run_name", "family_index", "aggregate_name") == [
        (full(name), family, kind) for family, name in enumerate("abc") for kind in kinds
    ]
    assert [time for (time,) in rows(text, "real_time")[::row]] == [1, 2, 1] and '"loss": NaN' in text


def test_json_on_standard_output_stays_one_document_and_a_stale_fit_is_named(suite):
    node = suite(["fitted", "b"], {"fitted again": ["visit"]})
    run = node.run(*RETRY, cmd=["./bench", "--benchmark_format=json"])
    assert rows(run.out, "real_time", "per_family_instance_index", "aggregate_name") == [
        (1, 0, None),
        (2, 1, None),
        (None, 0, "BigO"),
        (None, 0, "RMS"),
        (1, 0, None),
    ]
    assert (run.code, of_cases(run, "attempts")) == (0, [1, 2, 1]) and "BigO and RMS rows" in run.err


def test_a_name_is_matched_whole_and_to_the_letter(suite):
    odd = ["a.c", 'f<int (*)[3]>{"é"}', r"x+y|$z^?\d/(q)", "-it's"]
    node = suite(["abc", "za.c", *odd, "x+y"], {odd[0]: ["arrive"], odd[-1]: ["leave"]})
    run = node.run(*RETRY, cmd="true && ./bench --benchmark_filter=. --benchmark_out='my file.json'")
    assert (run.code, runs_of_cases(node)[1:]) == (0, [odd]), run.err
    assert rows((node.folder / "my file.json").read_text(), "real_time") == [(1,), (1,), *[(2,)] * 4, (1,)]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("family", "fits"), [("instant", True), ("instant" * 9 + "{}", False)], ids=["fits", "long"]
)
def test_very_many_spoiled_cases_are_chosen_by_a_filter_or_else_picked_from_a_whole_run(suite, family, fits):
    many = [f"{family.format(number)}/{number}" for number in range(1200)]
    node = suite(["quiet", "first", *many, "last"], {"first": ["arrive"], "last": ["leave"]})
    run = node.run(*RETRY, cmd=["./bench", "--benchmark_out=out.json"], stdout=subprocess.DEVNULL)
    assert (run.code, of_cases(run, "attempts")) == (0, [1] + [2] * 1202), run.err
    assert runs_of_cases(node)[1] == (["first", "last"] if fits else ["quiet", "first", "last"])
    in_file = rows((node.folder / "out.json").read_text(), "real_time")
    assert (len(in_file), in_file[:2], times(run)["quiet"]) == (1203, [(1,), (2,)], 1)


def test_a_failed_case_is_repeated_only_if_it_was_disturbed(suite):
    node = suite("abc", {"a": ["fail"], "b": ["visit fail"]})
    run = node.run(*RETRY, cmd=["./bench"])
    assert (run.code, times(run)) == (91, {"a": None, "b": 2, "c": 1}), run.err
    assert (
        runs_of_cases(node)[1:] == [["b"]]
        and "out of memory" in run.findings("unfinished-work")[0]["message"]
    )
    reported_again(node, run)


def test_a_suite_that_crashes_keeps_its_finished_cases_and_is_not_repeated(suite):
    node = suite("abc", {"a": ["visit"], "c": ["crash"]})
    run = node.run(*RETRY, cmd=["./bench", "--benchmark_out=out.json"])
    assert (run.code, run.summary["outcome"]) == (-signal.SIGKILL, "command-failed")
    assert (times(run), of_cases(run, "verdict")) == ({"a": 1, "b": 1}, ["contaminated", "clean"])
    assert len(runs_of_cases(node)) == 1 and full("b") in (node.folder / "out.json").read_text()


def test_a_retry_that_crashes_fails_the_run_and_loses_no_figure(suite):
    node = suite("abc", {"a": ["arrive"], "b": ["leave", "crash"]})
    run = node.run(*RETRY, cmd=["./bench", "--benchmark_out=out.json"])
    assert (run.code, times(run)) == (-signal.SIGKILL, {"a": 2, "b": 1, "c": 1}), run.err
    assert of_cases(run, "verdict") == ["clean", "contaminated", "clean"]
    assert rows((node.folder / "out.json").read_text(), "real_time") == [(2,), (1,), (1,)]
    reported_again(node, run)


def test_a_retry_that_finds_the_gpu_taken_leaves_the_cases_their_verdicts(suite):
    node = suite("ab", {"b": ["arrive"]})
    run = node.run(*RETRY, "--wait-timeout", "0", cmd=["./bench"])
    assert (run.code, of_cases(run, "verdict")) == (90, ["clean", "contaminated"]) and "not ready" in run.err
    assert reported_again(node, run).code == 90


def test_a_wrapper_need_not_pass_arguments_on(suite):
    node = suite("ab", {"b": ["visit"]})
    run = node.run(*RETRY, cmd=[script(node, "./bench >>log")], env={"BENCHMARK_OUT": "out.json"})
    assert (run.code, runs_of_cases(node)) == (0, [list("ab"), ["b"]]), run.err
    assert rows((node.folder / "out.json").read_text(), "real_time") == [(1,), (2,)]


def test_a_wrapper_that_takes_the_result_for_itself_keeps_it_and_the_run_says_why_it_has_no_case(suite):
    node = suite(["instant"])
    run = node.run(*RETRY, cmd=[script(node, './bench --benchmark_out=own.json "$@"')])
    assert (run.code, run.summary["phases"]) == (91, []) and "--benchmark_out of its own" in run.err
    assert rows((node.folder / "own.json").read_text(), "run_name") == [(full("instant"),)]


def test_interleaving_inside_a_wrapper_is_seen_by_the_order_of_the_cases(suite):
    node = suite([f"instant{number}" for number in range(30)])
    line = "./bench --benchmark_enable_random_interleaving --benchmark_repetitions=2"
    run = node.run(*RETRY, cmd=[script(node, line)])
    assert (run.code, times(run)) == (91, {"suite": None}) and "interleaves its cases" in run.err


def test_the_suite_keeps_its_terminal_and_its_colours(suite):
    node = suite("ab")
    ours, theirs = os.openpty()
    running = node.start(*RETRY, cmd=["./bench"], stdout=theirs, env={"TERM": "xterm"})
    read_until(ours, f"\x1b[0;32m{full('b')}")
    assert times(running.finish()) == {"a": 1, "b": 1}
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("flags", "command", "cause"),
    [
        ([], ["./bench", "--benchmark_enable_random_interleaving=true"], "interleaves its cases"),
        (
            [],
            ["./bench", "--benchmark_out=o", "--benchmark_out_format=csv"],
            "needs the suite's file in JSON",
        ),
        ([], ["./bench", "--benchmark_out=no/folder"], "cannot write the suite's result no/folder"),
        ([], "./bench --benchmark_format=json >o", "redirects the suite's output"),
        ([], "./bench --benchmark_out=o; cat o", "only in the last command"),
        ([], "cd . && ./bench --benchmark_out=o", "cannot tell which file"),
        (["--metric", r"ms=regex:(\d+)"], ["./bench"], "the metric ms would come from a retry"),
        (["--phase", "a"], ["./bench"], "no --phase or --window"),
    ],
)
def test_what_a_retry_would_get_wrong_is_refused_before_the_suite_starts(node, flags, command, cause):
    run = node.run(*RETRY, *flags, cmd=command)
    assert run.code == 125 and cause in run.err, run.err
