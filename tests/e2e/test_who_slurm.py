"""Whose process it is, in the jobs of a real Slurm."""

import json
import os

import pytest
from harness import eventually, read_events, read_until
from trial import PATIENT, judged, start

HOLD = "gputare-sim work --hold"
# A batch script has no pipe for input, so this stays until it is killed.
STAY = "gputare-sim work --seconds 600"


def holders(node, count, *flags):
    def all_there():
        gpus = node.gputare("who", "--json", "--lookup-timeout", "30", *flags).json["gpus"]
        found = [each | {"gpu": gpu["uuid"]} for gpu in gpus for each in gpu["processes"]]
        return len(found) == count and found

    return eventually(all_there, f"{count} holders")


def hold(place, *words, command=HOLD):
    step = place.spawn("srun", *words, *command.split())
    read_until(step.stdout, "work: holding")
    return step


def test_S2_two_jobs_that_each_see_one_gpu_are_on_two_and_a_forged_id_changes_nothing(slurm):
    cluster = slurm(nodes=1)
    first, second = (cluster.allocate("--job-name", name, gpus=1) for name in ("one", "two"))
    node = cluster.nodes["n1"]
    uuids = [gpu["uuid"] for gpu in node.state()["gpus"]]
    # Each sees its GPU as device 0.
    hold(first, "env", f"CUDA_VISIBLE_DEVICES={uuids[0]}")
    hold(
        second, "env", f"CUDA_VISIBLE_DEVICES={uuids[1]}", f"SLURM_JOB_ID={first.id}", "SLURM_JOB_NAME=forged"
    )
    outsider = node.spawn(*HOLD.split(), env={"SLURM_JOB_ID": first.id})
    read_until(outsider.stdout, "work: holding")

    found = {
        each["slurm"] and (each["slurm"]["job_id"], each["slurm"]["job_name"]): each
        for each in holders(node, 3)
    }
    assert found[None]["pid"] == outsider.pid
    assert [found[job]["gpu"] for job in ((first.id, "one"), (second.id, "two"))] == uuids
    assert f"job {second.id}," in node.gputare("wait", "--timeout", "0", "--gpus", uuids[1]).err


@pytest.mark.parametrize("wrap", ["", "env -u SLURM_JOB_ID"], ids=["environment", "squeue"])
def test_an_arrays_tasks_keep_their_numbers_and_a_hostile_name_stays_text(slurm, wrap):
    cluster = slurm(nodes=1)
    name = b"a|b\n9|9|9|N/A|1|evil|x|y|z|w\x1b[2J\xff"
    array = cluster.sbatch(f"exec {wrap} {STAY}", "--array=4-5", "--job-name", os.fsdecode(name), gpus=1)
    jobs = [each["slurm"] for each in holders(cluster.nodes["n1"], 2)]
    assert sorted((job["array_job_id"], job["array_task_id"]) for job in jobs) == [
        (array.id, "4"),
        (array.id, "5"),
    ]
    assert len({job["job_id"] for job in jobs}) == 2
    for job in jobs:
        assert (job["job_name"], job["username"], job["num_nodes"], job["step_id"]) == (
            name.decode(errors="replace"),
            "root",
            1,
            "batch",
        )
        assert job["partition"]
    text = cluster.nodes["n1"].gputare("who").out
    assert "\x1b" not in text and "\n9|" not in text


def test_a_heterogeneous_jobs_components_keep_their_own_ids(slurm):
    cluster = slurm(nodes=2, settings={"SchedulerParameters": "bf_interval=1"})
    hold(cluster, "-wn1", "--gres=gpu:1", *HOLD.split(), ":", "-wn2", "--gres=gpu:1")
    leader, other = (holders(node, 1)[0]["slurm"] for node in cluster.nodes.values())
    assert int(other["job_id"]) == int(leader["job_id"]) + 1
    assert [(job["het_job_id"], job["het_job_offset"]) for job in (leader, other)] == [
        (leader["job_id"], 0),
        (leader["job_id"], 1),
    ]


