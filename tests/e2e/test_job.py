"""--slurm on a real Slurm, while nothing dies."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from harness import ROOT, read_until
from jobs import LOCK, NOBODY, NODES, start_locked, train


def was_ever_locked(node):
    return bool(node.state()["changes"])


def test_a_clean_job_has_one_record_and_one_verdict(slurm):
    cluster = slurm(nodes=4)
    job = cluster.allocate()
    clocks = "srun sh -c 'gputare-sim state | grep -cw lock_mhz...1410'"
    done = job.run("--slurm", *LOCK, cmd=f"{clocks} && {' '.join(train(1))}")
    assert (done.code, done.verdict) == (0, "clean"), done.err
    assert done.out.split()[:4] == ["2"] * 4
    assert done.summary["nodes"] == NODES and done.err.count("warning") == done.err.count("n[1-4]: warning")
    assert [(gpu["node"], gpu["clock_median_mhz"]) for gpu in done.summary["gpus"]] == [
        (node, 1410) for node in NODES for _ in range(2)
    ]
    assert not cluster.locks() and "gputare" not in job.steps()
    assert job.gputare("report", done.record, "--json").json["gpus"] == done.summary["gpus"]


def test_one_busy_node_starts_nothing_and_locks_nothing(slurm):
    cluster = slurm(nodes=4)
    pid = cluster.nodes["n3"].inject("tenant", "gpu=1", "name=squatter").strip()
    job = cluster.allocate()
    done = job.run("--slurm", *LOCK, "--wait-timeout", "0", cmd="echo started")
    assert (done.code, done.out) == (75, "")
    assert re.search(rf"n3\b.*GPU 1.*{pid}", done.err, re.DOTALL) and "n2" not in done.err
    assert not any(map(was_ever_locked, cluster.nodes.values()))

    waited = job.gputare("wait", "--slurm", "--timeout", "0", "--json")
    assert waited.code == 75 and {blocker["node"] for blocker in waited.json["blockers"]} == {"n3"}
    assert re.search(r"n3: GPU 1.*squatter", waited.err)


def test_a_node_that_was_ready_early_is_checked_again(slurm):
    cluster = slurm()
    cluster.nodes["n2"].inject("tenant", "gpu=0", "name=first")
    running = cluster.allocate().start("--slurm", cmd="echo started")
    read_until(running.process.stderr, "n2: GPU 0")
    cluster.nodes["n1"].inject("tenant", "gpu=1", "name=second")
    cluster.nodes["n2"].inject("end", "at=1500ms")
    read_until(running.process.stderr, "n1: GPU 1")
    assert not running.events("command-started")
    cluster.nodes["n1"].inject("end")
    done = running.finish()
    assert (done.code, done.out) == (0, "started\n")


def test_one_sagging_gpu_is_named_with_its_node(slurm):
    sags = 'gpus = "2xh100"\n[[event]]\nkind = "slow-clock"\ngpu = 1\nclock = 1110\nafter_work = "1ms"\n'
    cluster = slurm(scenario=["2xh100", "2xh100", sags, "2xh100"])
    done = cluster.allocate().run("--slurm", *LOCK, cmd=train(2.5))
    assert (done.code, done.verdict) == (90, "contaminated"), done.err
    uuid = cluster.nodes["n3"].state()["gpus"][1]["uuid"]
    assert [(each["node"], each["gpu"]) for each in done.findings("clock-off-lock")] == [("n3", uuid)]
    assert re.search(r"n3\b.*GPU 1", done.err)


def test_one_node_that_refuses_leaves_every_node_as_it_was(slurm):
    cluster = slurm(scenario=["2xh100", "2xa100", "2xh100"])
    job = cluster.allocate()
    done = job.run("--slurm", "--lock-clocks", "1800", cmd="echo started")
    assert (done.code, done.out) == (125, "")
    assert done.summary["error"]["message"].startswith("n2: ") and not cluster.locks()

    locked = job.gputare("lock", "--slurm", "--force", "--lock-clocks", "1800")
    assert (locked.code, locked.out) == (125, "") and "gputare: n2: " in locked.err
    assert was_ever_locked(cluster.nodes["n3"]) and not cluster.locks()


def test_with_an_optional_lock_only_the_node_that_refuses_runs_unlocked(slurm):
    cluster = slurm(scenario=["2xh100", 'gpus = "2xh100"\nprivileged = false'])
    running = start_locked(cluster.allocate(), "--slurm", "--lock-optional")
    assert set(cluster.locks()) == {("n1", 0), ("n1", 1)}
    done = running.finish()
    assert done.code == 0 and "gputare: n2: warning: running unlocked" in done.err


def test_a_retry_covers_every_node_again_of_either_vendor(slurm):
    once = 'gpus = "2xmi300x"\n[[event]]\nkind = "tenant"\ngpu = 0\nafter_work = "1ms"\nfor = "1500ms"\n'
    job = slurm(scenario=["2xh100", once]).allocate()
    done = job.run("--slurm", "--retries", "1", cmd=train(1.2))
    assert (done.code, len(done.summary["earlier_records"]), len(done.summary["gpus"])) == (0, 1, 4), done.err


def test_leftovers_are_ended_on_the_node_that_has_them(slurm):
    cluster = slurm()
    leave = "srun -N1 -wn2 gputare-sim work --seconds 1000 >/dev/null 2>&1 &"
    running = cluster.allocate().start("--slurm", "--kill-leftovers", cmd=f"{leave} cat")
    running.await_event("processes", lambda event: event["processes"])
    done = running.finish()
    assert re.search("gputare: n2: warning: .*; it has now been ended", done.err)
    assert not any(client["alive"] for client in cluster.nodes["n2"].state()["gpus"][0]["clients"])


def test_status_who_lock_and_restore_speak_of_every_node(slurm):
    cluster = slurm(scenario=["2xh100", "2xh100", "2xt4"], epilog="gputare slurm epilog")
    pid = int(cluster.nodes["n2"].inject("tenant", "gpu=1", "name=squatter"))
    job = cluster.allocate("--job-name=x\n     Nodes=n9 \x1b[31m")

    gpus = job.gputare("status", "--slurm", "--json").json["gpus"]
    assert [(gpu["node"], "T4" in gpu["name"]) for gpu in gpus[::2]] == [
        ("n1", False),
        ("n2", False),
        ("n3", True),
    ]
    held = job.gputare("who", "--slurm", "--json").json["gpus"]
    assert [(gpu["node"], each["pid"]) for gpu in held for each in gpu["processes"]] == [("n2", pid)]
    assert re.search(r"^n2:\n(  .*\n)*  .*squatter", job.gputare("who", "--slurm").out, re.MULTILINE)

    locked = cluster.gputare("lock", "--slurm-job", job.id, "-lgc", "1204", "--gpus", "0", "--json")
    assert "gputare: n[1-3]: GPU 0: 1200 MHz is the supported clock" in locked.err
    assert [(lock["node"], lock["job_id"]) for lock in locked.json["locks"]] == [
        (n, job.id) for n in NODES[:3]
    ]
    assert cluster.locks() == {(node, 0): 1200 for node in NODES[:3]}
    restored = job.gputare("restore", "--slurm", "--json")
    assert [len(node["restored"]) for node in restored.json["nodes"]] == [1, 1, 1]
    assert restored.code == 0 and not cluster.locks()


@pytest.mark.parametrize(
    ("request_", "gpus"),
    [
        (["--ntasks-per-node=3", "--gpus-per-task=1"], {"n1": 3, "n2": 3}),
        (["--gpus=5"], {"n1": 4, "n2": 1}),
        (["--gres=gpu:2", ":", "--nodes=1", "--gres=gpu:1"], {"n1": 2, "n2": 2, "n3": 1}),
        (["--gres=gpu:1", ":", "--nodes=1"], {"n1": 1, "n2": 1}),
    ],
    ids=["per-task", "uneven", "heterogeneous", "with-a-cpu-node"],
)
def test_a_run_has_the_jobs_gpus_however_they_were_asked_for(slurm, request_, gpus):
    job = slurm(nodes=3, scenario="4xh100").allocate(*request_, nodes=2, gpus=0)
    done = job.run("--slurm", cmd=["srun", "true"])
    assert done.code == 0, done.err
    assert {each["node"]: len(each["gpus"]) for each in done.events if each["event"] == "selection"} == gpus


def test_the_commands_own_step_is_as_it_would_be_unwrapped(slurm):
    cluster = slurm()
    job = cluster.allocate("--ntasks-per-node=8", "--mem=8000")
    env = {
        "SRUN_CPUS_PER_TASK": "1",
        "SLURM_LABELIO": "1",
        "SLURM_EXPORT_ENV": "NONE",
        "SQUEUE_USERS": "nobody",
    }
    show = ["srun", "--immediate=20", "printenv", "SLURM_STEP_NUM_TASKS", "CUDA_VISIBLE_DEVICES"]
    done = job.run("--slurm", cmd=show, env=env)
    assert done.code == 0, done.err
    assert sorted(done.out.splitlines()) == sorted(job.call(*show, env=env).out.splitlines())
    assert done.out.count(": 16") == 16

    # Without the run's id, a task is still known by its job and step.
    done = cluster.run("--slurm-job", job.id, cmd=["srun", "--export=NONE", *train()[1:]])
    assert (done.code, done.verdict) == (0, "clean"), done.err
    assert len(done.summary["gpus"]) == 4


def test_a_config_file_that_the_nodes_cannot_read_applies_there(slurm):
    cluster = slurm()
    cluster.nodes["n2"].inject("tenant", "gpu=0", "name=server", "busy=0%")
    config = "echo 'slurm = true'; echo 'ignore = [\"name:server\"]'; echo 'wait-timeout = 0'"
    done = cluster.allocate().call("bash", "-c", f"gputare wait --config <({config})")
    assert done.code == 0 and done.out.startswith("n[1-2] ready"), done.err


def test_nodes_that_lack_the_program_are_sent_a_copy(slurm):
    cluster = slurm()
    job = cluster.allocate()
    (private := cluster.folder / "private").mkdir()
    script = f'mount -t tmpfs none {private}; cp "$1" {private}; shift; exec {private}/gputare "$@"'
    running = start_locked(job, under=["unshare", "--mount", "sh", "-ec", script, "-"])
    programs = {os.path.realpath(f"/proc/{pid}/exe") for pid in cluster.processes("n2")}
    copies = [program for program in programs if re.fullmatch(r"/tmp/gputare-\w+ \(deleted\)", program)]
    assert len(copies) == 1 and len(cluster.locks()) == 4
    assert running.finish().code == 0 and not cluster.locks()


def test_a_nodes_own_clock_does_not_show_in_the_record(slurm):
    job = slurm().allocate()
    ahead = ["unshare", "--time", "--boottime", "5000"]
    if job.call(*ahead, "true").code != 0:
        pytest.skip("this kernel has no time namespaces")
    done = job.run("--slurm", *LOCK, cmd=train(), under=ahead)
    assert (done.code, done.verdict) == (0, "clean"), done.err
    times = [event["time_us"] for event in done.events]
    assert times[0] == min(times) and times[-1] == max(times)
    offsets = [event["clock_offset_seconds"] for event in done.events if event["event"] == "hello"]
    assert offsets == pytest.approx([5000] * 2, abs=1)


def test_a_jobs_warning_signals_do_not_end_the_watch(slurm):
    cluster = slurm()
    job = cluster.allocate()
    running = start_locked(job)
    for name in ("USR1", "INT", "HUP"):
        assert job.call("scancel", f"--signal={name}", job.steps()["gputare"]).code == 0
    done = running.finish()
    assert (done.code, done.verdict) == (0, "clean"), done.err


def test_a_signal_at_the_gate_ends_the_wait_on_every_node(slurm):
    cluster = slurm()
    cluster.nodes["n2"].inject("tenant", "gpu=0")
    job = cluster.allocate()
    running = job.start("--slurm", *LOCK, cmd="echo started")
    read_until(running.process.stderr, "n2: GPU 0")
    running.process.send_signal(signal.SIGINT)
    done = running.finish()
    assert (done.code, done.out) == (-signal.SIGINT, "")
    assert "gputare" not in job.steps() and not was_ever_locked(cluster.nodes["n1"])


def test_a_job_that_cannot_be_entered_gets_a_clear_error(slurm):
    cluster = slurm()
    job = cluster.allocate()
    pending = cluster.sbatch("true")
    (bare := cluster.folder / "bare").mkdir()
    cases = [
        (cluster, ["--slurm"], {}, "SLURM_JOB_ID is not set"),
        (cluster, ["--slurm-job", "999"], {}, "Slurm knows no job 999"),
        (cluster, ["--slurm-job", "7; true"], {}, "is not a job's id"),
        (cluster, ["--slurm-job", pending.id], {}, "is pending, not running"),
        (job, ["--slurm"], {"PATH": str(bare)}, "srun, which is not on PATH"),
        (job, ["--slurm"], {"SLURM_PROCID": "1"}, "in several tasks"),
        (job, ["--slurm", "--any", "1"], {}, "--any cannot be used with --slurm"),
        (job, ["--slurm", "--gpus", "5"], {}, "n[1-2]: "),
    ]
    for host, flags, env, words in cases:
        done = host.run(*flags, cmd=["/bin/echo", "started"], env=env)
        assert (done.code, done.out) == (125, "") and words in done.summary["error"]["message"], done.err
    for command in ("wait", "status", "who", "restore", "lock"):
        done = cluster.gputare(command, "--slurm-job", "999", "--json")
        assert (done.code, done.json["error"]["message"]) == (125, "Slurm knows no job 999")

    theirs = job.gputare("wait", "--slurm", under=NOBODY)
    assert theirs.code == 125 and "n[1-2]: Slurm did not start gputare there (srun: " in theirs.err


def recipes(heading):
    section = (ROOT / "docs/guides/slurm.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


@pytest.mark.parametrize(
    ("heading", "number", "clock", "runs"),
    [
        ("A whole job", 0, 1410, 1),
        ("From outside the job", 0, 1410, 1),
        ("One lock for several steps", 0, 1200, 2),
        ("One lock for several steps", 1, 1200, 1),
        ("A gputare in every task", 0, 1410, 1),
    ],
)
def test_the_manuals_recipes_work(slurm, heading, number, clock, runs):
    cluster = slurm(nodes=4, scenario="8xh100", epilog="gputare slurm epilog" if "lock" in heading else "")
    program = cluster.folder / "train"
    program.write_text('#!/bin/sh\nexec gputare-sim work --seconds 0.7 --gpus "$SLURM_LOCALID"\n')
    program.chmod(0o755)
    recipe = recipes(heading)[number]
    if recipe.startswith("#!"):
        # Two cores cannot start 32 runs at once.
        fewer = ["--ntasks-per-node=2"] if heading == "A gputare in every task" else []
        done = cluster.sbatch(recipe, *fewer).finish()
    else:
        done = cluster.call("sh", "-ec", recipe, env={"job": cluster.allocate().id})
    assert done.code == 0, done.err
    if heading == "A gputare in every task":
        summary = json.loads((cluster.folder / "verdict.json").read_text())
        assert (summary["verdict"], len(summary["merged_records"]), cluster.locks()) == ("clean", 8, {})
        assert [gpu["clock_median_mhz"] for gpu in summary["gpus"]] == [clock] * 8
        return
    records = list(Path(cluster.folder, "gputare-runs").glob("*.jsonl"))
    assert len(records) == runs and not cluster.locks()
    for record in records:
        summary = cluster.gputare("report", record, "--json").json
        assert (summary["verdict"], summary["nodes"]) == ("clean", NODES)
        assert {gpu["clock_median_mhz"] for gpu in summary["gpus"]} == {clock}
        assert record.read_text().count('"event":"locked"') == 4
