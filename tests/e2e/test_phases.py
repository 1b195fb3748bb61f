"""Marks, the part of a run that is judged, and the energy of each phase."""

import json

import pytest
from built_records import HOT, UNIX_START, Built, during
from harness import read_until
from trial import PATIENT


def work(seconds):
    return f"gputare-sim work --seconds {seconds}"


def phases(summary):
    return {phase["name"]: phase for phase in summary["phases"]}


def test_an_intruder_counts_only_in_the_part_that_it_disturbed(node):
    script = f"""gputare mark 'warm up'; echo warm; read go
        gputare mark timed; a=$(date +%s.%N); {work(0.7)}; b=$(date +%s.%N); gputare mark --end
        echo "{{\\"a\\": $a, \\"b\\": \\"$b\\"}}" >times.json; sleep 0.2
        echo timed >>"$GPUTARE_MARKS"; {work(0.7)}"""
    running = node.start("--phase", "timed", cmd=script)
    read_until(running.process.stdout, "warm\n")
    running.await_event("mark")
    node.inject("tenant", "name=intruder")
    running.await_event("processes", lambda event: event["processes"])
    node.inject("end")
    run = running.finish()
    summary = run.summary
    assert (run.code, run.verdict) == (0, "clean"), run.err
    timed = phases(summary)["timed"]
    assert list(phases(summary)) == ["warm up", "timed"] and len(timed["stretches"]) == 2
    assert summary["judged_part"] == timed["stretches"]
    assert (
        1.4 <= summary["duration_seconds"] == timed["duration_seconds"] < summary["command_duration_seconds"]
    )
    assert summary["energy_joules"] == timed["energy_joules"] > 0
    difference = summary["energy_integrated_joules"] - summary["energy_counter_joules"]
    assert summary["energy_difference_joules"] == pytest.approx(difference, abs=0.01)
    assert "in 2 stretches" in run.err and "by power" in run.err

    def report(*flags):
        return node.gputare("report", "--json", *flags, run.record)

    assert report().json == summary
    assert [report(*flags).code for flags in (["--phase", "warm up"], ["--whole-run"])] == [90, 90]
    start, end = map(float, json.loads((node.folder / "times.json").read_text()).values())
    by_file, by_flags = report("--window", "json:times.json:/a,/b"), report("--from", start, "--to", end)
    assert by_file.code == 0 and by_file.json == by_flags.json
    assert by_file.json["duration_seconds"] == pytest.approx(end - start, abs=1e-3)
    piped = node.call("sh", "-c", f"cat {run.record} | gputare report --json /dev/stdin").json
    assert piped | {"record": summary["record"]} == summary

    for flags, said in [
        (
            ["--phase", "timd", "--rule", "telemetry-gap=off"],
            "'timd' was never marked; these were: warm up, timed",
        ),
        (["--from", end + 100], "lies outside the run"),
        (["--from", start - 100, "--to", end], "reaches outside the run"),
        (["--window", "json:times.json:/b,/a"], "does not end after it starts"),
        (["--window", "json:times.json:/a,/c"], "/c in times.json"),
    ]:
        done = report(*flags)
        assert (done.code, done.json["duration_seconds"], done.json["energy_joules"]) == (91, None, None)
        assert said in done.json["findings"][0]["message"]


WRITES_ITS_WINDOW = f"""a=$(date +%s.%N); {work(0.3)}; echo "[$a, $(date +%s.%N)]" >times.json"""


@pytest.mark.parametrize(
    ("record", "then"), [("/dev/null", ":"), ("/dev/full", ":"), ("r/r.jsonl", "rm -r r")]
)
def test_a_window_is_judged_though_the_record_cannot_be_read_back(node, record, then):
    run = node.run(
        "--record", record, "--window", "json:times.json:/0,/1", cmd=f"{WRITES_ITS_WINDOW}; {then}"
    )
    start, end = json.loads((node.folder / "times.json").read_text())
    assert (run.code, run.verdict) == (0, "clean"), run.err
    assert run.summary["duration_seconds"] == pytest.approx(end - start, abs=0.01)


