"""The hooks, called as slurmd calls them. test_hooks_cluster.py has the real Slurm."""

import os
import shutil
import signal
import socket

import pytest
from harness import GPUTARE, ROOT, children, eventually
from holding import journal, kill_all, locks
from hooking import JOB, as_hook, bare, epilog, hook_words, lock_for, locked_run, prolog, result, stray, uuids

both_hooks = pytest.mark.parametrize("hook", [prolog, epilog])


@pytest.fixture
def node(sim):
    return sim("4xh100")


def send(number, pids):
    for pid in pids:
        os.kill(pid, number)


# The prolog


def test_the_prolog_names_memory_and_locks_and_undoes_abandoned_ones(node):
    kill_all(*locked_run(node, job="41"))
    lock_for(node, None, "1")
    lock_for(node, "43", "2")
    node.inject("leftover", "gpu=3", "memory=30GiB")
    done = prolog(node, gpus="0,1,2,3")
    said = {finding["gpus"][0]: finding for finding in done.json["findings"]}
    undone, standing, sharers, memory = (said[uuid] for uuid in uuids(node, 0, 1, 2, 3))
    assert undone["condition"] is None and "undid the lock at 1410 MHz" in undone["message"]
    assert standing["condition"] == "locked" and "until gputare restore" in standing["message"]
    assert sharers["condition"] is None and "job 43 ends" in sharers["message"]
    assert memory["condition"] == "busy" and "30.0 GiB is in use that no visible" in memory["message"]
    assert (done.code, locks(node)) == (0, [None, 1410, 1410, None])


def test_harmless_processes_and_the_mps_server_are_not_blamed(node):
    node.inject("tenant", "gpu=0", "name=nvidia-cuda-mps-server", "busy=0%")
    assert prolog(node).json["result"] == "busy"
    assert prolog(node, CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50).json["result"] == "ok"
    assert prolog(node, "--ignore", "name:nvidia-cuda*").json["result"] == "ok"


@pytest.mark.parametrize("call", ["nvmlInit*", "nvmlDeviceGetUUID", "nvmlDeviceGetComputeRunning*"])
def test_S8_a_hung_driver_is_a_timeout_within_the_prologs_limit(node, call):
    node.inject("hang", f"call={call}")
    done = prolog(node, "--dcgm-exporter-dir", "map", limits=("--driver-start-timeout", "2s"))
    assert result(done) == (0, "timeout") and done.json["duration_seconds"] < 5
    assert (node.folder / "map/0").read_text() == "42\n"


def test_S8_a_read_that_outlives_sigkill_does_not_hold_the_hook(sim):
    node = sim("mi300x")
    node.require_live_files()
    node.inject("hang", "file=mem_info_vram_used", "unkillable=true")
    done = epilog(node, "--drain-on", "timeout", limits=("--epilog-timeout", "2"))
    node.inject("end")
    assert result(done) == (124, "timeout")


def test_S8_the_hook_ends_even_if_its_own_worker_does_not(node):
    node.inject("leftover", "memory=30GiB")
    hook = node.spawn(*hook_words(node, "epilog", limits=("--epilog-timeout", "3")))
    send(signal.SIGSTOP, eventually(lambda: children(hook.pid), "the worker").values())
    _, err = hook.communicate()
    assert hook.returncode == 0 and "timeout: time ran out while " in err


def test_a_neighbours_hung_or_lost_gpu_is_not_the_jobs_fault(node):
    node.inject("lost", "gpu=2")
    assert result(prolog(node, "--drain-on", "error", gpus="2")) == (125, "error")
    node.inject("hang", "gpu=1", "call=nvmlDeviceGetMemoryInfo*")
    assert result(prolog(node, "--driver-timeout", "2", gpus="0,3")) == (0, "ok")


def test_slurm_is_not_asked_about_a_neighbours_lock(node):
    lock_for(node, "43", "1")
    (node.folder / "squeue").write_text("#!/bin/sh\necho >asked\n")
    (node.folder / "squeue").chmod(0o755)
    (node.folder / "env").symlink_to(shutil.which("env"))
    for gpus, asked in (("0", False), ("1", True)):
        prolog(node, gpus=gpus, PATH=node.folder)
        assert (node.folder / "asked").exists() == asked


def test_a_broken_driver_is_an_error(sim):
    node = sim(toml='gpus = "h100"\ninit_error = 18')
    assert result(prolog(node)) == (0, "error")
    assert result(prolog(node, "--drain-on", "error")) == (125, "error")


