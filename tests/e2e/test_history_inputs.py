"""The files that gputare history reads, and those that it cannot."""

import json
import time

import pytest
from built_records import Built
from harness import ROOT, shared
from histories import DAY, START, changes, csv_of, history, noisy, summaries_of

STEP = noisy((10, 100), (10, 104))


def test_runs_are_ordered_by_time_and_count_once_in_any_container(host):
    runs = summaries_of(host, gemm=STEP)
    (host.folder / "runs/deeper").mkdir(parents=True)
    for place, run in enumerate(runs[:8]):
        (host.folder / f"runs/deeper/{9 - place}.json").write_text(json.dumps(run, indent=2))
    (host.folder / "runs/list.json").write_text(json.dumps(runs[:4:-1]))
    (host.folder / "runs/notes.txt").write_text("no history")
    (host.folder / "runs/experiment").symlink_to(ROOT / "tests/samples/experiment-1")
    (host.folder / "runs/utf16.jsonl").write_text("\r\n".join(map(json.dumps, runs)), encoding="utf-16")
    done = host.call("sh", "-c", "gputare history --json runs - <runs/list.json")
    assert (changes(done), done.json["run_count"], done.err) == ([[10]], 20, "")


def test_what_cannot_be_read_is_named_and_the_rest_counts(host):
    lines = [json.dumps(run) for run in summaries_of(host, gemm=STEP)]
    lines[2] = lines[2][:300]
    bad = {
        "cut.json": '{"schema": 1, "outc',
        "other.json": '{"a": 1}',
        "empty.csv": "",
        "deep.json": '{"a":' * 10**5,
    }
    for name, text in (bad | {"runs.jsonl": "\n".join(lines)}).items():
        (host.folder / name).write_text(text)
    done = host.gputare("history", "--json", ".", "absent.csv")
    assert (done.code, changes(done), len(done.json["warnings"])) == (0, [[9]], 6)
    for named in [*bad, "absent.csv", "line 3 of ./runs.jsonl"]:
        assert named in done.err


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("commit,gemm\nc1,1\n", [], "no column named time"),
        ("time,commit,gemm\n01/02/2026,c1,1\n", [], "'01/02/2026' is not a time"),
        ("time,commit,verdict,gemm\n1,c1,fine,1\n", [], "'fine' is not a verdict"),
        ("time,commit,gemm,gemm\n1,c1,1,2\n", [], "two columns are named 'gemm'"),
        (csv_of(gemm=STEP), ["--metric", "gem"], "--metric gem names no metric"),
        (csv_of(gemm=STEP), ["--higher-is-better", "gem"], "gem names no metric"),
        (csv_of(gemm=STEP), ["--metric", "file:r.json"], "only picks one by its name"),
    ],
    ids=range(7),
)
def test_bad_input_is_refused_with_its_cause(host, text, flags, cause):
    done = history(host, text, "--json", "--junit", "h.xml", *flags)
    assert done.code == done.json["exit_code"] == 125 and cause in done.json["error"]["message"]
    assert "<error" in (host.folder / "h.xml").read_text()


def test_a_csv_as_a_spreadsheet_saves_it_gives_the_same_answer(host):
    rows = [
        f"2026-08-{day:02} 03:00;c{day};Clean;{value:.3f}".replace(".", ",")
        for day, value in enumerate(STEP, 1)
    ]
    text = "\r\n".join(["\ufeffNightly runs", "", "Time;Commit;Verdict;gemm", *reversed(rows), rows[0], ""])
    done = history(host, text, "--json")
    assert (changes(done), done.json["run_count"], done.err) == ([[10]], 20, "")
    assert done.json["series"][0]["changes"][0]["ratio"] == pytest.approx(1.04, abs=0.004)


@pytest.mark.parametrize(
    "layout", ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M", "%d %b %Y %T"]
)
def test_a_spreadsheet_may_put_the_year_last(host, layout):
    times = [START + (run - 20) * DAY for run in range(20)]
    rows = [
        f"{time.strftime(layout, time.localtime(at))},{value}\n"
        for at, value in zip(times, STEP, strict=True)
    ]
    (change,) = history(host, "time,gemm\n" + "".join(sorted(rows)), "--json").json["series"][0]["changes"]
    assert (change["index"], change["unix_seconds"]) == (10, times[10])


def test_a_cell_may_have_a_unit_or_several_lines_and_time_may_be_a_metric(host):
    cells = [f"{value} ms" if day % 2 else f"{value / 1000}s" for day, value in enumerate(STEP)]
    rows = [f'2026-08-{day:02},"a ""fix""\n\nfor, it",{cell}' for day, cell in enumerate(cells, 1)]
    done = history(host, "\n".join(["date,message,time", *rows]), "--json")
    assert changes(done) == [[10]] and "passed over: 'message'" in done.err
    assert done.json["series"][0]["latest"]["value"] == pytest.approx(STEP[-1])


