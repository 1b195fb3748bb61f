"""scripts/hardware-check, on simulated GPUs."""

import json
import os

import pytest
from harness import BIN, ROOT
from validating import finish

# It gives the idle H100's figures, and is wrong about the temperature.
NVIDIA_SMI = """#!/bin/sh
gputare-sim state | grep -o 'GPU-[0-9a-f-]*' | sed 's/$/, 81559, 0, 0, 345, [N\\/A], 90/'
"""

# As much of PyTorch as the comparison uses.
TORCH = """
import time
from types import SimpleNamespace as Space

__version__ = "0.stand-in"
bfloat16 = float32 = float64 = uint8 = None
cuda = Space(synchronize=lambda: None)
backends = Space(cuda=Space(matmul=Space()))
randn = lambda *sizes, **options: None
mm = lambda a, b, out: time.sleep(0.01)

def zeros(*sizes, **options):
    raise RuntimeError("out of memory")
"""


def hardware_check(node, *flags, env=None):
    before = set(os.listdir(node.folder))
    done = finish(
        node.spawn(ROOT / "scripts/hardware-check", *flags, env={"GPUTARE_BIN": str(BIN), **(env or {})})
    )
    assert set(os.listdir(node.folder)) - before == {"gputare-hardware-check.json"}
    report = json.loads((node.folder / "gputare-hardware-check.json").read_text())
    assert report["complete"]
    return done, report["parts"]


@pytest.mark.lengthy
def test_every_part_is_in_the_one_file_and_no_setting_changes(sim):
    node = sim(toml='gpus = "2xh100"\nevent = [{kind = "fail", call = "kernel:fp64", code = 700}]')
    tools = node.folder / "tools"
    tools.mkdir()
    (tools / "torch.py").write_text(TORCH)
    (tools / "nvidia-smi").write_text(NVIDIA_SMI)
    (tools / "nvidia-smi").chmod(0o755)
    (tools / "own.toml").write_text("lock-clocks = 1410")
    env = {
        "PATH": f"{tools}:{node.env['PATH']}",
        "PYTHONPATH": str(tools),
        "GPUTARE_CONFIG": str(tools / "own.toml"),
    }
    flags = ["--seconds", "0.2", "--validate-flags=-t busy --mode fast -r 0.3"]
    done, parts = hardware_check(node, *flags, env=env)

    assert {name for name, part in parts.items() if not part["ok"]} == {"vendor_tool", "throughput"}, done.out
    assert done.code == 1
    differing = {row["key"] for row in parts["vendor_tool"]["figures"] if row["agree"] is False}
    assert differing == {"temperature_celsius"}
    assert parts["doctor"]["gpus"][0]["vbios"] == parts["check"]["gpus"][0]["vbios"] == "96.00.00.00.01"
    costs = {call["call"]: call for call in parts["call_costs"]["calls"]}
    assert costs["nvmlGpmMetricsGet"]["code"] == costs["nvmlDeviceGetComputeRunningProcesses_v3"]["code"] == 0
    assert [parts[name]["run"]["verdict"] for name in ("clean_run", "contaminated_run")] == [
        "clean",
        "contaminated",
    ]
    loads = parts["throughput"]["loads"]
    assert [name for name, load in loads.items() if not load.get("rate")] == ["fp64"]
    assert loads["tensor"]["over_pytorch_ratio"] > 1
    assert parts["throughput"]["pytorch"]["rates"]["dram"]["error"] == "out of memory"
    assert [check["result"] for check in parts["validate"]["checks"]] == ["passed"] * 2
    assert not [
        call for call in node.state()["calls"] if call.startswith(("nvmlDeviceSet", "nvmlDeviceReset"))
    ]


def test_a_gpu_that_is_in_use_is_read_and_not_loaded(sim):
    node = sim(toml='gpus = "mi300x"\nevent = [{kind = "tenant"}]')
    done, parts = hardware_check(node, "--wait", "0")
    assert (done.code, parts["call_costs"]["ok"], parts["gate"]["ok"]) == (1, True, False)
    assert "gpu_metrics" in [call["call"] for call in parts["call_costs"]["calls"]]
    assert [parts[name]["ok"] for name in ("clean_run", "contaminated_run", "throughput", "validate")] == [
        None
    ] * 4
    assert not [call for call in node.state()["calls"] if call.startswith("hip")]
