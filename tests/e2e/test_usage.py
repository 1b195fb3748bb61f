"""Flags, the environment and the config file."""

import json
import re

import pytest
from harness import ROOT
from test_docs import documented_flags


@pytest.fixture
def node(sim):
    return sim("2xh100")


def policy_of(done):
    return done.events[0]["policy"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--frobnicate"], "--frobnicate"),
        (["--timeout", "5"], "did you mean --wait-timeout or --time-limit"),
        (["--gpu", "0"], "did you mean --gpus?"),
        (["--lock-clock=1410"], "did you mean --lock-clocks?"),
        (["--lock-clocks", "1200,1400"], "is not a clock"),
        (["--max-memory", "lots"], "'lots' is not a size"),
        (["--max-memory", "10"], "needs a unit"),
        (["--max-busy", "150%"], "too large"),
        (["--interval", "0"], "too short"),
        (["--time-limit=-5"], "'-5' is not a duration"),
        (["--wait-timeout", "nan"], "'nan' is not a duration"),
        (["--lock-clocks", "fast"], "'fast' is not a clock"),
        (["--rule", "throtled=note"], "'throtled' is not a rule"),
        (["--rule", "throttled=fine"], "'fine' is not an effect"),
        (["--fail-on", "clean"], "inconclusive, contaminated, never"),
        (["--own", "4100"], "pid:4100"),
        (["--gpus", ""], "--gpus: it is empty"),
        (["--gpus="], "--gpus: it is empty"),
        (["--gpus", "0,7"], "7"),
        (["--gpus", "0", "1"], "does not take '1'"),
        (["--settle"], "--settle needs a value"),
        (["--config", "/no/such/file"], "/no/such/file"),
        (["--record", "/dev/null/record"], "/dev/null/record"),
    ],
    ids=str,
)
def test_bad_usage_is_125_with_its_cause_and_a_summary(node, flags, cause):
    done = node.run(*flags, cmd="touch started")
    assert done.code == 125 and cause in done.err and "next:" in done.err
    assert (done.summary["outcome"], done.summary["exit_code"], done.verdict) == ("error", 125, None)
    assert not (node.folder / "started").exists()


@pytest.mark.parametrize(
    "words", [[], ["frobnicate"], ["agent"], ["run"], ["run", "--"], ["wait", "--", "true"]], ids=str
)
def test_a_wrong_command_is_125(host, words):
    done = host.gputare(*words)
    assert (done.code, done.out) == (125, "") and "next:" in done.err


@pytest.mark.parametrize("command", ["wait", "status", "who", "report"])
def test_an_error_under_json_is_still_one_document(host, command):
    done = host.gputare(command, "--json", "--frobnicate")
    assert done.code == 125 and "--frobnicate" in done.json["error"]["message"]
    assert not done.json.get("ready")


@pytest.mark.parametrize("flag", ["--sysfs", "--procfs"])
def test_a_missing_folder_is_named(node, flag):
    assert "warning: /no/such/folder is not a folder" in node.gputare("status", flag, "/no/such/folder").err


def test_the_docs_list_every_flag(host):
    commands = re.findall(r"^  ([a-z]+) ", host.gputare("--help").out, re.MULTILINE)
    assert {"run", "monitor"} <= set(commands)
    for command in commands:
        done = host.gputare(command, "--help")
        assert done.code == 0 and "Example: " in done.out
        text = documented_flags(command)
        flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", done.out, re.MULTILINE)
        assert "--config" in flags
        # No text starts to the right of its column, where it would read as more of a long flag.
        assert not re.search(r"^  -\S+ \S{26,} ", done.out, re.MULTILINE)
        assert [flag for flag in flags if not re.search(rf"{flag}\b", text)] == [], command


def test_the_two_dashes_may_be_left_out(node):
    assert node.gputare("run", "-g", "1", "echo", "--json", "-g").out == "--json -g\n"


def test_a_flag_wins_over_the_environment_and_that_over_the_file(node):
    sysfs = node.env["GPUTARE_SYSFS"]
    (node.folder / "c.toml").write_text('sysfs = "/from/file"')
    assert "/from/file" in node.gputare("status", env={"GPUTARE_CONFIG": "c.toml", "GPUTARE_SYSFS": ""}).err
    assert "/from/env" in node.gputare("status", "--config", "c.toml", env={"GPUTARE_SYSFS": "/from/env"}).err
    flagged = node.gputare(
        "status", "--config", "c.toml", "--sysfs", sysfs, env={"GPUTARE_SYSFS": "/from/env"}
    )
    assert flagged.code == 0


