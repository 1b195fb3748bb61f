"""`gputare sweep`, on both vendors."""

import csv
import json
import re
import signal
from xml.etree import ElementTree

import pytest
from harness import GPUTARE, read_until
from holding import journal, locks
from settings_steps import settings, start_node
from trial import PATIENT

RATE = ["--metric", r"rate=regex:throughput ([\d.]+)", "--higher-is-better", "rate"]


def sweep(node, flags, cmd, *more):
    """The result has the terminal's text, and the summary as `.found`. Nothing stays changed."""
    (node.folder / "config.toml").write_text(PATIENT)
    before = settings(node)
    common = ["--config", "config.toml", "--summary", "s.json", "--record", "swept", "--warmup", "0"]
    done = node.gputare("sweep", *common, *flags.split(), *more, "--", "sh", "-c", cmd)
    assert (settings(node), journal(node)) == (before, [])
    done.found = json.loads((node.folder / "s.json").read_text())
    assert done.found["exit_code"] == done.code
    return done


def column(done, key):
    return [point[key] for point in done.found["points"]]


@pytest.mark.lengthy
def test_a_sweep_of_clocks_gives_points_a_fit_and_the_least_energy_and_report_repeats_it(sim):
    # The usual step of the counter, 100 ms, is worth as many joules as lie between two of these points.
    node = sim(toml='gpus = "2xh100"\nenergy_step = "0s"')
    exports = "--csv p.csv --junit p.xml --markdown p.md --html p.html"
    cmd = "sleep 0.3; gputare-sim work --seconds 0.5 # <b>"
    done = sweep(node, f"--clocks max,990-1485:495,1.49GHz --runs 2 {exports}", cmd, *RATE)
    assert (done.code, done.found["verdict"], done.found["simulated"]) == (0, "clean", True), done.out
    assert column(done, "lock_mhz") == column(done, "clock_mhz") == [990, 1485, 1980]
    assert (column(done, "held"), column(done, "runs"), done.found["flag"]) == ([True] * 3, [2] * 3, None)
    assert done.err.count("nearest to 1490 MHz") == 1 and re.search(r"run 2 of 6, about .* left", done.err)
    visited = [name.stem[4:] for name in sorted(node.folder.glob("swept/*MHz.jsonl"))]
    assert visited == visited[::-1] and len(visited) == 6

    rates = [point["metrics"]["rate"]["mean"] for point in done.found["points"]]
    assert rates == pytest.approx([500, 750, 1000], rel=0.2)
    assert column(done, "power_watts") == sorted(column(done, "power_watts"))
    fit, (rate,) = done.found["scaling"], done.found["metrics"]
    assert fit["scaled_seconds"] == pytest.approx(0.5, abs=0.25) and fit["fixed_seconds"] > 0.1
    assert fit["share_low_ratio"] < fit["share_ratio"] < rate["scaling"]["share_ratio"]
    assert (done.found["least_energy"]["lock_mhz"], done.found["least_energy"]["at_edge"]) == (990, True)
    assert "edge of what was tried" in done.out and "throughput" not in done.out

    rows = list(csv.DictReader((node.folder / "p.csv").open()))
    assert [float(row["rate"]) for row in rows] == pytest.approx(rates)
    cases = ElementTree.parse(node.folder / "p.xml").findall(".//testcase")
    assert [case.get("name") for case in cases] == ["verdict", "990 MHz", "1485 MHz", "1980 MHz"]
    assert "| 1485 MHz |" in (node.folder / "p.md").read_text()
    page = (node.folder / "p.html").read_text()
    assert "scales with the clock" in page and "# &lt;b&gt;" in page

    assert node.gputare("report", "swept", "--json").json == done.found
    assert node.gputare("report", "swept").out == done.out
    wider = node.gputare("report", "swept", "--json", "--confidence", "99%").json["scaling"]
    assert wider["share_low_ratio"] < fit["share_low_ratio"]


