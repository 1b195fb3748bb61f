"""The NVIDIA driver layer, through the real binary on the simulated NVML."""

import os
import re

import pytest
from harness import SIM, eventually, in_container, peer, read_until
from nvidia_steps import (
    GIB,
    MIB,
    await_samples,
    hold,
    look_once,
    messages,
    processes,
    status,
    truth,
    work,
)

DRIVERS = ["450.80.02", "470.82.01", "515.76", "535.54.03", "550.127.08", "575.57.08", "580.105.08", "595.80"]


@pytest.mark.parametrize("driver", DRIVERS)
def test_each_generation_of_driver_gives_every_reading_and_a_clean_run(sim, driver):
    node = sim(toml=f'gpus = "a100"\ndriver = "{driver}"')
    done = node.run("--lock-clocks", "1095", cmd=work("--thread", seconds=0.3))
    assert (done.code, done.verdict) == (0, "clean"), done.err

    kinds = {"compute": 1, "graphics": 2, "both": 3}
    tenants = {
        int(node.inject("tenant", f"type={kind}", f"memory={n}GiB")): n * GIB for kind, n in kinds.items()
    }
    assert [(process["pid"], process["memory_bytes"]) for process in processes(node)] == sorted(
        tenants.items()
    )
    (gpu,) = status(node)
    assert set(gpu["missing"]) <= {"power_brake_seconds"}
    assert (gpu["clock_mhz"], gpu["memory_clock_mhz"]) == (1410, 1215)
    assert gpu["memory_used_bytes"] == 6 * GIB + (518 * MIB if driver < "510" else 0)


def test_status_agrees_with_gpustat(sim):
    gpustat = peer("bin/gpustat")
    node = sim(toml='gpus = ["t4", "2xh100"]')
    node.inject("tenant", "gpu=2", "name=vllm", "memory=20GiB", "busy=0%")
    node.inject("phantom-busy", "gpu=1", "busy=40%")
    node.inject("hot", "celsius=71")
    eventually(lambda: status(node)[1]["busy_ratio"] == 0.4, "utilization catches up")

    theirs = node.call(gpustat, "--json").json["gpus"]
    holders = node.gputare("who", "--json").json["gpus"]
    assert len(theirs) == 3
    for ours, held, their in zip(status(node), holders, theirs, strict=True):
        assert [ours[key] for key in ("index", "uuid", "name")] == [
            their[key] for key in ("index", "uuid", "name")
        ]
        assert ours["memory_used_bytes"] == their["memory.used"] * MIB
        assert ours["memory_total_bytes"] == their["memory.total"] * MIB
        assert ours["busy_ratio"] == their["utilization.gpu"] / 100
        assert ours["temperature_celsius"] == their["temperature.gpu"]
        assert ours["power_watts"] == pytest.approx(their["power.draw"], abs=1)
        assert ours["settings"]["power-limit"] == f"{their['enforced.power.limit']} W"
        assert [
            (each["pid"], each["name"], each["user"], each["memory_bytes"]) for each in held["processes"]
        ] == [
            (each["pid"], each["command"], each["username"], each["gpu_memory_usage"] * MIB)
            for each in their["processes"]
        ]


@pytest.mark.parametrize(
    ("driver", "first"), [("575.57.08", 251), ("580.65.06", 251), ("580.105.08", 269), ("590.48.01", 269)]
)
def test_the_slowdown_counters_are_found_under_either_numbering(sim, driver, first):
    node = sim(toml=f'gpus = "3xh100"\ndriver = "{driver}"\nthermal_fields = {first}')
    node.inject("thermal", "gpu=1", "counters_only=true")
    node.inject("power-brake", "gpu=2", "counters_only=true")
    moved = [(gpu["thermal_seconds"] > 0, gpu["power_brake_seconds"] > 0) for gpu in status(node)]
    assert moved == [(False, False), (True, False), (False, True)]


def test_power_smoothing_settings_are_not_taken_for_counters(sim):
    (gpu,) = status(sim(toml='gpus = "h100"\nthermal_fields = 0'))
    assert gpu["missing"] == {"power_brake_seconds": "not-supported"}
    assert gpu["thermal_seconds"] == 0