def test_with_linuxproc_the_slurmstepd_above_gives_the_job(slurm):
    cluster = slurm(nodes=1, settings={"ProctrackType": "proctrack/linuxproc"})
    job = cluster.allocate()
    hold(job)
    assert holders(cluster.nodes["n1"], 1)[0]["slurm"]["job_id"] == job.id


AWAIT_HOLDER = "until gputare who | grep -q work; do sleep 0.1; done"


def test_the_gate_excuses_a_sibling_task_and_not_a_program_of_its_own_task(slurm):
    job = slurm(nodes=1, scenario="1xh100").allocate("--ntasks=2", "--overcommit")
    look = f"{AWAIT_HOLDER}; gputare wait --timeout 0; echo gate $? >&2"
    stay = f"{STAY} & until [ -e looked ]; do sleep 0.1; done"
    siblings = f"if [ $SLURM_PROCID = 0 ]; then {look}; touch looked; else {stay}; fi"
    assert "gate 0" in job.srun("--overcommit", "-n2", "sh", "-c", siblings).err
    assert "gate 75" in job.srun("-n1", "sh", "-c", f"{STAY} & {look}").err


def test_a_step_is_ours_if_it_began_after_the_command(slurm):
    cluster = slurm(nodes=2, scenario="1xh100")
    job = cluster.allocate()
    earlier = job.spawn("srun", "--overlap", "-wn2", "-N1", "sh", "-c", f"echo up; read _; {HOLD}")
    read_until(earlier.stdout, "up")
    running = start(job, "--slurm", cmd=f"env -u GPUTARE_RUN_ID srun --overlap {HOLD}")
    for node in cluster.nodes:
        running.await_event(
            "processes", lambda event, node=node: event["node"] == node and event["processes"]
        )
    print(file=earlier.stdin, flush=True)
    running.await_event("processes", lambda event: len(event["processes"]) == 2)
    run = judged(job, running)
    (finding,) = run.findings("foreign-process")
    assert (
        finding["node"] == "n2"
        and f"job {job.id}" in finding["message"]
        and "others" not in finding["message"]
    )

    # Had n2 booted an hour before the others, its processes' start times would be an hour greater.
    def shifted(item):
        if isinstance(item, dict):
            return {
                key: value + 360_000 if key == "start_ticks" else shifted(value)
                for key, value in item.items()
            }
        return [shifted(each) for each in item] if isinstance(item, list) else item

    events = [shifted(event) if event.get("node") == "n2" else event for event in read_events(run.record)]
    hello = next(event for event in events if event["event"] == "hello" and event["node"] == "n2")
    hello["clock_offset_seconds"] = hello.get("clock_offset_seconds", 0) - 3600
    (job.folder / "shifted.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    assert job.gputare("report", "--json", "shifted.jsonl").json["findings"] == run.summary["findings"]


def test_in_a_batch_script_later_steps_are_ours_and_later_programs_are_presumed_so(slurm):
    cluster = slurm(nodes=1, scenario="1xh100")
    (cluster.folder / "config.toml").write_text(PATIENT)
    work = "gputare-sim work --seconds 1.5"
    script = f"""mkfifo go over
        (read _ <go; {work}; echo >over) &
        gputare run --config config.toml --summary step.json -- env -u GPUTARE_RUN_ID srun {work}
        gputare run --config config.toml --summary task.json -- sh -c 'echo >go; read _ <over'"""
    done = cluster.sbatch(script).finish()
    for name, rules in (("step", set()), ("task", {"presumed-ours"})):
        summary = json.loads((cluster.folder / f"{name}.json").read_text())
        assert summary["verdict"] == "clean", done.err
        assert {finding["rule"] for finding in summary["findings"]} & {"presumed-ours", "gpu-unused"} == rules
