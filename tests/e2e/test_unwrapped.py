"""CMD's arguments, streams, environment and children are as they would be without gputare."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE, children, eventually, in_container, is_alive, read_until
from trial import patient

UP = "echo up; exec cat"


@pytest.fixture
def node(sim):
    return sim("1xh100")


def test_arguments_streams_and_status_pass_through(node):
    words = ["[a,b]", "--", "-g", "", "two words", "--help"]
    running = node.start(cmd=["sh", "-c", 'printf "<%s>" "$@"; cat; echo oops >&2; exit 7', "sh", *words])
    running.process.stdin.write("typed")
    done = running.finish()
    assert done.out == "".join(f"<{word}>" for word in words) + "typed"
    assert done.err.startswith("oops\n")
    assert (done.code, done.summary["outcome"], done.summary["command_exit_code"]) == (7, "command-failed", 7)


def test_the_environment_gains_only_what_is_documented(node):
    def variables(done):
        return dict(item.split("=", 1) for item in done.out.split("\0")[:-1])

    bare, wrapped = variables(node.call("env", "-0")), variables(node.run(cmd=["env", "-0"]))
    assert wrapped.pop("GPUTARE_GPUS") == node.state()["gpus"][0]["uuid"]
    assert wrapped.pop("GPUTARE_RUN_ID") and wrapped.pop("GPUTARE_MARKS")
    assert wrapped == bare


@pytest.mark.parametrize(("program", "code"), [("no-such-program", 127), ("/dev/null", 126)])
def test_a_command_that_cannot_start_has_the_shells_code_and_no_verdict(node, program, code):
    done = node.run("--lock-clocks", "1410", cmd=[program])
    assert (done.code, done.summary["outcome"], done.verdict) == (code, "command-failed", None)
    assert program in done.err
    assert node.state()["gpus"][0]["lock_mhz"] is None


def test_orphans_are_adopted_and_reaped(node):
    running = node.start(
        cmd=f"(sleep 600 >/dev/null 2>&1 & echo $!); for i in $(seq 50); do (true &); done; {UP}"
    )
    orphan = read_until(running.process.stdout, "up\n").split()[0]
    listed = Path(f"/proc/{running.process.pid}/task/{running.process.pid}/children")
    eventually(lambda: orphan in listed.read_text().split(), "the orphan's adoption")
    os.kill(int(orphan), signal.SIGKILL)
    eventually(lambda: len(listed.read_text().split()) == 2, "only CMD and the agent being left")


def test_helpers_hold_none_of_the_users_descriptors(node):
    with open(node.folder / "extra", "w") as extra:
        running = node.start("--lock-clocks", "1410", cmd=UP, pass_fds=[extra.fileno()])
    read_until(running.process.stdout, "up\n")
    lead = running.process.pid

    def held(pid):
        return {os.path.realpath(link).rsplit("/", 1)[1] for link in Path(f"/proc/{pid}/fd").iterdir()}

    users = eventually(
        lambda: (cat := children(lead).get("cat")) and len(found := held(cat)) == 4 and found, "cat"
    )
    agent = children(lead)["gputare-agent"]
    assert "extra" in users
    assert not users & (held(agent) | held(children(agent)["gputare-keeper"]))


@pytest.mark.parametrize("fd", [0, 1, 2])
def test_a_closed_stream_stays_closed_and_never_becomes_the_record(node, fd):
    # A clock between two steps makes gputare say something while the record is open.
    done = node.run("-lgc", "1405", cmd=f"test ! -e /proc/$$/fd/{fd}", preexec_fn=lambda: os.close(fd))
    assert (done.code, done.events[-1]["event"]) == (0, "end")


def test_a_reader_that_leaves_costs_neither_restore_nor_status(node):
    running = node.start("--lock-clocks", "1410", cmd=UP, stderr=subprocess.STDOUT)
    read_until(running.process.stdout, "up\n")
    running.process.stdout.close()
    running.process.stdin.close()
    assert running.process.wait(PATIENCE) == 0
    assert node.state()["gpus"][0]["lock_mhz"] is None


def test_inherited_streams_stay_blocking(node):
    done = node.run(cmd=[sys.executable, "-c", "import os; print([os.get_blocking(fd) for fd in range(3)])"])
    assert done.out == "[True, True, True]\n"


@pytest.mark.parametrize("model", ["h100", "mi300x"])
@pytest.mark.parametrize("teardown", ["0s", "1500ms"])
def test_short_lived_children_are_not_taken_for_intruders(sim, model, teardown):
    node = patient(sim(toml=f'gpus = "{model}"\nteardown = "{teardown}"'))
    done = node.run(cmd="for i in $(seq 30); do gputare-sim work --seconds 50ms; done")
    assert any(event.get("processes") for event in done.events)
    assert done.verdict == "clean", done.err


def test_children_in_turn_in_a_container_are_presumed_ours_while_the_last_is_torn_down(sim):
    node = sim(toml='gpus = "mi300x"\nteardown = "1500ms"')
    done = node.run(cmd="for i in 1 2 3; do gputare-sim work --seconds 1; done", under=in_container())
    assert done.findings("presumed-ours") and not done.findings("unknown-process"), done.err


def test_the_time_limit_ends_cmd_with_its_children(node):
    done = node.run("--time-limit", "1s", "--lock-clocks", "1410", cmd="sleep 600 & echo $!; wait")
    assert (done.code, done.summary["outcome"]) == (124, "time-limit")
    assert not is_alive(int(done.out))
    assert node.state()["gpus"][0]["lock_mhz"] is None


def test_the_time_limit_kills_what_ignores_term(node):
    done = node.run(
        "--time-limit",
        "200ms",
        cmd=["sleep", "600"],
        preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN),
    )
    assert (done.code, done.summary["command_exit_code"]) == (124, 128 + signal.SIGKILL)


def test_processes_left_on_the_gpu_are_named(node):
    done = node.run(cmd="mkfifo up; gputare-sim work --hold >up 2>&1 </dev/null & read -r line <up; echo $!")
    os.kill(int(done.out), signal.SIGKILL)
    assert f"left pid {int(done.out)} " in done.err and "on GPU 0" in done.err


def test_a_job_of_the_shell_that_execs_us_is_not_ours(node):
    script = (
        "mkfifo up; gputare-sim work --hold >up </dev/null 2>&1 & read -r line <up; echo $!;"
        "exec gputare run --no-wait -- true"
    )
    done = node.call("sh", "-c", script)
    os.kill(int(done.out), signal.SIGKILL)
    assert done.code == 90 and f"pid {int(done.out)} " in done.err
