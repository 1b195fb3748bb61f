"""Public bug reports against other tools on AMD GPUs, each with the right behaviour."""

import shutil

import pytest
from amd_tree import live
from harness import read_until

WORK = ["gputare-sim", "work", "--seconds", "0.5"]
# Long enough to have a middle, since a busy stretch's edges are not judged.
LONG_WORK = ["gputare-sim", "work", "--seconds", "2"]


def status(node):
    return node.gputare("status", "--json").json["gpus"]


def uuids(items):
    return [item["uuid"] for item in items]


def test_a1_memory_that_nobody_owns_is_reported_as_stuck(sim):
    node = sim("8xmi300x")
    node.inject("leftover", "memory=45GiB")
    daemon = node.inject("tenant", "name=exporter", "monitor=true").strip()
    done = node.gputare("wait", "--timeout", "2s", "--json")
    assert (done.code, done.json["ready"]) == (75, False)
    assert [blocker["gpu"] for blocker in done.json["blockers"]] == uuids(node.state()["gpus"])
    for blocker in done.json["blockers"]:
        assert all(
            words in blocker["message"] for words in ("45.3 GiB", "no visible process owns", "has not fallen")
        ), blocker
    assert "exporter" not in done.out + done.err and f"pid {daemon}" not in done.out + done.err
    state = node.state()
    assert state["changes"] == [] and all("leftover" in gpu["events"] for gpu in state["gpus"])


def test_a2_memory_that_comes_back_late_is_waited_for(sim):
    node = sim("mi300x")
    node.inject("leftover", "memory=180GiB", "rate=1GiB")
    waiting = node.spawn("gputare", "wait")
    read_until(waiting.stderr, "falling by")
    assert waiting.poll() is None
    node.inject("end")
    assert waiting.wait(timeout=60) == 0


def test_a3_a_holder_below_the_memory_limit_blocks_and_idle_memory_does_not(sim):
    node = sim("mi355x")
    assert status(node)[0]["memory_used_bytes"] > 256 * 2**20
    assert node.gputare("wait", "--timeout", "0").code == 0
    pid = node.inject("tenant", "memory=20GB", "busy=0%").strip()
    done = node.gputare("wait", "--timeout", "0")
    assert done.code == 75 and f"pid {pid}" in done.err


def test_a4_a_monitor_is_on_no_gpu(sim):
    node = sim("2xmi300x")
    pid = node.inject("tenant", "monitor=true").strip()
    assert node.call("test", "-d", f"{node.env['GPUTARE_SYSFS']}/class/kfd/kfd/proc/{pid}").code == 0
    assert node.gputare("wait", "--timeout", "0").code == 0
    assert [gpu["processes"] for gpu in node.gputare("who", "--json").json["gpus"]] == [[], []]


def test_a4_our_own_polling_opens_no_gpu_device(sim):
    node = sim("mi300x")
    strace = ["strace", "--follow-forks", "--trace=/^open", "--output=opened"]
    if not shutil.which("strace") or node.call(*strace, "true").code != 0:
        pytest.skip("strace is not installed, or may not trace here")
    # LeakSanitizer cannot run under a tracer.
    assert node.run(cmd=["true"], under=strace, env={"ASAN_OPTIONS": "detect_leaks=0"}).code == 0
    opened = (node.folder / "opened").read_text()
    assert "mem_info_vram_used" in opened
    assert "dev/kfd" not in opened and "dev/dri" not in opened


def test_a6_hip_device_0_is_waited_for_locked_and_recorded_as_the_gpu_that_works(sim):
    node = live(sim("2xmi300x"))
    other, working = node.state()["gpus"]
    assert working["ordinal"] == 0
    node.inject("tenant", "gpu=0")
    flags = ["--wait-timeout", "0", "--lock-clocks", "1500"]

    run = node.run(*flags, cmd=WORK, env={"HIP_VISIBLE_DEVICES": "0"})
    assert run.verdict == "clean" and not run.findings("gpu-unused"), run.err
    assert uuids(run.summary["gpus"]) == [working["uuid"]]
    assert {change["gpu"] for change in node.state()["changes"]} == {1}
    assert working["pci_bus_id"] in run.err

    blocked = node.run(*flags, cmd=WORK, env={"HIP_VISIBLE_DEVICES": "1"})
    assert blocked.code == 75 and f"GPU 0 ({other['pci_bus_id']})" in blocked.err