def test_without_field_values_the_plain_calls_give_the_same(sim):
    keys = ("power_watts", "power_capped_seconds", "thermal_seconds")
    (batched,) = status(sim("h100"))
    (plain,) = status(sim(toml='gpus = "h100"\nmissing = ["nvmlDeviceGetFieldValues"]'))
    assert [plain[key] for key in keys] == [batched[key] for key in keys]
    assert plain["energy_joules"] == pytest.approx(batched["energy_joules"], rel=0.05)


def test_what_is_not_supported_is_asked_for_once(sim):
    node = sim("gb10")
    run = node.start("--interval", "20ms", cmd=["cat"])
    await_samples(run, 10)
    run.finish()
    calls = node.state()["calls"]
    lacking = ("MemoryInfo_v2", "MemoryInfo", "PowerManagementLimit", "TotalEccErrors")
    # Each of the two kinds of ECC error is asked for.
    assert [calls[f"nvmlDeviceGet{name}"] for name in lacking] == [1, 1, 1, 2]
    assert calls["nvmlDeviceGetFieldValues"] == calls["nvmlDeviceGetUtilizationRates"] > 10


def test_a_reading_that_stops_being_supported_has_failed_and_may_return(sim):
    node = sim("h100")
    run = node.start("--interval", "20ms", cmd=["cat"])
    run.await_event("command-started")
    node.inject("fail", "call=nvmlDeviceGetUtilizationRates", "code=3")
    await_samples(run, 1, lambda sample: sample["busy_ratio"] == "failed")
    node.inject("end")
    await_samples(run, 1, lambda sample: sample["busy_ratio"] == 0)


@pytest.mark.parametrize(
    ("call", "key"),
    [
        ("nvmlDeviceGetMemoryInfo_v2", "memory_used_bytes"),
        ("nvmlDeviceGetUtilizationRates", "busy_ratio"),
        ("nvmlDeviceGetClockInfo", "clock_mhz"),
        ("nvmlDeviceGetTemperatureV", "temperature_celsius"),
        ("nvmlDeviceGetCurrentClocksEventReasons", "throttle_reason_bits"),
        ("nvmlDeviceGetFieldValues", "power_watts"),
        ("nvmlDeviceGetFieldValues", "energy_joules"),
        ("nvmlDeviceGetFieldValues", "thermal_seconds"),
        ("nvmlDeviceGetComputeRunningProcesses_v3", "process_count"),
    ],
)
def test_nonsense_from_the_driver_is_a_missing_reading(sim, call, key):
    node = sim("h100")
    node.inject("garbage", f"call={call}")
    (gpu,) = status(node)
    assert (gpu[key], gpu["missing"][key]) == (None, "garbled")


@pytest.mark.parametrize(("code", "exit_code"), [(3, 0), (999, 75), (4, 75), (7, 75)])
def test_a_process_list_may_be_unsupported_but_may_not_fail(sim, code, exit_code):
    node = sim("h100")
    node.inject("fail", "call=nvmlDeviceGetMPSComputeRunningProcesses*", f"code={code}")
    assert look_once(node).code == exit_code


def test_only_graphics_processes_have_their_load_read(sim):
    node = sim("rtx4080")
    node.inject("tenant")
    processes(node)
    assert "nvmlDeviceGetProcessUtilization" not in node.state()["calls"]
    node.inject("end")

    node.inject("tenant", "name=browser", "type=both", "busy=0%", "memory=200MiB")
    assert look_once(node).code == 0
    node.inject("tenant", "name=game", "type=both", "busy=90%")
    blockers = messages(look_once(node).json["blockers"])
    assert "game" in blockers and "browser" not in blockers


@pytest.mark.parametrize("driver", ["470.82.01", "560.35.03", "580.105.08"])
def test_a_healthy_run_in_a_container_is_clean_whatever_the_driver_calls_its_process(sim, driver):
    node = sim(toml=f'gpus = "h100"\ndriver = "{driver}"')
    run = node.start(cmd=hold("--thread", "--memory", "8GiB"), under=in_container())
    (process,) = run.await_event("processes", lambda event: event["processes"])["processes"]
    await_samples(run, 2)
    done = run.finish()
    assert done.verdict == "clean", done.err
    assert bool(done.findings("presumed-ours")) == (driver == "470.82.01")
    assert process["memory_bytes"] == ("not-supported" if driver == "560.35.03" else 8 * GIB)


