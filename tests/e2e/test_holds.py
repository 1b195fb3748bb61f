"""No hold blocks a GPU for ever: it gives way when idle, the site bounds it, root ends it, and all see it."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from daemons import ROOT_ONLY, Daemon
from harness import PATIENCE, SIM, eventually, read_until, state_of
from holding import helpers_of, hold, journal, kill_all, locks, minder_of, queue_up, tickets
from scraping import Page
from test_routes import allow_smi

FREE = [None, None]
LOCK = ["-g", "0", "-lgc", "1410"]
IDLE = 'max-idle-time = "500ms"'


@pytest.fixture
def node(shared_sim):
    return shared_sim(ROOT_ONLY)


def set_up(node, route, limits=""):
    """Only the daemon knows its limits. Without one, they are in everybody's config file."""
    config = node.folder / "site.toml"
    config.write_text(f"[daemon]\n{limits}")
    if route == "daemon":
        return Daemon(node, "--config", config)
    allow_smi(node)
    for host in (node, node.user1, node.user2):
        host.env["GPUTARE_CONFIG"] = str(config)
    return None


def forget_a_start(user):
    script = user.spawn("bash", "-c", f"gputare start {' '.join(LOCK)} || exit; echo up; cat; gputare stop")
    read_until(script.stdout, "up\n")
    return script


def holds(node):
    return node.gputare("status", "--json").json["gpus"][0]["holds"]


def await_idle(node, seconds):
    eventually(lambda: holds(node)[0]["idle_seconds"] > seconds, "an idle hold")


def clock_for(user, *flags):
    """The lock that this user's next command on GPU 0 meets."""
    done = user.run("-g", "0", *flags, cmd=[SIM, "state"])
    assert done.code == 0, done.err
    return json.loads(done.out)["gpus"][0]["lock_mhz"]


@pytest.mark.parametrize("route", ["daemon", "sudo"])
def test_an_idle_lock_stays_until_somebody_waits_and_its_owner_is_told_once(node, route):
    set_up(node, route, IDLE)
    assert node.user1.gputare("lock", "-lgc", "1410").code == 0
    await_idle(node, 1)
    assert locks(node) == [1410, 1410]
    assert clock_for(node.user2, "--wait-timeout", "0") is None
    assert locks(node) == [None, 1410]
    first, second = (node.user1.run("-g", "0", cmd=["true"]) for _ in range(2))
    assert "GPU 0: your lock at 1410 MHz has ended, since nothing of yours" in first.err
    assert "has ended" not in second.err


def test_by_default_a_lock_gives_way_after_an_hour(node):
    Daemon(node)
    assert node.user1.gputare("lock", *LOCK).code == 0
    (file,) = journal(node)
    entry = json.loads(file.read_text())
    for minutes, code in ((59, 75), (61, 0)):
        file.write_text(json.dumps(entry | {"unix_seconds": entry["unix_seconds"] - 60 * minutes}))
        assert node.user2.gputare("wait", "-g", "0", "--timeout", "0").code == code


@pytest.mark.parametrize("kind", ["lock", "start"])
def test_a_hold_that_is_in_use_does_not_give_way(node, kind):
    set_up(node, "daemon", IDLE)
    assert node.user1.gputare("lock", *LOCK).code == 0 if kind == "lock" else forget_a_start(node.user1)
    work = node.user1.spawn(SIM, "work", "--hold")
    read_until(work.stdout, "holding")
    waiter = queue_up(node.user2, "-g", "0", behind="user1")
    age = holds(node)[0]["age_seconds"]
    eventually(lambda: holds(node)[0]["age_seconds"] > age + 2, "four times the limit")
    assert locks(node) == [1410, None]
    work.communicate(timeout=PATIENCE)
    read_until(waiter.process.stdout, "up\n")
    assert locks(node) == FREE


def test_an_idle_lock_gives_way_to_another_lock(node):
    set_up(node, "sudo", IDLE)
    assert node.user1.gputare("lock", *LOCK).code == 0
    await_idle(node, 0.5)
    assert (node.user2.gputare("lock", "-g", "0", "-lgc", "1200").code, locks(node)) == (0, [1200, None])


def test_a_waiter_undoes_an_idle_lock_whose_minder_was_killed(node):
    set_up(node, "sudo", IDLE)
    assert node.user1.gputare("lock", *LOCK).code == 0
    kill_all(minder_of(journal(node)[0]))
    assert (clock_for(node), journal(node)) == (None, [])


def test_a_forgotten_start_gives_way_and_stop_says_so(node):
    set_up(node, "sudo", IDLE)
    script = forget_a_start(node.user1)
    assert clock_for(node.user2) is None
    _, err = script.communicate(timeout=PATIENCE)
    assert script.returncode == 90 and "somebody was waiting" in err


