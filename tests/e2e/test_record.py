"""The record, the summary, and `report`."""

import json

import pytest
from harness import ROOT, read_until

SAMPLE = ROOT / "tests/samples/record-1.jsonl"
SUMMARY_KEYS = {
    *("schema", "outcome", "exit_code", "command_exit_code", "verdict", "simulated", "record"),
    *("duration_seconds", "energy_joules", "metrics", "nodes", "gpus", "findings"),
}


@pytest.fixture
def node(sim):
    return sim("1xh100")


def report(host, content, *flags):
    (host.folder / "r.jsonl").write_bytes(content)
    return host.gputare("report", "r.jsonl", *flags)


def test_report_repeats_the_runs_own_summary(sim):
    node = sim("h100-intruder")
    done = node.run(cmd=["gputare-sim", "work"])
    assert done.code == 90 and SUMMARY_KEYS <= set(done.summary)
    assert node.gputare("report", done.record, "--json").json == done.summary
    again = node.gputare("report", done.record)
    assert (again.code, again.out) == (90, done.err)


def test_a_record_of_format_1_is_read_whole(host):
    done = host.gputare("report", SAMPLE, "--json")
    assert (done.code, done.json["verdict"], done.json["simulated"]) == (90, "contaminated", True)
    assert [f["rule"] for f in done.json["findings"] if f["effect"] != "note"] == ["foreign-process"]
    assert done.json["gpus"][0]["clock_median_mhz"] == 1410 and done.json["energy_joules"] > 0


def test_report_judges_by_another_policy_on_request(host):
    off = host.gputare("report", SAMPLE, "--rule", "foreign-process=off")
    assert off.code == 0 and "foreign-process=off" in off.out
    assert host.gputare("report", SAMPLE, "--rule", "foreign-process=inconclusive").code == 91
    assert host.gputare("report", SAMPLE, "--ignore", "name:python").code == 0
    never = host.gputare("report", SAMPLE, "--fail-on", "never", "--json")
    assert (never.code, never.json["verdict"]) == (0, "contaminated")


def test_the_records_own_policy_holds(node):
    node.inject("tenant")
    done = node.run(
        "--no-wait", "--rule", "foreign-process=inconclusive", "--fail-on", "contaminated", cmd=["true"]
    )
    again = node.gputare("report", done.record, "--json")
    assert (done.code, again.code, again.json["verdict"]) == (0, 0, "inconclusive")


def test_a_record_cut_anywhere_is_never_clean(host):
    whole = SAMPLE.read_bytes()
    first_line = whole.index(b"\n")
    assert report(host, whole, "--ignore", "name:python").code == 0
    for cut in [*range(first_line, len(whole) - 2, len(whole) // 25), len(whole) - 2]:
        assert report(host, whole[:cut], "--ignore", "name:python").code == 91, cut
    assert report(host, whole[:-5]).code == 90


@pytest.mark.parametrize(
    "change",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n"),
        lambda text: text.rstrip(),
        lambda text: text.replace(b"}\n", b',"later_key":[1]}\n{"event":"later-kind"}\n'),
    ],
    ids=["bom-crlf-blank-lines", "no-last-newline", "a-later-versions-additions"],
)
def test_harmless_changes_change_nothing(host, change):
    whole = SAMPLE.read_bytes()
    assert report(host, change(whole), "--json").json == report(host, whole, "--json").json


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: b"", "it is empty"),
        (lambda text: b"a,b\n1,2\n", "does not start a record"),
        (lambda text: text.replace(b'"format":1', b'"format":2'), "format 2"),
        (lambda text: text.replace(b'"event":"gate"', b'"event":gate"'), "line 4 is damaged"),
        (lambda text: text + text, "a second run"),
        (lambda text: b'{"a":' + b"[" * 100_000, "nests deeper"),
        (lambda text: b"x" * (17 << 20), "longer than 16 MiB"),
    ],
    ids=range(7),
)
@pytest.mark.heavy
def test_what_is_no_record_is_refused_with_the_cause(host, change, cause):
    done = report(host, change(SAMPLE.read_bytes()))
    assert (done.code, done.out) == (125, "") and cause in done.err and "r.jsonl" in done.err


