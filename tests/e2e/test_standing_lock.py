"""`lock` and `restore`: settings that outlive the command that made them."""

import re
import time

import pytest
from harness import eventually, read_until
from holding import hold, journal, locks, queue_up
from trial import GPU_OF, Trial, both_vendors, gist, is_busy


@pytest.fixture
def node(sim):
    return sim("2xh100")


def lock(host, *flags, **options):
    done = host.gputare("lock", *flags, **options)
    assert done.code == 0, done.err
    return done


@both_vendors
def test_a_lock_stays_until_restore_and_status_says_whose_it_is(sim, vendor):
    node = sim(f"2x{GPU_OF[vendor]}")
    node.require_live_files()
    before = time.time()
    said = lock(node, "-g", "1", "-lgc", "1410").out
    assert re.fullmatch(
        r"GPU 1: locked at 1410 MHz by user \S+ since [-\d]+ [:\d]+ \S+, until gputare restore\n", said
    )
    assert locks(node) == [None, 1410] and said in node.gputare("status").out

    unlocked, locked = (gpu["lock"] for gpu in node.gputare("status", "--json").json["gpus"])
    assert (unlocked, locked["clock_mhz"], locked["until"], locked["abandoned"]) == (
        None,
        1410,
        "restore",
        False,
    )
    assert before - 1 <= locked["since_unix_seconds"] <= time.time() + 1

    restored = node.gputare("restore", "--json")
    assert (restored.code, restored.json["restored"]) == (0, [locked["gpu"]])
    assert (locks(node), journal(node)) == ([None, None], [])
    assert "nothing to restore" in node.gputare("restore").err


def test_restore_takes_a_list_of_gpus(node):
    lock(node, "-lgc", "1410")
    assert (node.gputare("restore", "-g", "0").code, locks(node)) == (0, [None, 1410])


def test_lock_needs_a_setting(node):
    done = node.gputare("lock", "--json")
    assert done.code == 125 and "--lock-clocks" in done.json["error"]["next_step"]


def test_lock_does_not_wait_for_a_drain(node):
    node.inject("leftover", "memory=40GiB")
    assert lock(node, "-lgc", "1410", "--json").json["route"] == "own"


def test_lock_is_refused_while_a_run_holds_the_gpu(node):
    running = hold(node, "-g", "1")
    done = node.gputare("lock", "-lgc", "1410")
    assert done.code == 125 and f"GPU 1: it is held by a gputare run (pid {running.process.pid}" in done.err
    assert node.state()["changes"] == []


def test_a_partly_refused_lock_leaves_nothing(node):
    node.inject("fail", "gpu=1", "call=nvmlDeviceSetGpuLockedClocks")
    assert (node.gputare("lock", "-lgc", "1410").code, locks(node), journal(node)) == (125, [None, None], [])


def test_several_tasks_may_lock_alike_at_once(node):
    script = "for n in 1 2 3 4; do gputare lock -lgc 1410 || echo refused & done; wait"
    done = node.call("sh", "-c", script)
    assert "refused" not in done.out, done.err
    assert (locks(node), len(journal(node))) == ([1410, 1410], 2)


def test_for_ends_the_lock_by_itself(node):
    assert " or gputare restore" in lock(node, "-lgc", "1410", "--for", "1s").out
    eventually(lambda: (locks(node), journal(node)) == ([None, None], []), "the end of the lock")
    made, *_, undone = node.state()["changes"]
    assert undone["seconds"] - made["seconds"] >= 0.5


@pytest.mark.parametrize("flags", [[], ["-lgc", "1405"], ["-lgc", "1410"]], ids=str)
def test_the_owners_run_adopts_the_lock_and_leaves_it(node, flags):
    lock(node, "-lgc", "1405")
    done = Trial(node, *flags).samples(3, is_busy).finish()
    assert (done.verdict, done.summary["gpus"][0]["lock_mhz"]) == ("clean", 1410)
    assert not done.findings("unusual-setting")
    assert {change["value"] for change in node.state()["changes"]} == {1410}


def test_a_run_is_judged_against_the_lock_that_it_adopted(node):
    lock(node, "-lgc", "1410")
    node.inject("slow-clock", "clock=1100")
    assert "clock-off-lock" in gist(Trial(node).samples(25, is_busy).finish())[1]


def test_a_run_whose_adopted_lock_is_ended_is_contaminated(node):
    lock(node, "-g", "0", "-lgc", "1410")
    running = hold(node, "-g", "0")
    assert node.gputare("restore").code == 0
    done = running.finish()
    assert done.verdict == "contaminated" and "adopted" in done.findings("setting-changed")[0]["message"]