def test_power_limits_are_swept_by_the_clock_that_each_gives(sim):
    node = start_node(sim, "mi300x")
    done = sweep(node, "--power-limits 300..750:225 --runs 1 --json", "gputare-sim work --seconds 0.5")
    assert (done.code, done.json) == (0, done.found), done.err
    assert (column(done, "power_limit_watts"), column(done, "limited_by")) == (
        [300, 525, 750],
        ["power", "power", None],
    )
    assert column(done, "clock_mhz") == sorted(set(column(done, "clock_mhz")))
    assert column(done, "time_low_seconds") == [None] * 3
    assert done.found["scaling"]["scaled_seconds"] == pytest.approx(0.5, abs=0.25)


def test_a_sag_is_a_result_and_an_intruder_is_a_reason_to_repeat(sim):
    node = sim("h100")
    intrude = "[ -e came ] || gputare-sim inject tenant for=1500ms >came"
    done = sweep(node, "--clocks 1500,1830 --runs 1", f"{intrude}; gputare-sim work --heavy --seconds 0.9")
    assert (done.code, column(done, "held"), column(done, "runs")) == (0, [True, False], [1, 1]), done.out
    # At the power limit the clock moves by some steps.
    assert column(done, "clock_mhz") == [1500, pytest.approx(1605, abs=60)]
    assert column(done, "limited_by") == [None, "power"]
    assert sum(map(len, column(done, "disturbed_records"))) == 1
    assert "was disturbed, and is repeated: foreign-process" in done.err
    assert "no: power limit" in done.out and done.out.endswith("use: --lock-clocks 1500\n")


def test_a_point_that_stays_disturbed_has_no_figures_and_makes_it_90(sim):
    node = sim("h100")
    node.inject("tenant")
    done = sweep(node, "--clocks 1410 --runs 1 --retries 1 --no-wait --junit p.xml", "true")
    assert (done.code, column(done, "runs"), column(done, "time_seconds")) == (90, [0], [None])
    assert len(column(done, "disturbed_records")[0]) == 2
    assert "foreign-process" in ElementTree.parse(node.folder / "p.xml").find(".//failure").get("message")
    assert node.gputare("report", "swept", "--fail-on", "never").code == 0


@pytest.mark.parametrize(("gpu", "lowest", "highest"), [("h200", 1590, 1605), ("mi300x", 1680, 1701)])
def test_N14_A9_auto_finds_the_clock_that_a_heavy_load_holds(sim, gpu, lowest, highest):
    node = start_node(sim, gpu)
    done = sweep(node, "--clocks auto --runs 2", "gputare-sim work --heavy --seconds 0.9")
    clock = done.found["highest_held_mhz"]
    assert done.code == 0 and lowest <= clock <= highest, done.out
    assert done.out.endswith(f"use: --lock-clocks {clock}\n") and "it held in 2 runs" in done.out
    assert (column(done, "held")[-1], column(done, "limited_by")[-1]) == (False, "power")
    assert node.gputare("report", "swept").out == done.out


def test_auto_takes_the_top_clock_if_that_holds_and_names_none_for_a_command_without_a_gpu(sim):
    node = sim("a100")
    light = sweep(node, "--clocks AUTO --runs 1", "gputare-sim work --seconds 0.8")
    assert (light.code, light.found["flag"], column(light, "runs")) == (0, "--lock-clocks 1410", [1])
    idle = sweep(node, "--clocks auto", "true")
    assert (idle.code, idle.found["flag"], column(idle, "runs")) == (91, None, [1])
    assert "not seen to use a GPU" in idle.out


@pytest.mark.parametrize(
    ("typed", "clocks"),
    [
        ("900\n1200 MHz, 1.5ghz,", [900, 1200, 1500]),
        ("1.5-0.9GHz:0.3", [900, 1200, 1500]),
        ("900 .. 1600 / 300", [900, 1200, 1500]),
        ("900-1500", [900, 1050, 1200, 1350, 1500]),
    ],
    ids=range(4),
)
def test_lists_are_read_as_people_type_them(sim, typed, clocks):
    done = sweep(sim("h100"), "--runs 1", "true", "--clocks", typed)
    assert (done.code, column(done, "lock_mhz"), done.found["least_energy"]) == (91, clocks, None)


