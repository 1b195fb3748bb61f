"""gputare compare, and the series of runs under it."""

import csv
import json
import re
import shutil
import signal
import xml.etree.ElementTree as xml

import pytest
from harness import GPUTARE, PATIENCE, ROOT, children, eventually, is_alive, read_events, read_until
from test_docs import blocks

TIME = ["--metric", r"t=regex:t (\S+)"]
PAUSE = "touch paused; until [ -e go ]; do sleep 0.02; done"


@pytest.fixture
def node(sim):
    return sim("h100")


def compare(node, *words):
    return node.gputare("compare", "--json", "--record", "x", *words)


def in_turn(name, *steps):
    """A line of shell whose first run does the first step, and so on. Later runs do the last."""
    cases = "".join(f"{turn}) {step};; " for turn, step in enumerate(steps[:-1], 1))
    return f"echo >> {name}; case $(wc -l < {name}) in {cases}*) {steps[-1]};; esac"


def uses(done):
    return [run["use"] for run in done.json["runs"]]


def lock_changes(node):
    return [change["value"] for change in node.state()["changes"] if change["setting"] == "lock"]


def test_a_comparison_is_balanced_locked_once_exported_and_derived_again(node):
    a, b, c = (
        in_turn("a", "echo t 900", "echo t 100", "echo t 101", "echo t 100"),
        "echo hidden; echo t 110 >&2 # <b>&",
        "echo t 100.3",
    )
    exports = ["--summary", "s.json", "--html", "p.html", "--junit", "j.xml", "--csv", "r.csv"]
    flags = ["--runs", 6, "--warmup", 1, "--seed", 5, "-lgc", 1410, "--export-json", "h.json"]
    done = compare(node, *TIME, *exports, *flags, a, b, c)
    assert done.code == 92 and "hidden" not in done.err and re.search("about .* left", done.err)
    worse, same = done.json["comparisons"]
    assert (worse["metric"], worse["runs"], worse["outcome"], same["outcome"]) == ("t", 6, "worse", "same")
    assert worse["ratio_low"] < worse["ratio"] == pytest.approx(1.1 / 1.01 ** (1 / 6), rel=0.002)
    assert done.json["interval_confidence_ratio"] == 0.975
    assert uses(done) == ["warmup"] * 3 + ["counted"] * 18
    order = [run["side"] for run in done.json["runs"][3:]]
    assert all(sorted(order[place::3]) == list("AABBCC") for place in range(3))
    assert lock_changes(node) == [1410, None]

    assert json.loads((node.folder / "s.json").read_text()) == done.json
    assert "<b>&" not in (node.folder / "p.html").read_text()
    assert [case.get("classname") for case in xml.parse(node.folder / "j.xml").iterfind(".//failure/..")] == [
        "compare.B"
    ]
    with (node.folder / "r.csv").open() as file:
        assert [float(row["t"]) for row in csv.DictReader(file) if row["side"] == "A"][:3] == [900, 100, 101]
    times = [run["duration_seconds"] for run in done.json["runs"][3:] if run["side"] == "B"]
    result = json.loads((node.folder / "h.json").read_text())["results"][1]
    assert (result["command"], result["times"]) == (b, pytest.approx(times))
    assert result["mean"] == pytest.approx(sum(times) / 6)

    last = node.gputare("report", "--json", done.json["runs"][-1]["record"]).json
    assert (last["verdict"], last["gate"]["ready"], last["gpus"][0]["lock_mhz"]) == ("clean", True, 1410)

    (node.folder / "gputare-runs").mkdir()
    shutil.move(node.folder / "x", node.folder / "gputare-runs/moved")
    again = node.gputare("report", "--json")
    assert (again.code, again.json["comparisons"]) == (92, done.json["comparisons"])
    turned = node.gputare("report", "--higher-is-better", "t", "--threshold", "0.1%")
    assert turned.code == 0 and "better (simulated): B's t is 9.8% higher (" in turned.out
    assert re.search(r"undecided .*C's t differs by .*; about \d+ runs of each", turned.out)


def test_nobody_comes_between_two_runs(node):
    first = node.spawn(GPUTARE, "compare", "--runs", 2, "--record", "x", *TIME, *[f"{PAUSE}; echo t 1"] * 2)
    eventually((node.folder / "paused").exists, "the first run")
    queued = node.start(cmd="ls x/*.jsonl | wc -l")
    read_until(queued.process.stderr, "gputare compare")
    (node.folder / "go").touch()
    assert queued.finish().out.strip() == "4" and first.wait(PATIENCE) == 0


def intrude(record_number):
    """A tenant that stays until that record has it."""
    seen = f'tail -n +2 x/{record_number:03}-*.jsonl | grep -q \'"name":"intruder"\''
    wait = f"until {seen}; do sleep 0.02; done"
    return f"gputare-sim inject tenant name=intruder; {wait}; gputare-sim inject end id=tenant"