@pytest.mark.parametrize("flags", [["-lgc", "1200"], ["--power-limit", "400"]], ids=str)
def test_the_owners_run_is_refused_other_settings(node, flags):
    lock(node, "-lgc", "1410")
    done = node.run(*flags, cmd="touch started")
    assert done.code == 125 and "locked at 1410 MHz" in done.err and "gputare restore" in done.err
    assert not (node.folder / "started").exists()


def test_a_run_locks_only_the_gpus_that_are_not_locked_yet(node):
    lock(node, "-g", "0", "-lgc", "1410")
    running = hold(node, "-lgc", "1410")
    assert locks(node) == [1410, 1410]
    assert (running.finish().code, locks(node)) == (0, [1410, None])


def test_others_wait_for_restore_and_the_owner_passes_them(shared_sim):
    node = shared_sim('gpus = "1xh100"')
    lock(node.user1, "-lgc", "1410")
    other = queue_up(node.user2, behind="locked at 1410 MHz by user user1")
    assert node.user1.run(cmd=["true"]).summary["gpus"][0]["lock_mhz"] == 1410
    assert node.user2.gputare("lock", "-lgc", "1200").code == 125
    assert "left alone GPU 0: locked" in node.user2.gputare("restore").err
    assert locks(node) == [1410]
    assert node.user1.gputare("restore").code == 0
    read_until(other.process.stdout, "up\n")


def test_root_ends_anybodys_lock(shared_sim):
    node = shared_sim('gpus = "1xh100"')
    lock(node.user1, "-lgc", "1410")
    assert (node.gputare("restore").code, locks(node), journal(node)) == (0, [None], [])


@both_vendors
def test_lock_optional_runs_unlocked_and_says_so(sim, vendor):
    node = sim(toml=f'gpus = "2x{GPU_OF[vendor]}"\nprivileged = false')
    done = Trial(node, "-lgc", "1410", "--lock-optional").finish()
    assert (done.code, done.summary["gpus"][0]["lock_mhz"], journal(node)) == (0, None, [])
    assert "running unlocked" in done.findings("lock-unverified")[0]["message"]
    assert node.gputare("lock", "-lgc", "1410", "--lock-optional", "--json").json["locks"] == []


def test_lock_optional_undoes_a_partial_lock_first(node):
    node.inject("fail", "gpu=1", "call=nvmlDeviceSetGpuLockedClocks")
    running = hold(node, "-lgc", "1410", "--lock-optional")
    assert (locks(node), journal(node)) == ([None, None], [])
    assert running.finish().code == 0


def test_lock_optional_does_not_go_on_half_locked(node):
    node.inject("fail", "gpu=1", "call=nvmlDeviceSetGpuLockedClocks")
    node.inject("fail", "gpu=0", "call=nvmlDeviceResetGpuLockedClocks")
    assert node.run("-lgc", "1410", "--lock-optional", cmd="touch started").code == 93
    assert not (node.folder / "started").exists()


@pytest.mark.parametrize(("first", "second"), [([], ["--for", "1s"]), (["--for", "1h"], ["--for", "2h"])])
def test_another_end_for_a_lock_is_refused_and_not_dropped(node, first, second):
    lock(node, "-lgc", "1410", *first)
    done = node.gputare("lock", "-lgc", "1410", *second)
    assert done.code == 125 and "gputare restore" in done.err
    assert node.gputare("restore").code == 0


def test_one_who_waits_for_any_gpu_does_not_hold_up_the_owner_of_a_locked_one(shared_sim):
    node = shared_sim('gpus = "2xh100"')
    lock(node.user1, "-g", "0", "-lgc", "1410")
    hold(node.user2, "-g", "1")
    queue_up(node.user2, "--any", "1")
    assert node.user1.run("-g", "0", "--wait-timeout", "0", cmd=["true"]).summary["outcome"] == "judged"


def test_lock_is_refused_under_a_nested_run_that_has_outlived_the_outer(node):
    outer = hold(node)
    hold(node, env={"GPUTARE_RUN_ID": outer.await_event("run")["run_id"]})
    outer.finish()
    assert (node.gputare("lock", "-lgc", "1410").code, node.state()["changes"]) == (125, [])


def test_the_power_limit_of_an_mi250_needs_both_dies(sim):
    node = sim("2xmi250")
    node.require_live_files()
    done = node.gputare("lock", "-g", "0", "--power-limit", "200")
    assert (done.code, node.state()["changes"]) == (125, []) and "other die" in done.err
