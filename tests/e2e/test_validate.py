"""`gputare validate` on healthy GPUs, on those that lack something, and when things get in its way."""

import os
import signal
from xml.etree import ElementTree

import pytest
from harness import GPUTARE, eventually, in_container, read_events, slow
from validating import BASIC, BRIEF, PROFILING, finish, start, validate


def events(record, kind):
    return [event for event in read_events(record) if event["event"] == kind]


def test_a_ramp_is_shown_live_and_report_repeats_the_checks(sim):
    node = sim("2xh100")
    done = validate(node, "-t", "sm-active", "-d", "1.2", "--record", "v.jsonl")
    assert (done.code, done.results) == (0, {("1002", 0): "passed", ("1002", 1): "passed"}), done.err
    check = done.check("1002", 1)
    ramp = {step["level_ratio"]: step for step in check["steps"] if step["role"] == "main"}
    assert list(ramp) == [0, 0.25, 0.5, 0.75]
    assert [step["measured"] for step in ramp.values()] == pytest.approx(list(ramp), abs=0.15)
    assert [step["gpus"] for step in events(node.folder / "v.jsonl", "step")][-1] == [check["gpu"]]
    assert check["lag_seconds"] is not None
    assert "It will take about" in done.err and "expected 0." in done.err

    again = node.gputare("report", "--json", "v.jsonl")
    assert (again.code, again.json) == (0, done.json)
    assert "the telemetry is right (simulated)" in node.gputare("report", "v.jsonl").out
    piped = node.call("sh", "-c", "cat v.jsonl | gputare report --json /dev/stdin")
    assert (piped.code, piped.json["checks"]) == (0, done.json["checks"])
    assert sorted(os.listdir(node.folder)) == ["v.jsonl"]


@pytest.mark.parametrize(
    ("scenario", "unsupported"),
    [
        ('gpus = "2xmi250"', {("power", 1)}),
        pytest.param('gpus = "2xmi300x"', set(), marks=slow),
        pytest.param('gpus = "rx7900xtx"', {("power", 0), ("clock", 0)}, marks=slow),
        pytest.param('gpus = "gb10"', {("memory", 0)}, marks=slow),
        pytest.param('gpus = "h100"\nquirks = ["no-process-memory"]', set(), marks=slow),
        pytest.param("desktop", set(), marks=slow),
    ],
)
@pytest.mark.lengthy
def test_healthy_gpus_pass_the_basic_fields(sim, scenario, unsupported):
    done = validate(sim(toml=scenario) if "=" in scenario else sim(scenario), "-t", "basic")
    assert done.code == 0, done.err
    assert {field for field, _ in done.results} == set(BASIC)
    assert {key for key, result in done.results.items() if result != "passed"} == unsupported


def test_a_slow_sensor_and_a_capped_clock_are_healthy(sim):
    node = sim(toml='gpus = "h100"\nutilization_window = "1s"\nevent = [{kind = "set", power_limit = 300}]')
    done = finish(start(node, "-t", "busy,clock", "-d", "0.5", "-r", "0.5", "--sync-count", "3"))
    assert done.code == 0, done.err
    assert done.check("busy", 0)["lag_seconds"] > 0.3
    assert done.check("clock", 0)["steps"][-1]["measured"] < 1400


@pytest.mark.parametrize("scenario", ['gpus = "2xh100"', 'gpus = "2xa100"\ndcgm = "installed"'])
def test_in_a_container_and_through_dcgm(sim, scenario):
    node = sim(toml=f'{scenario}\npids = "{"host" if "a100" in scenario else "process"}"')
    done = validate(node, "-t", "processes,1004", "--mode", "fast", under=in_container())
    assert (done.code, set(done.results.values())) == (0, {"passed"}), done.err


@slow
@pytest.mark.parametrize("scenario", ["8xh100", "a100-dcgm", "8xmi300x"])
@pytest.mark.lengthy
def test_plain_validate_takes_a_few_minutes(sim, scenario):
    done = finish(start(sim(scenario)))
    assert done.code == 0, done.err
    passed = {field for (field, _), result in done.results.items() if result == "passed"}
    assert passed == set(BASIC if "mi300x" in scenario else BASIC + PROFILING)
    assert done.json["duration_seconds"] < 300


def test_N28_counters_that_another_profiler_holds_are_neither_failed_nor_passed(sim):
    node = sim("a100-profiled")
    done = validate(node, "-i", "1", "-t", "1002,busy")
    assert done.results == {("1002", 1): "unsupported", ("busy", 1): "passed"}, done.err
    assert done.code == 91
    message = done.check("1002", 1)["message"]
    assert "another profiler" in message and "-37" in message and message in done.err


