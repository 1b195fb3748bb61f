"""gputare check: each unhealthy state, its deadline, and the rules of a Nagios plugin."""

import os
import re

import pytest
from amd_tree import Tree, write
from harness import in_container, shared
from holding import helpers_of, hold, kill_all

OK, WARNING, CRITICAL, UNKNOWN = range(4)
NUMBER = r"-?[0-9.]+"
RANGE = rf"({NUMBER}|{NUMBER}:({NUMBER})?)?"
DATUM = re.compile(rf"\w+=(U|{NUMBER}(%|B|c)?)(;{RANGE}){{0,4}}")


def plugin(host, *flags, **options):
    """Runs it as Nagios would, and holds what it prints against the guidelines."""
    done = host.gputare("check", *flags, **options)
    lines = done.out.splitlines()
    first = lines[0].split(" | ")[0].removesuffix(" (simulated)")
    assert first.startswith(f"GPUTARE {['OK', 'WARNING', 'CRITICAL', 'UNKNOWN'][done.code]}: ")
    assert len(first) <= 80
    assert done.err == ""
    assert "|" not in "".join(lines[1:-1])
    data = [datum for line in lines if "|" in line for datum in line.split("|", 1)[1].split()]
    assert [datum for datum in data if not DATUM.fullmatch(datum)] == []
    return done


def problems(host, *flags, **options):
    """{(GPU, check): state}, of all that is worse than OK."""
    done = host.gputare("check", "--json", *flags, **options)
    assert done.code == done.json["exit_code"]
    findings = reversed(done.json["findings"])
    return {(f["gpu"], f["check"]): f["state"] for f in findings if f["state"] not in ("ok", "skipped")}


def scenario(gpus, *events, more=""):
    return f'gpus = "{gpus}"\n{more}\nevent = [{", ".join("{" + event + "}" for event in events)}]'


@pytest.mark.parametrize("gpus", ["2xh100,t4,rtx4080,gb10", "mi300x,2xmi250,rx6900xt"])
@pytest.mark.threads
def test_a_healthy_node_is_ok_at_rest_and_at_work_but_then_not_empty(sim, gpus):
    node = sim(gpus)
    assert plugin(node, "--expect-empty").code == OK
    pid = int(node.inject("tenant", "name=a|b=1\nGPUTARE OK", "gpu=0,3", "memory=8GiB"))
    done = plugin(node)
    assert done.code == OK
    assert re.search(r"gpu0_memory=8\d{9}B;;;0;\d+ ", done.out)
    assert "SKIPPED" in done.out and "not offered" in done.out

    done = plugin(node, "--expect-empty")
    assert done.code == CRITICAL
    assert f"held by pid {pid} (a\\x7cb=1" in done.out
    assert len(re.findall("^GPUTARE", done.out, re.MULTILINE)) == 1
    assert problems(node, "--expect-empty", "--gpus", "1,2") == {}
    assert problems(node, "--expect-empty", "--ignore", f"pid:{pid}") == {}
    assert problems(node, "--checks", "processes") == dict.fromkeys(
        [(0, "processes"), (3, "processes")], "critical"
    )