def test_a_table_from_the_newest_on_keeps_that_order_within_a_day(host):
    rows = [
        f"2026-08-{run // 2 + 1:02},c{run},{value}" for run, value in enumerate(noisy((19, 100), (1, 105)))
    ]
    done = history(host, "\n".join(["date,commit,gemm", *reversed(rows)]))
    assert done.code == 92 and "the newest run, c19," in done.out


def test_a_table_may_have_a_row_for_each_case(host):
    rows = [
        f"{run},c{run},{name},{value},{unit}"
        for run, value in enumerate(STEP)
        for name, unit in (("a", "ms"), ("b", "tok/s"))
    ]
    found = history(host, "\n".join(["time,commit,name,value,unit", *rows]), "--json").json
    outcomes = [(each["metric"], each["changes"][0]["outcome"]) for each in found["series"]]
    assert (found["run_count"], outcomes) == (20, [("a", "worse"), ("b", "better")])


def test_columns_that_tell_of_the_run_are_no_metrics(host):
    counts = dict.fromkeys(["Unnamed: 0", "run_id", "Build number"], range(100, 120))
    table = csv_of(**counts, gpu=["H100"] * 20, driver=[535.54] * 10 + [580.65] * 10, gemm=STEP)
    (series,) = history(host, table, "--json").json["series"]
    assert (series["metric"], series["gpu"], series["changes"][0]["cause"]) == ("gemm", "H100", "machine")


def test_a_bad_row_costs_only_itself(host):
    done = history(host, csv_of(gemm=STEP) + "last night,c20,104\n", "--json")
    assert changes(done) == [[10]] and "the row 'last night,c20,104'" in done.err


def test_a_data_js_keeps_each_use_of_a_name_and_drops_the_spreads(host):
    def entry(run, value):
        benches = [("a", 1), ("a", value), ("a_cv", value)]
        listed = [{"name": name, "value": each, "unit": "ns"} for name, each in benches]
        return {"commit": {"id": f"c{run}"}, "date": run * 1000, "tool": "googlecpp", "benches": listed}

    (host.folder / "data.js").write_text(
        json.dumps({"entries": {"s": [entry(*each) for each in enumerate(STEP)]}})
    )
    done = host.gputare("history", "--json", "data.js")
    assert ([each["metric"] for each in done.json["series"]], changes(done)) == (["a", "a #2"], [[], [10]])


def test_cells_that_give_no_ratio_are_left_out(host):
    done = history(host, csv_of(gemm=[*STEP[:3], "", "oops", 0, *STEP[6:]], errors=[0] * 20), "--json")
    (series,) = done.json["series"]
    assert [(point["commit"], point["use"]) for point in series["left_out"]] == [
        ("c4", "failed"),
        ("c5", "unusable"),
    ]
    assert series["changes"][0]["commit"] == "c10" and "'oops' is not a number" in done.err


def test_a_data_js_gives_its_suites_directions_and_units(host):
    def entries(tool, unit_of):
        return [
            {
                "commit": {"id": f"c{run}", "timestamp": "2020-01-01T00:00:00Z"},
                "date": (START + run) * 1000,
                "tool": tool,
                "benches": [
                    {
                        "name": 'a "é"',
                        "unit": unit_of(run),
                        "value": value / (1000 if unit_of(run) == "us" else 1),
                    }
                ],
            }
            for run, value in enumerate(STEP)
        ]

    suites = {
        "time": entries("catch2", lambda run: "us" if run % 2 else "ns"),
        "score": entries("customBiggerIsBetter", lambda run: "points"),
    }
    (host.folder / "data.js").write_text(
        f"window.BENCHMARK_DATA = {json.dumps({'entries': suites}, indent=2)}"
    )
    found = host.gputare("history", "--json", "data.js", "data.js").json["series"]
    assert [
        (
            each["metric"],
            each["labels"],
            each["run_count"],
            [(c["index"], c["outcome"]) for c in each["changes"]],
        )
        for each in found
    ] == [
        ('a "é"', {"suite": "time"}, 20, [(10, "worse")]),
        ('a "é"', {"suite": "score"}, 20, [(10, "better")]),
    ]


def test_summaries_of_an_earlier_release_go_by_their_names(host):
    for place, run in enumerate(summaries_of(host, gemm=STEP)):
        old = {
            key: value
            for key, value in run.items()
            if key not in ("commit", "dirty", "start_unix_seconds", "labels")
        }
        (host.folder / f"night{place}.json").write_text(json.dumps(old))
    done = host.gputare("history", ".")
    assert "between ./night9.json and ./night10.json" in done.out and "20 runs have no time" in done.err


