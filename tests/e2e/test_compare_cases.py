"""gputare compare of a suite: cases that are disturbed, added, removed, renamed or failed, and energy."""

import csv
import json
import re
import xml.etree.ElementTree as xml

import pytest
from built_records import HOT, Built, during
from trial import patient

FILE = ("--metric", "json:r.json")
EXPORTS = ("--markdown", "m.md", "--junit", "j.xml", "--html", "p.html", "--csv", "r.csv")


def rows(done, *keys):
    picked = {row["metric"]: tuple(row[key] for key in keys) for row in done.json["comparisons"]}
    return {name: values[0] if len(keys) == 1 else values for name, values in picked.items()}


def writes(cases):
    """A line of shell that writes Google Benchmark's file. A case whose time is a text fails with it."""

    def row(name, time):
        failure = {"error_occurred": True, "error_message": time, "real_time": 0}
        return {"name": name, "real_time": time, "time_unit": "us"} | (
            failure if isinstance(time, str) else {}
        )

    return f"echo '{json.dumps({'benchmarks': [row(*case) for case in cases.items()]})}' >r.json"


def compare(node, *words):
    return node.gputare("compare", "--json", "--runs", 2, "--record", "x", *words)


def junit_results(folder):
    cases = xml.parse(folder / "j.xml").iterfind(".//testcase[@classname='compare.B']")
    kinds = ("failure", "error", "skipped")
    return {case.get("name"): [part.tag for part in case if part.tag in kinds] for case in cases}


def test_added_and_removed_cases_are_rows_in_every_output_and_change_no_exit_code(node):
    sides = writes({"gemm": 100, "<old>": 7}), writes({"gemm": 100, "new": 9})
    done = compare(node, *FILE, *EXPORTS, *sides)
    assert (done.code, rows(done, "outcome")) == (0, {"gemm": "same", "<old>": "removed", "new": "added"})
    assert done.json["interval_confidence_ratio"] == 0.95
    first, later, ratio = rows(done, "first", "later", "ratio")["new"]
    assert (first, later["geometric_mean"], ratio) == (None, pytest.approx(9), None)
    assert junit_results(node.folder) == {"gemm": [], "<old>": ["skipped"], "new": ["skipped"]}
    for page in ("m.md", "p.html"):
        text = (node.folder / page).read_text()
        assert "1 same, 1 removed, 1 added" in text and "<old>" not in text
    text = node.gputare("report", "x").out
    assert re.search(r"^<old> +B +7.000 us \S+ +- +- +- +removed$", text, re.MULTILINE), text
    assert "pair them with --rename OLD=NEW" in text

    paired = node.gputare("report", "x", "--json", "--rename", "<old>=new")
    assert (paired.code, rows(paired, "outcome", "renamed_from")["new"]) == (92, ("worse", "<old>"))
    records = [sorted(node.folder.glob(f"x/*-{side}.jsonl")) for side in "ab"]
    stored = ["compare", "--json", "--records", *records[0], "--against", *records[1]]
    assert rows(node.gputare(*stored), "outcome") == rows(done, "outcome")
    for name in ("<old>", "new"):
        for named in (node.gputare(*stored, "--metric", name), node.gputare("report", "x", "--metric", name)):
            assert named.code == 125 and f"the metric {name} of " in named.err


def test_a_rename_pairs_a_family_and_names_with_equals_signs_and_is_stored(node):
    old = writes({"mm/1": 10, "mm/2": 20, "mm/3": 30, "scan/N=4": 40})
    new = writes({"gemm/1": 10, "gemm/2": 22, "prefix/N=4": 40})
    renames = ["--rename", "mm=gemm", "--rename", "scan/N=4=prefix/N=4"]
    done = compare(node, *FILE, *renames, old, new, old)
    assert done.code == 92 and node.gputare("report", "x", "--json").json == done.json
    outcomes = {(row["side"], row["metric"]): row["outcome"] for row in done.json["comparisons"]}
    assert outcomes == {
        (side, name): "same" for side in "BC" for name in ("gemm/1", "gemm/2", "mm/3", "prefix/N=4")
    } | {("B", "gemm/2"): "worse", ("B", "mm/3"): "removed"}
    assert "gemm/2 (was mm/2; lower is better)" in node.gputare("report", "x").out

    clash = node.gputare("report", "x", "--rename", "mm/3=gemm/1")
    assert clash.code == 125 and "gives A's mm/1 and mm/3 the same name" in clash.err
    merged = compare(node, *FILE, "--rename", "mm=gemm", new, new)
    assert merged.code == 0 and "is not needed" in merged.json["notes"][0]["message"]
    typo = compare(node, *FILE, "--rename", "mn=gemm", old, new)
    assert (typo.code, len(typo.json["runs"])) == (125, 2) and "mn=gemm pairs no metric" in typo.err


