"""A host with very many processes or GPUs."""

import shutil

import pytest
from amd_tree import Tree, write
from stand_ins import crowded, put_process
from trial import PATIENT

pytestmark = pytest.mark.heavy

GIB = 2**30
CROWD = range(100_000, 100_950)


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_950_processes_are_all_listed_and_told_in_a_few_lines(sim, host, vendor):
    tree = Tree(host.folder / "tree")
    for pid in CROWD:
        put_process(tree.root / "proc", pid, "rank", born=1)
        tree.add_kfd_process(pid, 64 << 20)
    tree.use(len(CROWD) * (64 << 20))
    node, flags = host, tree.flags
    if vendor == "nvidia":
        node, flags = crowded(sim("1xh100"), CROWD), ["--procfs", tree.root / "proc"]

    (gpu,) = node.gputare("who", "--json", *flags).json["gpus"]
    assert [(each["pid"], each["name"]) for each in gpu["processes"]] == [(pid, "rank") for pid in CROWD]
    gate = node.gputare("wait", "--timeout", "0", *flags)
    assert gate.code == 75 and "942 more" in gate.err and len(gate.err) < 2000
    beside = node.run("--no-wait", *flags, cmd=["true"])
    assert beside.verdict == "contaminated" and len(beside.err) < 2000
    assert node.gputare("report", beside.record, "--own", "name:rank").code == 0


def test_64_gpus_are_listed_gated_and_judged(host):
    tree = Tree(host.folder / "tree")
    for index in range(1, 64):
        bus = 5 + index
        card = shutil.copytree(tree.device, tree.root / f"sys/class/drm/card{1 + index}/device")
        write(card, uevent=f"DRIVER=amdgpu\nPCI_ID=1002:74A1\nPCI_SLOT_NAME=0000:{bus:02x}:00.0")
        properties = f"simd_count 1216\nlocation_id {bus << 8}\ndomain 0\nmax_engine_clk_fcompute 2100"
        write(tree.kfd / f"topology/nodes/{1 + index}", gpu_id=index, properties=properties)
    gpus = host.gputare("status", "--json", *tree.flags).json["gpus"]
    assert [gpu["pci_bus_id"] for gpu in gpus] == [f"0000:{bus:02x}:00.0" for bus in range(5, 69)]

    (host.folder / "config.toml").write_text(PATIENT)
    flags = ["--config", "config.toml", "--gpus", "all", "--interval", "1s", *tree.flags]
    run = host.run(*flags, cmd="echo $HIP_VISIBLE_DEVICES")
    assert (run.verdict, len(run.summary["gpus"])) == ("clean", 64), run.err
    assert run.out.strip() == ",".join(map(str, range(64))) and len(run.err.splitlines()) < 30

    put_process(tree.root / "proc", 900, "miner", born=1)
    tree.add_kfd_process(900, 8 * GIB, gpu_id=63)
    gate = host.gputare("wait", "--timeout", "0", "--json", *tree.flags)
    assert (gate.code, [blocker["gpu"] for blocker in gate.json["blockers"]]) == (75, [gpus[63]["uuid"]])