@pytest.mark.parametrize("privileged", ["true", "false"])
def test_mig_memory_and_processes_come_from_wherever_they_may_be_read(sim, privileged):
    node = sim(toml=f'gpus = "h100"\nmig = 3\nprivileged = {privileged}')
    assert look_once(node).code == 0
    (instances,) = truth(node, "mig_uuids")
    tenant = node.spawn(*hold("--memory", "5GiB"), env={"CUDA_VISIBLE_DEVICES": instances[2]})
    read_until(tenant.stdout, "holding")
    assert [(process["pid"], process["memory_bytes"]) for process in processes(node)] == [
        (tenant.pid, 5 * GIB)
    ]
    (gpu,) = status(node)
    assert (gpu["memory_used_bytes"], gpu["busy_ratio"]) == (5 * GIB + 3 * 15 * MIB, None)
    assert "clocks and power" in gpu["remarks"][0]
    assert look_once(node).code == 75


def test_999_from_everything_is_a_lost_gpu_and_from_one_call_is_not(sim):
    node = sim("h100")
    one = node.run(cmd=[SIM, "inject", "fail", "call=nvmlDeviceGetMemoryInfo_v2", "code=999"])
    assert not one.findings("device-error")
    node.inject("end")
    everything = node.run(cmd=[SIM, "inject", "fail", "call=*", "code=999"])
    assert "lost" in messages(everything.findings("device-error"))


def test_a_double_bit_error_is_seen_and_a_corrected_one_is_harmless(sim):
    node = sim("h100")
    assert node.run(cmd=[SIM, "inject", "ecc-error", "corrected=true"]).verdict == "clean"
    done = node.run(cmd=[SIM, "inject", "ecc-error"])
    assert "uncorrectable" in messages(done.findings("device-error"))


def test_the_kernel_module_names_a_lost_gpu(sim, tmp_path):
    node = sim("2xh100")
    gpus = node.state()["gpus"]
    for gpu in [*gpus, {"pci_bus_id": "0000:01:00.0", "uuid": "GPU-0", "excluded": "Yes"}]:
        folder = tmp_path / "proc/driver/nvidia/gpus" / gpu["pci_bus_id"]
        folder.mkdir(parents=True)
        lines = [
            "Model: \t\t H100",
            f"GPU UUID: \t {gpu['uuid']}",
            f"GPU Excluded:\t {gpu.get('excluded', 'No')}",
        ]
        (folder / "information").write_text("\n".join(lines) + "\n")
    (tmp_path / "proc/self").symlink_to("/proc/self")
    node.inject("lost", "gpu=0")
    lost = status(node, "--procfs", tmp_path / "proc")[0]
    assert (lost["uuid"], lost["pci_bus_id"], lost["name"]) == (
        gpus[0]["uuid"],
        gpus[0]["pci_bus_id"],
        "H100",
    )
    assert "lost" in lost["error"]


def test_a_forbidden_gpu_is_not_lost_and_not_in_the_way(sim):
    node = sim("2xh100")
    node.inject("fail", "gpu=0", "call=nvmlDeviceGetHandleByIndex_v2", "code=4")
    error = status(node)[0]["error"]
    assert "may not open" in error and "lost" not in error
    done = node.run(cmd="echo $GPUTARE_GPUS")
    assert (done.code, done.out.split()) == (0, truth(node, "uuid")[1:])
    assert node.run("-g", "0", cmd=["true"]).code == 125