def test_each_fault_of_an_nvidia_gpu_is_found_on_that_gpu_alone(sim):
    node = sim(
        toml=scenario(
            "12xh100,3xt4",
            'kind = "remap", gpu = 0, uncorrected = 2, failed = true',
            'kind = "remap", gpu = 1, pending = true',
            'kind = "ecc-error", gpu = 2',
            'kind = "ecc-error", gpu = 3, corrected = true, count = 50000001',
            'kind = "recovery", gpu = 4, action = "reboot"',
            'kind = "hot", gpu = 5, celsius = 95',
            'kind = "link", gpu = 6, width = 8, replays = 7',
            'kind = "link", gpu = 7, generation = 3',
            'kind = "vbios", gpu = 0, version = "95.0"',
            'kind = "leftover", gpu = 8, memory = "20GiB"',
            'kind = "set", gpu = 9, power_limit = 300',
            'kind = "lost", gpu = 10',
            # A narrow slot, and rows that were remapped long ago, are no fault.
            'kind = "link", gpu = 11, top_width = 8, top_generation = 4',
            'kind = "remap", gpu = 11, corrected = 3',
            'kind = "retired-pages", gpu = 12, uncorrected = 11',
            'kind = "retired-pages", gpu = 13, pending = true',
            'kind = "retired-pages", gpu = 14, corrected = 10, uncorrected = 10',
            more='unclaimed = ["none", "vfio-pci"]',
        )
    )
    assert problems(node, "--expect-gpus", "16") == {
        (None, "count"): "critical",
        (None, "bus"): "critical",
        (0, "remap-failed"): "critical",
        (0, "vbios"): "warning",
        (1, "remap-pending"): "critical",
        (2, "uncorrected-errors"): "critical",
        (3, "corrected-errors"): "critical",
        (4, "recovery"): "critical",
        (5, "temperature"): "critical",
        (6, "pcie"): "warning",
        (7, "pcie"): "warning",
        (8, "memory"): "warning",
        (9, "locks"): "warning",
        (10, None): "critical",
        (12, "retired-pages"): "critical",
        (13, "retired-pages"): "critical",
    }
    text = plugin(node).out
    for words in (
        "the NVIDIA GPU at 0000:f1:00.0 has no driver",
        "OK bus: the NVIDIA GPU at 0000:f2:00.0 is bound to vfio-pci",
        "the driver asks to reboot the node",
        "its PCIe link is x8, and could be x16",
        "gpu6_pcie_replays=7c",
        "gpu0_remapped_rows=2",
    ):
        assert words in text

    config = node.folder / "site.toml"
    config.write_text(
        'skip-checks = ["bus", "recovery"]\nmax-uncorrected-errors = 1\nmax-corrected-errors = 60000000\n'
        'critical-temperature = 95\nmin-pcie-width = 8\nmin-pcie-generation = 3\nmax-memory = "21GiB"\n'
        'expect-vbios = ["96.00.00.00.01"]\n[baseline]\npower-limit = 300'
    )
    assert problems(node, "--config", config, "--gpus", "9", "--expect-gpus", "15") == {}
    assert problems(node, "--config", config, "--gpus", "2-8", "--skip-checks", "bus,recovery,locks") == {}
    strict = ["--expect-vbios", "same", "--min-pcie-generation", "5", "--min-application-clock", "1995"]
    assert problems(
        node, *strict, "--warning-temperature", "20", "-g", "0,11", "--checks", "vbios,pcie,clocks"
    ) == {
        (11, "vbios"): "critical",
        (11, "pcie"): "critical",
        (0, "clocks"): "critical",
        (11, "clocks"): "critical",
    }


def test_each_fault_of_an_amd_gpu_is_found_on_that_gpu_alone(sim):
    node = sim(
        toml=scenario(
            "7xmi300x,rx6900xt",
            'kind = "ecc-error", gpu = 0',
            'kind = "retired-pages", gpu = 1, corrected = 400',
            'kind = "retired-pages", gpu = 2, corrected = 400, failed = true',
            'kind = "link", gpu = 3, width = 4',
            'kind = "set", gpu = 4, lock = 1500',
            'kind = "garbage", gpu = 5, file = "gpu_vram_bad_pages"',
            'kind = "hot", gpu = 6, celsius = 104',
            'kind = "link", gpu = 7, generation = 1',
            'kind = "tenant", gpu = 7',
            more='unclaimed = ["none"]',
        )
    )
    assert problems(node, "--expect-gpus", "8") == {
        (None, "bus"): "warning",
        (0, "uncorrected-errors"): "critical",
        (1, "retired-pages"): "warning",
        (2, "retired-pages"): "critical",
        (3, "pcie"): "warning",
        (4, "locks"): "warning",
        (5, "retired-pages"): "unknown",
        (6, "temperature"): "critical",
        (7, "pcie"): "warning",
    }
    text = plugin(node).out
    assert "gpu1_retired_pages=400 " in text and "gpu5_retired_pages=U " in text


@pytest.mark.parametrize("model", ["h100", "mi300x"])
def test_a_gpu_that_heat_or_the_power_brake_slows_is_not_ok(sim, model):
    node = sim(toml=scenario(f"3x{model}", 'kind = "thermal", gpu = 0', 'kind = "power-brake", gpu = 1'))
    done = plugin(node, "--critical-temperature", "120")
    assert done.code == WARNING
    slowed = re.findall(r"^WARNING temperature: GPU (\d) .*: (.*) slows it", done.out, re.MULTILINE)
    assert slowed == [("0", "heat"), ("1", "the power brake")]
    limit = node.gputare("check", "--json").json["gpus"][2]["slowdown_temperature_celsius"]
    node.inject("hot", "gpu=2", f"celsius={limit:.0f}")
    assert problems(node, "--gpus", "2") == {(2, "temperature"): "critical"}


