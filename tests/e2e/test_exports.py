"""--csv, --trace, --markdown and --junit, the terminal's timelines, and what they may not replace."""

import csv
import itertools
import json
import re
from xml.etree import ElementTree

import pytest
from built_records import HOT, UNIX_START, Built, during
from harness import GPUTARE, read_events
from trial import Trial, is_busy

HOSTILE = '=cmd|x</script><b a="1">&amp;`[l](http://e.x) @me :x:;+1,\n::error::\x1b'
SHOWN = HOSTILE.replace("\n", "\\x0a").replace("\x1b", "\\x1b")
FILES = {"html": "r.html", "markdown": "r.md", "junit": "r.xml", "csv": "r.csv", "trace": "r.json"}
ALL = [word for flag, name in FILES.items() for word in (f"--{flag}", name)]


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def energy_as_inferencex_reads_it(path, start, end):
    """Joules for each GPU, by the needs that docs/reference/outputs.md lists. An unmet one fails the test."""
    rows = rows_of(path)
    time = next(name for name in rows[0] if re.search("time", name, re.I))
    power = next(
        name
        for name in rows[0]
        if re.search("power", name, re.I) and not re.search("limit|cap|max|min", name)
    )
    gpu = next(name for name in rows[0] if re.fullmatch("index|gpu|gpu_id|gpu_index|card|device", name))
    series = {}
    for row in rows:
        assert (
            re.fullmatch(r"\d+(\.\d+)?", row[time]) and re.fullmatch(r"\d+(\.\d+)?", row[power]) and row[gpu]
        )
        series.setdefault(row[gpu], []).append((float(row[time]), float(row[power])))
    joules = dict.fromkeys(series, 0)
    for name, points in series.items():
        assert points[0][0] <= start and points[-1][0] >= end, "not bracketed"
        for (t0, p0), (t1, p1) in itertools.pairwise(points):
            assert 0 < t1 - t0 <= 3
            left, right = max(t0, start), min(t1, end)
            joules[name] += max(0, right - left) * (p0 + (p1 - p0) * ((left + right) / 2 - t0) / (t1 - t0))
    return joules


def cases_of(path):
    """Each case's name, and the element that says why it did not pass."""
    root = ElementTree.parse(path).getroot()
    cases = {
        case.get("name"): next((each for each in case if each.tag != "system-out"), None)
        for case in root.iter("testcase")
    }
    for count, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        assert int(root.get(count)) == len(root.findall(f".//{tag}"))
    assert int(root.get("tests")) == len(cases)
    return cases


def results_of(path):
    return {name: why if why is None else why.tag for name, why in cases_of(path).items()}


def test_a_live_run_exports_what_report_does(sim):
    node = sim("2xh100")
    trial = Trial(node, "--gpus", "all", *ALL)
    assert results_of(node.folder / "r.xml") == {"run": "error"}, "a killed run must not look passed"
    run = trial.samples(3, is_busy).inject("tenant", "gpu=1", "name=<intruder>").samples(8).finish()
    assert run.code == 90
    assert results_of(node.folder / "r.xml") == {
        "command": None,
        "run": None,
        "GPU 0": None,
        "GPU 1": "failure",
    }
    assert "<intruder>" in cases_of(node.folder / "r.xml")["GPU 1"].get("message")

    times = {event["event"]: event["time_us"] / 1e6 for event in run.events}
    start, end = (
        run.events[0]["unix_seconds"] + times[kind] - times["run"]
        for kind in ("command-started", "command-ended")
    )
    joules = energy_as_inferencex_reads_it(node.folder / "r.csv", start, end)
    assert list(joules) in (["0", "1"], ["1", "0"])
    assert sum(joules.values()) == pytest.approx(run.summary["energy_joules"], rel=0.25)

    live = {name: (node.folder / name).read_text() for name in FILES.values()}
    assert node.gputare("report", run.record, *ALL).code == 90
    assert [name for name, text in live.items() if (node.folder / name).read_text() != text] == []


