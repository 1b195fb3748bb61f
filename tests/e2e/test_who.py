"""Who holds each GPU: made-up /proc trees for the hosts that cannot be had here, and slices of GPUs."""

import os
import re

import pytest
from amd_tree import Tree, write
from harness import GPUTARE, ROOT
from trial import Trial, has_list

ID = "3f2a" * 16
UID = "0b5e6f1c-8d52-4a3e-9c17-5d2f7a90be41"
SLUID = "s5K1KKYAYG5D00"
SCOPE = "0::/system.slice/slurmstepd.scope"
HOSTILE = b"a b|c=d\nUserId=evil(1)\x1b[2J\xff\xfe"


class Fixture:
    """A simulated node whose holders are in a made-up /proc. Its PATH has no Slurm command and no client."""

    def __init__(self, node):
        self.node, self.root = node, node.folder / "host"
        (self.root / "proc").mkdir(parents=True)
        (self.root / "bin").mkdir()

    def process(self, pid, cgroup="0::/", name="python", parent=1, uid=61234, command=None, **variables):
        environ = b"".join(
            os.fsencode(key) + b"=" + os.fsencode(value) + b"\0" for key, value in variables.items()
        )
        write(
            self.root / f"proc/{pid}",
            stat=f"{pid} ({name}) S {parent} 0 0 0 0 0 0 0 0 0 0 0 0 0 20 0 1 0 {pid}",
            status=f"Tgid:\t{pid}\nUid:\t{uid}\t{uid}\t{uid}\t{uid}",
            cmdline=(command or name).encode() + b"\0",
            cgroup=cgroup,
            environ=environ,
        )

    def stepd(self, pid, title, cgroup="0::/", uid=0):
        self.process(pid, cgroup, name="slurmstepd", uid=uid, command=f"slurmstepd: [{title}]  ")

    def holder(self, pid, *arguments, gpu=0, memory="1GiB", **keys):
        self.process(pid, *arguments, **keys)
        self.node.inject("tenant", f"pid={pid}", f"gpu={gpu}", f"memory={memory}")

    def program(self, name, script):
        write(self.root / "bin", **{name: f"#!/bin/bash\nPATH=/usr/bin:/bin\n{script}"})
        (self.root / "bin" / name).chmod(0o755)

    def gputare(self, *words, **env):
        return self.node.call(
            GPUTARE, *words, "--procfs", self.root / "proc", env={"PATH": str(self.root / "bin")} | env
        )

    def holders(self, *flags):
        gpus = self.gputare("who", "--json", *flags).json["gpus"]
        return {each["pid"]: each | {"gpu": gpu["index"]} for gpu in gpus for each in gpu["processes"]}


@pytest.fixture
def made_up(sim):
    return Fixture(sim("2xh100"))


def test_S4_every_form_of_slurms_cgroups_gives_job_and_step(made_up):
    forms = {
        "7:freezer:/slurm/uid_1200/job_88/step_0\n0::/system.slice/slurmd.service": ("88", "0", None),
        "8:cpuset:/slurm_gpu07/uid_1200/job_88\n7:freezer:/slurm_gpu07/uid_1200/job_88/step_3/task_0": (
            "88",
            "3",
            None,
        ),
        "7:freezer:/slurm_a-b_job_9/uid_1200/job_88/step_extern": ("88", "extern", None),
        f"{SCOPE}/job_88/step_batch/user/task_0": ("88", "batch", None),
        "0::/system.slice/h100-1_a_slurmstepd.scope/job_88/step_2+1/user/task_1": ("88", "2", 1),
        "0::/../../renamed.slice/slurmstepd.scope/job_88/step_interactive/user/task_special": (
            "88",
            "interactive",
            None,
        ),
        f"{SCOPE}/system": None,
        "0::/system.slice/job_88/step_0": None,
        "0::/user.slice/user-5.slice/user@5.service/slurmstepd.scope/job_88/step_0": None,
    }
    for pid, cgroup in enumerate(forms, 100):
        made_up.holder(pid, cgroup)
    found = [each["slurm"] for _, each in sorted(made_up.holders().items())]
    assert [job and (job["job_id"], job["step_id"], job["step_component"]) for job in found] == list(
        forms.values()
    )