def test_a_reading_that_fails_is_never_ok_and_one_that_is_absent_is_skipped(sim):
    calls = {
        "TotalEccErrors": {"corrected-errors", "uncorrected-errors"},
        "RemappedRows": {"remap-failed", "remap-pending"},
        "VbiosVersion": {"vbios"},
        "CurrPcieLinkWidth": {"pcie"},
        "MaxPcieLinkGeneration": {"pcie"},
        "TemperatureThreshold": {"temperature"},
        "ApplicationsClock": {"clocks"},
        "PowerManagementLimit": {"locks"},
    }
    for kind in ("fail", "garbage"):
        events = [
            f'kind = "{kind}", gpu = {gpu}, call = "nvmlDeviceGet{call}"' for gpu, call in enumerate(calls)
        ]
        found = problems(sim(toml=scenario("8xh100", *events)))
        assert found == {
            (gpu, check): "unknown" for gpu, checks in enumerate(calls.values()) for check in checks
        }

    absent = ", ".join(f'"nvmlDeviceGet{call}"' for call in calls)
    done = plugin(sim(toml=f'gpus = "h100"\ndriver = "470.57.02"\nmissing = [{absent}]'))
    assert done.code == OK
    assert re.search("SKIPPED recovery, uncorrected-errors, .*vbios, clocks: GPU 0 .*: not offered", done.out)


@pytest.mark.threads
def test_a_hung_or_crashed_driver_is_named_and_hides_no_other_gpu(sim):
    node = sim(toml=scenario("2xh100", 'kind = "remap", gpu = 1, failed = true'))
    node.inject("hang", "gpu=0", "call=nvmlDeviceGetVbiosVersion")
    done = plugin(node, "--driver-timeout", "2s")
    assert done.code == CRITICAL
    assert "GPU 0: hung in nvmlDeviceGetVbiosVersion (+1 more)" in done.out.splitlines()[0]
    assert "CRITICAL remap-failed: GPU 1" in done.out

    node.inject("end", "id=hang")
    node.inject("crash", "call=nvmlDeviceGetRemappedRows")
    done = plugin(node)
    assert done.code == CRITICAL and "crashed in nvmlDeviceGetRemappedRows" in done.out

    node.inject("hang", "call=nvmlInit_v2")
    done = plugin(node, "--driver-start-timeout", "1s", "--driver-timeout", "1h")
    assert done.code == CRITICAL and "the driver hangs: nvmlInit_v2" in done.out


def test_the_deadline_also_covers_a_file_that_hangs_and_keeps_what_was_found(sim):
    node = sim(toml=scenario("h100", 'kind = "ecc-error"'))
    device = node.folder / "sys/bus/pci/devices/0000:01:00.0"
    device.mkdir(parents=True)
    os.mkfifo(device / "class")
    done = plugin(node, "--timeout", "4s", "--sysfs", node.folder / "sys")
    assert done.code == CRITICAL
    assert "1 uncorrected error" in done.out and "UNKNOWN: no answer in time from the PCI bus" in done.out


def test_a_lock_is_fine_while_its_run_lives_and_not_once_it_is_left_behind(sim):
    node = sim("h100")
    run = hold(node, "-lgc", "1410")
    assert problems(node) == {}
    kill_all(*helpers_of(run))
    assert problems(node, "--checks", "locks") == {(0, "locks"): "warning"}
    assert problems(node, "--checks", "locks", "--expect-empty") == {(0, "locks"): "critical"}
    assert node.state()["gpus"][0]["lock_mhz"] == 1410


def test_a_holder_that_proc_does_not_show_still_counts_and_a_drain_can_be_waited_for(sim):
    node = sim(toml=scenario("2xh100", 'kind = "tenant", gpu = 0, dead = true'))
    assert problems(node, "--checks", "processes") == {(0, "processes"): "critical"}
    node.inject("tenant", "gpu=1", "memory=20GiB")
    assert problems(node, "-g", "1", under=in_container()) == {}
    assert problems(node, "-g", "1", "--expect-empty", under=in_container()) == {(1, "memory"): "critical"}
    node.inject("end", "at=1s")
    assert problems(node, "--expect-empty", "--empty-within", "25s") == {}


def test_bad_usage_a_bad_config_and_no_gpu_stay_within_nagioss_codes(sim):
    node = sim("0xh100")
    (node.folder / "bad.toml").write_text("expect-gpus = [")
    for flags, words in (
        (["--bogus|x"], "does not take"),
        (["stray"], "does not take"),
        (["--checks", "ecc"], "choose one of count, bus"),
        (["--expect-gpus", "eight"], "not a whole number"),
        (["--config", "bad.toml"], "bad.toml, line 1"),
        (["--checks", "processes", "--skip-checks", "processes"], "leaves nothing to check"),
        (["--checks", "temperature"], "there is no GPU to check"),
    ):
        done = plugin(node, *flags)
        assert (done.code, words in done.out) == (UNKNOWN, True), done.out
    assert node.gputare("check", "--json", "--bogus").json["state"] == "unknown"
    assert (plugin(node).code, plugin(node, "--expect-gpus", "0").code) == (CRITICAL, OK)
    assert "count: no GPU was found: the nvidia driver lists none" in plugin(node, "--expect-gpus", "8").out
    assert plugin(sim("h100"), "--gpus", "5").code == UNKNOWN


