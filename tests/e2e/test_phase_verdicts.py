"""Each phase's own verdict: in the summary, in every export, and at once with `mark --end --judge`."""

import json
import time
import xml.etree.ElementTree as ET

import pytest
from built_records import HOT, Built, during
from harness import read_until
from trial import PATIENT, judged


def verdicts(summary):
    return {phase["name"]: phase["verdict"] for phase in summary["phases"]}


@pytest.fixture
def suite(host):
    """Thirty cases of 2 s, of which two are too hot."""
    names = [f"gemm<{case}>" for case in range(30)]
    figures = [{"name": name, "value": 1.5, "unit": "ms", "better": "lower"} for name in names]
    hot = during("n1", 0, 6.5, 7.5, HOT) | during("n1", 0, 40.5, 41.5, HOT)
    marks = {2 * case: name for case, name in enumerate(names)}
    return Built(seconds=60, gpus=1, marks=marks, changes=hot, figures=figures).write(host.folder / "r.jsonl")


def test_every_output_names_the_disturbed_phases(host, suite):
    done = host.gputare("report", "--junit", "j.xml", "--markdown", "m.md", "--html", "p.html", suite)
    assert done.code == 90
    assert "2 of 30 phases were disturbed: gemm<3>, gemm<20>" in done.out
    assert "gemm<3>: 1.5 ms; contaminated [throttled]" in done.out
    assert done.out.count("throttled: GPU 0: thermal slowdown for 1.00 s") == 2

    phases = host.gputare("report", "--json", suite).json["phases"]
    assert [at for at, phase in enumerate(phases) if phase["verdict"] != "clean"] == [3, 20]
    assert [(each["rule"], each["start_seconds"]) for each in phases[20]["findings"]] == [
        ("throttled", 40.45)
    ]
    assert (phases[3]["clock_min_mhz"], phases[3]["temperature_peak_celsius"]) == (705, 91)
    assert (phases[4]["clock_mean_mhz"], phases[4]["energy_joules"], phases[4]["findings"]) == (1410, 700, [])

    cases = ET.parse(host.folder / "j.xml").findall(".//testcase[@classname='gputare.phases']")
    assert len(cases) == 30
    assert [case.get("name") for case in cases if case.find("failure") is not None] == ["gemm<3>", "gemm<20>"]
    rows = [line for line in (host.folder / "m.md").read_text().splitlines() if line.startswith("| gemm")]
    assert len(rows) == 30 and ["contaminated" in row for row in rows[:3]] == [True, True, False]
    assert "2 of 30 phases were disturbed" in (host.folder / "p.html").read_text()


def test_a_cause_that_keeps_recurring_has_a_few_lines_for_all_gpus(host):
    hot = {}
    for gpu in (0, 1):
        for start in range(2, 58, 7):
            hot |= during("n1", gpu, start, start + 1, HOT)
    record = Built(seconds=60, changes=hot).write(host.folder / "r.jsonl")
    lines = [line for line in host.gputare("report", record).out.splitlines() if "throttled:" in line]
    assert len(lines) == 3 and all("GPUs 0-1" in line for line in lines) and "3 more times)" in lines[2]
    findings = host.gputare("report", "--json", record).json["findings"]
    assert sum(finding["rule"] == "throttled" for finding in findings) == 16


def test_a_failed_case_is_an_error_of_its_own_test_and_spoils_no_other(host):
    error = {"what": "out of memory", "next_step": ""}
    failed = {"name": "b", "better": "lower", "flaw": "unfinished-work", "error": error}
    figures = [{"name": "a", "value": 1, "better": "lower"}, failed]
    record = Built(gpus=1, marks={1: "a", 5: "b"}, figures=figures).write(host.folder / "r.jsonl")
    done = host.gputare("report", "--json", "--junit", "j.xml", record)
    assert (done.code, verdicts(done.json)) == (91, {"a": "clean", "b": "inconclusive"})
    assert done.json["findings"][0]["message"] == "b: out of memory"
    assert "1 of 2 phases failed: b" in host.gputare("report", record).out
    cases = ET.parse(host.folder / "j.xml").findall(".//testcase[@classname='gputare.phases']")
    assert [case.find("error") is not None for case in cases] == [False, True]


def test_phase_takes_patterns_and_a_name_comes_first(host, suite):
    def report(*names):
        return host.gputare("report", "--json", *(f"--phase={name}" for name in names), suite).json

    teens = report("gemm<1?>")
    assert (teens["verdict"], teens["duration_seconds"]) == ("clean", 20)
    assert verdicts(teens)["gemm<3>"] == "contaminated"
    both = report("gemm<1?>", "gemm<[12]0>")
    assert (both["verdict"], both["duration_seconds"]) == ("contaminated", 22)
    assert "never marked" in report("conv*")["findings"][0]["message"]

    record = Built(gpus=1, marks={1: "t[1]", 3: "t1", 8: None}).write(host.folder / "b.jsonl")
    assert host.gputare("report", "--json", "--phase=t[1]", record).json["duration_seconds"] == 2


