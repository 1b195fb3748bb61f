"""Runs on one GPU take turns."""

import fcntl
import os
import random
import signal
import stat
from pathlib import Path

import pytest
from harness import GPUTARE, PATIENCE, eventually, read_until
from holding import await_stage, hold, locks, queue_up, tickets


@pytest.fixture
def node(sim):
    return sim("2xh100")


def leases(node):
    return Path(node.env["GPUTARE_STATE_DIR"]) / "leases"


def uuids(node):
    return [gpu["uuid"] for gpu in node.state()["gpus"]]


def gpus_of(done):
    return [gpu["index"] for gpu in done.summary["gpus"]]


def test_a_run_waits_for_the_holder_and_names_it(node):
    first = hold(node, "-g", "0")
    second = queue_up(node, "-g", "0", cmd="touch started")
    assert f"GPU 0 (0000:18:00.0): queued behind a gputare run (pid {first.process.pid}, user " in second.said
    assert second.said.endswith("): sh\n")
    assert not (node.folder / "started").exists()
    assert (first.finish().code, second.finish().code) == (0, 0)
    assert (node.folder / "started").exists() and tickets(node) == {}


def test_a_run_on_another_gpu_does_not_wait(node):
    hold(node, "-g", "0")
    assert node.run("-g", "1", "--wait-timeout", "0", cmd=["true"]).summary["outcome"] == "judged"


def test_the_timeout_includes_the_queue(node):
    first = hold(node, "-g", "0")
    done = node.run("-g", "0", "--wait-timeout", "200ms", cmd="touch started")
    (blocker,) = done.summary["gate"]["blockers"]
    assert (done.code, blocker["gpu"]) == (75, uuids(node)[0])
    assert f"pid {first.process.pid}" in blocker["message"] and "--any" in blocker["next_step"]


def test_wait_stands_behind_runs_but_holds_up_nobody(node):
    assert node.gputare("wait", "--timeout", "0").code == 0
    assert not leases(node).exists()
    first = hold(node, "-g", "0")
    waiting = node.spawn(GPUTARE, "wait", "-g", "0")
    read_until(waiting.stderr, f"pid {first.process.pid}")
    first.finish()
    assert waiting.wait(PATIENCE) == 0


def test_no_wait_skips_the_queue(node):
    hold(node, "-g", "0")
    assert node.run("-g", "0", "--no-wait", cmd=["true"]).summary["outcome"] == "judged"


def test_no_wait_changes_no_setting_under_anothers_run(node):
    first = hold(node, "-g", "0")
    done = node.run("-g", "0", "--no-wait", "-lgc", "900", cmd=["true"])
    assert (done.code, node.state()["changes"]) == (125, []) and f"pid {first.process.pid}" in done.err


def test_status_shows_the_holder_and_the_queue(node):
    first = hold(node, "-g", "0")
    queue_up(node, "-g", "0")
    held, free = node.gputare("status", "--json").json["gpus"]
    assert (held["lease"]["pid"], held["queue_length"], free["lease"]) == (first.process.pid, 1, None)
    assert f"GPU 0: leased by gputare (pid {first.process.pid}" in node.gputare("status").out


@pytest.mark.parametrize("timeout", ["0", "1m"])
def test_any_passes_over_gpus_that_a_plain_flock_holds(sim, timeout):
    node = sim("3xh100")
    node.run(cmd=["true"])
    with open(leases(node) / uuids(node)[0]) as first, open(leases(node) / uuids(node)[1]) as second:
        for lease in (first, second):
            fcntl.flock(lease, fcntl.LOCK_EX)
        assert gpus_of(node.run("--any", "1", "--wait-timeout", timeout, cmd=["true"])) == [2]
        assert node.run("--any", "2", "--wait-timeout", "200ms", cmd=["true"]).code == 75


def test_the_queue_leaves_the_holders_gpu_alone(sim):
    node = sim("1xh100")
    first = hold(node)
    os.kill(first.process.pid, signal.SIGSTOP)
    node.inject("crash", "call=nvmlDeviceGetUtilizationRates")
    assert node.run("--wait-timeout", "300ms", cmd=["true"]).code == 75


def test_each_runs_lock_is_undone_before_the_next_makes_its_own(node):
    first = hold(node, "-g", "0", "-lgc", "1410")
    second = queue_up(node, "-g", "0", "-lgc", "1200", cmd=["true"])
    assert (first.finish().code, second.finish().code) == (0, 0)
    assert [change["value"] for change in node.state()["changes"]] == [1410, None, 1200, None]


def test_a_killed_holder_frees_the_gpu_once_its_lock_is_undone(node):
    first = hold(node, "-g", "0", "-lgc", "1410")
    second = queue_up(node, "-g", "0")
    node.inject("hang", "call=nvmlDeviceResetGpuLockedClocks")
    first.process.kill()
    read_until(second.process.stderr, "locked at 1410 MHz")
    node.inject("end")
    read_until(second.process.stdout, "up\n")
    assert locks(node) == [None, None]


