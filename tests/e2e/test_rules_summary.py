"""The summary that a person reads after a run."""

import re
import signal

import pytest
from harness import ROOT
from trial import Trial, has_list, run_to_end, without_sparklines


def summary_lines(run):
    """From the last headline on; the gate's progress comes before it."""
    return without_sparklines(run.err[run.err.rindex("gputare: ") :])


@pytest.mark.threads
def test_a_clean_run_on_eight_gpus_takes_five_lines(sim):
    run = Trial(sim("8xh100"), "--lock-clocks", 1410, work=["--gpus", "all"]).finish()
    headline, conditions, time, energy, record = summary_lines(run)
    assert headline.startswith("gputare: clean (simulated)")
    assert conditions.startswith("  GPUs 0-7 NVIDIA H100") and "1410 MHz (locked)" in conditions
    assert re.fullmatch(r" +time +[\d.]+ s.*", time) and re.match(r" +energy +[\d.]+ k?J", energy)
    assert record.endswith(str(run.record))
    assert "\x1b" not in run.err


def test_one_intruder_on_eight_gpus_is_one_line_and_eight_findings(sim):
    run = Trial(sim("8xh100"), "--gpus", "all").inject("tenant").samples(2, has_list).finish()
    headline, reason, advice, *rest = summary_lines(run)
    assert headline.startswith("gputare: contaminated")
    assert reason.startswith("  foreign-process: GPUs 0-7: pid ") and advice.startswith("    next: ")
    assert not any("foreign-process" in line for line in rest)
    assert len({finding["gpu"] for finding in run.findings("foreign-process")}) == 8


def test_an_intruder_cannot_write_to_the_terminal(sim):
    run = Trial(sim("h100")).inject("tenant", "name=a\x1b[2Jb").samples(2, has_list).finish()
    assert r"a\x1b[2Jb" in run.err and "\x1b" not in run.err


def test_advice_fits_the_flags_that_were_given(sim):
    node = sim("h100")
    assert "--max-temperature" in Trial(node).inject("thermal").samples(2).finish().err
    node.inject("end")
    assert (
        "--max-temperature"
        not in Trial(node, "--max-temperature", 95).inject("thermal").samples(2).finish().err
    )
    node.inject("tenant")
    assert "drop --no-wait" in run_to_end(node, "--no-wait", cmd=["true"]).err


def test_gpus_that_are_not_ready_for_one_reason_share_a_line(sim):
    node = sim("4xh100")
    node.inject("tenant", "gpu=0-2")
    run = run_to_end(node, "--wait-timeout", 0, cmd=["true"])
    headline, blocker, advice, _record = summary_lines(run)
    assert (run.code, run.verdict) == (75, None)
    assert "not ready" in headline and blocker.startswith("  GPUs 0-2: held by pid") and "--own" in advice


@pytest.mark.parametrize(
    ("flags", "script", "code", "words"),
    [
        ([], "exit 3", 3, "failed with exit code 3"),
        ([], "kill -TERM $$", -signal.SIGTERM, "ended by signal 15"),
        (["--time-limit", "0.1"], "exec sleep 60", 124, "--time-limit"),
    ],
    ids=["exit-code", "signal", "time-limit"],
)
def test_a_failed_command_comes_ahead_of_the_verdict(sim, flags, script, code, words):
    run = run_to_end(sim("h100"), *flags, cmd=script)
    assert run.code == code
    assert re.search(f"{words}.*verdict: clean", summary_lines(run)[0])


def test_the_manual_gives_every_threshold_and_its_default(sim):
    recorded = run_to_end(sim("h100"), cmd=["true"], config="").events[0]["policy"]["thresholds"]
    rows = re.findall(
        r"^\| `(\w+)` \| ([\d.]+) \|", (ROOT / "docs/reference/rules.md").read_text(), re.MULTILINE
    )
    assert {key: float(value) for key, value in rows} == pytest.approx(recorded, rel=2e-3)
