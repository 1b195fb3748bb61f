"""What gputare history finds, whom it blames, and when it fails a run."""

import re
from xml.etree import ElementTree

import pytest
from histories import changes, csv_of, history, noisy, spoil, summaries_of

STEP = noisy((10, 100), (10, 104))


def test_a_step_is_put_between_two_commits_with_the_runs_to_repeat(host):
    runs = summaries_of(host, gemm=noisy((10, 100), (2, 130), (10, 104)))
    spoil(runs[10])
    spoil(runs[11])
    runs[9]["commit"], runs[12]["commit"] = "e5cd232" + "0" * 33, "ae4d5f4" + "0" * 33
    done = history(host, runs)
    assert done.code == 0
    assert re.search(
        r"[_.:-]{9}xx[=+*#]{9}  gemm: [34]\.\d% slower \(3\.\d to 4\.\d%\) between e5cd232 and ae4d5f4; "
        "the 2 runs between them were contaminated: run those again",
        host.gputare("history", "runs.jsonl", env={"LC_ALL": "C"}).out,
    )
    assert "c11  contaminated: foreign-process: pid 7 used the GPU" in done.out
    (series,) = history(host, runs, "--json").json["series"]
    (change,) = series["changes"]
    assert (change["index"], change["outcome"], change["cause"]) == (12, "worse", "code")
    assert (change["previous_commit"], change["commit"]) == (runs[9]["commit"], runs[12]["commit"])
    assert change["ratio_low"] < change["ratio"] == pytest.approx(1.04, abs=0.004)
    assert [point["index"] for point in series["left_out"]] == [10, 11]


def test_the_worst_comes_first_and_a_rate_is_better_when_it_rises(host):
    table = csv_of(small=STEP, tflops=STEP, large=noisy((5, 100), (15, 120)), flat=noisy((20, 100)))
    lines = re.findall(r"  (\w+): [\d.]+% (\w+) ", history(host, table).out)
    assert lines == [("large", "slower"), ("small", "slower"), ("tflops", "faster")]
    assert changes(history(host, table, "--json", "--threshold", "5%")) == [[], [], [5], []]
    (small,) = history(host, table, "--json", "--metric", "small", "--higher-is-better", "small").json[
        "series"
    ]
    assert small["changes"][0]["outcome"] == "better"


def test_creep_is_reported(host):
    table = csv_of(gemm=[value * (1 + run / 1000) for run, value in enumerate(noisy((60, 100)))])
    assert re.search(
        r"gemm: [56]\.\d% slower .* in a creep over 59 runs, from c0 to c59", history(host, table).out
    )


def test_a_suite_is_left_out_case_by_case(host):
    runs = summaries_of(host, a=noisy((10, 100), (1, 150)), b=noisy((11, 100)))
    runs[-1]["phases"] = [{"name": name, "verdict": "clean", "findings": []} for name in "ab"]
    spoil(runs[-1])
    spoil(runs[-1]["phases"][0])
    done = history(host, runs, "--json")
    assert done.code == 90
    assert [series["latest"]["use"] for series in done.json["series"]] == ["contaminated", "counted"]
    runs[-1]["metrics"]["b"] = 110
    assert history(host, runs).code == 92


@pytest.mark.parametrize(
    "differ",
    [
        lambda run: run["labels"].update(dtype="fp8"),
        lambda run: run["gpus"][0].update(name="NVIDIA A100"),
        lambda run: run["gpus"][0].update(settings={"clock_mhz": 1005}),
    ],
)
def test_other_labels_models_and_settings_make_other_series(host, differ):
    runs = summaries_of(host, gemm=STEP)
    for run in runs[10:]:
        differ(run)
    done = history(host, runs, "--json")
    assert changes(done) == [[], []]
    assert [series["latest"]["gated"] for series in done.json["series"]] == [False, True]


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("driver_version", "999.1", "the driver changed from .* to 999.1"),
        ("uuid", "GPU-other", "the GPU changed from .* to GPU-other"),
        ("power_limit_watts", 300, "the power limit changed from 700 W to 300 W"),
        ("clock_median_mhz", 1350, "the clock fell from 1410 MHz to 1350 MHz"),
    ],
)
def test_the_machine_is_blamed_only_for_what_changed_at_the_same_run(host, key, value, words):
    for first, cause in [(10, "machine"), (15, "code")]:
        runs = summaries_of(host, gemm=STEP)
        for place, run in enumerate(runs):
            run["gpus"][0] |= {"power_limit_watts": 700, "clock_median_mhz": 1410}
            run["gpus"][0] |= {key: value} if place >= first else {}
        (change,) = history(host, runs, "--json").json["series"][0]["changes"]
        assert change["cause"] == cause
        assert bool(re.search(f"{words}: look at the machine", change["message"])) == (cause == "machine")


