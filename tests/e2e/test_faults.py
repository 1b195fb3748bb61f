"""The faults of docs/evidence/faults.md that no other file tests: those of a hostile host."""

import json
import os
import signal
from pathlib import Path

import pytest
from amd_tree import Tree
from harness import GPUTARE, read_until
from holding import entries, helpers_of, hold, journal, kill_all, locks
from stand_ins import WALL_CLOCK_JUMPS, put_process, shared_library
from trial import Trial, has_list

GIB = 2**30


@pytest.fixture
def node(sim):
    return sim("1xh100")


def in_mounts(host, script):
    """The words that run a command after `script`, whose mounts only that command sees."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    words = ["unshare", "--mount", *as_root, "sh", "-c", f'{script} && exec "$@"', "sh"]
    if host.call(*words[:-2], "true").code != 0:
        pytest.skip("this user cannot make a mount namespace")
    return words


# Output


@pytest.mark.parametrize(("output", "codes"), [("full", {125}), ("unread", {0, -signal.SIGPIPE})])
def test_output_to_a_full_disk_is_an_error_and_to_a_reader_that_left_is_none(node, output, codes):
    if output == "full":
        sink = os.open("/dev/full", os.O_WRONLY)
    else:
        reader, sink = os.pipe()
        os.close(reader)
    clean = node.run(cmd=["true"]).record
    for words in (["status"], ["who", "--json"], ["wait", "--json"], ["report", clean], ["--help"]):
        assert node.call(GPUTARE, *words, stdout=sink).code in codes, words
    # A setting is another matter: the exit code tells whether it was made, and whether it is back.
    assert (node.call(GPUTARE, "lock", "-lgc", "1410", stdout=sink, stderr=sink).code, locks(node)) == (
        0,
        [1410],
    )
    assert (node.call(GPUTARE, "restore", "--json", stdout=sink, stderr=sink).code, locks(node)) == (
        0,
        [None],
    )
    assert (node.run("-lgc", "1410", cmd=["true"], stdout=sink, stderr=sink).code, locks(node)) == (0, [None])
    os.close(sink)


def test_a_summary_that_meets_a_full_disk_turns_a_pass_into_an_error(node):
    done = node.gputare("run", "-lgc", "1410", "--summary", "/dev/full", "--", "true")
    assert (done.code, locks(node)) == (125, [None])
    assert "cannot write the summary /dev/full: No space left" in done.err and "clean" in done.err


# Folders


def test_from_a_read_only_folder_without_a_home_the_record_goes_to_the_temporary_one(node):
    (node.folder / "here").mkdir()
    read_only = in_mounts(node, "mount -t tmpfs -o ro tmpfs here && cd here")
    homeless = [*read_only, "env", "-u", "HOME", "-u", "XDG_STATE_HOME", "-u", "USER", "-u", "LOGNAME"]
    spare = {"TMPDIR": str(node.folder)}
    done = node.gputare("run", "--json", "-lgc", "1410", "--", "true", under=homeless, env=spare)
    record = json.loads(done.err)["record"]
    assert (done.code, Path(record).parent.name) == (0, "gputare-runs-0")
    assert node.gputare("report", "--json", under=homeless, env=spare).json["record"] == record

    nowhere = node.gputare("run", "--record", "r.jsonl", "--", "echo", "started", under=homeless)
    assert (nowhere.code, nowhere.out) == (125, "")
    assert "Read-only file system" in nowhere.err and "--record" in nowhere.err


def test_a_read_only_state_folder_allows_watching_and_no_change(node):
    (node.folder / "state").mkdir()
    options = {
        "under": in_mounts(node, "mount -t tmpfs -o ro tmpfs state"),
        "env": {"GPUTARE_STATE_DIR": "state"},
    }
    assert [node.gputare(word, **options).code for word in ("status", "wait", "restore")] == [0, 0, 0]
    watched = node.run(cmd=["true"], **options)
    assert watched.code == 0 and "may not queue behind this one" in watched.err
    refused = node.run("-lgc", "1410", cmd="echo started", **options)
    assert (refused.code, refused.out, node.state()["changes"]) == (125, "", [])
    assert "Read-only file system" in refused.err and "--state-dir" in refused.err


def test_records_of_an_earlier_runs_attempts_are_named_and_kept(node):
    stale = [node.folder / f"run1.attempt{number}.jsonl" for number in (1, 2)]
    for file in stale:
        file.write_text("evidence")
    done = node.run(cmd=["true"])
    assert done.code == 0 and "run1.attempt1.jsonl to run1.attempt2.jsonl are of an earlier run" in done.err
    assert [file.read_text() for file in stale] == ["evidence"] * 2
    assert "earlier run" not in node.run(cmd=["true"]).err


# The config file


@pytest.mark.parametrize("mistake", ['settle = "soon"', "settle = 5m"], ids=["value", "syntax"])
def test_a_bad_config_stops_neither_restore_nor_stop(node, mistake):
    (node.folder / "c.toml").write_text(mistake)
    assert node.gputare("lock", "-lgc", "1410").code == 0
    assert (node.gputare("restore", "--config", "c.toml", "--gpus", "").code, locks(node)) == (125, [1410])
    done = node.gputare("restore", "--config", "c.toml")
    assert (done.code, locks(node)) == (0, [None]) and "c.toml, line 1" in done.err
    again = node.gputare("restore", "--config", "c.toml")
    assert again.code == 125 and "another state folder" in again.err

    script = "gputare start -lgc 1410 && gputare stop --config c.toml && gputare-sim state; exit $?"
    stopped = node.call("sh", "-c", script)
    assert stopped.json["gpus"][0]["lock_mhz"] is None and "c.toml, line 1" in stopped.err


def test_a_restore_keeps_what_is_right_in_a_bad_config(node):
    assert node.gputare("lock", "-lgc", "1410").code == 0
    (node.folder / "c.toml").write_text("a-mistake = 1\n[baseline]\nlock-clocks = 1200")
    assert (node.gputare("restore", "--config", "c.toml").code, locks(node)) == (0, [1200])


# Processes


def test_under_hidepid_a_stranger_blocks_by_its_pid_and_our_own_run_is_clean(shared_sim):
    node = shared_sim('gpus = "h100"')
    if node.call("mount", "-t", "proc", "-o", "hidepid=2", "proc", "/proc").code != 0:
        pytest.skip("this root cannot mount a /proc")
    assert Trial(node.user1).finish().verdict == "clean"
    trial = Trial(node.user1)
    pid = int(node.inject("tenant", "memory=8GiB"))
    run = trial.samples(3, has_list).finish()
    assert run.verdict == "inconclusive" and "hidden from us" in run.findings("unknown-process")[0]["message"]

    (holder,) = node.user1.gputare("who", "--json").json["gpus"][0]["processes"]
    assert [holder[key] for key in ("pid", "memory_bytes", "name", "lookup")] == [
        pid,
        8 * GIB,
        None,
        "hidden",
    ]
    gate = node.user1.gputare("wait", "--timeout", "0")
    assert gate.code == 75 and f"pid {pid} (hidden from us in /proc" in gate.err


def test_a_stranger_with_the_pid_of_our_server_is_foreign(host):
    tree = Tree(host.folder / "tree")
    put_process(tree.root / "proc", 900, "server", born=100)
    tree.add_kfd_process(900, 8 * GIB)
    tree.use(8 * GIB)
    running = hold(host, *tree.flags, "--own", "name:server")
    put_process(tree.root / "proc", 900, "miner", born=200)
    running.await_event("processes", lambda event: "miner" in str(event))
    (finding,) = running.finish().findings("foreign-process")
    assert "pid 900 (miner" in finding["message"]


def test_a_dead_runs_lock_is_undone_though_its_pid_is_in_use_again(node):
    kill_all(*helpers_of(hold(node, "-lgc", "1410")))
    journal(node)[0].write_text(json.dumps(entries(node)[0] | {"owner_pid": os.getpid()}))
    assert (node.gputare("restore").code, locks(node)) == (0, [None])


# Time


def test_a_jump_of_the_wall_clock_moves_no_deadline_and_no_figure(sim):
    node = sim("2xh100")
    jump = node.folder / "jump"
    node.env["LD_PRELOAD"] = str(shared_library(node.folder, "jump.so", WALL_CLOCK_JUMPS))
    node.env["ASAN_OPTIONS"] = node.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    node.env["JUMP"] = str(jump)
    assert node.gputare("lock", "-g", "1", "-lgc", "1200", "--for", "1h").code == 0
    trial = Trial(node, "-g", "0", "-lgc", "1410", "--time-limit", "1h")
    waiting = node.spawn(GPUTARE, "wait", "-g", "0", "--timeout", "1h")
    read_until(waiting.stderr, "waiting")
    for days in (400, -400):
        jump.unlink(missing_ok=True)
        jump.symlink_to(str(days * 86400))
        assert round((int(node.call("date", "+%s").out) - jump.lstat().st_mtime) / 86400) == days
        trial.samples(3)
        assert (locks(node), waiting.poll()) == ([1410, 1200], None)
    run = trial.finish()
    assert run.verdict == "clean" and 0.5 < run.summary["duration_seconds"] < 300
    assert waiting.wait() == 0
    assert (node.gputare("restore").code, locks(node)) == (0, [None, None])
