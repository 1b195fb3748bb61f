"""No flag's value is dropped or misread in silence."""

import re

import pytest
from built_records import HOT, Built, during
from harness import read_events

ADDING = re.compile(r"LIST(\|\w+)?|RECORD\.\.\.|pid:.*|NAME|NAME=.*|ID=EFFECT|OLD=NEW|KEY=VALUE")


def test_every_flag_of_every_command_adds_up_or_refuses_a_second_value(host):
    refused = set()
    for command in re.findall(r"^  ([a-z]+) ", host.gputare("--help").out, re.MULTILINE):
        text = host.gputare(command, "--help").out
        for flag, value in re.findall(r"^  (?:-\w, )?(--[\w-]+) (\S+)", text, re.MULTILINE):
            if ADDING.fullmatch(value) or flag in refused or not re.match(r"[A-Z\[]{2}|N$|json:", value):
                continue
            first = "info" if value == "LEVEL" else "7"
            done = host.gputare(command, flag, first, flag, "8")
            assert done.code != 0 and f"{flag} {first} and {flag} 8 are both given" in done.out + done.err, (
                flag
            )
            refused.add(flag)
    assert len(refused) > 70 and {"--config", "--summary", "--lock-clocks", "--sync-count"} <= refused


@pytest.mark.parametrize(
    "words",
    [
        "run -lgc 1200 --lock-clocks 1410 -- true",
        "run --rule throttled=note --rule Throttled=off -- true",
        "run --metric a=regex:x --metric a=regex:y -- true",
        "run --label a=1 --label a=2 -- true",
        "run --higher-is-better a --lower-is-better a -- true",
        "sweep --clocks auto --clocks 1200 -- true",
        "check --expect-vbios 96.00 --expect-vbios same",
        "status --gpus= --gpus 1",
    ],
)
def test_a_value_that_would_be_dropped_is_refused(host, words):
    done = host.gputare(*words.split())
    assert done.code != 0 and "are both given, and only one of them can hold" in done.out + done.err


def test_lists_add_up_and_replace_the_config_files(sim):
    node = sim(toml='gpus = "4xh100"\nruntime = false')
    (node.folder / "c.toml").write_text("gpus = [3]")
    run = node.run("--config", "c.toml", "--gpus", 0, "-g", 1, "--settle", 0, "--settle", 0, cmd=["true"])
    assert [gpu["index"] for gpu in run.summary["gpus"]] == [0, 1]
    assert len(node.gputare("report", "--json", "-g", 0, "-g", 1, run.record).json["gpus"]) == 2
    node.gputare("validate", "--record", "v.jsonl", "-t", "busy", "-i", 0, "-i", 2)
    (plan,) = [event for event in read_events(node.folder / "v.jsonl") if event["event"] == "validation"]
    assert len(plan["trials"][0]["gpus"]) == 2


def test_phases_add_up(host):
    marks = {1: "a", 3: "b", 5: "c", 7: "d,e"}
    Built(gpus=1, marks=marks, changes=during("n1", 0, 1.2, 2.8, HOT)).write(host.folder / "r.jsonl")
    (host.folder / "c.toml").write_text('phase = ["a", "d,e"]')

    def judged(*flags):
        done = host.gputare("report", "--json", *flags, "r.jsonl")
        return done.code, [
            (part["start_seconds"], part["end_seconds"]) for part in done.json["judged_part"] or []
        ]

    assert judged("--phase", "a", "--phase", "b") == (90, [(1, 5)])
    assert judged("--config", "c.toml") == (90, [(1, 3), (7, 10)])
    assert judged("--config", "c.toml", "--phase", "d,e", "--phase", "b") == (0, [(3, 5), (7, 10)])
    assert judged("--phase", "b", "--phase", "never") == (91, [])


def test_a_record_keeps_all_of_its_phases(sim):
    node = sim("h100")
    run = node.run("--phase", "a", "--phase", "c", cmd="for p in a b c; do gputare mark $p; sleep 0.1; done")
    assert len(run.summary["judged_part"]) == 2
    assert node.gputare("report", "--json", run.record).json == run.summary


@pytest.mark.parametrize(
    "words",
    [
        "compare true true --threshold 0.02",
        "report --threshold .02",
        "wait --max-busy 0.02",
        "load tensor --level 2e-2",
        "validate --percent-tolerance 0.02",
        "wait --config c.toml",
    ],
)
def test_a_bare_number_under_1_needs_its_percent_sign(host, words):
    (host.folder / "c.toml").write_text("threshold = 0.02")
    done = host.gputare(*words.split())
    assert done.code == 125 and "needs its %" in done.err and "write it like 2% or 0.02%" in done.err


@pytest.mark.parametrize(
    ("typed", "meant"), [("stauts", "status"), ("rnu", "run"), ("comp", "compare"), ("Sweep", "sweep")]
)
def test_a_mistyped_command_gets_the_nearest(host, typed, meant):
    done = host.gputare(typed)
    assert done.code == 125 and f"did you mean {meant}?" in done.err


def test_a_word_that_is_near_no_command_gets_the_list(host):
    assert "choose one of run, " in host.gputare("frobnicate").err