@pytest.mark.parametrize(("ending", "code"), [("true", 125), ("exit 3", 3)])
def test_a_failed_case_is_a_row_and_the_others_are_still_compared(node, ending, code):
    sides = writes({"gemm": 100, "scan": 5}), f"{writes({'gemm': 110, 'scan': 'out of memory'})}; {ending}"
    done = compare(node, *FILE, *EXPORTS, *sides)
    assert (done.code, rows(done, "outcome", "runs")) == (code, {"gemm": ("worse", 2), "scan": ("failed", 0)})
    assert [run["use"] for run in done.json["runs"]] == ["counted"] * 4
    assert "the case failed: out of memory" in done.err and "warning" not in rows(done, "message")["gemm"]
    assert junit_results(node.folder) == {"gemm": ["failure"], "scan": ["error"]}
    assert "1 failed, 1 worse" in (node.folder / "m.md").read_text().splitlines()[0]
    again = node.gputare("report", "x")
    assert again.code == code and "so far" not in again.out
    assert again.out.startswith("failed (simulated): B's scan has no figure: r.json: the case failed: out of")


def test_the_cases_after_a_crash_are_not_called_removed(node):
    crash = writes({"gemm": 100, "scan": "it crashed"}) + "; exit 3"
    done = compare(node, *FILE, writes({"gemm": 100, "scan": 5, "sort": 7}), crash)
    assert (done.code, rows(done, "outcome")) == (3, {"gemm": "same", "scan": "failed", "sort": "failed"})


def test_a_lost_result_file_or_named_metric_is_not_taken_for_removed_cases(node):
    whole = writes({"gemm": 100, "scan": 5})
    for flags, second, cause in [
        (FILE, "echo '{}' >r.json", "the metric r.json of"),
        (
            (*FILE, "--metric", "t=json:r.json:/benchmarks/1/real_time"),
            writes({"gemm": 1}),
            "the metric t of",
        ),
        ((*FILE, "--metric", "scan"), writes({"gemm": 1}), "the metric scan of"),
    ]:
        done = compare(node, *flags, whole, second)
        assert (done.code, done.json["comparisons"]) == (125, []) and cause in done.err
        assert len(done.json["runs"]) <= 2


@pytest.mark.parametrize("spec", ["t=json:r.json:/benchmarks/0/real_time", r"t=regex:t (\d)"])
def test_a_metric_that_was_named_for_stored_runs_must_be_on_both_sides(node, spec):
    line = writes({"gemm": 100}) + "; echo t 1"
    first, second = node.run(*FILE, "--metric", spec, cmd=line), node.run(*FILE, cmd=line)
    stored = ["compare", "--records", first.record, "--against", second.record]
    done = node.gputare(*stored)
    assert done.code == 125 and "the metric t of" in done.err
    assert node.gputare(*stored, "--metric", "gemm").code == 0


def test_energy_is_compared_by_name_also_in_a_report(node):
    sides = [f"gputare-sim work --seconds {seconds}; echo t 1" for seconds in (0.6, 1.2)]
    done = compare(node, "--metric", "energy_joules", "--metric", r"t=regex:t (\d)", *sides)
    assert rows(done, "unit", "better") == {"t": (None, "lower"), "energy_joules": ("J", "lower")}
    assert node.gputare("report", "x", "--json").json == done.json
    joules = [
        node.gputare("report", "--json", run["record"]).json["energy_joules"]
        for run in done.json["runs"]
        if (run["side"], run["use"]) == ("B", "counted")
    ]
    alone = node.gputare("report", "x", "--json", "--metric", "energy_joules")
    (later,) = rows(alone, "later").values()
    assert later["geometric_mean"] == pytest.approx((joules[0] * joules[1]) ** 0.5, rel=1e-3)