def test_report_takes_the_newest_by_default_and_several_by_name(node):
    assert node.gputare("report").code == 125
    for word in ("first", "second"):
        assert node.gputare("run", "--", "true", word).code == 0
    newest = node.gputare("report", "--json").json
    assert newest["command"] == ["true", "second"] and newest["record"].startswith("gputare-runs/")
    both = node.gputare("report", "--json", newest["record"], SAMPLE)
    assert (both.code, [run["verdict"] for run in both.json["runs"]]) == (90, ["clean", "contaminated"])


def test_the_record_goes_elsewhere_if_it_must(node):
    home = {"XDG_STATE_HOME": str(node.folder / "state")}
    (node.folder / "gputare-runs").write_text("a file is in the way")
    assert node.gputare("run", "--", "true", env=home).code == 0
    assert node.gputare("report", "--json", env=home).json["record"].startswith(home["XDG_STATE_HOME"])


def test_a_killed_run_leaves_a_readable_start_and_no_stale_summary(node):
    (node.folder / "run1.json").write_text('{"verdict": "clean"}')
    running = node.start(cmd="echo up; exec cat")
    running.await_event("command-started")
    running.process.kill()
    assert running.finish().summary is None
    assert node.gputare("report", running.record).code == 91


def test_a_full_disk_stops_neither_cmd_nor_the_restore(node):
    done = node.run("--record", "/dev/full", "--lock-clocks", "1410", cmd="echo ran")
    assert (done.code, done.out) == (0, "ran\n") and "No space left" in done.err
    assert node.state()["gpus"][0]["lock_mhz"] is None


def test_a_file_size_limit_only_cuts_the_record(node):
    done = node.gputare("run", "--", "true", under=["prlimit", "--fsize=1500"])
    assert "is cut short" in done.err and done.code == 0


def test_an_unwritable_summary_is_found_before_cmd_starts(node):
    done = node.gputare("run", "--summary", "/dev/null/s.json", "--", "touch", "started")
    assert done.code == 125 and not (node.folder / "started").exists()


@pytest.mark.parametrize("flag", ["--summary", "--record"])
@pytest.mark.parametrize(
    ("content", "command"),
    [("#!/bin/sh\n", []), ("#!/bin/sh\n", ["input"]), ("print(1)\n", [])],
    ids=range(3),
)
def test_a_forgotten_value_does_not_cost_the_benchmark(node, flag, content, command):
    (node.folder / "bench").write_text(content)
    assert node.gputare("run", flag, "./bench", *command).code == 125
    assert (node.folder / "bench").read_text() == content


@pytest.mark.parametrize("flag", ["--summary", "--record"])
@pytest.mark.parametrize("stream", ["/dev/stdout", "/proc/self/fd/1"])
def test_a_log_behind_a_stream_is_only_added_to(node, flag, stream):
    node.call("sh", "-c", f"echo before >log; gputare run {flag} {stream} -- echo during >>log")
    log = (node.folder / "log").read_text()
    assert log.startswith("before\n") and "during\n" in log and "run_id" in log


def test_the_summary_may_go_to_a_stream(node):
    done = node.gputare("run", "--summary", "/dev/stdout", "--json", "--", "true")
    assert done.json["verdict"] == "clean" and json.loads(done.err) == done.json


def test_the_record_keeps_marks_and_no_environment(node):
    running = node.start(
        cmd='printf "warm up\\r\\n\\n--end\\n" >>"$GPUTARE_MARKS"; gputare-sim work --hold',
        env={"TOKEN": "s3cret"},
    )
    read_until(running.process.stdout, "holding")
    running.await_event("processes", lambda event: event["processes"])
    done = running.finish()
    assert [event.get("phase") for event in done.events if event["event"] == "mark"] == ["warm up", None]
    assert "s3cret" not in done.record.read_text()