# The epilog


def test_the_epilog_restores_the_jobs_locks_and_no_others(node):
    kill_all(*locked_run(node))
    lock_for(node, JOB, "1,2")
    lock_for(node, "43", "3")
    done = epilog(node, "--drain-on", "any", gpus="0,1")
    assert result(done) == (0, "ok") and "GPUs 0-2: undid the lock at 1410 MHz" in done.err
    assert locks(node) == [None, None, None, 1410] and len(journal(node)) == 1


def test_a_job_that_was_given_no_gpu_loses_its_lock_too(node):
    lock_for(node, JOB, "2")
    assert result(epilog(node, gpus=None)) == (0, "ok") and not any(locks(node))


def test_a_component_ends_its_leaders_lock_only_on_its_own_gpus(node):
    lock_for(node, "41", "0,1")
    assert result(epilog(node, SLURM_HET_JOB_ID="41")) == (0, "ok")
    assert locks(node)[:2] == [None, 1410]


def test_the_epilog_waits_for_a_run_that_is_still_dying(node):
    pids = locked_run(node)
    send(signal.SIGSTOP, pids)
    lock_for(node, JOB, "1")
    hook = node.spawn(*hook_words(node, "epilog", "--drain-on", "any"))
    eventually(lambda: locks(node)[1] is None, "the epilog's first restore")
    assert locks(node)[0] == 1410 and hook.poll() is None
    kill_all(*pids)
    _, err = hook.communicate()
    assert hook.returncode == 0 and not any(locks(node)), err


def test_a_run_that_has_escaped_keeps_its_lock_until_it_is_killed(node):
    pids = locked_run(node)
    done = epilog(node, limits=("--epilog-timeout", "3"))
    assert result(done) == (0, "restore-failed") and f"its run (pid {pids[0]}) has not ended" in done.err
    assert result(epilog(node, "--kill")) == (0, "ok") and not any(locks(node))


def test_a_refused_restore_keeps_the_journal_and_says_how_to_mend_it(node):
    lock_for(node, JOB, "0")
    node.inject("fail", "call=nvmlDeviceResetGpuLockedClocks")
    done = epilog(node, "--drain-on", "restore-failed")
    assert result(done) == (93, "restore-failed") and "gputare restore" in done.err and journal(node)


def test_the_epilog_waits_until_the_memory_is_back(node):
    node.inject("leftover", "gpu=0", "memory=60GiB")
    hook = node.spawn(*hook_words(node, "epilog", "--drain-on", "busy"))
    eventually(lambda: node.state()["calls"].get("nvmlDeviceGetMemoryInfo_v2", 0) > 30, "a long wait")
    assert hook.poll() is None
    node.inject("end")
    assert hook.wait() == 0


def test_leftovers_are_named_and_only_the_jobs_own_are_killed(node):
    stubborn = stray(node, before=["sh", "-c", 'trap "" TERM; exec "$@"', "-"])
    others, no_jobs, elsewhere = stray(node, job="43"), stray(node, job=None), stray(node, gpu=1)

    named = epilog(node, "--drain-on", "leftovers", limits=("--epilog-timeout", "3"))
    assert (named.code, named.json["conditions"]) == (75, ["leftovers", "busy"])
    assert f"the job has left pid {stubborn.pid} (" in named.err and stubborn.poll() is None

    killed = epilog(node, "--kill", "--drain-on", "leftovers", limits=("--epilog-timeout", "10"))
    assert result(killed) == (0, "busy") and f"ended pid {stubborn.pid} (" in killed.err
    assert stubborn.wait() == -signal.SIGKILL
    assert [process.poll() for process in (others, no_jobs, elsewhere)] == [None] * 3


def test_the_jobs_id_in_another_users_process_proves_nothing(node):
    process = stray(node)
    assert result(epilog(node, "--kill", SLURM_JOB_UID=os.getuid() + 1)) == (0, "busy")
    assert process.poll() is None


# Draining only when asked