def test_a_pool_of_gpus_is_not_blamed(host):
    runs = summaries_of(host, gemm=STEP)
    for place, run in enumerate(runs):
        run["gpus"][0]["uuid"] = f"GPU-{place}"
    assert history(host, runs, "--json").json["series"][0]["changes"][0]["cause"] == "code"


@pytest.mark.parametrize(("moved", "cause"), [(9, "machine"), (3, "unknown")])
def test_cases_that_nearly_all_move_together_point_to_the_machine(host, moved, cause):
    columns = {f"m{at}": noisy((10, 100), (10, 104 if at < moved else 100), seed=at) for at in range(10)}
    (change,) = history(host, csv_of(**columns), "--json").json["series"][0]["changes"]
    assert change["cause"] == cause
    assert ("9 of 10 metrics moved together" in change["message"]) == (cause == "machine")


@pytest.mark.parametrize(
    ("value", "verdict", "flags", "code"),
    [
        (100.3, "clean", [], 0),
        (104.2, "clean", [], 92),
        (90, "clean", [], 0),
        (104.2, "contaminated", [], 90),
        (104.2, "inconclusive", [], 91),
        ("", "failed", [], 91),
        (104.2, "contaminated", ["--fail-on", "never"], 0),
    ],
)
def test_the_newest_run_decides_the_exit_code(host, value, verdict, flags, code):
    table = csv_of(verdict=["clean"] * 10 + [verdict], gemm=[*noisy((10, 100), noise=0.004), value])
    done = history(host, table, "--json", "--junit", "h.xml", "--markdown", "h.md", *flags)
    assert done.code == done.json["exit_code"] == code
    suite = ElementTree.parse(host.folder / "h.xml").getroot()
    assert (len(suite.findall(".//failure")), len(suite.findall(".//error"))) == (
        code == 92,
        code in (90, 91),
    )
    assert (": Worse\n" in (host.folder / "h.md").read_text()) == (code == 92)


def test_a_run_that_never_got_its_gpus_is_a_gap_and_does_not_pass(host):
    runs = summaries_of(host, gemm=noisy((10, 100), (11, 104)))
    for run in (runs[10], runs[-1]):
        run |= {"outcome": "not-ready", "verdict": None, "gpus": [], "metrics": {}, "metric_details": []}
    done = history(host, runs)
    assert done.code == 91 and "the GPUs were not ready in time" in done.out
    assert "between c9 and c11; the run between them failed: run that again" in done.out


def test_a_run_that_could_not_begin_is_the_newest_too(host):
    runs = summaries_of(host, gemm=noisy((5, 100)))
    for place, run in enumerate(runs):
        run["start_unix_seconds"] = 1e9 + place
    host.gputare("run", "--summary", "tonight.json", "--interval", "soon", "--", "true")
    done = history(host, runs, "tonight.json")
    assert done.code == 91 and "'soon'" in done.out


def test_every_run_of_the_newest_commit_is_gated(host):
    fp8, bf16 = summaries_of(host, gemm=noisy((10, 100), (1, 110))), summaries_of(host, gemm=noisy((11, 200)))
    for run in bf16:
        run |= {"run_id": run["run_id"] + "b", "labels": {"dtype": "bf16"}}
        run["start_unix_seconds"] += 60
    assert history(host, fp8 + bf16).code == 92
    bf16[-1]["commit"] = "later"
    assert history(host, fp8 + bf16).code == 0


def test_many_metrics_raise_no_more_false_alarms_than_one(host):
    def fails(seed):
        columns = {f"m{at}": noisy((12, 100), noise=0.03, seed=100 * seed + at) for at in range(60)}
        return history(host, csv_of(**columns)).code != 0

    assert sum(map(fails, range(20))) <= 2


def test_a_spike_such_as_the_history_often_has_fails_only_once_it_stays(host):
    values = noisy((60, 100))
    values[5:50:9] = [111] * 5
    done = history(host, csv_of(gemm=[*values, 110]))
    assert done.code == 0 and "often has such a spike" in done.out
    assert history(host, csv_of(gemm=[*values, 110, 110])).code == 92


