"""Settings on a shared node: they are really made, harm nobody else, and leave the site's own in place."""

import json
import os
import shutil
from pathlib import Path

import pytest
from daemons import ROOT_ONLY, Daemon
from harness import GPUTARE, PATIENCE, SIM, children, eventually, read_until
from holding import entries, journal, kill_all, locks
from settings_steps import baseline
from test_routes import allow_smi, power
from users import GROUP

FREE = [None, None]
ERASED = "may have been erased"


@pytest.fixture
def node(shared_sim):
    return shared_sim(ROOT_ONLY)


def test_the_entry_stays_until_a_killed_keepers_nvidia_smi_has_landed(node):
    folder = node.folder / "slow"
    folder.mkdir()
    os.mkfifo(folder / "gate")
    real = shutil.which("nvidia-smi", path=node.env["PATH"])
    held_up = f'case "$*" in *-lgc*) touch {folder}/begun; cat {folder}/gate;; esac'
    (folder / "nvidia-smi").write_text(f'#!/bin/sh\n{held_up}\nexec {real} "$@"\n')
    (folder / "nvidia-smi").chmod(0o755)
    node.sudoers(f"%{GROUP} ALL=(root) NOPASSWD: {folder}/nvidia-smi")
    node.user1.env["PATH"] = f"{folder}:{node.env['PATH']}"
    lead = node.user1.spawn(GPUTARE, "run", "-g", "0", "-lgc", "1410", "--", "true").pid
    eventually((folder / "begun").exists, "nvidia-smi's start")
    agent = children(lead)["gputare-agent"]
    kill_all(lead, agent, children(agent)["gputare-keeper"])
    try:
        early = node.gputare("restore", "--driver-timeout", "1s")
        assert (early.code, len(journal(node))) == (93, 1) and "could still land" in early.err
        late = node.user1.spawn(GPUTARE, "restore")
    finally:
        (folder / "gate").write_text("")
    assert (late.wait(PATIENCE), journal(node)) == (0, [])
    assert [change["value"] for change in node.state()["changes"]] == [1410, None]


@pytest.mark.parametrize("route", ["daemon", "sudo"])
def test_asking_for_a_setting_makes_it_again_after_a_reset(node, route):
    Daemon(node) if route == "daemon" else allow_smi(node)
    node.inject("set", "power_limit=650")
    flags = ["-g", "0", "-lgc", "1410", "--power-limit", "400"]
    assert node.user1.gputare("lock", *flags).code == 0
    before = entries(node)
    for words in (["lock", *flags], ["run", "-g", "0", "-lgc", "1410", "--", "true"]):
        node.inject("set", "gpu=0", "lock=off", "power_limit=700")
        done = node.user1.gputare(*words)
        assert (done.code, locks(node), power(node), entries(node)) == (0, [1410, None], [400, 650], before)
    assert (node.user1.gputare("restore").code, locks(node), power(node)) == (0, FREE, [650, 650])


@pytest.mark.parametrize("model", ["mi300x", "h100"])
def test_a_second_lock_sets_a_gpu_that_was_reset(sim, model):
    node = sim(model)
    node.require_live_files()
    assert node.gputare("lock", "-lgc", "1410").code == 0
    node.inject("reset")
    node.inject("end")
    assert (locks(node), node.gputare("lock", "-lgc", "1410").code, locks(node)) == ([None], 0, [1410])
    assert (node.gputare("lock", "-lgc", "1410").code, node.gputare("restore").code) == (0, 0)
    assert locks(node) == [None]


def test_a_user_with_no_route_still_runs_under_their_lock_but_cannot_lock_again(node):
    allow_smi(node)
    assert node.user1.gputare("lock", "-lgc", "1410").code == 0
    node.sudoers("")
    done = node.user1.run("-lgc", "1410", cmd=["true"])
    assert done.code == 0 and "only judged against it" in done.err
    assert node.user1.gputare("lock", "-lgc", "1410").code == 125


def test_the_daemon_sets_nothing_on_the_word_of_a_users_own_entry(node):
    allow_smi(node)
    assert node.user1.gputare("lock", "-lgc", "1410").code == 0
    node.sudoers("")
    Daemon(node)
    node.inject("set", "lock=off")
    assert (node.user1.gputare("lock", "-lgc", "1410").code, locks(node)) == (125, FREE)


@pytest.mark.parametrize("cause", ["gputare daemon was stopped", "root ran gputare restore"])
def test_a_user_whose_lock_was_ended_is_told_at_their_next_run(node, cause):
    daemon = Daemon(node)
    assert node.user1.gputare("lock", "-lgc", "1410").code == 0
    daemon.stop() if "daemon" in cause else node.gputare("restore")
    assert cause not in node.user2.run(cmd=["true"]).err
    done = node.user1.run(cmd=["true"])
    assert f"GPUs 0-1: your lock at 1410 MHz has ended, since {cause}" in done.err
    assert cause in done.findings("lock-unverified")[0]["message"]
    assert cause not in node.user1.run(cmd=["true"]).err


