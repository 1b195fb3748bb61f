"""--slurm on a real Slurm, while something is cancelled, killed or stuck."""

import os
import signal

import pytest
from harness import children, eventually, read_until
from jobs import LOCK, NODES, await_unlocked, gaps, node_runner, start_locked, train

HOLD = "srun gputare-sim work --gpus all --seconds 1000"


def await_batch_command(cluster, job):
    def works():
        return all(node.state()["gpus"][0]["clients"] for node in cluster.nodes.values())

    eventually(works, f"the work of job {job.id}")
    assert len(cluster.locks()) == 8


@pytest.mark.parametrize("prefix", ["exec ", ""], ids=["exec", "child-of-the-script"])
def test_scancel_leaves_nothing_locked(slurm, prefix):
    cluster = slurm(nodes=4, settings={"KillWait": 30})
    job = cluster.sbatch(f"{prefix}gputare run --slurm -lgc 1410 --summary out.json -- {HOLD}\necho after")
    await_batch_command(cluster, job)
    job.cancel()
    done = job.finish()
    assert not cluster.locks()
    if prefix:
        assert '"outcome": "command-failed"' in (job.folder / "out.json").read_text(), done.err


@pytest.mark.lengthy
def test_a_time_limit_leaves_nothing_locked(slurm):
    """It is slow, since the controller looks at time limits every 30 s."""
    cluster = slurm(nodes=4, settings={"KillWait": 30})
    job = cluster.sbatch(f"exec gputare run --slurm -lgc 1410 --summary out.json -- {HOLD}", "--time=5")
    await_batch_command(cluster, job)
    assert cluster.call("scontrol", "update", f"JobId={job.id}", "EndTime=now+1").code == 0
    done = job.finish()
    assert job.field("JobState") == "TIMEOUT" and not cluster.locks()
    assert '"outcome": "command-failed"' in (job.folder / "out.json").read_text(), done.err


def test_a_killed_lead_leaves_nothing_locked(slurm):
    cluster = slurm(nodes=4)
    job = cluster.allocate()
    running = start_locked(job)
    assert len(cluster.locks()) == 8
    running.process.kill()
    await_unlocked(cluster)
    eventually(lambda: "gputare" not in job.steps(), "the end of gputare's step")


@pytest.mark.parametrize("how", ["kill-srun", "terminate-srun", "scancel-step"])
def test_a_killed_step_is_inconclusive_and_a_new_one_restores(slurm, how):
    cluster = slurm(nodes=4)
    job = cluster.allocate()
    running = start_locked(job)
    if how == "scancel-step":
        job.call("scancel", job.steps()["gputare"])
    else:
        os.kill(
            children(running.process.pid)["srun"], signal.SIGKILL if how == "kill-srun" else signal.SIGTERM
        )
    eventually(lambda: len(running.events("trouble")) >= 4, "the loss of every node")
    done = running.finish()
    assert (done.code, done.verdict, gaps(done)) == (91, "inconclusive", NODES), done.err
    assert not cluster.locks()


def test_one_killed_node_runner_does_not_end_the_others(slurm):
    cluster = slurm(nodes=4)
    running = start_locked(cluster.allocate())
    os.kill(node_runner(cluster, "n2"), signal.SIGKILL)
    assert running.await_event("trouble")["node"] == "n2"
    done = running.finish()
    assert (done.code, gaps(done)) == (91, ["n2"]), done.err
    assert not cluster.locks()


@pytest.mark.lengthy
def test_a_dead_node_is_named_and_the_others_are_restored(slurm):
    cluster = slurm(nodes=4, settings={"MessageTimeout": 3})
    job = cluster.allocate()
    running = start_locked(job)
    cluster.crash("n3")
    running.await_event("trouble", lambda event: event["node"] == "n3")
    done = running.finish()
    assert (done.code, done.verdict) == (93, "inconclusive"), done.err
    assert "n3" in gaps(done) and set(cluster.locks()) == {("n3", 0), ("n3", 1)}
    assert "run on n3: gputare restore" in done.err and "run on n2" not in done.err

    shown = job.gputare("status", "--slurm", "--json")
    assert shown.code == 0 and {gpu["node"] for gpu in shown.json["gpus"]} == {"n1", "n2", "n4"}
    assert [node["node"] for node in shown.json["nodes"] if node["error"]] == ["n3"]
    assert cluster.nodes["n3"].gputare("restore").code == 0 and not cluster.locks()


@pytest.mark.lengthy
def test_a_hung_node_is_named_and_restores_when_it_wakes(slurm):
    cluster = slurm(nodes=4)
    running = start_locked(cluster.allocate())
    cluster.freeze("n2")
    done = running.finish()
    assert (done.code, done.verdict, gaps(done)) == (93, "inconclusive", ["n2"]), done.err
    assert set(cluster.locks()) == {("n2", 0), ("n2", 1)} and "silent for 10" in done.err
    cluster.thaw("n2")
    await_unlocked(cluster)


def test_a_lost_node_that_had_no_lock_is_only_inconclusive(slurm):
    cluster = slurm()
    running = cluster.allocate().start("--slurm", cmd="echo started; cat")
    read_until(running.process.stdout, "started")
    os.kill(node_runner(cluster, "n2"), signal.SIGKILL)
    done = running.finish()
    assert (done.code, gaps(done)) == (91, ["n2"]), done.err


def test_a_step_that_never_starts_is_given_up(slurm):
    cluster = slurm()
    job = cluster.allocate()
    cluster.freeze("n2")
    done = job.run("--slurm", *LOCK, "--slurm-timeout", "3", cmd="echo started")
    assert (done.code, done.out) == (125, "") and not cluster.locks()
    assert "2" in done.summary["error"]["message"].split(":")[0] and "--slurm-timeout" in done.err


@pytest.mark.parametrize(
    ("damage", "nodes"),
    [("", []), ("/^@n2 45 /d", ["n2"])],
    ids=["stray-lines", "a-lost-frame"],
)
def test_a_lost_frame_is_a_gap_and_a_stray_line_is_not(slurm, damage, nodes):
    cluster = slurm()
    (folder := cluster.folder / "lossy").mkdir()
    (folder / "srun").write_text(
        f"#!/bin/sh\necho 'Welcome @n1 1 . to the cluster'; echo '@n7 0 . {{}}'\n"
        f"PATH=${{PATH#*:}} srun \"$@\" | sed -u '{damage}'\n"
    )
    (folder / "srun").chmod(0o755)
    job = cluster.allocate()
    done = job.run("--slurm", cmd=train(2.5), env={"PATH": f"{folder}:{job.env['PATH']}"})
    assert (done.code, gaps(done)) == (91 if nodes else 0, nodes), done.err


def test_a_ready_node_that_dies_ends_the_wait_for_the_others(slurm):
    cluster = slurm()
    cluster.nodes["n2"].inject("tenant", "gpu=0")
    running = cluster.allocate().start("--slurm", cmd="echo started")
    read_until(running.process.stderr, "n2: GPU 0")
    os.kill(node_runner(cluster, "n1"), signal.SIGKILL)
    done = running.finish()
    assert (done.code, done.out) == (125, "")
    assert done.summary["error"]["message"] == "n1: gputare's task there has ended: Killed"
