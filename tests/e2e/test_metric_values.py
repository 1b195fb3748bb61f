"""A metric is the benchmark's own whole number, in its unit and with its direction, or there is none."""

import json
import os
import re

import pytest
from built_records import UNIX_START, Built
from harness import ROOT, shared
from trial import metrics

SERVED = ("--metric", "json:r.json")


def details(summary, key):
    return {each["name"]: each[key] for each in summary["metric_details"]}


def writes(result):
    return f"echo '{json.dumps(result)}' >r.json"


def serves(**keys):
    return writes({"total_input_tokens": 9, "output_throughput": 100, "mean_ttft_ms": 20} | keys)


def compare(node, *words):
    return node.gputare("compare", "--json", "--runs", 2, "--record", "x", *words)


def outcomes(done):
    return {each["metric"]: each["outcome"] for each in done.json["comparisons"]}


def test_report_refuses_a_file_that_a_later_run_wrote(node):
    metric = metrics("v=json:r.json:/v")
    first = node.run(*metric, cmd=writes({"v": 100}))
    assert node.gputare("report", "--json", *metric, first.record).json["metrics"] == {"v": 100}
    second = node.run(cmd=writes({"v": 999}))
    done = node.gputare("report", *metric, first.record)
    assert (done.code, done.out) == (125, "") and "r.json: it is newer than the run" in done.err
    both = node.gputare("report", "--json", *metric, first.record, second.record)
    assert [run["metrics"]["v"] for run in both.json["runs"]] == [None, 999]


def test_report_refuses_a_file_that_was_written_while_the_run_waited(host):
    Built(seconds=1).write(host.folder / "r.jsonl")
    (host.folder / "r.json").write_text('{"v": 7}')
    for written, value in [(-0.5, None), (0.5, 7)]:
        os.utime(host.folder / "r.json", (UNIX_START + written,) * 2)
        done = host.gputare("report", "--json", *metrics("v=json:r.json:/v"), "r.jsonl")
        assert done.json["metrics"] == {"v": value}


def test_a_part_of_a_number_is_no_metric_and_the_documented_pattern_takes_all_of_it(node):
    (documented,) = set(re.findall(r"'ms=regex:(.*?) ms'", (ROOT / "docs/reference/metrics.md").read_text()))
    assert f"'ms=regex:{documented} ms'" in re.sub(r"\s+", " ", node.gputare("run", "--help").out)
    printed = {"a": "1,234.5", "b": "1.5e-3", "c": "12,5", "d": "12.5"}
    flags = [f"{key}=regex:([0-9.]+) ms {key}" for key in printed]
    flags += [f"{key}2=regex:{documented} ms {key}" for key in printed]
    lines = "".join(f"echo 1 ms {key}; echo took {number} ms {key}; " for key, number in printed.items())
    run = node.run(*metrics(*flags), cmd=lines)
    assert list(run.summary["metrics"].values()) == [None, None, None, 12.5, 1234.5, 0.0015, None, 12.5]
    assert "'234.5' is only a part of the number '1,234.5'" in run.err


def test_a_rate_is_better_when_higher_and_the_answer_says_which_way_it_took(node):
    flags = metrics(r"throughput=regex:a (\S+)", r"b=regex:b (\S+)", r"c=regex:c (\S+)")
    sides = [f"echo a {n}; echo b {n} tok/s; echo c {n}" for n in (100, 50)]
    done = compare(node, *flags, *sides)
    assert (done.code, outcomes(done)) == (92, {"throughput": "worse", "b": "worse", "c": "better"})
    text = node.gputare("report", "x").out
    assert re.search(r"B's throughput is 50.00% lower \(.*\), where higher is better", text)
    assert re.search(r"B's c is 50.00% lower \(.*\), where lower is taken to be .*-better c", text)

    turned = ["--lower-is-better", "throughput", "--lower-is-better", "b"]
    assert node.gputare("report", "x", *turned).code == 0
    assert compare(node, *flags, *turned, *sides).code == node.gputare("report", "x").code == 0
    assert "--lower-is-better d names no metric" in node.gputare("report", "x", "--lower-is-better", "d").err


