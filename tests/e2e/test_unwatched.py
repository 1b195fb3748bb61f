"""The command on another GPU than the watched one."""

import json

import pytest
from harness import in_container, read_until
from trial import GPU_OF, PATIENT, Trial, both_vendors, gist, has_list, judged, patient, start

# With two AMD GPUs, HIP's device 0 is GPU 1.
TO_GPU_0 = {"nvidia": "CUDA_VISIBLE_DEVICES=0", "amd": "HIP_VISIBLE_DEVICES=1"}
WORK = "gputare-sim work --seconds 1"


def two_gpus(sim, vendor="nvidia"):
    return patient(sim("2x" + GPU_OF[vendor]))


@both_vendors
@pytest.mark.parametrize("contained", [False, True], ids=["host", "container"])
def test_a_command_that_chooses_another_gpu_is_inconclusive(sim, vendor, contained):
    node = two_gpus(sim, vendor)
    command = ["env", TO_GPU_0[vendor], "gputare-sim", "work", "--hold"]
    running = start(node, "-g", 1, cmd=command, under=in_container() if contained else ())
    running.await_event("unwatched")
    run = judged(node, running)
    [finding] = run.findings("unwatched-gpu")
    assert (run.code, finding["gpu"]) == (91, node.state()["gpus"][0]["uuid"])
    assert "unwatched-gpu: GPU 0: pid" in run.err


@both_vendors
def test_a_neighbour_is_harmless_and_its_arguments_stay_out_of_the_record(sim, vendor):
    node = two_gpus(sim, vendor)
    trial = Trial(node, "-g", 1)
    neighbour = node.spawn("env", TO_GPU_0[vendor], "gputare-sim", "work", "--hold", "--memory", "777MiB")
    read_until(neighbour.stdout, "holding")
    trial.running.await_event("unwatched")
    run = trial.finish()
    assert gist(run) == ("clean", set()) and "777MiB" not in run.record.read_text()


def test_a_script_that_does_not_load_the_chosen_gpu_is_told_to(sim):
    node = two_gpus(sim)
    node.inject("tenant", "gpu=0", "busy=0%")
    done = node.call("bash", "-c", f"gputare start --any 1 || exit; {WORK}; gputare stop")
    assert done.code == 91 and "--env-file" in done.err, done.err
    script = f"gputare start --any 1 --env-file env || exit; . ./env; {WORK}; gputare stop"
    assert node.call("bash", "-c", script).code == 0


@pytest.mark.parametrize(
    "words",
    [
        ["compare", "--runs", 2, "--warmup", 0, WORK],
        ["sweep", "--clocks", "1410", "--runs", 2, "--warmup", 0, "--", "sh", "-c"],
    ],
)
def test_an_experiment_uses_no_run_that_was_on_another_gpu(sim, words):
    node = two_gpus(sim)
    done = node.gputare(words[0], "-g", 1, "--record", "x", *words[1:], f"{TO_GPU_0['nvidia']} {WORK}")
    assert done.code == 91 and "unwatched-gpu" in done.out + done.err, done.out


def test_a_hung_gpu_that_is_not_watched_neither_spoils_nor_holds_up_the_run(sim):
    node = two_gpus(sim)
    trial = Trial(node, "-g", 0).inject("hang", "gpu=1", "call=nvmlDeviceGet*")
    run = trial.samples(6, has_list).finish()
    assert gist(run) == ("clean", set()) and not [e for e in run.events if e["event"] == "trouble"]


def test_idle_gpus_that_are_not_watched_are_never_listed(sim):
    node = sim("8xh100")
    trial = Trial(node, "-g", 0)

    def lists():
        calls = node.state()["calls"]
        return sum(count for name, count in calls.items() if name.startswith("nvmlDeviceGetComputeRunning"))

    before = lists()
    run = trial.samples(3, has_list).finish()
    assert lists() - before <= sum(has_list(event) for event in run.events if event["event"] == "sample")


def test_srun_inside_a_run_shows_its_tasks_other_gpus(slurm):
    cluster = slurm(nodes=1, scenario="2xh100")
    (cluster.folder / "config.toml").write_text(PATIENT)
    done = cluster.sbatch(
        f"gputare run --config config.toml --gpus 1 --summary out.json -- srun {WORK}"
    ).finish()
    findings = json.loads((cluster.folder / "out.json").read_text())["findings"]
    assert findings[0]["rule"] == "unwatched-gpu" and "--slurm" in done.err, done.err


def test_a_job_is_refused_gpus_that_srun_would_not_keep_to(slurm):
    job = slurm(nodes=2, scenario="2xh100").allocate()
    done = job.run("--slurm", "--gpus", "1", cmd="echo started")
    assert (done.code, done.out) == (125, "") and "n[1-2]: --gpus leaves out the job's GPU 0" in done.err
    assert job.run("--slurm", "--gpus", "0,1", cmd="echo started").out == "started\n"
    assert job.gputare("wait", "--slurm", "--gpus", "1").code == 0


def test_a_sibling_tasks_gpu_is_its_own_affair(slurm):
    cluster = slurm(nodes=1, scenario="2xh100")
    (cluster.folder / "config.toml").write_text(PATIENT)
    task = (
        f"exec gputare run --config config.toml --record $SLURM_PROCID.jsonl --gpus $SLURM_LOCALID -- {WORK}"
    )
    done = cluster.allocate("--ntasks-per-node=2").call("srun", "--ntasks-per-node=2", "sh", "-c", task)
    assert done.code == 0 and '"unwatched"' in (cluster.folder / "0.jsonl").read_text(), done.err