def test_the_sites_file_comes_under_the_users(node):
    (node.folder / "etc/gputare").mkdir(parents=True)
    (node.folder / "etc/gputare/config.toml").write_text('settle = "10ms"\nmax-busy = "7%"')
    (node.folder / "c.toml").write_text('max-busy = "9%"')
    at_site = [
        "unshare",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        'mount --bind etc /etc && exec "$@"',
        "sh",
    ]
    if node.call(*at_site, "true").code != 0:
        pytest.skip("this user cannot make a mount namespace")
    gate = policy_of(node.run("--config", "c.toml", cmd=["true"], under=at_site))["gate"]
    assert (gate["settle_seconds"], gate["max_busy_ratio"]) == (0.01, 0.09)


SAVED_AS = {
    "clean": lambda text: text.encode(),
    "bom-crlf": lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "other-case": lambda text: text.replace("max-memory", "Max_Memory").replace("note", "Note").encode(),
}


@pytest.mark.parametrize("saved", SAVED_AS)
def test_a_config_of_format_1_sets_the_policy(node, saved):
    (node.folder / "c.toml").write_bytes(SAVED_AS[saved]((ROOT / "tests/samples/config-1.toml").read_text()))
    done = node.run("--config", "c.toml", "--settle", "0", cmd=["gputare-sim", "state"])
    policy = policy_of(done)
    assert policy["gate"] == {
        "max_memory_bytes": 512 << 20,
        "max_busy_ratio": 0.1,
        "max_temperature_celsius": 60,
        "settle_seconds": 0,
        "timeout_seconds": 300,
    }
    assert policy["ignore"] == [{"name": "nv-hostengine"}, {"name": "dcgm*"}]
    assert (policy["rules"], policy["fail_on"]) == ({"throttled": "note"}, "contaminated")
    assert (policy["thresholds"]["gap_seconds"], policy["thresholds"]["gap_share_ratio"]) == (5, 0.2)
    assert [gpu["lock_mhz"] for gpu in json.loads(done.out)["gpus"]] == [None, 1410]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n\nmax-memroy = 1", "line 3: max-memroy: unknown key"),
        ("[gate]\nsettle = 1", "line 1: gate: unknown key"),
        ("[rules]\n\nthrotled = 'note'", "line 3: throtled"),
        ("[thresholds]\ngap = 1", "line 2: gap: no threshold"),
        ("[thresholds]\ngap_share_ratio = 5", "line 2: gap_share_ratio: '5' is not a ratio"),
        ("\nsettle = 'soon'", "line 2: settle: 'soon' is not a duration"),
        ("[baseline]\nlisten = 9400", "line 2: listen: it does not belong in this table"),
        ("[daemon]\nkill = true", "above the first [table]"),
        ("[rules]\nignore = ['name:x']", "above the first [table]"),
        ("[baseline]\npower-limit = 'high'", "'high' is not"),
        ("\nsettle = 5m", "line 2"),
        ("max-busy = 1\nmax_busy = 2", "set twice"),
        ("#" * (2 << 20), "larger than 1 MiB"),
    ],
    ids=range(13),
)
def test_a_bad_config_names_its_line(node, text, cause):
    (node.folder / "c.toml").write_text(text)
    done = node.gputare("wait", "--config", "c.toml")
    assert done.code == 125 and "c.toml" in done.err and cause in done.err


def test_a_bad_config_still_replaces_the_summary_that_it_names(node):
    (node.folder / "s.json").write_text('{"verdict": "clean"}')
    (node.folder / "c.toml").write_text('a-mistake = 1\nsummary = "s.json"')
    assert node.gputare("run", "--config", "c.toml", "--", "true").code == 125
    assert json.loads((node.folder / "s.json").read_text())["outcome"] == "error"


def test_a_flag_is_not_taken_for_the_value_that_the_flag_before_it_lacks(host):
    done = host.gputare("run", "--summary", "--junit", "j.xml", "--", "true")
    assert done.code == 125 and "--summary needs a value" in done.err
    assert not (host.folder / "--junit").exists()


def test_report_refuses_flags_that_would_do_nothing(node):
    assert node.gputare("run", "--fail-on=never", "--record=r.jsonl", "--", "true").code == 0
    exported = node.gputare("report", "r.jsonl", "--export-json=times.json")
    assert exported.code == 125 and "this is no comparison" in exported.err
    both = node.gputare("report", "r.jsonl", "--whole-run", "--phase=timed")
    assert both.code == 125 and "--whole-run and --phase are both given" in both.err


def test_a_comparison_that_cannot_begin_keeps_its_junit_names(host):
    assert host.gputare("compare", "--junit=j.xml", "true").code == 125
    assert 'classname="compare" name="the runs can be trusted"' in (host.folder / "j.xml").read_text()