def test_the_attempts_of_a_suite_and_the_tasks_of_a_step_are_one_run_each(host):
    def write(name, figures, **header):
        metrics = [{"name": case, "value": value, "better": "lower"} for case, value in figures.items()]
        marks = {place: case for place, case in enumerate(figures)}
        Built(seconds=2, gpus=1, marks=marks, figures=metrics, header={"run_id": name} | header).write(
            host.folder / f"{name}.jsonl"
        )

    write("first", {"a": 9, "b": 2}, suite="nvbench")
    write("retry", {"a": 1}, suite="nvbench", earlier_attempts=[{"run_id": "first", "record": "first.jsonl"}])
    done = host.gputare("history", "--json", "first.jsonl", "retry.jsonl").json
    assert (done["run_count"], [each["latest"]["value"] for each in done["series"]]) == (1, [1, 2])
    for rank in range(2):
        write(f"task{rank}", {"a": 1}, sibling_group="step", sibling_count=2, sibling_rank=rank)
    assert host.gputare("history", "--json", "task0.jsonl", "task1.jsonl").json["run_count"] == 1


def test_a_record_may_come_through_a_pipe_and_without_metrics_gives_its_wall_time(host):
    done = host.call("sh", "-c", f"cat {ROOT}/tests/samples/record-1.jsonl | gputare history --json -")
    assert [series["metric"] for series in done.json["series"]] == ["duration_seconds"]


def test_a_real_history_is_read_whole_and_summed_up_briefly(host):
    file = shared("data/histories/cuda-jl.data.js")
    done = host.gputare("history", "--json", file).json
    assert (done["run_count"], len(done["series"]), done["warnings"]) == (332, 56, [])
    assert any(series["changes"] for series in done["series"])
    assert len(host.gputare("history", file).out.splitlines()) <= 32


@pytest.mark.parametrize(
    ("separator", "before", "after"),
    [
        (";", "1.020", "968"),
        (";", "1.020,0", "968,0"),
        (";", "1.020.000", "968.000"),
        (";", "1.020", "0.968"),
        (";", "1\u202f020", "968"),
        (";", "1'020.0", "968.0"),
        (";", "1,020 Mtok/s", "0,968 Mtok/s"),
        ("\t", "1,020", "0,968"),
        ("\t", "1,020", "968"),
        (",", '"1,020"', "968"),
        (",", "1.02 TB/s", "968 GB/s"),
        (",", "1020 GFLOPS", "0.968 TFLOPS"),
        (",", "1020 KiB/s", "991232 B/s"),
        (",", "17 it/s", "968 it/min"),
        (",", "1020 GiB/s", "991232 MiB/s"),
        (",", '"1,020"', '"0,968"'),
        (",", "102%", "96.8%"),
    ],
    ids=range(17),
)
def test_a_number_means_the_same_however_it_is_written(host, separator, before, after):
    rows = [("time", "throughput"), *((str(run), before) for run in range(8)), ("8", after)]
    done = history(host, "".join(separator.join(row) + "\n" for row in rows), "--json")
    assert (done.code, done.json["series"][0]["latest"]["ratio"]) == (92, pytest.approx(968 / 1020))


def test_a_change_of_unit_does_not_let_a_run_pass(host):
    done = history(host, csv_of(train=["1.25 it/s"] * 5 + ["1.6 s/it"]))
    assert done.code == 92 and "100.0% slower" in done.out and "unit changed from it/s to s/it" in done.out
    values = ["900 tok/s"] * 5 + ["2 req/s"]
    done = history(host, csv_of(serve=values))
    assert done.code == 91 and "its unit cannot be converted" in done.out
    assert "too short a past" in history(host, csv_of(serve=[*values, "2 req/s"])).out


def test_the_run_before_a_damaged_newest_one_does_not_pass_in_its_place(host):
    lines = [json.dumps(run) for run in summaries_of(host, gemm=STEP)]
    (host.folder / "cut.json").write_text(lines[-1][:-20])
    (host.folder / "old.jsonl").write_text("\n".join(lines[:-1]))
    (host.folder / "whole.json").write_text(lines[-1])
    done = host.gputare("history", "old.jsonl", "cut.json")
    assert done.code == 91 and "the newest run, c19, is left out: it cannot be read" in done.out
    assert host.gputare("history", "old.jsonl", "cut.json", "whole.json").code == 0
    assert history(host, csv_of(verdict=["clean"] * 19 + ["cle"], gemm=STEP)).code == 91


