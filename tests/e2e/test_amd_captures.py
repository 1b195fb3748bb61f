"""gputare on files captured from real AMD GPUs, and on an MI300X tree that rocm-smi accepts."""

import sys

import pytest
from harness import shared

KEYS = (
    "pci_bus_id",
    "memory_total_bytes",
    "memory_used_bytes",
    "busy_ratio",
    "clock_mhz",
    "power_watts",
    "temperature_celsius",
)
# The values of KEYS, then the power limit and the performance level. None: the file is absent.
CARDS = {
    "mi300x-vf-2gpu-busy": [
        ("0000:fd:00.0", 205822885888, 2956627968, 1.0, 2060, 641, 70, "750 W", "auto"),
        ("0000:ff:00.0", 205822885888, 2956627968, 0.98, 2077, 659, 70, "750 W", "auto"),
    ],
    "rx580": [("0000:09:00.0", 4294967296, 536870912, 0.11, 798.08, 41.045, 44, "155 W", "auto")],
    "vega56": [("0000:0b:00.0", 8573157376, 16613376, 0, 26, 8, 38, "260 W", "auto")],
    "rx5700xt": [("0000:28:00.0", None, None, 0, 10, 29, 58, "220 W", None)],
    "rx6900xt": [("0000:0c:00.0", 17163091968, 668274688, 0.03, 500, 36, 59, "289 W", "auto")],
    "rx7600s": [("0000:03:00.0", None, None, 0, 0, 1, 54, "95 W", "manual")],
    "rx9070": [("0000:03:00.0", None, None, 0.25, 900, 49, 52, "200 W", "manual")],
    "phoenix-apu": [("0000:64:00.0", 4294967296, 1272893440, 0, 800, 3.142, 25, None, "auto")],
    "strixpoint-apu": [("0000:c1:00.0", 536870912, 514580480, 0.03, 848, 9.087, 38, None, "auto")],
}
METRICS_VERSIONS = ["1.4", "1.5", "1.6", "1.7", "1.8", "1.9"]


def tree_flags(root):
    return ["--sysfs", root / "sys", "--procfs", root / "proc"]


def capture(name):
    return tree_flags(shared(f"data/amd-captures/{name}"))


def status(host, flags):
    done = host.gputare("status", "--json", *flags)
    assert done.code == 0, done.err
    return done.json["gpus"]


@pytest.fixture
def fake_node(host):
    def build(*options):
        done = host.call(sys.executable, shared("lab/fake-amd-node"), host.folder / "node", *options)
        assert done.code == 0, done.err
        return tree_flags(host.folder / "node")

    return build


@pytest.mark.parametrize("name", CARDS)
def test_status_gives_the_values_in_the_files(host, name):
    shown = [
        (*(gpu[key] for key in KEYS), *map(gpu["settings"].get, ("power-limit", "performance-level")))
        for gpu in status(host, capture(name))
    ]
    assert shown == CARDS[name]


def test_a_uuid_is_the_unique_id_or_else_the_address(host):
    uuids = [
        gpu["uuid"] for name in ("mi300x-vf-2gpu-busy", "phoenix-apu") for gpu in status(host, capture(name))
    ]
    assert uuids == ["GPU-594afe08e1ab3ae6", "GPU-25a594c05f2eb594", "GPU-0000:64:00.0"]


def test_the_hotspot_bit_of_a_cool_card_is_not_throttling(host):
    assert status(host, capture("rx7600s"))[0]["throttle_reason_bits"] == 0


def test_a_card_on_the_radeon_driver_is_named_and_is_no_gpu(host):
    done = host.gputare("status", *capture("hd7870-radeon-driver"))
    assert done.code == 125
    assert "0000:01:00.0" in done.err and "radeon driver" in done.err


@pytest.mark.parametrize(
    ("name", "model", "buses"),
    [
        ("mi210-8gpu-kfd-only", "MI210", "03 26 43 63 83 a3 c3 e3"),
        ("mi300x-cpx-kfd-only", "MI300X", "05 27 47 65 85 a7 c7 e5"),
    ],
)
def test_a_bare_topology_lists_physical_gpus_and_is_never_ready(host, name, model, buses):
    gpus = status(host, capture(name))
    assert [gpu["pci_bus_id"] for gpu in gpus] == [f"0000:{bus}:00.0" for bus in buses.split()]
    assert all(model in gpu["name"] and gpu["memory_used_bytes"] is None for gpu in gpus)
    assert host.gputare("wait", "--timeout", "0", *capture(name)).code == 75
    assert host.run("--no-wait", *capture(name), cmd=["true"]).verdict == "inconclusive"