def test_what_cannot_be_swept_is_refused_before_the_first_run(sim):
    node = sim("h100")
    for flags, cause in {
        "": "nothing to sweep",
        "--clocks 1200,2500": "2500 MHz is outside its clock range of 345 to 1980",
        "--power-limits 50,300": "50 W is outside",
        "--clocks 1200 --power-limits 300": "not of both",
        "--clocks auto -lgc 1410": "--lock-clocks",
        "--clocks 1200 --lock-optional": "--lock-optional",
        "--clocks 1200,fast": "'fast' is not a clock",
        "--clocks 900:150:1800": "FIRST-LAST:STEP",
        "--clocks 900-1800:0": "too small",
        "--clocks 1-1000000:1": "over 512 values",
    }.items():
        done = sweep(node, flags, "touch started")
        assert (done.code, done.found["outcome"], done.out) == (125, "error", "") and cause in done.err, flags
    assert not (node.folder / "started").exists()


def test_a_command_that_fails_ends_it_and_keeps_what_was_measured(sim):
    node = sim("h100")
    done = sweep(node, "--clocks 900,1200 --runs 2", "[ ! -e once ] || exit 3; touch once", *RATE)
    assert (done.code, done.found["outcome"], column(done, "runs")) == (3, "command-failed", [1])
    assert column(done, "metrics")[0]["rate"]["mean"] is None and "the metric rate is missing" in done.out
    assert node.gputare("report", "swept").code == 3


def test_a_signal_ends_it_by_that_signal_after_the_restore(sim):
    node = sim("h100")
    words = ["--clocks", "900,1200", "--runs", "500", "--record", "swept", "--", "true"]
    running = node.spawn(GPUTARE, "sweep", *words)
    read_until(running.stderr, "run 2 of")
    running.terminate()
    running.communicate()
    assert (running.returncode, locks(node), journal(node)) == (-signal.SIGTERM, [None], [])
    assert node.gputare("report", "swept", "--json").json["points"]


def test_an_unknown_part_ends_it_at_the_first_run(sim):
    node = sim("h100")
    for clocks in ("900,1200", "auto"):
        done = sweep(node, f"--clocks {clocks} --runs 2 --phase nope", "echo >>runs")
        assert (done.code, done.found["points"]) == (125, []) and "'nope' was never marked" in done.err
    assert (node.folder / "runs").read_text() == "\n\n"


def test_a_light_load_is_fitted_by_its_locks_and_no_interval_reaches_below_zero(sim):
    node = sim("h100")
    cmd = "gputare-sim work --seconds 0.15 --busy 30%"
    done = sweep(node, "--clocks 900,1500 --runs 2 --confidence 99.9999%", cmd)
    assert done.found["scaling"]["at_mhz"] == 1500 and done.found["scaling_assumes_locks"]
    assert "takes the lock for the clock" in done.out and column(done, "clock_mhz") == [None, None]
    assert column(done, "time_low_seconds") == [0, 0]
    unknown = node.gputare("report", "swept", "--json", "--phase", "nope")
    assert (unknown.code, [point["lock_mhz"] for point in unknown.json["points"]]) == (91, [900, 1500])


def test_the_setting_with_the_fewest_joules_per_token_is_named_and_not_fitted(sim):
    # The figure is 2 in the first and the last of four runs, which are at the same setting.
    cmd = "gputare-sim work --seconds 0.3; echo >>runs\n"
    cmd += "case $(wc -l <runs) in 1|4) echo j 2;; *) echo j 3;; esac"
    named = ["--metric", r"joules_per_token=regex:j (\d)", "--metric", "energy_joules"]
    done = sweep(sim("h100"), "--clocks 1200,1410 --runs 2", cmd, *named)
    (metric,) = done.found["metrics"]
    (least,) = [point for point in done.found["points"] if point["metrics"]["joules_per_token"]["mean"] == 2]
    assert (metric["scaling"], metric["best_per_watt"]) == (None, least["lock_mhz"])
    assert f"least joules_per_token at {least['lock_mhz']} MHz" in done.out