def test_an_older_records_rates_and_zero_times_are_known_by_their_names(host):
    figures = [{"name": name, "value": 0, "better": "lower"} for name in ("tokens_per_s", "itl_ms", "errors")]
    Built(seconds=1, figures=figures).write(host.folder / "r.jsonl")
    summary = host.gputare("report", "--json", "r.jsonl").json
    assert summary["metrics"] == {"tokens_per_s": 0, "itl_ms": None, "errors": 0}
    assert list(details(summary, "better").values()) == ["higher", "lower", "lower"]


def test_times_in_different_units_are_converted_and_other_units_are_refused(node):
    def side(time, unit):
        result = {"benchmarks": [{"name": "gemm", "real_time": time, "time_unit": unit}]}
        return f"{writes(result)}; echo took {time} {unit}"

    flags = metrics("t=json:r.json:/benchmarks/0/real_time", "json:r.json", r"printed=regex:took (\S+)")
    done = compare(node, *flags, side(1000, "us"), side(2, "ms"))
    assert done.code == 92
    assert [(each["ratio"], each["unit"]) for each in done.json["comparisons"]] == [
        (pytest.approx(2), "us")
    ] * 3
    refused = compare(node, *metrics(r"bw=regex:(\d+)"), "echo 900 MB/s", "echo 1 GB/s")
    assert refused.code == 125 and "it is in 'GB/s', and in 'MB/s' in another run" in refused.err


@pytest.mark.parametrize(
    ("metric", "command"),
    [
        ("json:r.json", serves(completed=10, failed=990)),
        ("m=json:r.json:/mean_ttft_ms", serves(completed=10, num_prompts=1000)),
        (
            r"m=regex:TTFT \(ms\): (\S+)",
            r"printf 'Successful requests:  10\nFailed requests:  990\nTTFT (ms): 5\n'",
        ),
        ("m=json:r.json:/mean_ttft_ms", serves(completed=10, failed=990, mean_ttft_ms=0)),
    ],
    ids=["whole", "pointer", "output", "zero"],
)
def test_a_run_with_failed_requests_is_inconclusive(node, metric, command):
    run = node.run("--metric", metric, cmd=command)
    (finding,) = run.findings("unfinished-work")
    assert run.code == 91 and finding["message"].endswith("only 10 of 1000 requests were completed")
    assert node.gputare("report", "--json", run.record).json == run.summary
    assert node.gputare("report", "--rule", "unfinished-work=note", run.record).code == 0


def test_failed_requests_count_in_a_file_that_report_reads(node):
    run = node.run(cmd=serves(completed=0, failed=5))
    done = node.gputare("report", *SERVED, run.record)
    assert (run.code, done.code) == (0, 91) and "no request was completed" in done.out


@pytest.mark.parametrize(
    ("first", "second", "short", "outcome"),
    [
        ({"completed": 10, "failed": 990, "mean_ttft_ms": 40}, {"completed": 1000}, "A", "undecided"),
        ({"completed": 3000}, {"completed": 1648, "mean_ttft_ms": 11}, "B", "undecided"),
        ({"completed": 1648}, {"completed": 3000, "mean_ttft_ms": 40}, "A", "undecided"),
        ({"completed": 3000}, {"completed": 1648, "mean_ttft_ms": 40}, "B", "worse"),
        ({"completed": 0}, {"completed": 3000}, "A", None),
    ],
)
def test_less_work_on_either_side_makes_a_comparison_inconclusive(node, first, second, short, outcome):
    done = compare(node, *SERVED, serves(**first), serves(**second))
    assert (done.code, outcomes(done).get("mean_ttft_ms")) == (91, outcome)
    assert done.json["doubt"]["message"].startswith(f"{short} did less work than it should")


