"""Each rule that changes the verdict: one run that fires it, and a healthy one that comes close."""

import pytest
from harness import eventually, in_container, read_until
from trial import (
    GPU_OF,
    Trial,
    both_vendors,
    gist,
    has_list,
    is_busy,
    judged,
    run_to_end,
    start,
)

CLEAN = ("clean", set())


@both_vendors
def test_foreign_process_names_the_intruder(sim, vendor):
    node = sim(GPU_OF[vendor])
    trial = Trial(node)
    pid = int(node.inject("tenant", "name=trainer", "memory=20GiB"))
    run = trial.samples(2, has_list).finish()
    assert gist(run) == ("contaminated", {"foreign-process"})
    [finding] = run.findings("foreign-process")
    assert f"pid {pid} (trainer" in finding["message"] and "20.0 GiB" in finding["message"]
    assert 0 < finding["start_seconds"] <= finding["end_seconds"] <= run.summary["duration_seconds"]
    assert f"--own pid:{pid}" in run.err


@both_vendors
@pytest.mark.threads
def test_foreign_process_spares_our_server_and_a_neighbour_on_another_gpu(sim, vendor):
    node = sim("2x" + GPU_OF[vendor])
    used, other = (gpu["index"] for gpu in sorted(node.state()["gpus"], key=lambda gpu: gpu["ordinal"]))
    node.inject("tenant", f"gpu={used}", "name=server", "busy=0%")
    run = Trial(node, "--own", "name:server").inject("tenant", f"gpu={other}").samples(2, has_list).finish()
    assert gist(run) == CLEAN
    assert [gpu["index"] for gpu in run.summary["gpus"]] == [used]


@pytest.mark.parametrize(("vendor", "word", "held"), [("nvidia", "lock", 1605), ("amd", "ceiling", 1701)])
def test_clock_off_lock_gives_both_clocks_and_the_cause_N14_A9(sim, vendor, word, held):
    node = sim(GPU_OF[vendor])
    node.require_live_files()
    run = Trial(node, "--lock-clocks", 1890, work=["--heavy"]).samples(10, is_busy).finish()
    assert gist(run) == ("contaminated", {"clock-off-lock"})
    message = run.findings("clock-off-lock")[0]["message"]
    assert (
        f"below the 1890 MHz {word}" in message
        and "power limit" in message
        and "% of the busy time" in message
    )
    assert run.summary["gpus"][0]["clock_median_mhz"] == pytest.approx(held, abs=20)
    assert "such as --lock-clocks 1" in run.err


@both_vendors
@pytest.mark.parametrize("work", [["--heavy"], ["--burst", "300ms,300ms"]], ids=["heavy", "bursty"])
def test_clock_off_lock_spares_a_lower_lock_N14_N17_A9(sim, vendor, work):
    node = sim(GPU_OF[vendor])
    node.require_live_files()
    run = Trial(node, "--lock-clocks", 1200, work=work).samples(8, is_busy).finish()
    assert gist(run) == CLEAN
    assert run.summary["gpus"][0]["clock_median_mhz"] == 1200


@both_vendors
def test_slow_clock_spares_an_idle_gpu_that_reads_busy(sim, vendor):
    node = sim(GPU_OF[vendor])
    node.inject("phantom-busy")
    run = run_to_end(node, cmd=["sleep", "1.6"])
    assert run.verdict == "clean"
    assert (
        run.summary["gpus"][0]["busy_mean_ratio"] > 0.5 and run.summary["gpus"][0]["clock_median_mhz"] < 600
    )


@both_vendors
@pytest.mark.parametrize(
    ("event", "words"),
    [(["thermal"], "thermal"), (["power-brake", "counters_only=true", "share=20%"], "power brake")],
    ids=["in-samples", "between-samples"],
)
def test_throttled_finds_a_slowdown(sim, vendor, event, words):
    run = Trial(sim(GPU_OF[vendor])).inject(*event).samples(3).finish()
    assert gist(run) == ("contaminated", {"throttled"})
    assert words in run.findings("throttled")[0]["message"]


@pytest.mark.parametrize("gpu", ["h100", "mi300x", "rx9070"])
def test_throttled_spares_a_warm_gpu_that_was_throttled_earlier_A11(sim, gpu):
    node = sim(gpu)
    node.inject("thermal")
    node.inject("end")
    node.inject("hot", "celsius=80")
    assert gist(Trial(node).finish()) == CLEAN


@both_vendors
@pytest.mark.parametrize(("event", "words"), [("ecc-error", "uncorrectable"), ("lost", "lost")])
def test_device_error_finds_a_fault(sim, vendor, event, words):
    node = sim(GPU_OF[vendor])
    run = run_to_end(node, cmd=["gputare-sim", "inject", event])
    assert run.verdict == "contaminated"
    assert any(words in finding["message"] for finding in run.findings("device-error"))


@both_vendors
def test_device_error_spares_old_errors(sim, vendor):
    node = sim(GPU_OF[vendor])
    node.inject("ecc-error")
    assert gist(Trial(node).finish()) == CLEAN


def test_device_error_counts_only_hardware_xids_of_the_run_N25(sim):
    node = sim("h100")
    broken = Trial(node).inject("xid", "code=74").finish()
    assert gist(broken) == ("contaminated", {"device-error"})
    assert "Xid 74 (NVLink error)" in broken.err

    after = Trial(node).inject("xid", "code=31").finish()
    assert gist(after) == CLEAN
    assert after.summary["gpus"][0]["application_xids"] == [31]


@both_vendors
def test_setting_changed_gives_both_values(sim, vendor):
    run = Trial(sim(GPU_OF[vendor])).inject("set", "power_limit=690").finish()
    assert gist(run) == ("contaminated", {"setting-changed"})
    assert run.findings("setting-changed")[0]["message"].endswith("0 W to 690 W")