@pytest.mark.parametrize(("retries", "code", "counted"), [(1, 92, 3), (0, 90, 2)])
def test_a_disturbed_round_is_dropped_whole_and_repeated_within_the_bound(node, retries, code, counted):
    sixth = in_turn("runs", *[":"] * 5, intrude(6), ":")
    done = compare(node, *TIME, "--runs", 3, "--retries", retries, f"{sixth}; echo t 1", f"{sixth}; echo t 2")
    assert done.code == code and "round 3 is dropped: foreign-process" in done.err
    assert uses(done) == ["counted"] * 4 + ["left-out"] * 2 + ["counted"] * 2 * retries
    assert [(each["outcome"], each["runs"]) for each in done.json["comparisons"]] == [("worse", counted)]
    assert node.gputare("report", "x", "--json").json == done.json
    assert node.gputare("report", "x", "--fail-on", "never").code == 92


def test_lasting_doubt_is_tried_once_more_and_then_counts(node):
    done = compare(node, *TIME, "--runs", 2, "--rule", "gpu-unused=inconclusive", "echo t 1", "echo t 2")
    assert (done.code, done.json["verdict"]) == (91, "inconclusive")
    assert uses(done) == ["left-out"] + ["counted"] * 4
    assert node.gputare("report", "x", "--fail-on", "contaminated").code == 92


@pytest.mark.parametrize(
    ("second", "code", "words"),
    [
        ("echo out of memory; exit 7", 7, "out of memory\ngputare: a command failed with exit code 7"),
        ("echo nothing", 125, "the metric t of echo nothing (x/00"),
        ("echo t -3", 125, "is -3, and a ratio needs figures above zero"),
    ],
)
def test_a_run_without_a_figure_ends_it_at_once(node, second, code, words):
    done = compare(node, *TIME, "-lgc", 1410, "echo t 1", second)
    assert (done.code, done.json["exit_code"], done.json["comparisons"]) == (code, code, [])
    assert words in done.err and len(done.json["runs"]) <= 2 and lock_changes(node) == [1410, None]


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, 91)])
def test_an_interruption_restores_and_leaves_the_rounds_so_far(node, sent, code):
    fifth = in_turn("runs", *[":"] * 4, "touch paused; exec sleep 60")
    commands = [f"{fifth}; echo t {figure}" for figure in (2, 1)]
    process = node.spawn(GPUTARE, "compare", "--record", "x", "-lgc", 1410, *TIME, *commands)
    eventually((node.folder / "paused").exists, "the third round")
    process.send_signal(sent)
    assert process.wait(PATIENCE) == -sent
    eventually(lambda: lock_changes(node) == [1410, None], "the restore")
    again = node.gputare("report", "x", "--json")
    assert again.code == code
    assert [(each["outcome"], each["runs"]) for each in again.json["comparisons"]] == [("better", 2)]


def test_a_failed_restore_is_93_ahead_of_the_answer(node):
    node.inject("fail", "call=nvmlDeviceResetGpuLockedClocks")
    done = compare(node, *TIME, "--runs", 2, "-lgc", 1410, "echo t 1", "echo t 2")
    assert (done.code, done.json["outcome"]) == (93, "restore-failed") and "gputare restore" in done.err
    assert node.gputare("report", "x").code == 93


def test_a_lock_that_ends_between_two_runs_ends_the_series(node):
    process = node.spawn(GPUTARE, "compare", "--record", "x", "-lgc", 1410, PAUSE, PAUSE)
    eventually((node.folder / "paused").exists, "the first run")
    keeper = children(children(process.pid)["gputare-agent"])["gputare-keeper"]
    node.call("kill", keeper)
    eventually(lambda: not is_alive(keeper), "the keeper's end")
    (node.folder / "go").touch()
    assert process.wait(PATIENCE) == 125 and "has ended between two runs" in process.stderr.read()


def test_a_clock_that_moved_in_one_sides_runs_is_named(sim):
    work, dip = "gputare-sim work --seconds", "gputare-sim inject slow-clock clock=1860 for=2s"
    sides = [f"{work} 0.2", f"{work} 0.8; {dip}; {work} 2"]
    done = sim("h100").gputare("compare", "--runs", 2, "--warmup", 0, *sides)
    assert "the clock moved in 2 of B's 2 runs" in done.out and "of A's" not in done.out, done.out + done.err


def test_stored_runs_are_compared_and_their_conditions_named(sim, tmp_path):
    def record(node, side, figure, first=":"):
        work = f"{first}; gputare-sim work --seconds 0.5; echo t {figure}"
        path = tmp_path / side / f"{figure}.jsonl"
        return node.spawn(GPUTARE, "run", "--record", path, *TIME, "--", "sh", "-c", work)

    old, new = sim("h100"), sim(toml='gpus = "h100"\ndriver = "575.57.08"')
    new.inject("slow-clock", "clock=1920")
    runs = [record(old, "old", figure) for figure in (99.9, 100.1)]
    runs += [record(new, "new", figure) for figure in (103, 103.2)]
    assert [run.wait(PATIENCE) for run in runs] == [0] * 4
    assert record(new, "new", 500, "gputare-sim inject tenant").wait(PATIENCE) == 90

    done = old.gputare("compare", "--records", *sorted(tmp_path.glob("old/*")), "--against", tmp_path / "new")
    assert done.code == 92 and "B's t is 3.1% higher (2.5 to 3.7%)" in done.out
    assert "the driver was 575.57.08-sim in place of 580.105.08-sim" in done.out
    assert "and the clock was 3% lower: look at the machine, not at your code" in done.out
    assert re.search(r"left out +\S+500.jsonl: foreign-process", done.out)
    few = [tmp_path / "new/103.jsonl", tmp_path / "new/500.jsonl"]
    assert old.gputare("compare", "--records", tmp_path / "old", "--against", *few).code == 90
    twice = old.gputare("compare", "--records", tmp_path / "old", "--against", tmp_path / "old")
    assert twice.code == 125 and "are the same run" in twice.err