def test_S3_a_sluid_gets_its_number_from_the_title_or_the_environment_or_stands_for_it(made_up):
    def cgroup(sluid, leaf="user/task_0"):
        return f"{SCOPE}/{sluid}/step_0/{leaf}"

    made_up.stepd(50, "7.0", cgroup(SLUID, "slurm"))
    made_up.holder(100, cgroup(SLUID), parent=50, SLURM_JOB_ID="999")
    made_up.holder(101, cgroup(SLUID))  # an orphan
    made_up.holder(102, cgroup("sEKNKTV3WPV500"), SLURM_JOB_ID="8")
    made_up.holder(103, cgroup("sEKNKTV3WPV600"))
    made_up.holder(104, cgroup("a-later-form"))
    jobs = [each["slurm"] for _, each in sorted(made_up.holders().items())]
    assert [job["job_id"] for job in jobs] == ["7", "7", "8", "sEKNKTV3WPV600", None]
    assert jobs[0]["sluid"] == SLUID


def test_S9_with_no_slurm_command_proc_gives_all_nine_attributes(made_up):
    nine = {
        "job_id": "12",
        "job_name": "train lr=3",
        "username": "ana",
        "account": "vision",
        "partition": "h100",
        "qos": "high",
        "num_nodes": 4,
        "array_job_id": "10",
        "array_task_id": "2",
    }
    names = [
        "JOB_ID",
        "JOB_NAME",
        "JOB_USER",
        "JOB_ACCOUNT",
        "JOB_PARTITION",
        "JOB_QOS",
        "JOB_NUM_NODES",
        "ARRAY_JOB_ID",
        "ARRAY_TASK_ID",
    ]
    cgroup = f"0::/kubepods/pod{UID}/{ID}/system.slice/slurmstepd.scope/job_12/step_0/user/task_0"
    made_up.process(
        60, cgroup, **{f"SLURM_{name}": str(value) for name, value in zip(names, nine.values(), strict=True)}
    )
    made_up.holder(100, cgroup, parent=60)  # It has overwritten its environment with a title.
    shown = made_up.gputare("who", "--json", SLURMD_NODENAME="gpu07").json
    (holder,) = shown["gpus"][0]["processes"]
    assert holder["slurm"].items() >= nine.items() and holder["container"]["pod_uid"] == UID
    assert (shown["node"], shown["host_name"]) == ("gpu07", os.uname().nodename)
    line = 'job 12 on GPU 0: "train lr=3", user ana, account vision, partition h100, '
    line += "QOS high, 4 nodes, array task 10_2"
    assert line in made_up.gputare("who").out


def test_without_a_cgroup_only_roots_slurmstepd_puts_a_process_in_a_job(made_up):
    made_up.stepd(50, "7.extern stepmgr")
    made_up.stepd(51, "8.0", uid=1200)
    made_up.holder(100, parent=50)
    made_up.holder(101, parent=51, SLURM_JOB_ID="8")
    holders = made_up.holders()
    assert (holders[100]["slurm"]["job_id"], holders[100]["slurm"]["step_id"]) == ("7", "extern")
    assert holders[101]["slurm"] is None


def test_several_jobs_on_one_gpu_shift_no_later_gpu(made_up):
    for pid, gpu, job in ((100, 0, 1), (101, 0, 2), (102, 1, 3)):
        made_up.holder(pid, f"{SCOPE}/job_{job}/step_0", gpu=gpu)
    assert [(each["gpu"], each["slurm"]["job_id"]) for each in made_up.holders().values()] == [
        (0, "1"),
        (0, "2"),
        (1, "3"),
    ]
    assert "pid 101 (python, user 61234, job 2, 1024 MiB)" in made_up.gputare("wait", "--timeout", "0").err


def test_a_hostile_job_name_stays_text(made_up):
    made_up.holder(100, f"{SCOPE}/job_5/step_0", SLURM_JOB_ID="5", SLURM_JOB_NAME=HOSTILE)
    assert made_up.holders()[100]["slurm"]["job_name"] == HOSTILE.decode(errors="replace")
    text = made_up.gputare("who").out
    assert "\x1b" not in text and "\nUserId" not in text and r"evil(1)\x1b[2J" in text


def test_squeue_is_asked_once_a_job_and_only_where_the_environment_is_closed(made_up):
    row = "5|5|5|N/A|2|ana|(null)|gpu|normal|x|y\n6|6|6|N/A|9|evil|a|b|c|d"
    made_up.program(
        "squeue",
        f'echo "$4" >>asked; mark=${{5#*=}}; mark=${{mark%%%*}}; echo warning >&2; echo "$mark""{row}$mark"',
    )
    for pid in (100, 101):
        made_up.holder(pid, f"{SCOPE}/job_5/step_0")
    made_up.holder(102, f"{SCOPE}/job_6/step_0", SLURM_JOB_ID="6", SLURM_JOB_NAME="open")
    job = made_up.holders("--lookup-timeout", "30")[101]["slurm"]
    assert [job[key] for key in ("username", "account", "qos", "num_nodes", "array_job_id")] == [
        "ana",
        None,
        "normal",
        2,
        None,
    ]
    assert job["job_name"] == row[row.index("x|y") :]
    for command in (["status"], ["wait", "--timeout", "0"], ["who", "--lookup-timeout", "0"]):
        made_up.gputare(*command)
    assert (made_up.node.folder / "asked").read_text() == "--jobs=5\n"