@pytest.mark.parametrize("window", [1, 20])
def test_the_csv_of_several_nodes_gives_each_gpu_its_energy(host, window):
    changes = during("n2", 1, 4, 6, {"power_watts": 650})
    record = Built(nodes=("n1", "n2"), changes=changes, marks={2: "decode", 8: None}, window=window).write(
        host.folder / "r.jsonl"
    )
    assert host.gputare("report", record, "--csv", "r.csv").code == 0
    joules = energy_as_inferencex_reads_it(host.folder / "r.csv", UNIX_START, UNIX_START + 10)
    assert joules == pytest.approx({"n1:0": 3500, "n1:1": 3500, "n2:0": 3500, "n2:1": 4100})
    rows = [row for row in rows_of(host.folder / "r.csv") if row["gpu"] == "n1:0"]
    assert [row["phase"] for row in rows] == [""] * 21 + ["decode"] * 60 + [""] * 21
    assert (rows[1]["elapsed_seconds"], rows[1]["clock_mhz"], rows[1]["energy_joules"]) == (
        "0.050000",
        "1410",
        "",
    )


def test_the_trace_has_counters_phases_findings_and_gaps(host):
    changes = (
        during("n1", 1, 4, 6, HOT)
        | during("n1", 0, 7, 8, {"power_watts": "failed"})
        | during("n1", 0, 1, 2.5, None)
    )
    record = Built(changes=changes, marks={1: "warm", 3: "timed"}).write(host.folder / "r.jsonl")
    assert host.gputare("report", record, "--trace", "t.json", "--phase", "timed").code == 90
    events = json.loads((host.folder / "t.json").read_text())["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    slices = [event for event in events if event["ph"] == "X"]
    (zero,) = [event["ts"] for event in slices if event["name"] == "./bench"]

    def seconds(event):
        return round((event["ts"] - zero) / 1e6, 2)

    spans = {
        (names[each["pid"]][:5], each["name"], seconds(each), round(each["dur"] / 1e6, 1)) for each in slices
    }
    assert spans >= {
        ("run 0", "warm", 1, 2),
        ("run 0", "timed", 3, 7),
        ("run 0", "judged", 3, 7),
        ("GPU 0", "no reading", 0.95, 1.6),
        ("GPU 0", "no reading", 7.05, 1),
    }
    assert [round(start) for where, name, start, _ in spans if (where, name) == ("GPU 1", "throttled")] == [4]
    clock = [
        (seconds(each), each["args"])
        for each in events
        if (each["name"], names[each["pid"]]) == ("clock", "GPU 1")
    ]
    assert clock == [
        (-0.01, {"MHz": 1410}),
        (4.05, {"MHz": 705}),
        (6.05, {"MHz": 1410}),
        (10.01, {"MHz": 1410}),
    ]
    assert {each["args"]["W"] for each in events if each["name"] == "power"} == {350}
    for a, b in itertools.combinations(slices, 2):
        assert a["tid"] != b["tid"] or a["ts"] + a["dur"] <= b["ts"] or b["ts"] + b["dur"] <= a["ts"]


def test_the_terminal_keeps_a_dip_of_one_sample(host):
    changes = {("n1", 1, 3075): {"clock_mhz": 1380}} | during("n1", 0, 0, 150, {"power_watts": "failed"})
    changes |= during("n1", 1, 0, 150, {"power_watts": "failed"})
    record = Built(seconds=600, window=300, changes=changes).write(host.folder / "r.jsonl")
    lines = host.gputare("report", record).out
    assert re.search(r"clock +█{19,20}▇{1,2}█{18,19}  1380 to 1410 MHz\n", lines), lines
    assert re.search(r"power    █ {8,9}█{30,31}  350 W\n", lines), lines
    short = Built(changes={("n1", 0, 51): {"clock_mhz": 700}}).write(host.folder / "short.jsonl")
    assert re.search(
        r"clock +#{20}-{1,2}#{18,19}  700 to", host.gputare("report", short, env={"LC_ALL": "C"}).out
    )


def test_a_run_with_no_judged_part_keeps_its_samples_and_metrics(host):
    record = Built(figures=[{"name": "tokens", "value": 12.5, "better": "higher"}]).write(
        host.folder / "r.jsonl"
    )
    assert host.gputare("report", record, "--phase", "never", *ALL).code == 91
    assert (
        len(rows_of(host.folder / "r.csv")) == 2 * 102
        and '"MHz":1410' in (host.folder / "r.json").read_text()
    )
    assert "tokens: **12.5**" in (host.folder / "r.md").read_text()
    assert '"judged":[],' in (host.folder / "r.html").read_text()


def test_names_stay_text(host):
    built = Built(nodes=(HOSTILE, "n2"), marks={1: HOSTILE}, header={"command": [HOSTILE]}, model=HOSTILE)
    built.changes = during(HOSTILE, 0, 2, 6, HOT)
    assert host.gputare("report", built.write(host.folder / "r.jsonl"), *ALL).code == 90

    rows = rows_of(host.folder / "r.csv")
    assert {row["phase"] for row in rows} == {"", "'" + SHOWN.replace(";+", ";'+")}
    cells = [
        piece
        for row in rows
        for name, cell in row.items()
        for piece in cell.split(";")
        if name != "elapsed_seconds"
    ]
    assert not [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))]

    assert results_of(host.folder / "r.xml")[f"{SHOWN} GPU 0"] == "failure"
    assert SHOWN in [
        event["name"] for event in json.loads((host.folder / "r.json").read_text())["traceEvents"]
    ]

    markdown = (host.folder / "r.md").read_text()
    assert not re.search(r"^\s*::", markdown, re.MULTILINE) and f"`` '{SHOWN}' ``" in markdown
    prose = re.sub(r"^``.*$|<br>Next", "", markdown, flags=re.MULTILINE)
    assert SHOWN in re.sub(r"\\(\W)", r"\1", prose)
    assert not re.search(r"[<\[`@&]|://|:x:", re.sub(r"\\.", " ", prose))
    (phase,) = [line for line in markdown.splitlines() if "9.00 s" in line]
    assert len(re.findall(r"(?<!\\)\|", phase)) == 8