def pci_device(sysfs, path, vendor, device_class, width=(16, 16), driver=None, **more):
    folder = sysfs / "devices/pci0000:00" / path
    speeds = dict.fromkeys(("current_link_speed", "max_link_speed"), "16.0 GT/s PCIe")
    files = {
        "vendor": vendor,
        "class": device_class,
        "current_link_width": width[0],
        "max_link_width": width[1],
    }
    write(folder, **files, **speeds, **more)
    (sysfs / "bus/pci/devices").mkdir(parents=True, exist_ok=True)
    (sysfs / "bus/pci/devices" / folder.name).symlink_to(folder)
    if driver:
        (folder / "driver").symlink_to(f"../drivers/{driver}")
    return folder


def test_an_amd_cards_link_is_that_of_its_own_switch_held_against_the_slot(host):
    tree = Tree(host.folder)
    sysfs = tree.root / "sys"
    slot = pci_device(sysfs, "0000:00:01.0", "0x8086", "0x060400", width=(8, 8))
    upper = pci_device(sysfs, slot / "0000:03:00.0", "0x1022", "0x060400", width=(8, 16))
    lower = pci_device(sysfs, upper / "0000:04:00.0", "0x1002", "0x060400")
    tree.device.rename(lower / Tree.ADDRESS)
    gpu = pci_device(sysfs, lower / Tree.ADDRESS, "0x1002", "0x120000", driver="amdgpu", gpu_busy_percent=100)
    tree.device.symlink_to(gpu)
    # A BMC's console, of either make, a card's sound, and a virtual function that waits for a guest.
    pci_device(sysfs, "0000:10:00.0", "0x1a03", "0x030000")
    pci_device(sysfs, "0000:11:00.0", "0x1002", "0x030000", device="0x515e")
    pci_device(sysfs, "0000:12:00.1", "0x1002", "0x040300")
    pci_device(sysfs, "0000:13:00.0", "0x1002", "0x120000", physfn="")
    assert problems(host, *tree.flags) == {}

    write(slot, max_link_width=16)
    pci_device(sysfs, "0000:14:00.0", "0x1002", "0x120000", driver="amdgpu")
    assert problems(host, *tree.flags) == {(0, "pcie"): "warning", (None, "bus"): "warning"}


def test_an_nvidia_gpu_in_a_narrow_slot_is_fine_whatever_nvml_says(sim):
    node = sim(toml=scenario("h100", 'kind = "link", width = 8'))
    sysfs = node.folder / "sys"
    slot = pci_device(sysfs, "0000:00:01.0", "0x8086", "0x060400", width=(8, 8))
    pci_device(sysfs, slot / node.state()["gpus"][0]["pci_bus_id"], "0x10de", "0x030200", driver="nvidia")
    assert (problems(node), problems(node, "--sysfs", sysfs)) == ({(0, "pcie"): "warning"}, {})


def test_a_kfd_node_without_a_domain_joins_its_card(host):
    tree = Tree(host.folder)
    write(tree.device, uevent="DRIVER=amdgpu\nPCI_ID=1002:74A1\nPCI_SLOT_NAME=0002:05:00.0")
    (tree.device / "drm/renderD128").mkdir(parents=True)
    write(tree.kfd / "topology/nodes/1", properties="simd_count 1216\nlocation_id 1280\ndrm_render_minor 128")
    assert problems(host, *tree.flags, "--expect-gpus", "1") == {}


@pytest.mark.parametrize(
    ("name", "readings"),
    [
        ("mi300x-vf-2gpu-busy", ["113-M3000108-103", None, 16, None, None]),
        ("vega56", ["115-D050PIL-100", 3, 16, 0, 105]),
        ("rx580", ["113-1E3871U-O4C", None, 16, 3, 94]),
        ("rx6900xt", ["113-D4121EXT-CO1", 4, 16, 0, 110]),
        ("phoenix-apu", ["113-PHXGENERIC-001", 4, 16, None, None]),
    ],
)
def test_real_amd_gpus_are_read_and_raise_no_alarm(host, name, readings):
    root = shared(f"data/amd-captures/{name}")
    done = host.gputare("check", "--json", "--sysfs", root / "sys", "--procfs", root / "proc")
    keys = ["vbios", "pcie_generation", "pcie_top_width", "pcie_replay_count", "slowdown_temperature_celsius"]
    assert [done.json["gpus"][0][key] for key in keys] == readings
    assert done.code == OK, done.json["findings"]