def test_taken_counters_do_not_pass_as_part_of_a_group(sim):
    node = sim("2xh100")
    node.inject("profiler", "gpu=1")
    done = validate(node, "-t", "nvlink,memory", "--mode", "fast")
    assert (done.code, done.results["memory", 1]) == (91, "passed")


def test_a_kernel_that_stands_in_for_a_wrong_one_is_told_and_a_bare_load_shows_its_rate(sim):
    node = sim("h100")
    node.inject("garbage", "call=kernel:tensor_wgmma")
    done = validate(node, "--no-dcgm-validation", "-t", "1004")
    (warning,) = done.json["warnings"]
    assert "mma.sync stands in" in warning and warning in done.err and " TFLOP/s" in done.err


def test_unsupported_is_never_passed(sim):
    node = sim("mi300x")
    nothing = validate(node, "-t", "profiling", "--dvs")
    assert (nothing.code, set(nothing.results.values())) == (91, {"unsupported"})
    assert "nothing was checked" in nothing.err and "PASSED" not in nothing.err
    # Of a group, what the GPU lacks is only listed.
    some = validate(node, "-t", "nvlink,memory", "--mode", "fast")
    assert (some.code, some.results["memory", 0], some.results["1011", 0]) == (0, "passed", "unsupported")


def test_nvlink_needs_a_second_gpu_and_borrows_none(sim):
    done = validate(sim("2xh100"), "-i", "0", "-t", "1011")
    assert (done.code, done.results) == (91, {("1011", 0): "unsupported"})


def test_an_intruder_is_not_blamed_on_the_telemetry(sim):
    node = sim(
        toml='gpus = "2xh100"\nevent = [{kind = "tenant", gpu = 1, name = "<a&b>\\u001b", after_work = "0s"}]'
    )
    done = validate(node, "-t", "busy", "--junit", "v.xml")
    assert (done.code, done.results) == (90, {("busy", 0): "passed", ("busy", 1): "unsupported"}), done.err
    assert done.check("busy", 1)["disturbed"] and "\x1b" not in done.err

    suites = ElementTree.parse(node.folder / "v.xml").getroot()
    assert [suites.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["3", "0", "1", "1"]
    assert "<a&b>\\x1b" in suites.find(".//testcase[@classname='gpu1']/skipped").get("message")


def test_it_waits_at_the_gate_like_any_run(sim):
    node = sim("h100-occupied")
    done = validate(node, "-i", "0", "--wait-timeout", "0", "--junit", "v.xml")
    assert (done.code, done.json["checks"]) == (75, []) and "vllm" in done.err
    assert ElementTree.parse(node.folder / "v.xml").getroot().get("errors") == "1"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("runtime = false", "libcuda"),
        ('event = [{kind = "fail", call = "cuModuleLoadDataEx", code = 218}]', "cannot compile"),
        ('event = [{kind = "crash", call = "cuLaunchKernel"}]', "crashed"),
        ('event = [{kind = "hang", call = "cuLaunchKernel"}]', "has not returned"),
    ],
)
def test_a_load_that_cannot_run_is_an_error(sim, fault, words):
    done = validate(sim(toml=f'gpus = "h100"\n{fault}'), "-t", "1007", "--driver-timeout", "2s", "--dvs")
    assert (done.code, done.results) == (125, {("1007", 0): "unsupported"})
    assert "&&&& FAILED fp32_active" in done.err
    assert words in done.json["error"]["message"] and words in done.err


def test_an_interruption_restores_and_passes_nothing(sim):
    node = sim("h100")
    record = node.folder / "v.jsonl"
    process = node.spawn(
        GPUTARE, "validate", *BRIEF, "-t", "1004", "-d", "60", "-lgc", "1410", "--record", record
    )
    eventually(lambda: any(event["kind"] == "tensor" for event in events(record, "load-applied")), "the load")
    process.send_signal(signal.SIGTERM)
    done = finish(process)
    assert done.code == -signal.SIGTERM and "incomplete" in done.out and "passed" not in done.out
    assert events(record, "released")
    eventually(lambda: node.gputare("wait", "--timeout", "0").code == 0, "an empty GPU")

    record.write_text("".join(record.read_text().splitlines(keepends=True)[:-3]))
    assert node.gputare("report", record).code != 0