def test_the_step_summary_is_appended_to_and_kept_under_its_limit(host):
    record = Built().write(host.folder / "r.jsonl")
    summary = host.folder / "step.md"

    def report(name):
        return host.gputare("report", record, "--markdown", name, env={"GITHUB_STEP_SUMMARY": str(summary)})

    summary.write_text("earlier")
    assert [report(name).code for name in ("step.md", summary, "own.md", "own.md")] == [0] * 4
    own = (host.folder / "own.md").read_text()
    assert own.startswith("## ✅ gputare run: Clean (simulated)\n") and own.count("gputare run") == 1
    assert summary.read_text() == f"earlier\n\n{own}\n\n{own}"

    summary.write_text("x" * (2**20 - 300))
    assert report(summary).code == 0
    assert summary.stat().st_size <= 2**20 and re.search(
        "Clean.*does not fit", summary.read_text(), re.DOTALL
    )
    summary.write_text("x" * (2**20 - 10))
    full = report(summary)
    assert (
        (full.code, summary.stat().st_size) == (125, 2**20 - 10)
        and "is full" in full.err
        and "clean" in full.out
    )


def test_junit_follows_fail_on_and_covers_several_records(host):
    gap = Built(changes=during("n1", 1, 2, 8, {"clock_mhz": "failed"})).write(host.folder / "gap.jsonl")
    for flags, code, result in (([], 91, "error"), (["--fail-on", "contaminated"], 0, "skipped")):
        assert host.gputare("report", gap, "--junit", "r.xml", *flags).code == code
        assert results_of(host.folder / "r.xml") == {
            "command": None,
            "run": None,
            "GPU 0": None,
            "GPU 1": result,
        }
    clean = Built(header={"run_id": "second"}).write(host.folder / "clean.jsonl")
    assert host.gputare("report", clean, gap, *ALL).code == 91
    assert [name for name, result in results_of(host.folder / "r.xml").items() if result] == ["GPU 1 (2)"]
    assert "Trouble in 1 of 2 runs" in (host.folder / "r.md").read_text()
    assert len({row["run_id"] for row in rows_of(host.folder / "r.csv")}) == 2


