"""--retries and --kill-leftovers."""

import os
import signal

import pytest
from harness import in_container, is_alive, read_until
from holding import hold, locks

# The intruder is still there at the last look, and gone soon after.
DISTURBED = """
echo >>attempts
[ "$(wc -l <attempts)" -gt {} ] || gputare-sim inject tenant gpu=0 for=700ms >/dev/null
"""
LEAVE = "{} gputare-sim work --hold </dev/null >up 2>&1 & until [ -s up ]; do sleep 0.02; done; echo $!"


@pytest.fixture
def node(sim):
    return sim("1xh100")


def attempts(node):
    return len((node.folder / "attempts").read_text())


def test_a_contaminated_run_is_repeated_and_every_record_is_kept(node):
    done = node.run("--retries", "5", "-lgc", "1410", "--fail-on", "contaminated", cmd=DISTURBED.format(2))
    assert (done.code, attempts(node), locks(node)) == (0, 3, [None])
    earlier = done.summary["earlier_records"]
    assert earlier == [str(done.record.with_suffix(f".attempt{number}.jsonl")) for number in (1, 2)]
    assert [node.gputare("report", record).code for record in earlier] == [90, 90]
    assert "foreign-process" in done.err and "attempt 3 of 6" in done.err


def test_retries_run_out(node):
    done = node.gputare("run", "--retries", "1", "--", "sh", "-c", DISTURBED.format(9))
    assert (done.code, attempts(node), len(list(node.folder.glob("gputare-runs/*.jsonl")))) == (90, 2, 2)


def test_a_failed_command_is_not_repeated(node):
    assert (node.run("--retries", "3", cmd=DISTURBED.format(9) + "exit 3").code, attempts(node)) == (3, 1)


def test_a_command_that_was_told_to_end_is_not_repeated(node):
    script = (
        DISTURBED.format(9).replace("for=700ms", "")
        + "trap 'exit 0' TERM; echo up; while :; do sleep 0.02; done"
    )
    running = hold(node, "--retries", "3", cmd=script)
    running.process.terminate()
    assert (running.finish().code, attempts(node)) == (90, 1)


def test_a_leftover_is_named_and_left_alone(node):
    done = node.run(cmd=LEAVE.format(""))
    assert is_alive(int(done.out))
    os.kill(int(done.out), signal.SIGKILL)
    assert f"left pid {done.out.strip()}" in done.err and "--kill-leftovers" in done.err


@pytest.mark.parametrize("manner", ["", "trap '' TERM;"], ids=["willing", "deaf"])
def test_kill_leftovers_ends_it(node, manner):
    done = node.run("--kill-leftovers", cmd=LEAVE.format(manner))
    assert not is_alive(int(done.out)) and "has now been ended" in done.err


def test_kill_leftovers_spares_strangers_and_a_server_that_was_up_before(node):
    server = node.spawn("gputare-sim", "work", "--hold")
    read_until(server.stdout, "holding")
    done = node.run("--kill-leftovers", "--own", f"pid:{server.pid}", cmd="gputare-sim inject tenant")
    assert is_alive(server.pid) and is_alive(int(done.out))


def test_kill_leftovers_finds_ours_where_the_driver_gives_the_hosts_pids(sim):
    node = sim(toml='gpus = "h100"\ndriver = "535.54.03"')
    done = node.run("--kill-leftovers", cmd=LEAVE.format(""), under=in_container())
    assert f"left pid {done.out.strip()} (gputare-sim) with a GPU open; it has now been ended" in done.err