def test_a_hung_squeue_costs_only_the_names(made_up):
    made_up.program("squeue", "exec sleep 600")
    made_up.holder(100, f"{SCOPE}/job_5/step_0")
    shown = made_up.gputare("who", "--lookup-timeout", "200ms")
    assert shown.code == 0 and "job 5 on GPU 0" in shown.out and "--lookup-timeout" in shown.err


def test_every_form_of_container_cgroup_gives_id_runtime_and_pod(made_up):
    slice_uid, static = UID.replace("-", "_"), UID.replace("-", "")
    pod = f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{slice_uid}.slice"
    forms = {
        f"/docker/{ID}": (ID, "docker", None),
        f"/system.slice/docker-{ID}.scope": (ID, "docker", None),
        f"/../{ID}": (ID, None, None),
        f"/system.slice/nerdctl-{ID}.scope": (ID, "containerd", None),
        "/default/redis": ("redis", "containerd", None),
        f"/user.slice/user-5.slice/user@5.service/user.slice/libpod-{ID}.scope/container": (
            ID,
            "podman",
            None,
        ),
        f"/machine.slice/libpod-conmon-{ID}.scope": None,
        f"/kubepods/besteffort/pod{UID}/{ID}": (ID, None, UID),
        f"/kubepods/pod{static}/crio-{ID}": (ID, "cri-o", static),
        f"{pod}/cri-containerd-{ID}.scope": (ID, "containerd", UID),
        f"{pod}/crio-conmon-{ID}.scope": (None, None, UID),
        f"/system.slice/containerd.service/kubepods-burstable-pod{slice_uid}.slice:cri-containerd:{ID}": (
            ID,
            "containerd",
            UID,
        ),
        "/system.slice/docker.service": None,
    }
    for pid, path in enumerate(forms, 100):
        made_up.holder(pid, f"0::{path}")
    found = [each["container"] for _, each in sorted(made_up.holders().items())]
    assert [one and (one["id"], one["runtime"], one["pod_uid"]) for one in found] == list(forms.values())


def test_names_come_from_the_kubelets_and_the_runtimes_files(made_up):
    docker, podman = "d" * 64, "b" * 64
    (made_up.root / f"var/log/pods/ml_llama-0_{UID}").mkdir(parents=True)
    write(made_up.root / "var/log/containers", **{f"llama-0_ml_my-vllm-{ID}.log": ""})
    write(
        made_up.root / f"proc/1/root/var/lib/docker/containers/{docker}",
        **{"config.v2.json": '{"Config": {"Name": "/no"}, "Name": "/web"}'},
    )
    made_up.process(50, name="conmon", command=f"conmon\0-c\0{podman}\0-n\0db")
    made_up.holder(100, f"0::/kubepods/pod{UID}/{ID}")
    made_up.holder(101, f"0::/docker/{docker}")
    made_up.holder(102, f"0::/libpod-{podman}.scope", parent=50)
    found = [each["container"] for each in made_up.holders().values()]
    assert [(one["name"], one["pod"], one["namespace"]) for one in found] == [
        ("my-vllm", "llama-0", "ml"),
        ("web", None, None),
        ("db", None, None),
    ]
    assert "pod ml/llama-0" in made_up.gputare("who").out
    allowed = [f"--own=container:{name}" for name in ("ml/llama-*", "web", "db")]
    assert made_up.gputare("wait", "--timeout", "0", *allowed[1:]).code == 75
    assert made_up.gputare("wait", "--timeout", "0", *allowed).code == 0


def test_N11_a_job_is_on_the_gpu_that_lists_it_whatever_slurms_number(sim):
    made_up = Fixture(sim("8xh100"))
    truth = made_up.node.state()["gpus"]
    given = next(gpu for gpu in truth if gpu["minor"] == 0)
    assert given["index"] != 0
    made_up.holder(100, f"{SCOPE}/job_501/step_0", gpu=given["index"], SLURM_JOB_ID="501", SLURM_JOB_GPUS="0")
    gpus = made_up.gputare("who", "--json").json["gpus"]
    assert [gpu["minor"] for gpu in gpus] == [gpu["minor"] for gpu in truth]
    assert [gpu["uuid"] for gpu in gpus if gpu["processes"]] == [given["uuid"]]