def test_a_stopped_run_gives_way_and_stays_stopped(node):
    set_up(node, "daemon", IDLE)
    running = hold(node.user1, *LOCK)
    running.process.send_signal(signal.SIGSTOP)
    assert clock_for(node.user2) is None
    eventually(lambda: state_of(running.process.pid) == "T", "its stop")
    running.process.send_signal(signal.SIGCONT)
    assert "gave up its GPUs" in running.finish().findings("setting-changed")[0]["message"]


@pytest.mark.parametrize("route", ["daemon", "sudo"])
def test_the_sites_limit_bounds_a_start_and_a_lock_with_no_waiter(node, route):
    set_up(node, route, 'max-lock-time = "1500ms"')
    script = forget_a_start(node.user1)
    assert node.user2.gputare("lock", "-g", "1", "-lgc", "1200").code == 0
    eventually(lambda: locks(node) == FREE and not holds(node), "the end of both")
    _, err = script.communicate(timeout=PATIENCE)
    assert script.returncode == 90 and "no hold longer than 1.50 s" in err


def test_the_daemon_bounds_a_run_that_cannot_end_its_own_hold(node):
    set_up(node, "daemon", 'max-lock-time = "1500ms"')
    pids = helpers_of(hold(node.user1, *LOCK))
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    eventually(lambda: locks(node) == FREE, "the restore")
    kill_all(*pids)


def test_roots_restore_ends_a_start_and_another_users_does_not(node):
    set_up(node, "sudo")
    script = forget_a_start(node.user1)
    assert "left alone" in node.user2.gputare("restore", "--force").err and locks(node) == [1410, None]
    done = node.gputare("restore")
    assert done.code == 0 and "freed GPU 0" in done.err and "restored GPU 0" in done.err
    assert clock_for(node.user2, "--wait-timeout", "0") is None
    assert "gputare restore told it to" in script.communicate(timeout=PATIENCE)[1]


def test_roots_restore_ends_a_run_that_is_stopped_with_its_helpers(node):
    set_up(node, "sudo")
    for pid in helpers_of(hold(node.user1, *LOCK)):
        os.kill(pid, signal.SIGSTOP)
    assert (node.gputare("restore").code, locks(node), holds(node)) == (0, FREE, [])


def test_a_run_at_work_is_ended_only_by_force_and_its_command_goes_on(sim):
    node = sim("2xh100")
    running = hold(node, *LOCK)
    assert "--force" in node.gputare("restore").err and locks(node) == [1410, None]
    assert (node.gputare("restore", "--force").code, locks(node), holds(node)) == (0, FREE, [])
    running.process.stdin.write("still here")
    done = running.finish()
    assert (done.code, done.out, done.summary["restore_error"]) == (90, "still here", None)


@pytest.mark.parametrize("kind", ["lock", "start"])
def test_status_check_and_the_metrics_show_a_holds_owner_and_age(node, kind):
    set_up(node, "daemon", IDLE)
    assert node.user1.gputare("lock", *LOCK).code == 0 if kind == "lock" else forget_a_start(node.user1)
    await_idle(node, 1)
    said = rf"held by user user1's gputare {kind}.* for [1-9]\d* s, idle for \d+ s"
    assert re.search(said, node.user2.gputare("status").out)
    checked = node.gputare("check", "--checks", "locks")
    assert checked.code == 1 and re.search(said, checked.out)
    page = Page(node.gputare("monitor", "--once").out)
    for name in ("gputare_gpu_hold_age_seconds", "gputare_gpu_hold_idle_seconds"):
        assert page.by(name, "gpu", "username", "kind")["0", "user1", kind] >= 1


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["run", "--", "/bin/sh", "-c", "touch up; cat", "hunter2"], "sh"),
        (["compare", "--", "touch up; cat </dev/fd/{} # hunter2", "true hunter2"], "gputare compare"),
    ],
    ids=["run", "compare"],
)
def test_the_state_folder_holds_no_arguments(sim, words, name):
    node = sim("1xh100")
    reader, writer = os.pipe()
    command = [word.format(reader) for word in words]
    running = node.spawn("gputare", command[0], "-lgc", "1410", *command[1:], pass_fds=[reader])
    eventually((node.folder / "up").exists, "the command's start")
    assert tickets(node)[running.pid]["command"] == name
    files = [file for file in Path(node.env["GPUTARE_STATE_DIR"]).rglob("*") if file.is_file()]
    assert journal(node) and [file for file in files if "hunter2" in file.read_text()] == []
    os.close(reader)
    os.close(writer)
