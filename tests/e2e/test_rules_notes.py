"""Each rule that only leaves a note, with a run that comes close to it; and energy."""

import pytest
from harness import in_container, read_until
from trial import (
    GPU_OF,
    Trial,
    both_vendors,
    fake_procfs,
    gist,
    is_busy,
    judged,
    replace_file,
    run_to_end,
    start,
)

CLEAN = ("clean", set())


@pytest.mark.parametrize(("gpu", "top"), [("b200", 1965), ("mi300x", 2100), ("rx9070", 2070)])
def test_power_capped_reports_the_drift_and_its_cause_N15_A11(sim, gpu, top):
    trial = Trial(sim(gpu)).samples(2, is_busy)
    run = trial.inject("power-cap", "clock=1575").samples(5, is_busy).finish()
    assert gist(run) == ("clean", {"power-capped"})
    message = run.findings("power-capped")[0]["message"]
    assert "power limit" in message and f"fell from {top} to 157" in message


@pytest.mark.parametrize(("vendor", "top"), [("nvidia", 1980), ("amd", 2100)])
def test_power_capped_takes_the_place_of_clock_off_lock_at_the_top_clock(sim, vendor, top):
    node = sim(GPU_OF[vendor])
    node.require_live_files()
    run = Trial(node, "--lock-clocks", top, work=["--heavy"]).samples(10, is_busy).finish()
    assert gist(run) == ("clean", {"power-capped"})


def test_power_capped_spares_a_counter_that_grows_by_itself_and_is_reset_N16(sim):
    trial = Trial(sim("h100")).inject("power-cap", "counters_only=true", "share=30%").samples(4)
    assert gist(trial.inject("counter-reset").samples(2).finish()) == CLEAN


def test_power_capped_spares_a_limit_that_was_reached_before_the_run(sim):
    node = sim("mi300x")
    assert node.call("gputare-sim", "work", "--heavy", "--seconds", "0.4").code == 0
    assert gist(Trial(node).finish()) == CLEAN


@both_vendors
def test_gpu_unused_and_lock_unverified_note_a_command_that_uses_no_gpu(sim, vendor):
    node = sim("2x" + GPU_OF[vendor])
    node.require_live_files()
    run = run_to_end(node, "--lock-clocks", 1410, cmd=["true"])
    assert gist(run) == ("clean", {"gpu-unused", "lock-unverified"})
    assert len(run.summary["gpus"]) == 2


@both_vendors
def test_gpu_unused_lock_unverified_and_unusual_setting_spare_a_locked_run_on_one_of_two(sim, vendor):
    node = sim("2x" + GPU_OF[vendor])
    node.require_live_files()
    run = Trial(node, "--lock-clocks", 1410).samples(2, is_busy).finish()
    assert gist(run) == CLEAN
    assert len(run.summary["gpus"]) == 1


@pytest.mark.parametrize("scenario", ['gpus = "h100"\ndriver = "525.60.13"', 'gpus = "mi300x"'], ids=GPU_OF)
def test_presumed_ours_notes_a_host_pid_only_in_a_container(sim, scenario):
    node = sim(toml=scenario)
    assert gist(Trial(node, under=in_container()).finish()) == ("clean", {"presumed-ours", "unsupported"})
    assert gist(Trial(node).finish()) == CLEAN


def test_presumed_ours_is_not_needed_where_the_driver_translates_pids(sim):
    assert gist(Trial(sim("h100"), under=in_container()).finish()) == ("clean", {"unsupported"})


@pytest.mark.parametrize(
    ("scenario", "words"),
    [('gpus = "gb10"', "memory"), ('gpus = "mi300x"\ngpu_metrics = "1.5"', "throttle reasons")],
    ids=GPU_OF,
)
def test_unsupported_names_the_reading_N5(sim, scenario, words):
    run = Trial(sim(toml=scenario)).finish()
    assert gist(run) == ("clean", {"unsupported"})
    assert any(words in finding["message"] for finding in run.findings("unsupported"))


@pytest.mark.parametrize("gpu", ["rtx4080", "rx9070"])
def test_unsupported_spares_a_consumer_card_that_only_lacks_error_counts(sim, gpu):
    assert gist(Trial(sim(gpu)).finish()) == CLEAN


@both_vendors
@pytest.mark.parametrize(("busy_ticks", "noted"), [(100_000, True), (20, False)], ids=["loaded", "quiet"])
def test_host_busy_notes_the_load_of_others(sim, vendor, busy_ticks, noted):
    node = sim(GPU_OF[vendor])
    stat = fake_procfs(node.folder / "proc") / "stat"
    cpus = "".join(f"cpu{cpu} 0 0 0 0 0 0 0 0 0 0\n" for cpu in range(4))
    replace_file(stat, "cpu  1000 0 0 5000 0 0 0 0 0 0\n" + cpus)
    running = start(node, "--procfs", stat.parent, config="", cmd="echo up; sleep 0.6; cat")
    read_until(running.process.stdout, "up")
    replace_file(stat, f"cpu  {1000 + busy_ticks} 0 0 5000 0 0 0 0 0 0\n" + cpus)
    assert ["4 CPUs" in finding["message"] for finding in judged(node, running).findings("host-busy")] == [
        True
    ] * noted