def test_real_runs_give_the_same_answer_as_records_as_summaries_and_in_compare(node):
    metric = ["--metric", r"gemm=regex:(\S+) ms"]
    for run, value in enumerate(noisy((4, 100), (1, 110))):
        files = ["--record", f"records/{run}.jsonl", "--summary", f"summaries/{run}.json"]
        done = node.gputare("run", "--commit", f"c{run}", *files, *metric, "--", "echo", value, "ms")
        assert done.code == 0, done.err
    answers = [
        node.gputare("history", "--json", *paths).json
        for paths in (["records"], ["summaries"], ["summaries", "records", "records/4.jsonl"])
    ]
    for answer in answers:
        del answer["series"][0]["latest"]["file"]
    assert answers[0] == answers[1] == answers[2]
    assert (answers[0]["exit_code"], answers[0]["run_count"], answers[0]["simulated"]) == (92, 5, True)

    past = [f"records/{run}.jsonl" for run in range(4)]
    compared = node.gputare("compare", "--json", "--records", *past, "--against", "records/4.jsonl")
    latest = answers[0]["series"][0]["latest"]
    assert compared.code == 92
    for key in ("ratio", "ratio_low", "ratio_high"):
        assert compared.json["comparisons"][0][key] == pytest.approx(latest[key], abs=1e-5)


def later(run, hours, **changed):
    return (
        run
        | {
            "run_id": f"{run['run_id']}+{hours}",
            "start_unix_seconds": run["start_unix_seconds"] + 3600 * hours,
        }
        | changed
    )


def test_a_rerun_of_a_spoiled_commit_narrows_the_change_and_is_not_the_newest_run(host):
    runs = summaries_of(host, gemm=noisy((11, 100), (9, 90)))
    reruns = [later(runs[10], 1000), later(runs[11], 1001)]
    spoil(runs[10])
    spoil(runs[11])
    done = history(host, runs + reruns)
    assert done.code == 0 and "the newest run, c19," in done.out
    assert "between c10 and c11;" in done.out and "again" not in done.out


def test_a_second_regression_is_named_beside_the_first(host):
    done = history(host, csv_of(gemm=noisy((12, 100), (4, 105), (1, 120))))
    assert done.code == 92 and "between c11 and c12 and another between c15 and c16" in done.out


@pytest.mark.parametrize(("commit", "hours", "code"), [("c", 3, 92), (None, 3, 92), ("c", 100, 0)])
def test_another_series_is_gated_only_if_it_ran_in_the_same_night(host, commit, hours, code):
    runs = [run | {"commit": commit} for run in summaries_of(host, gemm=noisy((10, 100), (1, 110)))]
    assert history(host, [*runs, later(runs[-1], hours, labels={"dtype": "fp8"})]).code == code


def test_a_run_that_got_no_gpu_counts_for_the_model_that_its_commit_lacks(host):
    first, second = (summaries_of(host, gemm=noisy((6, 100))) for _ in range(2))
    for run in second:
        run["gpus"][0]["name"] = "NVIDIA A100"
    first[-1] |= {"outcome": "not-ready", "verdict": None, "gpus": [], "metrics": {}, "metric_details": []}
    assert history(host, first + [later(run, 1) for run in second]).code == 91


@pytest.mark.parametrize(("heading", "code"), [("tok/s", 91), ("gemm", 91), ("errors", 0)])
def test_a_figure_that_falls_to_zero_does_not_pass_unless_it_is_a_count(host, heading, code):
    values = [*noisy((10, 100)), 0]
    values[3] *= heading != "errors"
    assert history(host, csv_of(**{heading: values})).code == code


def test_a_count_that_leaves_zero_is_worse_unless_it_often_does(host):
    done = history(host, csv_of(errors=[0] * 8 + [5]), "--json", "--html", "h.html", "--markdown", "h.md")
    latest = done.json["series"][0]["latest"]
    assert (done.code, latest["ratio"], latest["message"]) == (92, None, "5, after 0 in the 8 runs before")
    assert history(host, csv_of(errors=[0, 0, 4, 0, 0, 0, 0, 5])).code == 0


def test_the_spikes_of_one_series_do_not_hide_a_regression_of_a_quiet_one(host):
    spiky = noisy((61, 100), seed=2)
    spiky[5:50:9] = [115] * 5
    assert history(host, csv_of(spiky=spiky, quiet=noisy((60, 100), (1, 110)))).code == 92
