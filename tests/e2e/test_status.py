"""`status` and `who`."""

import os
import pwd
import shutil

import pytest
from harness import SIM, read_until


@pytest.fixture(params=["h100", "mi300x"])
def node(request, sim):
    return sim(f"2x{request.param}")


def test_status_gives_the_nodes_truth_whatever_is_visible(node):
    done = node.gputare("status", "--json", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (done.code, done.json["schema"], done.json["simulated"]) == (0, 1, True)
    same = [
        "index",
        "uuid",
        "pci_bus_id",
        "memory_total_bytes",
        "memory_used_bytes",
        "busy_ratio",
        "clock_mhz",
    ]
    for ours, truth in zip(done.json["gpus"], node.state()["gpus"], strict=True):
        assert {key: ours[key] for key in same} == {key: truth[key] for key in same}
        assert ours["power_watts"] == pytest.approx(truth["power_watts"], abs=1)
        assert ours["temperature_celsius"] == pytest.approx(truth["temperature_celsius"], abs=1)
        assert (ours["vendor"], ours["error"]) == (node.state()["vendor"], None)


def test_status_in_a_pipe_is_plain_and_says_simulated(node):
    out = node.gputare("status", "-g", "1").out
    assert node.state()["gpus"][1]["pci_bus_id"] in out and node.state()["gpus"][0]["pci_bus_id"] not in out
    assert "simulated" in out and "\x1b" not in out


def test_who_gives_process_user_and_memory(node):
    first = int(node.inject("tenant", "gpu=1", "name=trainer", "memory=20GiB"))
    second = int(node.inject("tenant", "gpu=1", "name=notebook", "memory=1GiB"))
    idle, held = node.gputare("who", "--json").json["gpus"]
    user = pwd.getpwuid(os.geteuid()).pw_name
    assert idle["processes"] == []
    assert {(p["pid"], p["name"], p["user"], p["memory_bytes"], p["slurm"]) for p in held["processes"]} == {
        (first, "trainer", user, 20 << 30, None),
        (second, "notebook", user, 1 << 30, None),
    }
    assert f"{first}  {user}" in node.gputare("who").out


def test_who_gives_the_memory_that_nobody_owns(node):
    node.inject("leftover", "gpu=0", "memory=30GiB")
    leaked, idle = (gpu["unaccounted_memory_bytes"] for gpu in node.gputare("who", "--json").json["gpus"])
    assert leaked - idle == 30 << 30
    assert "that no visible process owns" in node.gputare("who").out


def test_a_processs_name_stays_text(node):
    program = os.fsdecode(os.fsencode(node.folder) + b"/a\x1b[2J\n) (\xff")
    shutil.copy(SIM, program)
    read_until(node.spawn(program, "work", "--hold").stdout, "holding")
    shown = [node.gputare("who").out, node.gputare("wait", "--timeout", "0").err]
    for text in [*shown, node.run("--no-wait", cmd=["true"]).err]:
        assert r"a\x1b[2J\x0a) (" in text and "\x1b" not in text
    names = [p["name"] for gpu in node.gputare("who", "--json").json["gpus"] for p in gpu["processes"]]
    assert names == ["a\x1b[2J\n) (\ufffd"]


def test_a_gpu_that_hangs_does_not_hide_the_others(sim):
    node = sim("2xh100")
    node.inject("hang", "gpu=0", "call=nvmlDeviceGetUtilizationRates")
    done = node.gputare("status", "--json", "--driver-timeout", "2s")
    hung, healthy = done.json["gpus"]
    assert done.code == 0 and "nvmlDeviceGetUtilizationRates" in hung["error"]
    assert (hung["memory_used_bytes"], healthy["memory_used_bytes"]) == (None, 0)


@pytest.mark.parametrize(
    "command", [["status"], ["who"], ["wait"], ["run", "touch", "started"]], ids=lambda c: c[0]
)
@pytest.mark.parametrize(
    "scenario", ['gpus = "0xh100"', 'gpus = "0xmi300x"', 'gpus = "h100"\ninit_error = 9']
)
def test_no_gpu_is_125_with_a_next_step(sim, command, scenario):
    node = sim(toml=scenario)
    done = node.gputare(*command)
    assert (done.code, done.out) == (125, "") and "next:" in done.err
    assert not (node.folder / "started").exists()