def test_no_record_program_or_other_output_is_replaced(sim):
    node = sim("h100")
    record = Built().write(node.folder / "old.jsonl")
    (node.folder / "bench").write_text("#!/bin/sh\n")
    (node.folder / "link").symlink_to("old.jsonl")
    before = record.read_text()
    for flags, words in (
        (["--html", "old.jsonl"], "would overwrite the record"),
        (["--csv", "link"], "would overwrite the record"),
        (["--trace", "bench"], "would overwrite the program"),
        (["--csv", "a", "--trace", "./a"], "--csv and --trace name the same file"),
        (["--csv", "new.jsonl", "--record", "new.jsonl"], "--record and --csv name the same file"),
        (["--markdown", "."], "Is a directory"),
        (["--junit", "bench/x.xml"], "cannot write bench/x.xml"),
    ):
        done = node.gputare("run", *flags, "--", "touch", "ran")
        assert done.code == 125 and words in done.err and "next: " in done.err, done.err
    assert node.gputare("report", "--html", "old.jsonl").code == 125
    assert (record.read_text(), (node.folder / "bench").read_text()) == (before, "#!/bin/sh\n")
    assert {path.name for path in node.folder.iterdir()} == {"old.jsonl", "bench", "link"}


def test_the_terminal_draws_no_collapse_for_a_few_percent(host):
    record = Built(changes=during("n1", 0, 3, 6, {"busy_ratio": 0.94})).write(host.folder / "r.jsonl")
    assert re.search(r"busy +█+▇+█+  94 to 100%\n", host.gputare("report", record).out)


def test_a_failed_export_loses_nothing(sim):
    node = sim("h100")
    run = node.run(
        "--html", "/dev/full", "--csv", "gone/r.csv", "--junit", "r.xml", cmd="rmdir gone; touch gone"
    )
    assert (run.code, run.verdict, run.events[-1]["event"]) == (125, "clean", "end")
    assert "/dev/full: No space left" in run.err and "gone/r.csv" in run.err and "gputare: clean" in run.err
    assert set(results_of(node.folder / "r.xml").values()) == {None}

    node.gputare("report", run.record, "--csv", "r.csv")
    earlier = (node.folder / "r.csv").read_text()
    piped = node.call("sh", "-c", f"cat {run.record} | TMPDIR=gone {GPUTARE} report /dev/stdin --csv r.csv")
    assert piped.code == 125 and "it must be read twice" in piped.err
    assert [path.read_text() for path in node.folder.glob("r.csv*")] == [earlier]


def test_a_run_that_never_starts_says_so_in_each_file(sim):
    node = sim("h100-occupied")
    assert node.run("--gpus", "0", "--wait-timeout", "0", *ALL, cmd="true").code == 75
    assert results_of(node.folder / "r.xml") == {"command": "error"}
    assert re.search("Not ready.*vllm", (node.folder / "r.md").read_text(), re.DOTALL)
    assert rows_of(node.folder / "r.csv") == [] and json.loads((node.folder / "r.json").read_text())
    assert node.run("--interval", "soon", *ALL, cmd="true").code == 125
    assert "soon" in cases_of(node.folder / "r.xml")["run"].get("message")
    assert "No result" in (node.folder / "r.html").read_text()


def test_start_and_stop_each_export(sim):
    node = sim("h100")
    script = (
        "gputare start --record s.jsonl --markdown start.md && mkdir d && cd d && gputare stop --csv stop.csv"
    )
    done = node.call("sh", "-c", script)
    assert done.code == 0, done.err
    assert "Clean" in (node.folder / "start.md").read_text()
    samples = [event for event in read_events(node.folder / "s.jsonl") if event["event"] == "sample"]
    assert len(rows_of(node.folder / "d/stop.csv")) == len(samples) >= 2