@pytest.mark.parametrize("left", ["", "\0" * 4096, '{"schema": 1, "outc'], ids=["empty", "zeros", "cut"])
@pytest.mark.parametrize(
    ("names", "lost", "code"),
    [
        ("2026-08-{day:02}-{hash}.json", "2026-08-21-0a1b2c3.json", 91),
        ("run-{day}.json", "run-100.json", 91),
        ("run-{day}.json", "run-0.json", 0),
        ("run-{day}.json", "totals.json", 0),
        ("h100-{day}.json", "v100-1.json", 0),
        ("{day}.json", "21-env.json", 0),
        ("{hash}.json", "fff9fff.json", 0),
    ],
)
def test_a_file_with_nothing_left_of_its_run_is_the_newest_only_if_its_name_says_so(
    host, names, lost, code, left
):
    (host.folder / "runs").mkdir()
    for day, run in enumerate(summaries_of(host, gemm=STEP), start=1):
        (host.folder / "runs" / names.format(day=day, hash=f"{day * 7 % 10}e{day * 13 % 20:05x}")).write_text(
            json.dumps(run)
        )
    (host.folder / "runs" / lost).write_text(left)
    done = host.gputare("history", "--json", "runs", "runs")
    assert (done.code, changes(done), done.json["run_count"]) == (code, [[10]], 21 if code else 20)
    assert lost in done.err
    assert (f"the newest run, runs/{lost}, is left out" in host.gputare("history", "runs").out) == bool(code)


@pytest.mark.parametrize(("nights", "code"), [(19, 91), (10, 0)], ids=["tonight", "retired"])
def test_one_job_of_two_that_loses_its_file_fails_only_that_night(host, nights, code):
    for night, run in enumerate(summaries_of(host, gemm=STEP)):
        (host.folder / f"{night}-gemm.json").write_text(json.dumps(run))
        other = run | {"run_id": f"{night:016x}", "labels": {"job": "attn"}}
        if night <= nights:
            (host.folder / f"{night}-attn.json").write_text(json.dumps(other) if night < nights else "")
    assert host.gputare("history", *(file.name for file in host.folder.glob("*-[ga]*.json"))).code == code


def test_an_intact_file_that_is_no_run_is_never_the_newest(host):
    for night, run in enumerate([*summaries_of(host, gemm=STEP), {"driver": "580"}]):
        (host.folder / f"run-{night}.json").write_text(json.dumps(run))
    done = host.gputare("history", *(file.name for file in host.folder.glob("run-*.json")))
    assert done.code == 0 and "run-20.json" in done.err


def test_zeros_in_a_file_of_summaries_hide_no_later_run(host):
    lines = [json.dumps(run) for run in summaries_of(host, gemm=STEP)]
    (host.folder / "runs.jsonl").write_text("\n".join([*lines[:3], "\0" * 99, *lines[3:]]))
    done = host.gputare("history", "--json", "runs.jsonl")
    assert (done.code, done.json["run_count"]) == (0, 20) and "line 4 of runs.jsonl" in done.err


@pytest.mark.parametrize("left", ['{"schema": 1, "outc', "\0" * 4096], ids=["cut", "zeros"])
def test_a_last_line_that_is_cut_off_before_its_time_is_the_newest_run(host, left):
    lines = [json.dumps(run) for run in summaries_of(host, gemm=STEP)]
    for order, code in ((lines, 91), (lines[::-1], 0)):
        (host.folder / "runs.jsonl").write_text("\n".join([*order, left]))
        assert host.gputare("history", "runs.jsonl").code == code


def test_the_json_of_a_report_on_several_records_is_a_history(host):
    (host.folder / "r.json").write_text(json.dumps({"schema": 1, "runs": summaries_of(host, gemm=STEP)}))
    done = host.gputare("history", "--json", "r.json")
    assert (changes(done), done.err) == ([[10]], "")


@pytest.mark.parametrize(
    ("header", "earlier", "newest", "code"),
    [
        ("time,gemm (ms)", "2026-08-{:02},1.25", "2026-08-12,0.00137 s", 92),
        ("time,gemm_ms", "2026-08-{:02},1.25", "2026-08-12,1250 us", 0),
        ("time,gemm", "2026-08-{:02},1.25", "20260812,1.37", 92),
        ("time,gemm", "2026-08-{:02},1.25", "46246,1.37", 91),
        ("time,commit,gemm", "2026-08-{:02},abc,1.25", "2026-08-12,ab", 91),
        ("date,time,gemm", "2026-08-01,{}:00 AM,1.25", "2026-08-01,1:30 PM,1.37", 92),
        ("time,name,n,ms", "{0},gemm,1024,8\n{0},gemm,512,1.25", "12,gemm,1024,8\n12,gemm,512,1.37", 92),
    ],
    ids=range(7),
)
def test_the_newest_row_does_not_pass_for_being_written_otherwise(host, header, earlier, newest, code):
    rows = [*map(earlier.format, range(1, 9)), newest]
    for order in (rows, rows[::-1]):
        assert history(host, "\n".join([header, *order, ""])).code == code