@both_vendors
def test_setting_changed_spares_a_change_before_the_run_which_unusual_setting_notes(sim, vendor):
    node = sim(GPU_OF[vendor])
    node.inject("set", "power_limit=690")
    run = Trial(node).inject("set", "power_limit=690").finish()
    assert gist(run) == ("clean", {"unusual-setting"})
    assert "power-limit is 690 W" in run.err


def test_unknown_process_finds_memory_that_a_container_cannot_trace_N4(sim):
    trial = Trial(sim("h100"), under=in_container())
    run = trial.inject("tenant", "memory=7325MiB", "busy=0%").samples(8, has_list).finish()
    assert gist(run) == ("inconclusive", {"unknown-process", "unsupported"})
    assert "7325 MiB" in run.err and "PID namespace" in run.err


@pytest.mark.parametrize("scenario", ['gpus = "h100"\ndriver = "525.60.13"', 'gpus = "mi300x"'], ids=GPU_OF)
def test_unknown_process_finds_a_host_pid_too_many(sim, scenario):
    run = Trial(sim(toml=scenario), under=in_container()).inject("tenant").samples(3, has_list).finish()
    assert gist(run) == ("inconclusive", {"unknown-process", "presumed-ours", "unsupported"})
    assert "--pid=host" in run.err


@pytest.mark.parametrize(("teardown", "verdict"), [("0s", "inconclusive"), ("2s", "clean")])
def test_unknown_process_gives_a_departed_childs_place_only_to_its_own_pid(sim, teardown, verdict):
    node = sim(toml=f'gpus = "mi300x"\nteardown = "{teardown}"')
    child = "read -r line | gputare-sim work --hold"
    running = start(node, cmd=f"{child}; {child}", under=in_container())

    def await_lists():
        def lists():
            return sum(map(has_list, running.events("sample")))

        old = lists()
        eventually(lambda: lists() >= old + 3, "three more lists")

    read_until(running.process.stdout, "work: holding")
    await_lists()
    print(file=running.process.stdin, flush=True)
    read_until(running.process.stdout, "work: holding")
    if verdict == "inconclusive":
        node.inject("tenant")
    await_lists()
    assert judged(node, running).verdict == verdict


@both_vendors
def test_managed_memory_on_the_host_is_taken_for_ours(sim, vendor):
    run = Trial(sim(GPU_OF[vendor]), work=["--managed", "4GiB"]).samples(5, has_list).finish()
    assert gist(run) == ("clean", {"presumed-ours"})
    assert "managed memory" in run.err


def test_unknown_process_is_not_waived_by_no_wait(sim):
    node = sim("h100")
    node.inject("tenant", "memory=7325MiB")
    run = run_to_end(node, "--no-wait", cmd=["true"], under=in_container())
    assert run.verdict == "inconclusive"
    assert "7325 MiB" in run.findings("unknown-process")[0]["message"]


MEMORY_READ = {"nvidia": "call=nvmlDeviceGetMemoryInfo*", "amd": "file=mem_info_vram_used"}
FAILURE = {"nvidia": "code=999", "amd": "code=ENOENT"}
TEMPERATURE_READ = {"nvidia": "call=nvmlDeviceGetTemperature*", "amd": "file=temp*_input"}


@both_vendors
def test_telemetry_gap_names_the_reading_that_failed(sim, vendor):
    run = Trial(sim(GPU_OF[vendor])).inject("fail", MEMORY_READ[vendor], FAILURE[vendor]).samples(10).finish()
    assert gist(run) == ("inconclusive", {"telemetry-gap"})
    assert "no reading of memory" in run.err


@pytest.mark.threads
def test_telemetry_gap_blames_a_hung_call_on_its_own_gpu(sim):
    node = sim("2xh100")
    trial = Trial(node, "--gpus", "all", work=["--gpus", "all"]).inject(
        "hang", "gpu=1", "call=nvmlDeviceGetClockInfo"
    )
    trial.running.await_event("trouble")
    run = trial.inject("end").finish()
    strict = node.folder / "strict.toml"
    strict.write_text("[thresholds]\nlate_sample_seconds = 1.5\n")
    report = node.gputare("report", "--json", "--config", strict, run.record).json
    [finding] = report["findings"]
    assert (report["verdict"], finding["gpu"]) == ("inconclusive", report["gpus"][1]["uuid"])
    assert "nvmlDeviceGetClockInfo" in finding["message"]


@both_vendors
def test_telemetry_gap_spares_a_reading_that_no_rule_needs(sim, vendor):
    trial = Trial(sim(GPU_OF[vendor])).inject("fail", TEMPERATURE_READ[vendor], FAILURE[vendor])
    assert gist(trial.samples(10).finish()) == CLEAN


@both_vendors
def test_telemetry_gap_spares_a_slow_pace_and_a_run_without_a_sample(sim, vendor):
    node = sim(GPU_OF[vendor])
    assert run_to_end(node, cmd=["true"]).verdict == "clean"
    assert (
        run_to_end(node, "--interval", "5s", cmd=["gputare-sim", "work", "--seconds", "0.7"]).verdict
        == "clean"
    )


def test_a_rule_can_be_changed_for_a_run_and_again_for_its_report(sim):
    node = sim("h100")
    run = Trial(node, "--rule", "throttled=note").inject("thermal").samples(2).finish()
    assert gist(run) == ("clean", {"throttled"})
    stricter = ["report", "--json", "--rule", "throttled=inconclusive", run.record]
    assert node.gputare(*stricter).code == 91
    assert node.gputare(*stricter, "--fail-on", "contaminated").code == 0
    assert node.gputare("report", "--json", "--rule", "throttled=off", run.record).json["findings"] == []