# Each run of this suite is visited in the case that its line of the file `visits` names. The spacers make
# sure that gputare has looked at the GPU between a visit and the nearest other case.
VISITED_SUITE = """
echo >>runs
number=$(wc -l <runs)
space() { echo spacer >>"$GPUTARE_MARKS"; sleep 0.1; gputare mark --end --judge; }
for name in first last; do
  echo $name >>"$GPUTARE_MARKS"
  sleep 0.1
  if [ "$(sed -n ${number}p visits)" = $name ]; then
    gputare-sim inject tenant name=intruder
    until tail -n +2 x/$(printf %03d $number)-*.jsonl | grep -q '"name":"intruder"'; do sleep 0.02; done
    gputare-sim inject end id=tenant
    while gputare who | grep -q intruder; do sleep 0.02; done
  fi
  gputare mark --end --judge
  space; space
done
"""


@pytest.mark.lengthy
@pytest.mark.parametrize(("retries", "code", "runs"), [(1, 92, (2, 2)), (0, 90, (1, 1))])
def test_a_disturbed_case_is_dropped_from_its_round_and_made_up_for(node, retries, code, runs):
    (node.folder / "visits").write_text("first\n\n\nlast\n")
    sides = [f"{VISITED_SUITE}{writes({'first': 10, 'last': time})}" for time in (10, 11)]
    done = compare(patient(node), *FILE, "--retries", retries, "--fail-on", "contaminated", *sides)
    assert (done.code, tuple(rows(done, "runs").values())) == (code, runs), done.err
    assert "dropped from round 1: first: foreign-process" in done.err
    dropped = [[each["metric"] for each in run["left_out_metrics"]] for run in done.json["runs"]]
    assert dropped == [["first"]] * 2 + [["last"]] * 2 + [[]] * 2 * retries
    assert node.gputare("report", "x", "--json").json == done.json


CASES = ("c0", "c1", "c2")


def built_run(path, time, hot=(), cases=CASES, **header):
    """Each case takes 3 s, with as much between two. A hot one is throttled, and takes twice the time."""
    starts = {name: 1 + 6 * place for place, name in enumerate(cases)}
    changes = {}
    for name in hot:
        changes |= during("n1", 0, starts[name] + 0.5, starts[name] + 2.5, HOT)
    Built(
        seconds=6 * len(cases),
        gpus=1,
        top_clock=1410,
        changes=changes,
        marks={at: name for name, at in starts.items()} | {at + 3: None for at in starts.values()},
        header={"run_id": path.stem} | header,
        figures=[{"name": name, "value": time * (1 + (name in hot)), "better": "lower"} for name in cases],
    ).write(path)


def built_experiment(folder, rounds, runs=2):
    """Each round is the keywords of A's run and of B's. B is 10% slower."""
    folder.mkdir()
    plan = {"format": 1, "kind": "compare", "gputare_version": "0.1.0", "id": "1", "unix_time_seconds": 1}
    lines = [
        {"event": "experiment", "commands": [["a"], ["b"]], "options": [{"name": "runs", "value": str(runs)}]}
        | plan
    ]
    for number, both in enumerate(rounds, 1):
        for side, keys in enumerate(both):
            record = f"{len(lines):03}-{'ab'[side]}.jsonl"
            built_run(folder / record, 100 + 10 * side, **keys)
            place = {"command": side, "label": "ab"[side], "round": number, "warmup": False}
            lines.append({"event": "run", "record": record, "only_some_cases": "cases" in keys} | place)
    (folder / "experiment.ndjson").write_text(
        "".join(json.dumps(line) + "\n" for line in [*lines, {"event": "end"}])
    )