@pytest.mark.parametrize(
    ("microseconds", "noted"), [(30_000_000, True), (10_000, False)], ids=["starved", "brushed"]
)
def test_host_busy_notes_a_cpu_quota(sim, microseconds, noted):
    node = sim("h100")
    procfs, sysfs = fake_procfs(node.folder / "proc"), node.folder / "sys"
    replace_file(sysfs / "fs/cgroup/bench/cpu.stat", "throttled_usec 0\n")
    running = start(node, "--procfs", procfs, "--sysfs", sysfs, cmd="echo up; sleep 0.6; cat")
    read_until(running.process.stdout, "up")
    replace_file(sysfs / "fs/cgroup/bench/cpu.stat", f"throttled_usec {microseconds}\n")
    run = judged(node, running)
    assert ["quota" in finding["message"] for finding in run.findings("host-busy")] == [True] * noted
    # The counter is a sum over CPUs, and here far more than the run's length.
    assert "30.0 s" not in run.err


@both_vendors
@pytest.mark.parametrize(
    ("screen_on", "rules"), [(0, {"display-active"}), (1, set())], ids=["ours", "another"]
)
def test_display_active_notes_a_screen_on_the_judged_gpu(sim, vendor, screen_on, rules):
    node = sim("2x" + GPU_OF[vendor])
    node.inject("display", f"gpu={screen_on}")
    assert gist(Trial(node, "--gpus", 0).finish()) == ("clean", rules)


def test_a_desktop_is_a_note_and_a_game_is_foreign(sim):
    node = sim("rtx4080")
    node.inject("tenant", "name=Xorg", "type=graphics", "memory=300MiB", "busy=3%")
    calm = Trial(node, work=["--busy", "20%"]).finish()
    assert gist(calm) == ("clean", {"display-active"})
    assert "Xorg" in calm.err

    trial = Trial(node, work=["--busy", "20%"]).inject("tenant", "name=game", "type=both", "busy=75%")
    trial.running.await_event(
        "processes", lambda event: any(is_game(process) for process in event["processes"])
    )
    assert gist(trial.finish()) == ("contaminated", {"foreign-process", "display-active"})


def is_game(process):
    return isinstance(process.get("busy_ratio"), float) and process["busy_ratio"] >= 0.5


@both_vendors
def test_energy_comes_from_the_counter_and_matches_the_power(sim, vendor):
    summary = Trial(sim(GPU_OF[vendor])).samples(10).finish().summary
    assert summary["energy_method"] == "counter"
    expected = summary["gpus"][0]["power_mean_watts"] * summary["duration_seconds"]
    assert summary["energy_joules"] == pytest.approx(expected, rel=0.2)


@both_vendors
def test_energy_flags_a_counter_that_disagrees_with_power_N27(sim, vendor):
    node = sim(GPU_OF[vendor])
    node.inject("energy-drift", "share=40%")
    run = Trial(node).samples(10).finish()
    assert (run.verdict, run.summary["energy_method"]) == ("clean", "integrated-power")
    assert "counter disagrees" in run.err


def test_energy_of_a_short_run_is_unknown_not_zero_N27(sim):
    run = run_to_end(sim("h100"), cmd=["true"], config="[thresholds]\nenergy_window_seconds = 30\n")
    assert run.summary["energy_joules"] is None and run.summary["gpus"][0]["energy_joules"] is None
    assert "too short to measure" in run.err


def test_energy_of_an_mi250_is_on_its_first_die_A12(sim):
    node = sim("2xmi250")
    both = Trial(node, work=["--gpus", "all"]).finish()
    first, second = both.summary["gpus"]
    assert both.verdict == "clean" and "both dies" in both.err
    assert both.summary["energy_joules"] == first["energy_joules"] > 0
    assert second["energy_joules"] is None and second["power_mean_watts"] is None

    alone = Trial(node, "--gpus", 1).finish()
    assert (alone.verdict, alone.summary["energy_joules"]) == ("clean", None)


def test_a_slow_driver_is_accounted_for_and_is_no_gap_N26(sim):
    node = sim("h100")
    node.inject("slow", "call=nvmlDeviceGetClockInfo", "delay=15ms")
    run = Trial(node).samples(3).finish()
    assert gist(run) == CLEAN
    assert run.summary["driver_seconds"] >= 0.015 * run.summary["gpus"][0]["sample_count"] > 0
