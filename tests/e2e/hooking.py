"""Runs the hooks on a simulated node, with just the variables that slurmd gives them."""

import os

from cluster import is_nodes_own
from harness import BIN, GPUTARE, SIM, children, read_until

JOB = "42"
# The default limits are the subject of a few tests, and must not fail the others on a busy machine.
UNHURRIED = ("--prolog-timeout", "50", "--epilog-timeout", "50")


def bare(node, **variables):
    """The words that start a command with only these and the node's own. No Slurm command is on its PATH."""
    own = {name: value for name, value in node.env.items() if is_nodes_own(name)}
    chosen = own | {"PATH": BIN} | variables
    return ["env", "-i", *(f"{name}={value}" for name, value in chosen.items() if value is not None)]


def as_hook(node, name, job=JOB, gpus="0", **variables):
    slurms = {
        "SLURM_SCRIPT_CONTEXT": f"{name}_slurmd",
        "SLURM_JOB_ID": job,
        "SLURM_JOB_UID": os.getuid(),
        "SLURM_JOB_USER": "ana",
        "SLURM_JOB_PARTITION": "gpu",
        "SLURM_CLUSTER_NAME": "lab",
        "SLURM_JOB_GPUS": gpus,
        "CUDA_VISIBLE_DEVICES": gpus,
    }
    return bare(node, **slurms | variables)


def hook_words(node, name, *flags, numbers="index", limits=UNHURRIED, **variables):
    meaning = ["--gpu-numbers", numbers] if numbers else []
    return [*as_hook(node, name, **variables), GPUTARE, "slurm", name, "--json", *meaning, *limits, *flags]


def prolog(node, *flags, **options):
    return node.call(*hook_words(node, "prolog", *flags, **options))


def epilog(node, *flags, **options):
    return node.call(*hook_words(node, "epilog", *flags, **options))


def lock_for(node, job, gpus):
    """A standing lock: that job's or, with None, the user's."""
    done = node.call(*bare(node, SLURM_JOB_ID=job), GPUTARE, "lock", "--force", "-g", gpus, "-lgc", "1410")
    assert done.code == 0, done.err


def locked_run(node, job=JOB):
    """A run of that job which holds GPU 0, and the PIDs of its lead, agent and keeper."""
    words = ["run", "-g", "0", "-lgc", "1410", "--", "/bin/sh", "-c", "echo up; read line"]
    run = node.spawn(*bare(node, SLURM_JOB_ID=job), GPUTARE, *words)
    read_until(run.stdout, "up")
    agent = children(run.pid)["gputare-agent"]
    return [run.pid, agent, children(agent)["gputare-keeper"]]


def stray(node, gpu=0, job=JOB, before=()):
    """A process on a GPU that has a job's id in its environment, and is in no job's cgroup."""
    variables = {"SLURM_JOB_ID": job, "CUDA_VISIBLE_DEVICES": gpu, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    process = node.spawn(*before, *bare(node, **variables), SIM, "work", "--hold")
    read_until(process.stdout, "holding")
    return process


def uuids(node, *indexes):
    gpus = node.state()["gpus"]
    return [gpus[index]["uuid"] for index in indexes]


def result(done):
    return done.code, done.json["result"]
