"""The two habits of Slurm launchers: a lock in a step of its own, and a gputare in every task."""

import json

import pytest
from harness import PATIENCE, read_events, read_until
from trial import PATIENT

RUN = "gputare run --config config.toml --record $SLURM_PROCID.jsonl --summary $SLURM_PROCID.json"
OWN_GPU = "gputare-sim work --gpus $SLURM_LOCALID --seconds 0.$((7 + SLURM_LOCALID))"


@pytest.fixture
def cluster(slurm):
    started = slurm(nodes=2, scenario="2xh100")
    (started.folder / "config.toml").write_text(PATIENT)
    return started


def allocate(cluster, **options):
    return cluster.allocate("--ntasks-per-node=2", **options)


def each_task(script, *flags):
    return ["srun", "--ntasks-per-node=2", *flags, "sh", "-c", script]


def sampled(cluster, rank):
    events = read_events(cluster.folder / f"{rank}.jsonl")
    return {(event["node"], event["gpu"]) for event in events if event["event"] == "sample"}


def verdicts(cluster, tasks):
    return [json.loads((cluster.folder / f"{rank}.json").read_text())["verdict"] for rank in range(tasks)]


def merged(cluster, tasks):
    return cluster.gputare("report", "--json", *(f"{rank}.jsonl" for rank in range(tasks)))


@pytest.mark.parametrize(
    ("srun", "flags", "work"),
    [
        ([], "", OWN_GPU),
        ([], "--no-wait", OWN_GPU),
        (["--gpu-bind=single:1"], "", "gputare-sim work --seconds 0.7"),
    ],
    ids=["all see all", "with no gate", "one each"],
)
def test_each_gpu_is_locked_and_sampled_once_and_report_merges(cluster, srun, flags, work):
    done = allocate(cluster).call(*each_task(f"exec {RUN} {flags} -lgc 1410 -- {work}", *srun))
    assert (done.code, verdicts(cluster, 4)) == (0, ["clean"] * 4), done.err
    watched = [gpu for rank in range(4) for gpu in sampled(cluster, rank)]
    assert len(watched) == len(set(watched)) == 4
    for node in cluster.nodes.values():
        assert sorted(change["value"] or 0 for change in node.state()["changes"]) == [0, 0, 1410, 1410]
    report = merged(cluster, 4).json
    assert (report["verdict"], report["nodes"], len(report["gpus"])) == ("clean", ["n1", "n2"], 4)


def test_the_watch_and_the_lock_last_until_the_last_task_ends_and_all_get_the_verdict(cluster):
    """The task that watches is the first to finish."""
    script = """
    if grep -q '"sample"' $SLURM_PROCID.jsonl; then exit; fi
    until grep -qs finishing "$GPUTARE_STATE_DIR"/leases/*.ticket; do sleep 0.02; done
    gputare-sim state >during.json
    gputare-sim inject tenant gpu=1
    """
    (cluster.folder / "script").write_text(script)
    done = allocate(cluster, nodes=1).call(*each_task(f"exec {RUN} -lgc 1410 -- sh script"))
    assert (done.code, verdicts(cluster, 2), merged(cluster, 2).code) == (90, ["contaminated"] * 2, 90)
    assert json.loads((cluster.folder / "during.json").read_text())["gpus"][1]["lock_mhz"] == 1410
    assert cluster.locks() == {}


@pytest.mark.parametrize("failing", ["grep -q", "! grep -q"], ids=["the watcher", "the other"])
def test_a_task_that_fails_ends_at_once_so_that_srun_can_end_the_rest(cluster, failing):
    script = f"""if {failing} '"sample"' $SLURM_PROCID.jsonl; then exit 3; fi; exec sleep 600"""
    (cluster.folder / "script").write_text(script)
    done = allocate(cluster, nodes=1).call(*each_task(f"exec {RUN} -lgc 1410 -- sh script", "-K"))
    assert done.code != 0 and cluster.locks() == {}


def test_no_task_starts_on_a_busy_node(cluster):
    cluster.nodes["n1"].inject("tenant", "gpu=1")
    done = allocate(cluster, nodes=1).call(*each_task(f"exec {RUN} --wait-timeout 1s -- touch started"))
    assert done.code == 75 and not (cluster.folder / "started").exists()


def test_one_task_alone_may_run_gputare(cluster):
    done = allocate(cluster, nodes=1).call(*each_task(f"[ $SLURM_PROCID = 1 ] || exec {RUN} -- {OWN_GPU}"))
    assert (done.code, verdicts(cluster, 1)) == (0, ["clean"])


def test_tasks_that_take_any_gpu_take_turns(cluster):
    done = allocate(cluster, nodes=1, gpus=1).call(
        *each_task(f"exec {RUN} --any 1 -- gputare-sim work --seconds 0.2")
    )
    assert done.code == 0 and sampled(cluster, 0) == sampled(cluster, 1) != set()


def test_a_lock_made_in_one_step_is_the_jobs_and_a_later_step_adopts_it(cluster):
    job = allocate(cluster)
    done = job.srun("--ntasks=2", "--ntasks-per-node=1", "gputare", "lock", "--force", "-lgc", "1200")
    assert (done.code, done.out.count(f"job {job.id} ends")) == (0, 2)
    assert job.call(*each_task(f"exec {RUN} -- {OWN_GPU}")).code == 0
    assert [gpu["lock_mhz"] for gpu in merged(cluster, 4).json["gpus"]] == [1200] * 4
    assert list(cluster.locks().values()) == [1200] * 4

    outsider = cluster.nodes["n1"].spawn("gputare", "run", "--fail-on", "never", "--", "true")
    read_until(outsider.stderr, f"job {job.id} ends")
    job.end()
    assert outsider.wait(PATIENCE) == 0
    assert {node for node, _ in cluster.locks()} == {"n2"}


def test_a_job_without_gpus_neither_locks_nor_restores_a_neighbours(cluster):
    neighbour = allocate(cluster, nodes=1)
    assert neighbour.gputare("lock", "--slurm", "--force", "-lgc", "1200").code == 0
    job = cluster.allocate("--nodelist=n1", nodes=1, gpus=0)
    done = job.gputare("lock", "--slurm", "--force", "-lgc", "600")
    assert done.code == 125 and "no GPU" in done.err
    assert "left alone" in job.srun("gputare", "restore").err
    assert list(cluster.locks().values()) == [1200, 1200]


def test_a_summary_that_all_tasks_share_holds_the_merged_result(cluster):
    intrude = '[ "$SLURM_PROCID" != 3 ] || gputare-sim inject tenant gpu=1'
    words = ["--config", "config.toml", "--summary", "all.json", "--", "sh", "-c", intrude]
    allocate(cluster).srun("--ntasks-per-node=2", "gputare", "run", *words)
    summary = json.loads((cluster.folder / "all.json").read_text())
    assert (summary["verdict"], len(summary["merged_records"])) == ("contaminated", 4)


def test_likely_mistakes_in_a_job_are_pointed_out(cluster):
    assert "only this one of the job's 2 nodes" in cluster.sbatch("gputare run -- srun true").finish().err
    job = allocate(cluster)
    done = job.srun("gputare", "run", "--slurm", "--", "touch", "started")
    assert done.code == 125 and not (cluster.folder / "started").exists()


def test_once_the_epilog_has_run_a_lock_no_longer_warns_of_a_killed_job(cluster):
    cluster.set_hooks(epilog="gputare slurm epilog")
    said = [cluster.sbatch("gputare run -lgc 1410 -- true", "-wn1", nodes=1).finish().err for _ in range(2)]
    assert ["whole job" in each for each in said] == [True, False]