@pytest.mark.parametrize(
    ("drain_on", "code"),
    [("busy", 75), ("Error, BUSY", 75), ("any", 75), ("timeout,leftovers", 0), ("none", 0)],
)
def test_only_a_listed_condition_fails(node, drain_on, code):
    node.inject("tenant")
    done = prolog(node, "--drain-on", drain_on)
    assert (done.code, done.json["exit_code"], done.json["drain"]) == (code, code, code != 0)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["prolog", "--frobnicate"], "--frobnicate"),
        (["prolog", "--drain-on", "bussy"], "'bussy' is not a condition"),
        (["prolog", "--gpu-numbers", "minors"], "index, minor, kfd"),
        (["prolog", "--config", "/no/such/file"], "/no/such/file"),
        (["prologue"], "'prologue' is not a hook"),
        ([], "no hook was named"),
    ],
    ids=str,
)
def test_a_mistake_fails_in_a_shell_and_drains_no_node(node, words, cause):
    typed = node.call(
        *bare(node, SLURM_JOB_ID=JOB, SLURM_SCRIPT_CONTEXT="prolog_task"), GPUTARE, "slurm", *words
    )
    called = node.call(*as_hook(node, "prolog", gpus=None), GPUTARE, "slurm", *words)
    assert (typed.code, called.code) == (125, 0) and cause in typed.err and cause in called.err


def test_outside_a_job_it_says_how_to_try_it(host):
    done = host.gputare("slurm", "prolog")
    assert done.code == 125 and "SLURM_JOB_ID=1 SLURM_JOB_GPUS=0 gputare slurm prolog" in done.err


def test_under_a_bad_config_the_epilog_restores_but_neither_kills_nor_blames(node):
    (node.folder / "c.toml").write_text(
        'kill = true\ndrain-on = ["leftovers"]\nignroe = ["name:gputare-sim"]'
    )
    lock_for(node, JOB, "0")
    process = stray(node)
    done = epilog(node, "--config", "c.toml", limits=("--epilog-timeout", "3"))
    assert result(done) == (0, "error") and "line 3: ignroe" in done.err
    assert process.poll() is None and not any(locks(node))
    assert epilog(node, "--config", "c.toml", "--drain-on", "error", gpus=None).code == 125


def test_an_epilog_that_is_called_as_the_prolog_does_nothing(node):
    lock_for(node, JOB, "0")
    done = epilog(node, SLURM_SCRIPT_CONTEXT="prolog_slurmd")
    assert result(done) == (0, "error") and locks(node)[0] == 1410


def test_a_hook_needs_no_path_and_no_reader(node):
    hook = node.spawn(*hook_words(node, "prolog", "--drain-on", "any", PATH=None))
    hook.stdout.close()
    hook.stderr.close()
    assert hook.wait() == 0 and node.state()["calls"]


def test_a_wrapper_whose_gputare_cannot_start_drains_no_node(host):
    (host.folder / "gputare").write_text("#!/bin/sh\necho no such library >&2; exit 127\n")
    (host.folder / "gputare").chmod(0o755)
    for name in ("prolog", "epilog"):
        done = host.call(ROOT / f"packaging/slurm/gputare-{name}", env={"PATH": str(host.folder)})
        assert (done.code, done.err) == (0, "no such library\n")


# Logs


def test_the_log_file_gets_each_line_with_its_time(node):
    for hook in (prolog, epilog):
        hook(node, "--log-file", "hooks.log")
    lines = (node.folder / "hooks.log").read_text().splitlines()
    assert [line.split(" ", 1)[1].split(" after ")[0] for line in lines] == [
        "prolog of job 42: ok",
        "epilog of job 42: ok",
    ]
    unwritten = prolog(node, "--log-file", "no/such/folder", "--drain-on", "any")
    assert unwritten.code == 0 and "cannot write to no/such/folder" in unwritten.err


def test_syslog_gets_a_finding_as_a_warning(node):
    (node.folder / "dev").mkdir()
    (node.folder / "dev/null").touch()
    script = 'mount --bind /dev/null dev/null && mount --rbind dev /dev && exec "$@"'
    own_dev = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, "-"]
    if node.call(*own_dev, "true").code != 0:
        pytest.skip("this user cannot make a mount namespace")
    folder = os.open(node.folder / "dev", os.O_PATH)  # A socket's name must be short.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as log:
        log.bind(f"/proc/self/fd/{folder}/log")
        os.close(folder)
        assert node.call(*own_dev, *hook_words(node, "prolog", "--syslog", gpus="%s9")).code == 0
        line = log.recv(4096, socket.MSG_DONTWAIT).decode()
    assert line.startswith("<28>") and "gputare: prolog of job 42: error: '%s9' in SLURM_JOB_GPUS" in line