def test_a7_two_masks_apply_in_turn(sim):
    node = sim("2xmi300x")
    done = node.gputare("wait", env={"ROCR_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "1"})
    assert done.code == 125
    assert "ROCR_VISIBLE_DEVICES" in done.err and "HIP_VISIBLE_DEVICES" in done.err
    run = node.run(cmd=["true"], env={"ROCR_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "0"})
    assert uuids(run.summary["gpus"]) == uuids(gpu for gpu in node.state()["gpus"] if gpu["ordinal"] == 1)


@pytest.mark.parametrize("code", ["EBUSY", "EPERM"])
def test_a8_a_sleeping_card_has_unknown_sensors_and_is_judged_by_memory(sim, code):
    node = live(sim("rx9070"))
    node.inject("suspend", f"code={code}")
    (gpu,) = status(node)
    assert [gpu[key] for key in ("busy_ratio", "clock_mhz", "power_watts", "temperature_celsius")] == [
        None
    ] * 4
    assert gpu["memory_used_bytes"] == node.state()["gpus"][0]["memory_used_bytes"]
    table, ready = node.gputare("status"), node.gputare("wait", "--timeout", "0")
    node.inject("leftover", "memory=8GiB")
    held = node.gputare("wait", "--timeout", "0")
    assert (table.code, ready.code, held.code) == (0, 0, 75)
    said = "".join(done.out + done.err for done in (table, ready, held))
    assert "asleep" in said and not any(word in said for word in ("root", "sudo", "permission"))


def test_a9_a_lock_is_called_a_ceiling_and_dips_at_rest_are_fine(sim):
    run = live(sim("mi355x")).run("--lock-clocks", "1400", cmd=f"sleep 0.3; {' '.join(LONG_WORK)}")
    clocks = [event["clock_mhz"] for event in run.events if event["event"] == "sample"]
    assert min(clocks) < 500
    assert run.verdict == "clean" and not run.findings("lock-unverified"), run.err
    assert run.summary["gpus"][0]["clock_median_mhz"] == 1400
    assert "ceiling" in run.err


def test_a9_dips_below_the_ceiling_while_busy_count(sim):
    node = live(sim("mi355x"))
    node.inject("slow-clock", "clock=1000")
    run = node.run("--lock-clocks", "1400", cmd=["gputare-sim", "work", "--seconds", "1.5"])
    assert run.verdict == "contaminated", run.err
    assert "1000 MHz" in run.findings("clock-off-lock")[0]["message"]
    assert run.summary["gpus"][0]["clock_median_mhz"] == 1000


def test_a11_the_hotspot_bit_of_a_cool_card_is_no_finding_and_the_power_bit_is(sim):
    node = sim("rx9070")
    node.inject("power-cap")
    run = node.run(cmd=LONG_WORK)
    assert run.verdict == "clean" and not run.findings("throttled"), run.err
    assert [finding["effect"] for finding in run.findings("power-capped")] == ["note"]


def test_a11_the_hotspot_bit_of_a_hot_card_is_believed(sim):
    node = sim("rx9070")
    node.inject("thermal")
    assert node.run(cmd=WORK).findings("throttled")


def test_a12_the_second_die_has_unknown_power_and_the_first_covers_both(sim):
    node = sim("2xmi250")
    first, second = status(node)
    assert first["power_watts"] > 0 and first["settings"]["power-limit"] == "560 W"
    assert second["power_watts"] is None and "power-limit" not in second["settings"]
    assert "both dies" in node.gputare("status").out

    run = node.run("--gpus", "1", cmd=WORK)
    assert (run.code, run.verdict) == (0, "clean"), run.err
    (gpu,) = run.summary["gpus"]
    assert [gpu["power_mean_watts"], gpu["energy_joules"], run.summary["energy_joules"]] == [None] * 3

    run = node.run("--gpus", "0", cmd=WORK)
    assert run.summary["energy_joules"] > 0 and "both dies" in run.err


@pytest.mark.parametrize("version", ["1.3", "1.6", "1.7", "1.8", "1.9"])
def test_a13_a_known_metrics_version_is_decoded(sim, version):
    node = sim(toml=f'gpus = "mi300x"\ngpu_metrics = "{version}"')
    node.inject("thermal")
    run = node.run(cmd=WORK)
    assert run.verdict == "contaminated" and run.findings("throttled"), run.err


def test_a13_an_unknown_metrics_version_is_named_once_and_hwmon_stands_in(sim):
    node = sim(toml='gpus = "2xmi300x"\ngpu_metrics = "4.0"')
    gpu, truth = status(node)[0], node.state()["gpus"][0]
    for key in ("clock_mhz", "power_watts", "temperature_celsius"):
        assert gpu[key] == pytest.approx(truth[key], abs=2)
    assert gpu["throttle_reason_bits"] is None
    assert node.gputare("status").out.count("version 4.0") == 1

    run = node.run(cmd=[*WORK, "--gpus", "all"])
    assert run.verdict == "clean" and run.err.count("version 4.0") == 1, run.err
    assert any("throttl" in finding["message"] for finding in run.findings("unsupported"))


def test_m5_a_power_sensor_that_reads_far_too_low_does_not_overrule_the_counter(sim):
    node = sim("mi300x")
    node.inject("lie", "sensor=power", "way=factor", "factor=0.003")
    summary = node.run(cmd=LONG_WORK).summary
    assert summary["energy_method"] == "counter" and "implausible" in summary["energy_remark"]
    assert 100 < summary["energy_joules"] / summary["duration_seconds"] < 800