def test_an_mps_server_is_nobody_and_its_clients_are_told_apart(sim):
    node = sim("1xh100")
    server = node.spawn("bash", "-c", "exec -a nvidia-cuda-mps-server cat")
    node.inject("tenant", f"pid={server.pid}", "memory=28MiB", "busy=0%")
    assert Trial(node, work=["--type", "mps"]).finish().verdict == "clean"
    run = Trial(node, work=["--type", "mps"]).inject("tenant", "type=mps").samples(2, has_list).finish()
    (finding,) = run.findings("foreign-process")
    assert "MPS client" in finding["message"] and "MPS client" in node.gputare("who").out
    listed = node.gputare("who", "--json").json["gpus"][0]["processes"]
    assert {each["pid"] == server.pid: each["mps_client"] for each in listed} == {True: False, False: True}


@pytest.mark.parametrize("privileged", ["true", "false"])
@pytest.mark.parametrize("by_flag", [True, False], ids=["flag", "variable"])
def test_N6_a_mig_slice_is_gated_and_judged_without_its_neighbours(sim, privileged, by_flag):
    node = sim(toml=f'gpus = "h100"\nmig = 3\nprivileged = {privileged}')
    neighbour, ours, _ = node.state()["gpus"][0]["mig_uuids"]
    flags, env = (["--gpus", ours], {}) if by_flag else ([], {"CUDA_VISIBLE_DEVICES": ours})
    node.inject("tenant", "instance=0", "memory=8GiB")
    (holder,) = node.gputare("who", "--json", env=env).json["gpus"][0]["processes"]
    assert [instance["uuid"] for instance in holder["mig_instances"]] == [neighbour]
    assert node.gputare("wait", "--timeout", "0").code == 75

    run = Trial(node, *flags, "--wait-timeout", "0", env=env).finish()
    assert run.verdict == "clean" and "others share the GPU's clocks and power" in run.err
    assert run.summary["gpus"][0]["memory_peak_bytes"] < 2 << 30

    run = Trial(node, *flags, env=env).inject("tenant", "instance=1").samples(2, has_list).finish()
    assert run.verdict == "contaminated" and "MIG instance" in run.err
    assert node.gputare("wait", "--timeout", "0", *flags, env=env).code == 75


def test_A14_the_neighbour_partitions_holder_is_named_and_blocks(host):
    tree = Tree(host.folder / "tree")
    tree.add_node(2, 4242, partition=1)
    write(tree.device, current_compute_partition="DPX")
    write(tree.root / "proc/900", comm="vllm")
    tree.add_kfd_process(900, 0)
    tree.add_kfd_process(900, 90 << 30, gpu_id=4242)
    tree.use(90 << 30)
    (gpu,) = host.gputare("who", "--json", *tree.flags).json["gpus"]
    assert [each["partitions"] for each in gpu["processes"]] == [[1]]
    assert "partitioned (DPX)" in host.gputare("status", *tree.flags).out
    gate = host.gputare("wait", "--timeout", "0", *tree.flags, env={"HIP_VISIBLE_DEVICES": "0"})
    assert gate.code == 75 and "pid 900 (vllm, partition 1, 90.0 GiB)" in gate.err


def test_the_manuals_table_is_what_who_prints(made_up):
    variables = {
        "SLURM_JOB_ID": "88",
        "SLURM_JOB_NAME": "train",
        "SLURM_JOB_PARTITION": "h100",
        "SLURM_JOB_NUM_NODES": "4",
    }
    made_up.holder(
        4100, f"{SCOPE}/job_88/step_0", uid=0, command="python train.py", memory="40GiB", **variables
    )
    made_up.holder(
        5200, f"0::/kubepods/pod{UID}/{ID}", name="vllm", uid=0, command="vllm serve", memory="20GiB"
    )
    (made_up.root / f"var/log/pods/ml_llama-0_{UID}").mkdir(parents=True)
    made_up.node.inject("leftover", "gpu=1", "memory=12GiB")
    table = re.search(
        r"```console\n\$ gputare who\n(.*?)```", (ROOT / "docs/guides/sharing.md").read_text(), re.DOTALL
    )[1]

    def without_ages(text):
        return re.sub(r" +(AGE|\d+ h \d+ min|\d+ min \d+ s|[\d.]+ s)  ", " AGE ", text)

    assert without_ages(made_up.gputare("who").out) == without_ages(table)