def test_bad_usage_is_125_with_its_cause_and_a_summary(host):
    for words, cause in [
        (["true"], "two commands at least"),
        (["true", " "], "is not a command"),
        (["--runs", "1", "true", "true"], "no interval"),
        (["--confidence", "0.95", "true", "true"], "write it like 95%"),
        (["--records", "a.jsonl"], "go together"),
        (["--rename", "old=", "true", "true"], "does not give two names"),
        (["--metric", "joules_per_token", "true", "true"], "needs a serving benchmark's result"),
        (["--records", "a.jsonl", "--against", "b.jsonl"], "cannot read the record a.jsonl"),
        (["--record", "/dev/null/x", "true", "true"], "cannot write the experiment in /dev/null/x"),
    ]:
        done = host.gputare("compare", "--json", "--summary", "s.json", *words)
        assert done.code == 125 and cause in done.err and "next:" in done.err, words
        assert json.loads((host.folder / "s.json").read_text()) == done.json
        assert (done.json["outcome"], done.json["comparisons"]) == ("error", [])


def test_the_first_format_opens_as_people_save_it_and_damage_is_named(host):
    folder = shutil.copytree(ROOT / "tests/samples/experiment-1", host.folder / "x")
    index = folder / "experiment.ndjson"
    text = index.read_text()
    clean = host.gputare("report", "x", "--json")
    assert (clean.code, clean.json["comparisons"][0]["ratio"]) == (92, pytest.approx(1.1))
    for variant in ("\ufeff" + text.replace("\n", "\r\n\r\n"), text + '{"event":"later"}\n{"event":"ru'):
        index.write_bytes(variant.encode())
        assert host.gputare("report", "x", "--json").json == clean.json
    record = read_events(ROOT / "tests/samples/experiment-1/experiment.ndjson")[1]["record"]
    for old, new, cause in [
        ('"format":1', '"format":2', "it has format 2"),
        (record, "../" + record, "line 2: the name of a record in the same folder"),
        (record, "gone.jsonl", "cannot read the record x/gone.jsonl"),
        ('"command":1', '"command":2', "one of the experiment's commands"),
        ('"kind":"compare"', '"kind":"race"', "an unknown kind, 'race'"),
    ]:
        index.write_text(text.replace(old, new, 1))
        done = host.gputare("report", "x")
        assert done.code == 125 and cause in done.err


def run_recipe(node, guide, programs, env=None):
    for name, script in programs.items():
        path = node.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    return node.call("sh", "-ec", blocks(ROOT / "docs/guides" / guide, "sh")[0], env=env)


def test_the_recipe_for_a_kernel_on_a_shared_machine(sim):
    node = sim("2xh100")
    node.inject("tenant", "gpu=0")
    gemm = 'gputare-sim work --seconds 0.02; [ "$2" = old ] && echo 600.0 TFLOP/s || echo 630.0 TFLOP/s'
    done = run_recipe(node, "compare.md", {"bench_gemm": gemm})
    assert done.code == 0 and "better (simulated): B's gemm is 5.00% higher" in done.out
    assert {change["gpu"] for change in node.state()["changes"]} == {1}
    assert "5.00% higher" in (node.folder / "gemm.html").read_text()


def test_the_recipe_for_a_regression_gate(node):
    def suite(**times):
        rows = [
            {"name": name, "run_name": name, "run_type": "iteration", "real_time": time, "time_unit": "us"}
            for name, time in times.items()
        ]
        return f"echo '{json.dumps({'context': {}, 'benchmarks': rows})}' > \"${{1#*=}}\""

    programs = {"base/bench": suite(gemm=100, scan=50), "head/bench": suite(gemm=101, scan=55, sort=9)}
    done = run_recipe(node, "ci.md", programs, {"GITHUB_STEP_SUMMARY": "step.md"})
    assert done.code == 1 and "a benchmark is worse" in done.err
    assert re.search(r"^sort +B +- +9.000 us.* added$", done.out, re.MULTILINE), done.out
    assert "1 worse, 1 same, 1 added" in (node.folder / "step.md").read_text()
    assert [case.get("name") for case in xml.parse(node.folder / "gate.xml").iterfind(".//failure/..")] == [
        "scan"
    ]