@pytest.mark.parametrize("words", [["lock"], ["run", "--no-wait", "--fail-on", "never"]], ids=lambda w: w[0])
def test_a_gpu_on_which_another_user_works_is_set_only_by_force(node, words):
    allow_smi(node)
    read_until(node.user2.spawn(SIM, "work", "--hold").stdout, "holding")
    command = ["--", "true"] if "run" in words else []
    for host in (node.user1, node):
        done = host.gputare(*words, "-lgc", "1410", *command)
        assert done.code == 125 and "another user works on it" in done.err and "user user2" in done.err
    assert node.state()["changes"] == []
    assert node.user1.gputare(*words, "-lgc", "1410", "--force", *command).code == 0
    assert node.state()["changes"][0]["value"] == 1410


def test_lock_refuses_a_hidden_worker_and_not_the_users_own(sim):
    node = sim("2xh100")
    node.inject("tenant", "gpu=0", "hidden=true")
    node.inject("tenant", "gpu=1")
    eventually(lambda: node.gputare("status", "--json").json["gpus"][0]["busy_ratio"] > 0.5, "its load")
    assert "hidden from us" in node.gputare("lock", "-g", "0", "-lgc", "1410").err
    assert (node.gputare("lock", "-g", "1", "-lgc", "1410").code, locks(node)) == (0, [None, 1410])


def test_a_jobs_lock_is_refused_where_nothing_would_end_it(slurm):
    cluster = slurm(nodes=1)
    job = cluster.allocate()
    done = job.srun("-n1", "gputare", "lock", "-lgc", "1410")
    assert done.code == 125 and "would outlive this Slurm job" in done.err and not cluster.locks()
    forced = job.srun("-n1", "gputare", "lock", "-lgc", "1410", "--force")
    assert f"until gputare restore, as nothing undoes it when job {job.id} ends" in forced.out
    assert job.srun("-n1", "gputare", "restore").code == 0
    cluster.set_hooks(epilog="gputare slurm epilog")
    assert f"until job {job.id} ends" in job.srun("-n1", "gputare", "lock", "-lgc", "1410").out
    job.end()
    assert not cluster.locks()


@pytest.mark.parametrize("model", ["h100", "mi300x"])
def test_the_default_daemon_keeps_users_under_the_sites_power_limit(shared_sim, model):
    node = shared_sim(f'privileged = "root"\ngpus = "1x{model}"')
    node.require_live_files()
    node.inject("set", "power_limit=500")
    daemon = Daemon(node)
    done = node.user1.run("--power-limit", "501", cmd=["true"])
    assert done.code == 125 and "has set a power limit of 500 W" in done.err
    assert node.user1.run("--power-limit", "500", cmd=["true"]).code == 0
    daemon.stop()
    Daemon(node, "--max-power-limit", "600")
    assert (node.user1.run("--power-limit", "600", cmd=["true"]).code, power(node)) == (0, [500])


@pytest.mark.parametrize(("model", "clock"), [("h100", 1755), ("a100", 1200), ("rtx4080", 2100)])
def test_a_lock_that_the_idle_gpu_shows_is_put_back(sim, model, clock):
    node = sim(model)
    node.inject("set", f"lock={clock}")
    done = node.run("-lgc", "900", cmd=[SIM, "state"])
    assert (json.loads(done.out)["gpus"][0]["lock_mhz"], locks(node)) == (900, [clock])
    assert f"showed a lock at {clock} MHz" in done.err and ERASED not in done.err


def test_the_sites_lock_is_put_back_by_sudo_from_the_journal(node):
    allow_smi(node)
    node.inject("set", "gpu=0", "lock=1755")
    assert node.user1.gputare("lock", "-lgc", "1410").code == 0
    assert (node.user1.gputare("restore").code, locks(node)) == (0, [1755, None])


@pytest.mark.parametrize(("model", "clock"), [("t4", "off"), ("h100", 1980), ("a100", 1095)])
def test_a_clock_that_a_free_gpu_may_idle_on_is_never_locked_and_the_run_says_so(sim, model, clock):
    node = sim(model)
    for _ in range(2):
        node.inject("set", f"lock={clock}")
        assert ERASED in node.run("-lgc", "900", cmd=["true"]).err and locks(node) == [None]


def test_with_json_the_remark_is_in_the_summary(sim):
    done = sim("t4").run("-lgc", "900", "--json", cmd=["true"])
    assert done.code == 0 and any(ERASED in note["message"] for note in json.loads(done.err)["findings"])


def test_an_idle_gpu_is_remarked_on_once_and_never_with_a_baseline(sim):
    node = sim("h100")
    said = [node.run("-lgc", "900", cmd=["true"]).err for _ in range(2)]
    assert [ERASED in each for each in said] == [True, False]
    for mark in Path(node.env["GPUTARE_STATE_DIR"]).glob("reset-*"):
        os.utime(mark, (0, 0))
    done = node.run("-lgc", "900", *baseline(node, "lock-clocks = 1755").split(), cmd=["true"])
    assert ERASED not in done.err and locks(node) == [1755]
    node.inject("set", "lock=off")
    assert ERASED in node.run("-lgc", "900", cmd=["true"]).err, "the mark is of an earlier boot"