def test_a_time_of_zero_is_left_out_and_never_passes_for_a_gain(node):
    done = compare(node, *SERVED, serves(mean_itl_ms=0), serves(mean_itl_ms=0, mean_ttft_ms=24))
    assert (done.code, outcomes(done)) == (92, {"output_throughput": "same", "mean_ttft_ms": "worse"})
    assert done.json["notes"][0]["message"] == "not compared, as a time of zero is no figure: mean_itl_ms"
    lossy = serves(mean_itl_ms=0, completed=999, failed=1)
    assert compare(node, *SERVED, "--rule", "unfinished-work=note", lossy, lossy).code == 0
    lost = compare(node, *SERVED, serves(mean_itl_ms=5), serves(mean_itl_ms=0))
    assert lost.code == 91 and "a time of 0 is no measurement" in lost.json["doubt"]["message"]
    assert compare(node, *metrics(r"t=regex:(\S+) ms"), "echo 0.0 ms", "echo 0.0 ms").code == 125


@pytest.mark.parametrize(
    ("first", "later", "code"),
    [
        ({"completed": 10, "failed": 990}, {"completed": 10, "failed": 990}, 91),
        ({"completed": 3000}, {"completed": 1648}, 91),
        ({"completed": 3000, "mean_itl_ms": 0}, {"completed": 3000, "mean_itl_ms": 0}, 0),
    ],
)
def test_less_work_makes_a_sweep_inconclusive(node, first, later, code):
    result = f"if [ -e r.json ]; then {serves(**later)}; else {serves(**first)}; fi"
    script = f"gputare-sim work --seconds 0.3; {result}"
    flags = ["--clocks", "1200,1410", "--runs", 1, "--warmup", 0, *SERVED]
    done = node.gputare("sweep", *flags, "--", "sh", "-c", script)
    assert (done.code, "requests were completed" in done.out) == (code, code == 91), done.out


def test_real_result_files_have_their_units_and_directions(node):
    folder = shared("data/results")
    files = {
        "s": "sglang/llama_3_3_70b_online_output.jsonl",
        "a": "aiperf/concurrency1.json",
        "g": "google-benchmark/googlecpp_output.json",
    }
    flags = metrics(
        "json:s",
        "x=json:a:/request_throughput/avg",
        "y=json:a:/request_latency/p99",
        "z=json:g:/benchmarks/1/cpu_time",
    )
    run = node.run(*flags, cmd="; ".join(f"cat {folder / file} >{name}" for name, file in files.items()))
    units, ways = details(run.summary, "unit"), details(run.summary, "better")
    assert run.code == 0
    assert [(units[name], ways[name]) for name in ("output_throughput", "median_itl_ms", "x", "y", "z")] == [
        ("tok/s", "higher"),
        ("ms", "lower"),
        ("requests/sec", "higher"),
        ("ms", "lower"),
        ("ns", "lower"),
    ]


@pytest.mark.parametrize(
    ("regex", "line", "value"),
    [
        (r"([\d.]+) ms", "12.1 ± 0.3 ms", None),
        (r"± ([\d.]+) ms", "12.1 ± 0.3 ms", 0.3),
        (r"([\d.]+)s", "real 1m3.5s", None),
        (r" 0m([\d.]+)s", "real 0m3.5s", 3.5),
        (r"([\d.]+) ms", "2 s 345 ms", None),
        (r"([\d.]+) ms", "12 ms 11 ms", 11),
        (r"tps: ([\d.]+)", "tps: 1.2k", None),
        (r"tps: ([\d.]+)k", "tps: 1.2k", 1.2),
    ],
)
def test_a_spread_or_a_piece_of_a_time_or_of_1k_is_no_metric(sim, regex, line, value):
    run = sim("h100").run("--metric", f"x=regex:{regex}", cmd=["echo", line])
    assert run.summary["metrics"]["x"] == value, run.err


@pytest.mark.parametrize(
    ("a", "b", "code"),
    [("took 59 s", "took 2 min", 92), ("900 MiB", "2 GiB", 125), ("MFU 50%", "MFU 25%", 92)],
)
def test_minutes_sizes_and_mfu_do_not_make_the_worse_side_better(sim, a, b, code):
    done = sim("h100").gputare("compare", "--runs", 2, "--metric", r"x=regex:(\d+)", f"echo {a}", f"echo {b}")
    assert done.code == code, done.out + done.err