@pytest.mark.parametrize(
    ("kernel_driver", "is_a_fault", "words"),
    [
        (None, True, "modprobe nvidia"),
        ("nvidia", True, "stub"),
        ("nouveau", False, "nouveau"),
        ("vfio-pci", False, "vfio-pci"),
    ],
)
def test_the_pci_bus_tells_whether_a_missing_driver_is_a_fault(sim, kernel_driver, is_a_fault, words):
    def add_an_nvidia_gpu(node):
        folder = node.folder / node.env["GPUTARE_SYSFS"] / "bus/pci/devices/0000:01:00.0"
        folder.mkdir(parents=True)
        (folder / "vendor").write_text("0x10de\n")
        (folder / "class").write_text("0x030200\n")
        if kernel_driver:
            (folder / "driver").symlink_to(f"../../drivers/{kernel_driver}")
        return node

    alone = add_an_nvidia_gpu(sim(toml='gpus = "h100"\ninit_error = 9')).gputare("status")
    assert alone.code == 125
    assert "0000:01:00.0" in alone.err and words in alone.err

    beside_amd = add_an_nvidia_gpu(sim(toml='gpus = "rx9070"\nsysfs = "files"'))
    assert look_once(beside_amd).code == (125 if is_a_fault else 0)
    assert look_once(beside_amd, "-g", "0").code == 0


@pytest.mark.parametrize(
    ("model", "asked", "locked"),
    [("h100", 1400, 1395), ("h100", 1404, 1410), ("h100", 345, 345), ("b200", 1964, 1965)],
)
def test_a_lock_takes_the_nearest_step(sim, model, asked, locked):
    node = sim(model)
    done = node.run("--lock-clocks", asked, cmd=[SIM, "state"])
    assert (done.json["gpus"][0]["lock_min_mhz"], done.json["gpus"][0]["lock_mhz"]) == (locked, locked)
    assert f"{asked} MHz" in done.err and f"{locked} MHz" in done.err


@pytest.mark.parametrize("clock", [344, 1981])
def test_a_lock_out_of_range_is_refused_with_the_range(sim, clock):
    node = sim("h100")
    done = node.run("--lock-clocks", clock, cmd="echo started")
    assert (done.code, done.out, node.state()["changes"]) == (125, "", [])
    assert "345 to 1980 MHz" in done.err


def test_a_refused_lock_names_the_privilege_that_is_missing(sim):
    done = sim(toml='gpus = "h100"\nprivileged = false').run("--lock-clocks", "1410", cmd="echo started")
    assert (done.code, done.out) == (125, "")
    is_root = os.geteuid() == 0
    assert ("CAP_SYS_ADMIN" in done.err, "with sudo" in done.err) == (is_root, not is_root)


def test_only_a_setting_that_changes_speed_is_unusual(sim):
    assert not sim(toml='gpus = "h100"\npersistence = false').run(cmd=work()).findings("unusual-setting")
    node = sim("h100")
    node.inject("set", "power_limit=500")
    assert re.search(
        r"power-limit is 500 W.*700 W", messages(node.run(cmd=work()).findings("unusual-setting"))
    )


def test_the_command_uses_the_gpus_that_were_listed(sim):
    node = sim(toml='gpus = ["t4", "3xh100"]')
    gpus = node.state()["gpus"]
    listed = f"{gpus[3]['uuid'][4:12].upper()}, {gpus[0]['pci_bus_id']}"
    script = f"echo $CUDA_VISIBLE_DEVICES $GPUTARE_GPUS; exec {SIM} work --hold --gpus all"
    run = node.start("-g", listed, cmd=script, env={"CUDA_VISIBLE_DEVICES": "1"})
    shown = read_until(run.process.stdout, "holding").split()
    assert shown[:2] == ["3,0", f"{gpus[3]['uuid']},{gpus[0]['uuid']}"]
    assert [len(clients) for clients in truth(node, "clients")] == [1, 0, 0, 1]


def test_the_gate_looks_only_at_the_visible_gpus(sim):
    node = sim("4xh100")
    node.inject("tenant", "gpu=1")
    codes = [
        look_once(node, env={"CUDA_VISIBLE_DEVICES": each}).code for each in ("0,2", "0,-1,1", "2,1", "", "4")
    ]
    assert codes == [0, 0, 75, 125, 125]


def test_an_unknown_gpu_in_a_list_starts_nothing(sim):
    done = sim("4xh100").run("-g", "0,7", cmd="echo started")
    assert (done.code, done.out) == (125, "")
    assert '"7"' in done.err and "GPUs 0-3" in done.err
