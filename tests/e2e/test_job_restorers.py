"""What is left to the daemon and the epilog, once no process of a job can restore."""

import grp
import os
import shutil
import signal

import pytest
from cluster import Cluster
from daemons import ROOT_ONLY, Daemon
from harness import children, eventually
from jobs import NOBODY, await_unlocked, name_of
from users import public_folder

# The script goes on after gputare, so the job outlives it.
RUN = "gputare run --slurm -lgc 1410 -- sh -c 'echo $PPID; exec sleep 1000'; exec sleep 1000"
LOCK_FOR_THE_JOB = "gputare lock --slurm -lgc 1410 >&2 && echo locked; exec sleep 1000"


@pytest.fixture
def with_daemons(public_bin, clean_env):
    """Four nodes on which only root may change a setting, and a daemon on each does so for nobody."""
    folder = public_folder()
    folder.chmod(0o1777)
    cluster = Cluster(folder, clean_env, nodes=4, scenario=f"shared = true\n{ROOT_ONLY}", binaries=public_bin)
    try:
        for node in cluster.nodes.values():
            Daemon(node, group=grp.getgrgid(65534).gr_name)
        yield cluster
    finally:
        cluster.close()
        shutil.rmtree(folder)


def kill_lead_and_srun(cluster, job):
    lead = int(eventually(job.output, "the command's start"))
    assert len(cluster.locks()) == 8
    srun = children(lead)["srun"]
    # Slurm kills a step's processes one by one, and a keeper that came last could still restore.
    keepers = [
        pid for node in cluster.nodes for pid in cluster.processes(node) if name_of(pid) == "gputare-keeper"
    ]
    for pid in (lead, *keepers):
        os.kill(pid, signal.SIGSTOP)
    os.kill(srun, signal.SIGKILL)

    def all_are_dead():
        names = {name_of(pid) for node in cluster.nodes for pid in cluster.processes(node)}
        return not names & {"gputare-runner", "gputare-agent", "gputare-keeper"}

    eventually(all_are_dead, "the end of gputare's step")
    os.kill(lead, signal.SIGKILL)


def test_the_daemon_restores_at_once_after_a_killed_srun(with_daemons):
    job = with_daemons.sbatch(RUN, under=NOBODY)
    kill_lead_and_srun(with_daemons, job)
    await_unlocked(with_daemons)
    assert job.field("JobState") == "RUNNING"


def test_the_epilog_restores_after_a_killed_srun(slurm):
    cluster = slurm(nodes=4, epilog="gputare slurm epilog")
    job = cluster.sbatch(RUN)
    kill_lead_and_srun(cluster, job)
    assert len(cluster.locks()) == 8
    job.end()
    assert not cluster.locks()


def test_the_daemon_ends_a_jobs_lock_after_scancel(with_daemons):
    job = with_daemons.sbatch(LOCK_FOR_THE_JOB, under=NOBODY)
    eventually(job.output, "the lock")
    assert len(with_daemons.locks()) == 8
    job.end()
    await_unlocked(with_daemons)


def test_the_epilog_ends_a_jobs_lock_after_scancel(slurm):
    cluster = slurm(nodes=4, epilog="gputare slurm epilog")
    job = cluster.sbatch(LOCK_FOR_THE_JOB)
    eventually(job.output, "the lock")
    assert len(cluster.locks()) == 8
    job.end()
    assert not cluster.locks()