def test_a_partial_run_gives_its_cases_and_nothing_of_the_whole_run(host):
    only = {"cases": ["c1"]}
    built_experiment(host.folder / "x", [({}, {}), ({}, {"hot": ["c1"]}), (only, only)])
    done = host.gputare("report", "x", "--json", "--export-json", "h.json", *EXPORTS)
    assert (done.code, rows(done, "ratio", "runs")) == (92, dict.fromkeys(CASES, (pytest.approx(1.1), 2)))
    assert [run["partial"] for run in done.json["runs"]] == [False] * 4 + [True] * 2
    assert [side["energy_joules"] for side in done.json["sides"]] == [pytest.approx(18 * 350, rel=0.01)] * 2
    assert [each["times"] for each in json.loads((host.folder / "h.json").read_text())["results"]] == [
        [18, 18],
        [18],
    ]
    with (host.folder / "r.csv").open() as file:
        cells = [
            (row["duration_seconds"], row["c0"], row["c1"])
            for row in csv.DictReader(file)
            if row["side"] == "B"
        ]
    assert cells == [("18", "110", "110"), ("", "110", ""), ("", "", "110")]
    for page in ("j.xml", "p.html"):
        assert "c1 in the round of 004-b.jsonl: throttled" in (host.folder / page).read_text()

    time = host.gputare("report", "x", "--json", "--metric", "duration_seconds")
    assert (time.code, rows(time, "runs")) == (90, {"duration_seconds": 1})

    records = [sorted(host.folder.glob(f"x/*-{side}.jsonl")) for side in "ab"]
    stored = ["compare", "--json", "--records", *records[0], "--against", *records[1]]
    assert rows(host.gputare(*stored), "outcome", "ratio") == dict.fromkeys(
        CASES, ("worse", pytest.approx(1.1))
    )
    energy = host.gputare(*stored, "--metric", "energy_joules")
    assert (energy.code, rows(energy, "ratio")) == (90, {"energy_joules": pytest.approx(1)})


def test_a_case_that_was_always_disturbed_is_undecided_and_named(host):
    built_experiment(host.folder / "x", [({"hot": ["c2"]}, {}), ({}, {"hot": ["c2"]})])
    done = host.gputare("report", "x", "--json")
    assert (done.code, rows(done, "outcome")) == (90, {"c0": "worse", "c1": "worse", "c2": "undecided"})
    assert done.json["doubt"]["message"] == "c2 kept being disturbed, and as few as 0 of 2 rounds count"

    records = [sorted(host.folder.glob(f"x/*-{side}.jsonl")) for side in "ab"]
    stored = host.gputare("compare", "--records", *records[0], "--against", *records[1])
    assert stored.code == 90 and "runs were undisturbed in c2" in stored.out


def test_a_stored_retry_brings_the_cases_of_its_earlier_attempt(host):
    for name in ("a1", "a2", "b1"):
        built_run(host.folder / f"{name}.jsonl", 100)
    built_run(host.folder / "first.jsonl", 100, hot=["c1"])
    earlier = [{"run_id": "first", "record": "first.jsonl"}]
    built_run(host.folder / "b2.jsonl", 100, cases=["c1"], earlier_attempts=earlier)
    stored = ["compare", "--json", "--records", "a1.jsonl", "a2.jsonl", "--against", "b1.jsonl", "b2.jsonl"]
    for done in (host.gputare(*stored), host.gputare(*stored, "first.jsonl")):
        assert (done.code, rows(done, "outcome", "runs")) == (0, dict.fromkeys(CASES, ("same", 2)))
    (host.folder / "first.jsonl").unlink()
    lost = host.gputare(*stored)
    assert lost.code == 125 and "its earlier attempt, first.jsonl, is missing" in lost.err


def test_joules_per_token_is_compared_like_any_metric(host):
    for side, joules in (("a", 0.5), ("b", 0.4)):
        (host.folder / side).mkdir()
        for run in range(2):
            figures = [{"name": "joules_per_token", "value": joules, "unit": "J/tok", "better": "lower"}]
            built = Built(seconds=1, gpus=1, header={"run_id": f"{side}{run}"}, figures=figures)
            built.write(host.folder / side / f"{run}.jsonl")
    done = host.gputare(
        "compare", "--json", "--metric", "joules_per_token", "--records", "a", "--against", "b"
    )
    assert rows(done, "outcome", "ratio") == {"joules_per_token": ("better", pytest.approx(0.8))}
