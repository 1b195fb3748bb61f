"""The simulated nvidia-smi, and the simulated Radeons' write protocols."""

import errno
import shutil

import pytest
from amd_tree import live
from nvidia_steps import truth


def test_nvidia_smi_finds_its_node_with_no_environment(sim):
    node = sim("2xh100")
    smi = shutil.which("nvidia-smi", path=node.env["PATH"])
    assert node.call("env", "-i", smi, "-i", truth(node, "uuid")[1], "--lock-gpu-clocks=1410").code == 0
    assert truth(node, "lock_mhz") == [None, 1410]


@pytest.mark.parametrize(
    ("more", "arguments", "code", "words"),
    [
        ("", "-lmc 2619", 0, "not supported"),
        ("", "-pl 900", 2, "Invalid Argument"),
        ("", "-i 7 -rgc", 6, "No devices"),
        ("", "-q", 2, "not simulated"),
        ("", "-lgc", 2, "needs a value"),
        ("privileged = false", "-rgc", 4, "Insufficient Permissions"),
        ("event = [{kind = 'fail', call = '*SetVboost'}]", "boost-slider --vboost 1", 255, "Unknown Error"),
    ],
)
def test_nvidia_smi_has_the_real_tools_exit_codes(sim, more, arguments, code, words):
    node = sim(toml=f'gpus = "h100"\n{more}')
    done = node.call("nvidia-smi", *arguments.split())
    assert (done.code, words in done.out + done.err, node.state()["changes"]) == (code, True, [])


LEVEL, TABLE, MEMORY = "power_dpm_force_performance_level", "pp_od_clk_voltage", "pp_dpm_mclk"


@pytest.mark.parametrize(
    ("model", "accepted", "refused"),
    [
        ("rx6900xt", [], (LEVEL, "perf_determinism")),
        ("rx6900xt", [(TABLE, "s 1 3000")], (TABLE, "s 1 3001")),
        ("rx6900xt", [(TABLE, "s 1 1000")], (TABLE, "s 0 1200")),
        ("rx7900xtx", [(TABLE, "s 1 1000"), (TABLE, "s 0 1200")], (TABLE, "c")),
        ("rx9070", [(LEVEL, "manual")], (TABLE, "s 1 2000")),
        ("rx9070", [], (MEMORY, "1")),
        ("rx9070", [(LEVEL, "manual"), (MEMORY, "5")], (MEMORY, "6")),
    ],
)
def test_a_radeon_refuses_what_its_driver_refuses(sim, model, accepted, refused):
    node = live(sim(toml=f'gpus = "{model}"\noverdrive = true'))

    def write(file, line):
        with open(f"{node.env['GPUTARE_SYSFS']}/class/drm/card1/device/{file}", "wb", buffering=0) as control:
            control.write(line.encode())

    for step in accepted:
        write(*step)
    with pytest.raises(OSError, match=rf"Errno {errno.EINVAL}\b"):
        write(*refused)