def test_a_wide_run_is_not_passed_by_narrow_ones(node):
    first = hold(node, "-g", "0")
    wide = queue_up(node, "-g", "0,1", cmd="echo wide >>order")
    narrow = queue_up(node, "-g", "1", cmd="echo narrow >>order")
    assert f"pid {wide.process.pid}" in narrow.said
    assert [run.finish().code for run in (first, wide, narrow)] == [0, 0, 0]
    assert (node.folder / "order").read_text() == "wide\nnarrow\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, signal.SIGSTOP], ids=lambda n: n.name)
def test_a_waiter_that_ends_or_is_stopped_holds_up_nobody(node, number):
    first = hold(node, "-g", "0")
    second = queue_up(node, "-g", "0")
    third = queue_up(node, "-g", "0", cmd=["true"])
    ticket = leases(node) / f"{tickets(node)[second.process.pid]['run_id']}.ticket"
    second.process.send_signal(number)
    if number == signal.SIGSTOP:
        os.waitpid(second.process.pid, os.WUNTRACED)
        os.utime(ticket, (0, 0))
    assert (first.finish().code, third.finish().code) == (0, 0)


def test_a_waiter_that_a_server_holds_up_lets_its_owner_pass_and_keeps_its_place(node):
    server = node.inject("tenant", "gpu=0", "busy=0%").strip()
    blocked = queue_up(node, "-g", "0", cmd="echo blocked >>order", behind="held by")
    owner = hold(node, "-g", "0", "--own", f"pid:{server}")
    await_stage(node, blocked, "waiting")
    later = queue_up(node, "-g", "0", cmd="echo later >>order")
    node.inject("end")
    assert [run.finish().code for run in (owner, blocked, later)] == [0, 0, 0]
    assert (node.folder / "order").read_text() == "blocked\nlater\n"


def test_the_flock_alone_says_who_holds_a_gpu(node):
    node.run(cmd=["true"])
    with open(leases(node) / uuids(node)[0]) as lease:
        fcntl.flock(lease, fcntl.LOCK_EX)
        done = node.run("-g", "0", "--wait-timeout", "0", cmd=["true"])
    assert done.code == 75 and "does not say who it is" in done.err


def test_cmds_children_do_not_keep_the_lease(node):
    done = node.run("-g", "0", cmd="sleep 600 >/dev/null 2>&1 & echo $!")
    try:
        assert node.run("-g", "0", "--wait-timeout", "0", cmd=["true"]).summary["outcome"] == "judged"
    finally:
        os.kill(int(done.out), signal.SIGKILL)


def test_everybody_can_use_the_files_whatever_the_umask(node):
    state = node.folder / "new/state"
    hold(node, "--state-dir", state, umask=0o077)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (state / "leases").iterdir()}
    folders = [stat.S_IMODE(path.stat().st_mode) for path in (state.parent, state, state / "leases")]
    assert (modes, folders) == ({0o444}, [0o755, 0o1777, 0o1777])