def test_partitions_add_up_their_banks_but_not_their_used_memory(host):
    gpus = status(host, capture("mi308x-cpx-kfd-only"))
    buses = ["0000:0a", "0000:80", "0000:a4", "0000:c8", "0001:0b", "0001:81", "0001:a5", "0001:c9"]
    assert [gpu["pci_bus_id"] for gpu in gpus] == [f"{bus}:00.0" for bus in buses]
    assert {gpu["memory_total_bytes"] for gpu in gpus} == {206141652992}
    assert [gpu["memory_used_bytes"] for gpu in gpus] == [2907979776, 300929024, 3149352960, *[300929024] * 5]


def test_who_finds_the_holders_in_fdinfo_where_there_is_no_kfd(host):
    gpus = host.gputare("who", "--json", *capture("mi300x-vf-2gpu-busy")).json["gpus"]
    holders = [[(p["pid"], p["name"], p["memory_bytes"] / 1024) for p in gpu["processes"]] for gpu in gpus]
    assert holders == [
        [(8038, "gpu-spin", 1196292), (9163, "gpu-spin", 671992)],
        [(8038, "gpu-spin", 1196288), (9163, "gpu-spin", 671996)],
    ]


def test_the_gate_names_the_holders_of_the_busy_capture(host):
    run = host.run("--wait-timeout", "0", *capture("mi300x-vf-2gpu-busy"), cmd="touch ran")
    assert run.code == 75 and not (host.folder / "ran").exists()
    assert "8038" in run.err and "9163" in run.err


@pytest.mark.parametrize("name", ["vega56", "rx6900xt", "phoenix-apu", "strixpoint-apu"])
def test_a_run_on_an_idle_capture_is_clean(host, name):
    run = host.run("--wait-timeout", "0", *capture(name), cmd=["true"])
    assert (run.code, run.verdict) == (0, "clean"), run.err


@pytest.mark.parametrize("name", ["rx5700xt", "rx7600s", "rx9070"])
def test_a_capture_with_neither_memory_nor_processes_is_not_ready(host, name):
    assert host.gputare("wait", "--timeout", "0", *capture(name)).code == 75


@pytest.mark.parametrize("version", METRICS_VERSIONS)
def test_each_metrics_version_stands_in_for_the_text_files(host, fake_node, version):
    dropped = ["--drop", "1:hwmon", "--drop", "1:gpu_busy_percent"]
    flags = fake_node(
        "--gpus", "2", "--metrics-version", version, "--busy", "0=80", "--busy", "1=80", *dropped
    )
    for gpu in status(host, flags):
        assert [gpu[key] for key in (*KEYS[3:], "memory_clock_mhz")] == [0.8, 2060, 540, 64, 1300]


@pytest.mark.parametrize("version", METRICS_VERSIONS)
def test_a_run_on_the_idle_fake_node_is_clean(host, fake_node, version):
    flags = fake_node("--gpus", "2", "--metrics-version", version)
    run = host.run("--wait-timeout", "0", *flags, cmd=["sleep", "0.3"])
    assert (run.code, run.verdict) == (0, "clean"), run.err


def test_wait_on_the_fake_node_blocks_only_the_held_gpu(host, fake_node):
    flags = fake_node("--process", "3:4100:20000000000")
    assert host.gputare("wait", "--timeout", "0", "--gpus", "0-2,4-7", *flags).code == 0
    done = host.gputare("wait", "--timeout", "0", "--json", *flags)
    assert done.code == 75
    assert {blocker["gpu"] for blocker in done.json["blockers"]} == {"GPU-5a17c0de0000589b"}
    assert "4100" in done.out and "python3" in done.out


def test_an_apu_shows_the_pool_that_it_shares_with_the_host_M7(host):
    (apu,) = status(host, capture("strixpoint-apu"))
    assert (apu["shared_memory_used_bytes"], apu["shared_memory_total_bytes"]) == (3946811392, 16441004032)
    assert "3764 MiB of the 15.3 GiB pool" in host.gputare("status", *capture("strixpoint-apu")).out
    assert status(host, capture("rx6900xt"))[0]["shared_memory_total_bytes"] is None