def test_a_record_that_is_cut_short_is_judged_together_with_what_it_lost(node):
    script = f"gputare mark a; {work(0.8)}"
    # The limit holds for the file that keeps the lost events too, so there must be few, even in a slow run.
    limit = ["prlimit", "--fsize=7500"]
    run = node.run(
        "--phase",
        "a",
        "--interval",
        "400ms",
        "--summary",
        "/dev/stdout",
        cmd=f"{script} >/dev/null",
        under=limit,
    )
    assert "is cut short" in run.err
    assert (run.json["verdict"], run.json["complete"], len(run.json["judged_part"])) == ("clean", True, 1), (
        run.err
    )


def test_mark_finds_its_run_without_the_variable_and_says_when_there_is_none(node):
    lines = [
        "gputare start --phase b",
        "gputare mark a",
        "sh -c 'gputare mark b; :'",
        work(0.3),
        "gputare stop --json",
    ]
    done = node.call("bash", "-ec", "\n".join(lines))
    summary = json.loads(done.out[done.out.index("{") :])
    assert (done.code, list(phases(summary))) == (0, ["a", "b"]), done.err
    assert summary["duration_seconds"] == phases(summary)["b"]["duration_seconds"]

    run = node.run("--phase", "b", cmd="env -u GPUTARE_MARKS gputare mark a")
    assert (run.code, list(phases(run.summary))) == (91, ["a"]) and run.events[-1]["event"] == "end"
    assert "'b' was never marked" in run.err

    stale = {"GPUTARE_MARKS": str(node.folder / "gone")}
    for words, said in [
        (["a"], "no run"),
        ([], "one name"),
        (["a", "--end"], "one name"),
        (["a\nb"], "one line"),
    ]:
        done = node.gputare("mark", *words, env=stale)
        assert done.code == 125 and said in done.err
    assert not (node.folder / "gone").exists()


def test_a_job_is_judged_by_the_phase_that_its_script_marks(slurm):
    cluster = slurm(nodes=2)
    (cluster.folder / "config.toml").write_text(PATIENT)
    script = f"srun sh -c 'gputare mark a; {work(1)} --gpus all; gputare mark --end'"
    job = cluster.allocate()
    run = job.run(
        "--slurm", "--config", "config.toml", "--phase", "a", "--metric", r"s=regex:work: (\S+)", cmd=script
    )
    assert (run.code, len(run.summary["gpus"])) == (0, 4), run.err
    assert 1 <= run.summary["metrics"]["s"] < run.summary["command_duration_seconds"]
    assert run.summary["energy_joules"] == phases(run.summary)["a"]["energy_joules"] > 0
    assert job.gputare("report", "--json", run.record).json == run.summary


def test_marks_that_overwrite_the_file_are_read_from_its_start(node):
    names = ["timed", "a-much-longer-phase", "other", "--end"]
    running = node.start(cmd="".join(f'echo {name} >"$GPUTARE_MARKS"; read go; ' for name in names) + ":")
    for name in names:
        running.await_event("mark", lambda mark, name=name: mark.get("phase", "--end") == name)
        running.process.stdin.write("\n")
        running.process.stdin.flush()
    run = running.finish()
    assert list(phases(run.summary)) == names[:-1] and ">> in place of >" in run.err


def test_a_part_cuts_through_packed_samples_as_through_single_ones(host):
    def judge(window, *flags):
        built = Built(gpus=1, window=window, changes=during("n1", 0, 1, 3, HOT), marks={4: "timed", 8: None})
        summary = host.gputare("report", "--json", *flags, built.write(host.folder / "r.jsonl")).json
        gpu = summary["gpus"][0]
        return summary["verdict"], gpu["sample_count"], summary["energy_joules"]

    for flags, verdict, seconds in [
        (["--phase", "timed"], "clean", 4),
        (["--from", UNIX_START + 4, "--to", UNIX_START + 7], "clean", 3),
        (["--to", UNIX_START + 4], "contaminated", 4),
    ]:
        assert judge(50, *flags) == judge(1, *flags) == (verdict, 10 * seconds, pytest.approx(350 * seconds))
