"""gputare doctor: what it finds, that it changes nothing, and that it answers on a broken host."""

import os
import re
import shutil

from daemons import ROOT_ONLY, Daemon
from harness import in_container
from users import GROUP


def doctor(host, *flags, **options):
    """The exit code, and {(topic, state): all that is said of it}."""
    done = host.gputare("doctor", "--json", *flags, **options)
    said = {}
    for finding in done.json["findings"]:
        key = (finding["topic"], finding["state"])
        said[key] = said.get(key, "") + f"{finding['message']} -> {finding['next_step']}\n"
    return done.code, said


def test_it_says_what_a_bug_report_needs_and_changes_nothing(sim):
    node = sim(toml='gpus = "h100,rtx4080"\nunclaimed = ["none"]')
    env = {
        "CUDA_VISIBLE_DEVICES": "0",
        "SLURM_JWT": "hunter2",
        "GPUTARE_TOKEN": "hunter2",
        "ROCM_PATH": "\x1b[2J",
    }
    text = node.gputare("doctor", env=env)
    document = node.gputare("doctor", "--json", env=env)
    assert (text.code, text.err, document.code) == (0, "", 0)
    assert "hunter2" not in text.out + document.out and "\x1b" not in text.out
    for words in (document.json["version"], os.uname().release, "CUDA_VISIBLE_DEVICES=0", "580.105.08-sim"):
        assert words in text.out
    assert [gpu["missing"].get("uncorrected_error_count") for gpu in document.json["gpus"]] == [
        None,
        "not-supported",
    ]

    _, said = doctor(node)
    assert "/libnvidia-ml.so.1" in said["libnvidia-ml", "ok"] and "/libcuda.so.1" in said["libcuda", "ok"]
    assert "cannot see uncorrected errors" in said["verdict", "lacking"]
    assert "0000:f1:00.0 has no driver" in said["PCI bus", "lacking"]
    assert {("libdcgm", "absent"), ("daemon", "absent"), ("amdgpu", "absent")} <= set(said)
    state = node.state()
    assert state["changes"] == [] and os.listdir(node.env["GPUTARE_STATE_DIR"]) == []
    assert [call for call in state["calls"] if not call.startswith("nvml") or "DeviceSet" in call] == []


def test_in_a_container_it_says_what_a_verdict_misses(sim):
    _, said = doctor(sim("h100"), under=in_container())
    assert "--pid=host" in said["PID view", "lacking"]
    assert "cannot see other processes" in said["verdict", "lacking"]
    _, said = doctor(sim("mi300x"), under=in_container())
    assert "presumed" in said["verdict", "lacking"] and ("libhiprtc", "ok") in said


def test_each_lack_has_a_mend_of_its_own(sim):
    node = sim(toml='gpus = "h100"\nmig = 2\nevent = [{kind = "fail", call = "nvmlDeviceRegisterEvents"}]')
    lacks = doctor(node)[1]["verdict", "lacking"]
    assert re.search("Xid would go unseen -> .*dmesg", lacks) and re.search("MIG: .* -> .*-mig 0", lacks)
    assert re.search("cannot see .* -> MIG takes", lacks) and "newer driver" not in lacks


def test_it_answers_with_no_gpu_a_broken_config_and_a_hung_driver(sim):
    node = sim("0xh100")
    (node.folder / "bad.toml").write_text("lock-clocks = 'fast'")
    (node.folder / "file").touch()
    code, said = doctor(node, "--config", "bad.toml", "--state-dir", "file")
    assert code == 125
    assert "bad.toml, line 1" in said["config", "broken"] and "gputare-sim" in said["GPUs", "broken"]
    assert "is not a folder" in said["state folder", "lacking"]

    node = sim(toml='gpus = "2xh100"\nevent = [{kind = "hang", gpu = 1, call = "nvmlDeviceGetVbiosVersion"}]')
    code, said = doctor(node, "--driver-timeout", "2s")
    assert code == 125 and "nvmlDeviceGetVbiosVersion on GPU 1" in said["GPUs", "broken"]
    assert "H100" in said["GPUs", "ok"] and ("libcuda", "ok") in said
    node.inject("hang", "call=nvmlInit_v2")
    code, said = doctor(node, "--driver-start-timeout", "1s")
    assert code == 125 and "nvmlInit_v2" in said["NVIDIA driver", "broken"]


def test_it_finds_the_route_that_a_lock_would_take_without_taking_it(shared_sim):
    node = shared_sim(ROOT_ONLY)
    assert "NOPASSWD" in doctor(node.user1)[1]["privilege", "lacking"]
    strict = Daemon(node, "--allow", "power-limit")
    said = doctor(node.user1)[1]["privilege", "ok"]
    assert "whether its rules allow that is not known" in said and "would be locked" not in said
    strict.stop()
    node.sudoers(f"%{GROUP} ALL=(root) NOPASSWD: {shutil.which('nvidia-smi', path=node.env['PATH'])}")
    assert "by sudo nvidia-smi" in doctor(node.user1)[1]["privilege", "ok"]
    Daemon(node)
    assert "by the daemon, or where its rules refuse, by sudo" in doctor(node.user1)[1]["privilege", "ok"]
    assert not [
        call for call in node.state()["calls"] if call.startswith(("nvmlDeviceSet", "nvmlDeviceReset"))
    ]