def test_litter_in_the_folder_is_harmless(node):
    leases(node).mkdir()
    os.mkfifo(leases(node) / "pipe.ticket")
    (leases(node) / "link.ticket").symlink_to("/dev/zero")
    (leases(node) / "old.ticket").write_text("{}\n")
    os.utime(leases(node) / "old.ticket", (0, 0))
    with open(leases(node) / "held.ticket", "w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        held.write("[" * 200_000)
        held.flush()
        assert node.run("--wait-timeout", "0", cmd=["true"]).summary["outcome"] == "judged"
    assert not (leases(node) / "old.ticket").exists()


def test_a_link_in_a_leases_place_is_not_followed(node):
    leases(node).mkdir()
    (leases(node) / uuids(node)[0]).symlink_to(node.folder / "target")
    done = node.run(cmd=["true"])
    assert done.summary["outcome"] == "judged" and "may not queue" in done.err
    assert not (node.folder / "target").exists()


def test_without_a_state_folder_a_run_goes_on_and_says_so(node):
    done = node.run("--state-dir", "/dev/null/state", cmd=["true"])
    assert done.summary["outcome"] == "judged" and "may not queue" in done.err


def test_any_takes_the_first_that_are_ready_and_shows_cmd_only_those(sim):
    node = sim("5xh100")
    node.inject("tenant", "gpu=0")
    hold(node, "-g", "2")
    done = node.run("--any", "2", "-lgc", "1410", cmd="echo $CUDA_VISIBLE_DEVICES $GPUTARE_GPUS")
    assert done.out == f"1,3 {uuids(node)[1]},{uuids(node)[3]}\n" and gpus_of(done) == [1, 3]
    assert {change["gpu"] for change in node.state()["changes"]} == {1, 3}
    assert node.gputare("wait", "--any", "1", "--json").json["gpus"] == [uuids(node)[1]]


@pytest.mark.parametrize(("flags", "env"), [(["-g", "2,3"], {}), ([], {"CUDA_VISIBLE_DEVICES": "2,3"})])
def test_any_chooses_among_the_gpus_that_it_is_given(sim, flags, env):
    assert gpus_of(sim("4xh100").run("--any", "1", *flags, env=env, cmd=["true"])) == [2]


def test_runs_that_take_any_get_one_each_and_the_next_takes_the_first_to_come_free(node):
    runs = [node.start("--any", "1", cmd="echo $CUDA_VISIBLE_DEVICES; exec cat") for _ in range(2)]
    by_gpu = {read_until(run.process.stdout, "\n"): run for run in runs}
    assert set(by_gpu) == {"0\n", "1\n"}
    third = queue_up(node, "--any", "1", cmd=["true"])
    by_gpu["1\n"].finish()
    assert gpus_of(third.finish()) == [1]


@pytest.mark.parametrize(
    "fault", [["lost"], ["hang", "call=nvmlDeviceGetUtilizationRates"]], ids=lambda f: f[0]
)
def test_any_passes_over_a_broken_gpu(node, fault):
    node.inject(*fault, "gpu=0")
    done = node.run("--any", "1", "--driver-timeout", "2s", cmd=["true"])
    assert (done.summary["outcome"], gpus_of(done)) == ("judged", [1])


def test_any_refuses_more_than_there_are_and_times_out_on_too_few(node):
    done = node.run("--any", "3", cmd=["true"])
    assert done.code == 125 and "only 2 to choose from" in done.err
    node.inject("tenant", "gpu=1")
    assert node.run("--any", "2", "--wait-timeout", "0", cmd=["true"]).code == 75


@pytest.mark.parametrize("wrapper", ["", "env -u GPUTARE_RUN_ID"], ids=["by its variable", "by descent"])
def test_a_nested_run_borrows_the_lease_and_the_lock_ahead_of_any_waiter(node, wrapper):
    inner = f"{wrapper} gputare run --summary inner.json --fail-on never -lgc 1410 -- true"
    outer = hold(node, "-lgc", "1410", cmd=f"echo up; read -r _; {inner}")
    waiter = queue_up(node, cmd=["true"])
    assert (outer.finish().code, waiter.finish().code) == (0, 0)
    assert '"lock_mhz": 1410' in (node.folder / "inner.json").read_text()
    assert [change["value"] for change in node.state()["changes"]] == [1410, 1410, None, None]


def test_a_run_that_only_carries_the_holders_id_is_nested_and_a_stale_id_is_not(node):
    outer = hold(node)
    run_id = outer.await_event("run")["run_id"]
    codes = [
        node.gputare("wait", "--timeout", "0", env={"GPUTARE_RUN_ID": each}).code for each in (run_id, "0")
    ]
    assert codes == [0, 75]


@pytest.mark.parametrize("outer", [[], ["-lgc", "1410"]], ids=["unlocked", "locked"])
@pytest.mark.parametrize("inner", ["run -lgc 1200 -- touch started", "lock -lgc 1200"])
def test_a_nested_command_is_refused_other_settings(node, outer, inner):
    done = node.run(*outer, cmd=f"gputare {inner}")
    assert done.code == 125 and "cannot lock GPU 0" in done.err
    assert 1200 not in [change["value"] for change in node.state()["changes"]]
    assert not (node.folder / "started").exists()


def test_runs_on_different_mig_instances_do_not_queue_for_each_other(sim):
    node = sim(toml='gpus = "h100"\nmig = 2')
    first, second = node.state()["gpus"][0]["mig_uuids"]
    hold(node, "-g", first)
    wishes = [["-g", second], ["-g", first], ["-g", "0"], ["-g", second, "-lgc", "1410"]]
    outcomes = [node.run(*flags, "--wait-timeout", "0", cmd=["true"]).summary["outcome"] for flags in wishes]
    assert outcomes == ["judged", "not-ready", "not-ready", "not-ready"]


@pytest.mark.heavy
def test_fifty_runs_of_two_users_neither_overlap_nor_pass_each_other(shared_sim):
    node = shared_sim('gpus = "4xh100"')
    log = node.folder / "log"
    log.touch()
    log.chmod(0o666)
    gate_keeper = hold(node)
    choice = random.Random(50)
    runs = []
    for number in range(50):
        gpus = choice.sample(range(4), choice.choice([1, 1, 2, 2, 3, 4]))
        script = (
            f"echo in {number} >>{log}; gputare-sim work --gpus all --seconds 0.02; echo out {number} >>{log}"
        )
        user = (node.user1, node.user2)[number % 2]
        flags = ["-g", ",".join(map(str, gpus)), "--fail-on", "contaminated"]
        runs.append((set(gpus), user.start(*flags, cmd=script, umask=0o077)))
        await_stage(node, runs[-1][1], "waiting")
    gate_keeper.finish()
    eventually(lambda: log.read_text().count("out") >= 25, "half of the runs")
    assert [run.finish().code for _, run in runs] == [0] * 50

    events = [(word, int(number)) for word, number in map(str.split, log.read_text().splitlines())]
    for gpu in range(4):
        users = [number for number, (gpus, _) in enumerate(runs) if gpu in gpus]
        in_turn = [(word, number) for number in users for word in ("in", "out")]
        assert [event for event in events if event[1] in users] == in_turn
