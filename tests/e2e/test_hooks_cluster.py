"""The hooks under a real slurmd, set up as docs/guides/slurm-hooks.md says."""

import re

import pytest
from harness import GPUTARE, ROOT, children, eventually, is_alive, read_until
from hooking import epilog, prolog, result

WRAPPERS = {name: f"exec {ROOT}/packaging/slurm/gputare-{name}" for name in ("prolog", "epilog")}
HOLD = ["srun", "gputare-sim", "work", "--hold"]


def configure(cluster, *more):
    """The page's config file, with its paths in the test's folder."""
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/guides/slurm-hooks.md").read_text(), re.DOTALL)[1]
    text = re.sub(r'"/(?:\w+/)+', '"', text)
    file = cluster.folder / "config.toml"
    file.write_text("\n".join([text, 'prolog-timeout = "50s"', *more, ""]))
    cluster.set_hooks(**{name: f"export GPUTARE_CONFIG={file}; {line}" for name, line in WRAPPERS.items()})


@pytest.fixture
def cluster(slurm):
    started = slurm(nodes=1)
    configure(started)
    return started


def logged(cluster):
    return (cluster.folder / "gputare.log").read_text()


def hold(job, *words):
    """The PID of a task that stays on a GPU."""
    task = job.spawn(*(words or HOLD))
    read_until(task.stdout, "pid ")
    return int(task.stdout.readline())


def test_after_scancel_of_a_batch_job_nothing_is_left_locked(cluster):
    job = cluster.sbatch("gputare run -lgc 1410 -- sh -c 'echo $PPID started; exec sleep 1000'; echo never")
    eventually(lambda: "started" in job.output(), "the start of the command")
    assert len(cluster.locks()) == 2
    # Slurm kills the job's processes one by one, and the keeper could restore before its turn.
    node = cluster.nodes["n1"]
    keeper = children(children(job.output().split()[0])["gputare-agent"])["gputare-keeper"]
    node.inject("hang", "call=nvmlDeviceResetGpuLockedClocks")
    job.cancel()
    eventually(lambda: not is_alive(keeper), "the keeper's death")
    node.inject("end")
    job.await_end()
    assert cluster.locks() == {} and cluster.node_state("n1")[0] == "idle"
    assert f"epilog of job {job.id}: GPUs 0-1: undid the lock at 1410 MHz" in logged(cluster)


def test_a_jobs_lock_and_entry_end_with_it_and_its_neighbour_is_untouched(cluster):
    neighbour, job = cluster.allocate(gpus=1), cluster.allocate(gpus=1)
    for each in (neighbour, job):
        assert each.srun(GPUTARE, "lock", "-lgc", "1410").code == 0
    pid = hold(neighbour)
    entries = [cluster.folder / f"dcgm-job-map/{index}" for index in (0, 1)]
    assert [file.read_text() for file in entries] == [f"{neighbour.id}\n", f"{job.id}\n"]

    job.end()
    assert cluster.locks() == {("n1", 0): 1410} and is_alive(pid)
    assert [file.read_text() for file in entries] == [f"{neighbour.id}\n", ""]
    assert f"epilog of job {job.id}: ok after" in logged(cluster)
    neighbour.end()
    assert cluster.locks() == {} and cluster.node_state("n1")[0] == "idle"


def test_S5_S8_a_node_is_drained_only_when_asked_and_never_resumed(slurm):
    cluster = slurm(nodes=1)
    node = cluster.nodes["n1"]
    plain = "exec gputare slurm {} --gpu-numbers index --prolog-timeout 50"
    cluster.set_hooks(plain.format("prolog"), plain.format("epilog"))
    pid = node.inject("tenant", "gpu=0").strip()
    assert cluster.sbatch("true", gpus=1).finish().code == 0
    assert f"busy: GPU 0 (0000:18:00.0): held by pid {pid}" in cluster.hook_output("prolog", "n1")
    assert cluster.node_state("n1")[0] == "idle"

    survivor = cluster.allocate(gpus=0)
    cluster.set_hooks(plain.format("prolog") + " --drain-on busy", plain.format("epilog"))
    cluster.sbatch("true", "--no-requeue", gpus=1).await_end()
    assert cluster.node_state("n1")[1] == "Prolog error"

    cluster.daemons.ask("scontrol", "update", "NodeName=n1", "State=drain", "Reason=bad fan")
    survivor.end()
    assert cluster.node_state("n1") == ("drain", "bad fan")


def test_another_job_is_blamed_only_on_a_gpu_that_it_was_not_given(cluster):
    node, other = cluster.nodes["n1"], cluster.allocate(gpus=1)
    given = hold(other)
    forged = ["env", "CUDA_VISIBLE_DEVICES=1", "SLURM_JOB_ID=42"]
    taken = hold(other, "srun", "--overlap", *forged, *HOLD[1:])
    node.inject("leftover", "gpu=0", "memory=20GiB")
    for hook in (prolog, epilog):
        shared, intruded = hook(node, "--kill", gpus="0"), hook(node, "--kill", gpus="1")
        assert result(shared) == (0, "ok") and f"shared with job {other.id}" in shared.err
        assert result(intruded) == (0, "busy")
        assert re.search(rf"held by pid {taken} \(.*user root, job {other.id}\b", intruded.err)
    assert is_alive(given) and is_alive(taken)
    node.inject("end")

    assert f"ended pid {given} (" in epilog(node, "--kill", job=other.id, SLURM_JOB_UID=None).err
    assert not is_alive(given)


def test_a_process_that_escapes_slurms_tracking_is_ended(slurm):
    cluster = slurm(nodes=1, settings={"ProctrackType": "proctrack/linuxproc"})
    configure(cluster)
    job = cluster.allocate()
    escape = (
        "(setsid gputare-sim work --hold </dev/null >held 2>&1 &); until grep -q pid held; do sleep .1; done"
    )
    assert job.srun("sh", "-c", escape).code == 0
    pid = int((job.folder / "held").read_text().split()[-1])
    assert is_alive(pid)
    job.end()
    assert not is_alive(pid) and f"ended pid {pid} (" in logged(cluster)
    assert cluster.node_state("n1")[0] == "idle"
