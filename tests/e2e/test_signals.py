"""Signals reach CMD as if it were unwrapped, and none leaves a clock locked."""

import fcntl
import os
import pty
import signal
import sys
import termios
from pathlib import Path

import pytest
from harness import GPUTARE, PATIENCE, children, eventually, in_container, is_alive, read_until, state_of

# Says which signals it gets. After a line of input it says how many of each, and ends.
COUNTER = """
import os, signal, sys
got = []
for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda number, frame: (got.append(number), os.write(1, b"got %d;" % number)))
if sys.argv[1:] == ["own-group"]:
    os.setpgid(0, 0)
    while signal.SIGINT not in got:
        os.write(1, b"up;")
        signal.sigtimedwait([], 0.05)
    sys.exit(0)
os.write(1, b"up;")
sys.stdin.readline()
print(f"total {got.count(signal.SIGINT)};")
"""
UP = "echo up; exec cat"


@pytest.fixture
def node(sim):
    return sim("1xh100")


@pytest.fixture
def terminal(node):
    """Starts a command as the leader of a session on a new terminal."""
    ours, theirs = pty.openpty()

    def start(*words):
        process = node.spawn(
            *words,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        return process, os.fdopen(ours, "r+b", buffering=0)

    return start


def test_ctrl_c_arrives_once(terminal):
    lead, screen = terminal(GPUTARE, "run", "--", sys.executable, "-c", COUNTER)
    read_until(screen, "up;")
    # Stopped meanwhile, so that a forwarded copy could not merge with the terminal's.
    lead.send_signal(signal.SIGSTOP)
    eventually(lambda: state_of(lead.pid) == "T", "the lead stopping")
    screen.write(b"\x03")
    read_until(screen, "got 2;")
    lead.send_signal(signal.SIGCONT)
    # The lead takes signals lowest number first, so once this one is through, Ctrl-C has been dealt with.
    lead.send_signal(signal.SIGUSR1)
    read_until(screen, f"got {signal.SIGUSR1:d};")
    screen.write(b"\n")
    read_until(screen, "total ")
    assert read_until(screen, ";") == "1;"


def test_ctrl_c_reaches_a_command_that_left_the_group(terminal):
    lead, screen = terminal(GPUTARE, "run", "--", sys.executable, "-c", COUNTER, "own-group")
    read_until(screen, "up;")
    screen.write(b"\x03")
    read_until(screen, "got 2;")
    assert lead.wait(PATIENCE) == 0


def test_ctrl_z_stops_the_job_and_fg_resumes_it(terminal, node):
    shell, screen = terminal("bash", "--norc", "--noediting", "-i")
    screen.write(b"gputare run --fail-on never -- sh -c 'echo u$((0))p; read line; echo \"<$line>\"'\n")
    read_until(screen, "u0p")
    (lead,) = children(shell.pid).values()
    screen.write(b"\x1a")
    read_until(screen, "Stopped")
    eventually(lambda: state_of(children(lead)["sh"]) == "T", "CMD stopping too")
    screen.write(b"fg\ntyped\n")
    read_until(screen, "<typed>")


def test_a_session_leader_passes_on_the_hang_up(terminal, node):
    lead, screen = terminal(GPUTARE, "run", "-lgc", "1410", "--", "sh", "-c", "echo up; exec sleep 600")
    read_until(screen, "up")
    screen.close()
    assert lead.wait(PATIENCE) == -signal.SIGHUP
    assert node.state()["gpus"][0]["lock_mhz"] is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_is_forwarded_and_ends_us_after_the_restore(node, number):
    running = node.start(
        "--lock-clocks", "1410", cmd=UP, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    read_until(running.process.stdout, "up\n")
    running.process.send_signal(number)
    running.process.wait(PATIENCE)
    assert node.state()["gpus"][0]["lock_mhz"] is None
    done = running.finish()
    assert (done.code, done.summary["exit_code"]) == (-number, 128 + number)


def test_as_pid_1_we_exit_with_the_shells_code(node):
    assert node.run(cmd="kill -TERM $$", under=in_container()).code == 128 + signal.SIGTERM


def test_a_second_term_does_not_abort_the_restore(node):
    running = node.start("--lock-clocks", "1410", cmd=UP)
    read_until(running.process.stdout, "up\n")
    keeper = children(children(running.process.pid)["gputare-agent"])["gputare-keeper"]
    node.inject("hang", "call=nvmlDeviceResetGpuLockedClocks")
    running.process.terminate()
    eventually(lambda: node.state()["calls"].get("nvmlDeviceResetGpuLockedClocks"), "the restore beginning")
    for pid in (running.process.pid, keeper):
        os.kill(pid, signal.SIGTERM)
    node.inject("end")
    assert running.finish().code == -signal.SIGTERM
    assert node.state()["gpus"][0]["lock_mhz"] is None


def test_a_signal_while_waiting_starts_nothing(sim):
    node = sim("h100-occupied")
    running = node.start(cmd="touch started")
    read_until(running.process.stderr, "held by")
    running.process.terminate()
    done = running.finish()
    assert (done.code, done.verdict) == (-signal.SIGTERM, None)
    assert not (node.folder / "started").exists()


def test_cmd_dies_with_a_killed_lead(node):
    running = node.start(cmd="echo up; exec sleep 600")
    read_until(running.process.stdout, "up\n")
    command = eventually(lambda: children(running.process.pid).get("sleep"), "CMD's exec")
    running.process.kill()
    eventually(lambda: not is_alive(command), "CMD's end")


@pytest.mark.parametrize("odd", [False, True], ids=["usual", "odd"])
def test_cmd_gets_the_mask_and_dispositions_that_we_got(node, odd):
    def prepare():
        if odd:
            for number in (signal.SIGCHLD, signal.SIGPIPE, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    # It exits 2, for the missing file, which an ignored SIGCHLD must not hide from us.
    show = ["grep", "-hE", "^Sig(Blk|Ign)", "/proc/self/status", "/no/such/file"]
    done = node.run(cmd=show, preexec_fn=prepare)
    assert (done.code, done.out) == (2, node.call(*show, preexec_fn=prepare).out)


def test_a_full_standard_error_holds_up_neither_the_restore_nor_a_term(node):
    fill = "import fcntl, os; os.write(2, b'x' * fcntl.fcntl(2, fcntl.F_GETPIPE_SZ))"
    leftover = "mkfifo up; gputare-sim work --hold >up 2>&1 </dev/null & read -r line <up; echo $!"
    running = node.start("-lgc", "1410", cmd=f'{leftover}; {sys.executable} -c "{fill}"')
    pid = int(read_until(running.process.stdout, "\n"))
    running.await_event("end")
    os.kill(pid, signal.SIGKILL)
    assert node.state()["gpus"][0]["lock_mhz"] is None
    eventually(lambda: running.process.terminate() or running.process.poll() is not None, "gputare's end")


def test_ctrl_c_during_the_restore_ends_us_after_it(node):
    running = node.start(
        "-lgc", "1410", cmd=UP, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    read_until(running.process.stdout, "up\n")
    node.inject("hang", "call=nvmlDeviceResetGpuLockedClocks")
    running.process.stdin.close()
    eventually(lambda: node.state()["calls"].get("nvmlDeviceResetGpuLockedClocks"), "the restore beginning")
    running.process.send_signal(signal.SIGINT)
    node.inject("end")
    assert running.process.wait(PATIENCE) == -signal.SIGINT
    assert node.state()["gpus"][0]["lock_mhz"] is None


def test_a_jobs_warning_signal_leaves_the_helpers_alone(node):
    running = node.start("-lgc", "1410", cmd=UP)
    read_until(running.process.stdout, "up\n")
    agent = children(running.process.pid)["gputare-agent"]
    for pid in (children(agent)["gputare-keeper"], agent):
        os.kill(pid, signal.SIGUSR1)
    done = running.finish()
    assert done.code == 0 and not [event for event in done.events if event["event"] == "trouble"]


def test_a_silent_agent_is_given_up_and_the_clock_restored(node):
    running = node.start("-lgc", "1410", cmd=UP)
    read_until(running.process.stdout, "up\n")
    os.kill(children(running.process.pid)["gputare-agent"], signal.SIGSTOP)
    running.await_event("trouble", lambda event: "silent" in event["message"])
    assert (running.finish().code, node.state()["gpus"][0]["lock_mhz"]) == (91, None)


@pytest.mark.lengthy
def test_a_stuck_keeper_is_93_and_keeps_the_journal(node):
    running = node.start("-lgc", "1410", "--driver-timeout", "2s", cmd=UP)
    read_until(running.process.stdout, "up\n")
    keeper = children(children(running.process.pid)["gputare-agent"])["gputare-keeper"]
    os.kill(keeper, signal.SIGSTOP)
    done = running.finish()
    os.kill(keeper, signal.SIGKILL)
    assert done.code == 93 and "gputare restore" in done.err
    assert list(Path(node.env["GPUTARE_STATE_DIR"]).glob("journal-*/*"))


def test_a_stopped_lead_looks_again_before_it_judges_its_deadline(sim):
    node = sim("1xh100")
    node.inject("leftover", "memory=40GiB")
    waiting = node.spawn(GPUTARE, "wait", "--timeout", "3s")
    read_until(waiting.stderr, "waiting")
    waiting.send_signal(signal.SIGSTOP)

    def samples():
        return node.state()["calls"]["nvmlDeviceGetUtilizationRates"]

    past_the_deadline = samples() + 32
    eventually(lambda: samples() > past_the_deadline, "the deadline passing")
    node.inject("end")
    waiting.send_signal(signal.SIGCONT)
    assert waiting.wait(PATIENCE) == 0


def test_an_agent_stuck_in_the_kernel_holds_up_neither_restore_nor_exit(sim):
    node = sim("1xmi300x")
    node.require_live_files()
    running = node.start("--lock-clocks", "1400", "--driver-timeout", "3s", cmd=UP)
    read_until(running.process.stdout, "up\n")
    agent = children(running.process.pid)["gputare-agent"]
    node.inject("hang", "file=mem_info_vram_used", "unkillable=true", "id=stuck")
    running.await_event("trouble", lambda event: "has not returned" in event["message"])
    done = running.finish()
    assert is_alive(agent), "the read was meant to be unkillable"
    assert (done.code, node.state()["gpus"][0]["level"]) == (91, "auto")
    node.inject("end", "id=stuck")


@pytest.mark.heavy
def test_a_stopped_lead_does_not_stall_the_agent_and_the_gap_is_recorded(sim):
    node = sim("8xh100")
    running = node.start("--interval", "10ms", cmd=UP)
    read_until(running.process.stdout, "up\n")
    running.process.send_signal(signal.SIGSTOP)

    def samples():
        return node.state()["calls"]["nvmlDeviceGetUtilizationRates"]

    enough_to_fill_the_queue = samples() + 5000
    eventually(lambda: samples() > enough_to_fill_the_queue, "the agent sampling on")
    running.process.send_signal(signal.SIGCONT)
    running.await_event("trouble", lambda event: "dropped" in event["message"])
    assert running.finish().findings("telemetry-gap")


def test_a_stop_of_cmd_is_told(node):
    running = node.start(cmd="echo $$; kill -STOP $$; echo up; exec cat")
    pid = int(read_until(running.process.stdout, "\n"))
    eventually(lambda: state_of(pid) == "T", "CMD stopping")
    os.kill(pid, signal.SIGCONT)
    read_until(running.process.stdout, "up\n")
    samples = len(running.events("sample"))
    eventually(lambda: len(running.events("sample")) > samples + 1, "the lead having looked")
    assert "was stopped for a while" in running.finish().err