def test_the_markdown_of_a_large_suite_fits_a_pull_requests_comment(host):
    marks = {case / 2: f"{case:04} {'long_name_' * 90}" for case in range(1000)}
    hot = during("n1", 0, 100, 300, HOT)
    record = Built(seconds=500, gpus=1, window=50, marks=marks, changes=hot).write(host.folder / "r.jsonl")
    host.gputare("report", "--markdown", "m.md", record)
    text = (host.folder / "m.md").read_text()
    assert len(text) < 65_536 and "of 1000 phases were disturbed" in text and "### Conditions" in text


def test_each_mark_has_the_processes_listed_afresh_at_a_bounded_rate(node):
    burst = 'for n in $(seq 2000); do echo "step $n"; done >>"$GPUTARE_MARKS"'
    judge = "; ".join(f"gputare mark {name}; gputare mark --end --judge" for name in "abcdefgh")
    run = node.run("--interval", "5s", cmd=f"{judge}; {burst}; gputare mark --end --judge")
    assert run.out.count(": clean") == 9, run.err
    marks = [event["time_us"] for event in run.events if event["event"] == "mark"]
    lists = [
        event["time_us"]
        for event in run.events
        if event["event"] == "sample" and "process_count" in event and event["time_us"] > marks[0]
    ]
    ends, next_starts = marks[1:16:2], marks[2:17:2]
    assert all(any(end <= at <= start for at in lists) for end, start in zip(ends, next_starts, strict=True))
    assert len(lists) <= 3 + (lists[-1] - marks[0]) / 20_000 + (lists[-1] - marks[0]) / 400_000
    assert len(run.summary["phases"]) == 2008


def test_every_process_that_comes_within_a_case_is_listed_as_soon_as_its_memory_shows(node):
    case = "gputare-sim work --seconds 0.25"
    run = node.run(
        cmd="; ".join(f"gputare mark {name}; gputare mark --end --judge; {case}" for name in "abcdefgh")
    )
    lists = [event["processes"] for event in run.events if event["event"] == "processes"]
    # Rationed lists would show four of the eight. A busy host may hold the samples up during one or two.
    assert len({process["driver_pid"] for processes in lists for process in processes}) >= 6


def test_judge_gives_the_verdict_of_the_stretch_that_has_just_ended(node):
    ask = 'gputare mark --end --judge {}; echo "exit $?"'
    script = f"""gputare mark --end --judge 2>&1; echo "exit $?"
        gputare mark 'a b'; echo started; read go; {ask.format("")}; read go
        gputare mark --end; gputare mark x; gputare mark --end --judge >/dev/null
        gputare mark 'a b'; {ask.format("--json")}"""
    running = node.start(cmd=script)
    output = running.process.stdout
    assert "none has ended" in read_until(output, "started\n")

    def go():
        running.process.stdin.write("\n")
        running.process.stdin.flush()

    node.inject("tenant", "name=visitor")
    go()
    said = read_until(output, "exit 90\n")
    assert said.startswith("a b: contaminated (simulated)\n  foreign-process: GPU 0: ") and "visitor" in said
    seen = running.events("processes")[-1]["time_us"]
    node.inject("end")
    running.await_event("processes", lambda event: event["time_us"] > seen and not event["processes"])
    go()
    answer = json.loads(read_until(output, "exit 0\n").splitlines()[0])
    assert (answer["phase"], answer["verdict"], answer["findings"]) == ("a b", "clean", [])
    run = judged(node, running)
    assert verdicts(run.summary) == {"a b": "contaminated", "x": "clean"}


def test_judge_works_after_start_and_in_a_job(node, slurm):
    lines = "gputare start; gputare mark a; gputare mark --end --judge; gputare stop"
    assert node.call("bash", "-ec", lines).out.startswith("a: clean")
    cluster = slurm(nodes=2)
    (cluster.folder / "config.toml").write_text(PATIENT)
    script = "gputare mark a; srun gputare-sim work --seconds 0.3 >&2; gputare mark --end --judge"
    run = cluster.allocate().run("--slurm", "--config", "config.toml", cmd=script)
    assert run.out.startswith("a: clean"), run.err


def test_a_mark_may_carry_its_own_time(node):
    script = """a=$(date +%s.%N); sleep 0.2; b=$(date +%s.%N); sleep 0.1; echo $a $b
        printf -- '--at %s first case\\n--at %s --end\\n' $a $b >>"$GPUTARE_MARKS"
        gputare mark --at $b second; echo '--at noon' >>"$GPUTARE_MARKS\""""
    run = node.run(cmd=script)
    start, end = map(float, run.out.split())
    first, second, plain = run.summary["phases"]
    assert [first["name"], second["name"], plain["name"]] == ["first case", "second", "--at noon"]
    assert first["duration_seconds"] == pytest.approx(end - start, abs=0.02) and first["energy_joules"] > 0
    assert second["stretches"][0]["start_seconds"] == pytest.approx(
        first["stretches"][0]["end_seconds"], abs=0.02
    )
    assert "warning" not in run.err

    run = node.run(cmd=f"gputare mark --at {time.time() * 1000:.0f} a")
    assert "own time lay in the future" in run.err
    for words, said in [(["--at", "noon", "a"], "not a Unix time"), (["--judge", "a"], "needs --end")]:
        done = node.gputare("mark", *words)
        assert done.code == 125 and said in done.err
