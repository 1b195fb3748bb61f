"""`gputare top`: what it says of a node, a job and a file, and how it treats the terminal."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness import GPUTARE, children, eventually, read_until, state_of
from holding import hold, queue_up, tickets
from jobs import node_runner
from screens import DOWN, ENTER, LEAVE, LEFT, PAGE_DOWN, RIGHT
from trial import GPU_OF, Trial, both_vendors, patient

TOP = (GPUTARE, "top")
LOG = "timestamp, index, clocks.sm [MHz], clocks.max.sm [MHz], utilization.gpu [%]\n" + "".join(
    f"2026/03/01 14:{minute:02}:00.000, 0, {1900 + minute} MHz, 1980 MHz, 100 %\n" for minute in range(21)
)


def row(gpu, rest):
    return rf"^ +{gpu} .*{rest}"


def printed(host, *flags, **options):
    done = host.gputare("top", *flags, **options)
    assert (done.code, done.err) == (0, "") and "\x1b" not in done.out
    return done.out


def has(text, *patterns):
    missing = [pattern for pattern in patterns if not re.search(pattern, text, re.MULTILINE)]
    assert not missing, text


@both_vendors
def test_into_a_pipe_it_prints_once_and_agrees_with_the_gate(sim, vendor):
    node = sim(f"4x{GPU_OF[vendor]}")
    pid = node.inject("tenant", "gpu=0", "name=trainer", "memory=20GiB").strip()
    node.inject("leftover", "gpu=1", "memory=40GiB")
    node.inject("hot", "gpu=2", "celsius=70")
    text = printed(node, "--max-temperature", "60")
    has(
        text,
        "^A benchmark could start now on GPU 3$",
        row(0, r"20\.\d/\d+ +\d+C used by \w+$"),
        row(1, "(draining|memory in use)$"),
        row(2, "70C too hot$"),
        row(3, "ready$"),
        r"^GPU 1: 40\.\d GiB is in use that no visible process owns",
        row(0, rf"{pid} \w+ +\d+s +20.0 GiB .*trainer"),
    )
    for gpu in range(4):
        waited = node.gputare("wait", "--gpus", gpu, "--max-temperature", "60", "--timeout", "0")
        assert (waited.code == 0) == (gpu == 3)
    has(printed(node, "--gpus", "0,1"), "^No benchmark could start now$")
    has(printed(node, "--gpus", "0", "--ignore", f"pid:{pid}", "--max-busy", "100%"), row(0, "ready$"))


def test_eight_gpus_and_their_processes_fit_and_a_change_redraws_only_itself(sim, screen):
    node = sim("8xh100")
    pids = [node.inject("tenant", f"gpu={gpu}", f"id=t{gpu}").strip() for gpu in range(8)]
    top = screen(node, *TOP)
    top.shows("^No benchmark", *(row(gpu, "used by") for gpu in range(8)), *(f" {pid} " for pid in pids))
    assert "more" not in top.text and re.search("[▁-█]", top.text)
    before = len(top.received)
    node.inject("end", "id=t5")
    node.inject("thermal", "gpu=2")
    top.shows("^A benchmark could start now on GPU 5$", row(5, "ready$"), row(2, "/1980 .* heat "))
    assert (top.colour_of("ready"), top.colour_of("heat")) == ("green", "red")
    assert not re.search(rb"\x1b\[[23]J|\x1b\[H\x1b\[J|CLOCK", top.received[before:])


def test_it_follows_a_resize_and_scrolls_what_does_not_fit(sim, screen):
    node = sim("8xh100")
    pid = node.inject("tenant", "gpu=7").strip()
    top = screen(node, *TOP)
    top.shows("CLOCK MHz last 22s +HELD BY +POWER W BUSY")
    top.press("h")
    top.shows("CLOCK MHz HELD BY +POWER W last")
    top.resize(140, 24)
    top.shows("( last .*){5}", r"^.{120,}q quit$")
    top.resize(3, 2)
    top.shows(r"\A.\.\.\n.\.\.\Z")
    top.resize(80, 8)
    top.shows("^6 more below", row(3, "ready$"))
    top.press(PAGE_DOWN * 2)
    top.shows("^6 more above:", f" {pid} ", "^A benchmark")


@pytest.mark.parametrize("way", ["q", "Ctrl-C", "SIGTERM", "a crash", "the driver crashes"])
def test_the_terminal_is_left_as_it_was(node, screen, way):
    top = screen(node, *TOP)
    top.shows("ready$")
    assert top.modes() != top.modes_before
    agent = children(top.process.pid)["gputare-agent"]
    act, code = {
        "q": (lambda: top.press("q"), 0),
        "Ctrl-C": (lambda: top.press("\x03"), -signal.SIGINT),
        "SIGTERM": (top.process.terminate, -signal.SIGTERM),
        "a crash": (lambda: top.process.send_signal(signal.SIGABRT), -signal.SIGABRT),
        "the driver crashes": (lambda: node.inject("crash", "call=nvmlDeviceGetTemperature*"), 125),
    }[way]
    act()
    assert top.finish() == code and top.is_as_it_was()
    assert (b"nvmlDeviceGetTemperature" in top.received.split(LEAVE)[1]) == (code == 125)
    eventually(lambda: state_of(agent) in (None, "Z"), "the end of its helper")


def test_ctrl_z_gives_the_terminal_back_until_fg(node, screen):
    top = screen(node, "sh", "-mc", "gputare top; echo back in the shell; read line; fg")
    top.shows("ready$")
    top.press("\x1a")
    top.shows("back in the shell")
    assert top.is_as_it_was()
    node.inject("tenant")
    top.press("\n")
    top.shows(row(0, "used by"))
    top.press("q")
    assert top.finish() == 0 and top.is_as_it_was() and top.received.count(ENTER) == 2


def test_it_ends_with_its_terminal_even_if_it_ignores_the_hang_up(node, screen):
    top = screen(node, "sh", "-c", "trap '' HUP; exec gputare top")
    top.shows("ready$")
    top.close()
    assert eventually(lambda: top.process.poll() is not None, "its end") and top.process.returncode == 0


def test_plain_terminals_get_no_colour_no_blocks_or_no_screen(node, screen):
    plain = screen(node, *TOP, env={"NO_COLOR": "1", "LC_ALL": "C"})
    plain.shows(row(0, "[.:] .*ready$"))
    assert plain.received.isascii() and not re.search(rb"\x1b\[[\d;]*[1-9][\d;]*m", plain.received)
    dumb = screen(node, *TOP, env={"TERM": "dumb"})
    assert dumb.finish() == 0 and "ready" in dumb.text and b"\x1b" not in dumb.received
    unknown = screen(node, *TOP, env={"TERM": "no-such"})
    assert unknown.finish() == 125 and "does not know the terminal 'no-such'" in unknown.text
    assert unknown.modes() == unknown.modes_before


def test_a_process_cannot_steer_the_terminal_or_shift_the_table(node, screen):
    name = "\x1b]2;owned\a\x1b[2J\n%s" + "漢" * 40
    work = node.spawn("bash", "-c", 'exec -a "$0" gputare-sim work --hold', name)
    read_until(work.stdout, "work: holding")
    top = screen(node, *TOP)
    top.shows(r"\\x1b\]2;owned.*漢\.\.$", row(0, "used by"))
    assert top.emulator.title == "" and b"\a" not in top.received
    assert "\\x1b]2;owned" in printed(node)


@pytest.mark.threads
def test_a_gpu_that_hangs_or_is_lost_freezes_only_its_row(sim, screen):
    node = sim("4xh100")
    top = screen(node, *TOP)
    top.shows("^A benchmark could start now on GPUs 0-3$")
    node.inject("hang", "gpu=1", "call=nvmlDeviceGetTemperatureV")
    node.inject("lost", "gpu=3")
    top.shows(row(1, r"no answer for \d+s$"), "hangs: nvml.* on GPU 1 ", row(3, "cannot be read$"))
    node.inject("tenant", "gpu=0")
    top.shows(row(0, "used by"), row(1, "no answer"), "^A benchmark could start now on GPU 2$")
    has(printed(node, "--gpus", "1,2"), row(1, "no answer"), row(2, "ready$"))
    node.inject("end", "id=hang")
    top.shows("^A benchmark could start now on GPUs 1-2$")


def test_a_gpu_that_hangs_from_the_start_is_shown_once_it_answers(sim, screen):
    node = sim("2xh100")
    node.inject("hang", "gpu=1", "call=*")
    top = screen(node, *TOP, "--driver-timeout", "10m")
    top.shows(row(0, "ready$"), row(1, "cannot be read$"))
    node.inject("end", "id=hang")
    top.shows("^A benchmark could start now on GPUs 0-1$")


def test_a_run_is_not_clean_so_far_while_one_of_its_gpus_hangs(sim, screen):
    node = sim("2xh100")
    Trial(node, "--gpus", "all", work=["--gpus", "all"])
    top = screen(node, *TOP)
    top.shows(row(1, "run: clean so far$"))
    node.inject("hang", "gpu=0", "call=nvmlDeviceGetTemperatureV")
    top.shows(row(1, "run: inconclusive$"), "telemetry-gap")
    node.inject("end", "id=hang")


def test_a_queue_does_not_hide_what_it_waits_for_and_a_slowed_gpu_is_pointed_out(sim):
    node = sim("2xh100")
    node.inject("tenant", "gpu=0")
    node.inject("thermal", "gpu=1")
    read_until(node.start("--gpus", "0", cmd="true").process.stderr, "held by pid")
    has(
        printed(node), row(0, "used by"), "^GPU 0: 1 in the queue", r"^GPU 1: the clock is held down \(heat\)"
    )


def test_another_user_sees_the_lock_the_lease_the_queue_and_the_verdict_so_far(shared_sim, screen):
    node = shared_sim('gpus = "4xh100"\n')
    assert node.gputare("lock", "--gpus", "2", "--lock-clocks", "1410").code == 0
    run = Trial(node.user1, "--gpus", "0,1", work=["--gpus", "all"]).running
    queue_up(node.user2, "--gpus", "0")
    assert "so_far" not in tickets(node)[run.process.pid]

    top = screen(node.outsider, *TOP)
    top.shows(
        row(0, "run: clean so far$"),
        rf"^GPUs 0-1: {node.user1.name}'s gputare-sim \(pid {run.process.pid}, \d+s\) is clean so far$",
        rf"^GPU 0: 1 in the queue: {node.user2.name}'s sh \(pid \d+, \d+s\)$",
        row(2, "/1410 .* lock .* locked by root$"),
        "^GPU 2: locked at 1410 MHz by user root",
        "^A benchmark could start now on GPU 3$",
    )
    node.inject("tenant", "gpu=1", "name=confidential")
    top.shows(row(1, "run: contaminated$"))
    node.inject("end")
    has(printed(node.outsider), "is contaminated: foreign-process on GPU 1$")
    files = Path(node.env["GPUTARE_STATE_DIR"]).glob("leases/*.ticket")
    assert not any("confidential" in file.read_text() for file in files)

    top.press("q")
    eventually(lambda: "so_far" not in tickets(node)[run.process.pid], "the run's end of sharing")
    assert run.finish().verdict == "contaminated"


def test_being_watched_is_no_use_of_the_gpu_and_a_stopped_run_shows(node):
    run = hold(node)
    (ticket,) = Path(node.env["GPUTARE_STATE_DIR"]).glob("leases/*.ticket")
    used_at = ticket.stat().st_mtime_ns
    has(printed(node), row(0, "run: clean so far$"))
    assert ticket.stat().st_mtime_ns == used_at
    run.process.send_signal(signal.SIGSTOP)
    has(printed(node), row(0, "run: stopped$"))
    run.process.send_signal(signal.SIGCONT)
    assert run.finish().verdict == "clean"


def test_a_run_shows_its_time_and_findings_in_the_title_and_nothing_on_the_screen(node, screen):
    words = [GPUTARE, "run", "--", "sh", "-c", "printf 'half a line'; read line; echo \"$line\""]
    run = screen(node, *words, env={"CI": ""})
    run.until(lambda: re.fullmatch(r"gputare 0:\d\d clean so far", run.emulator.title), "a title")
    node.inject("tenant")
    run.until(lambda: run.emulator.title.endswith("contaminated so far: foreign-process"), "a finding")
    assert re.sub(rb"\x1b\]2;.*?\a|\x1b\[22;2t", b"", run.received) == b"half a line"
    run.press("\n")
    assert run.finish() == 90 and run.emulator.title == "" and run.received.count(b"\x1b[23;2t") == 1


def test_a_record_plays_with_its_findings_at_their_time(node, screen):
    trial = Trial(node, "--lock-clocks", "1410").samples(5)
    pid = node.inject("tenant", "name=visitor").strip()
    trial.running.await_event("processes", lambda event: len(event["processes"]) == 2)
    record = trial.samples(3).finish().record
    has(printed(node, record), "^contaminated ", row(0, "1410/1410 .*foreign-process$"), row(0, f"{pid} "))

    top = screen(node, *TOP, record)
    top.shows(r"^contaminated  (\S+) of \1 ", "^GPU 0: foreign-process: pid")
    top.press("  " + LEFT * 3)
    top.shows(r"^clean so far  0:00.0 of \S+, paused", row(0, "undisturbed$"))
    assert "visitor" not in top.text


def test_a_log_plays_from_a_pipe_and_takes_keys_from_the_terminal(host, screen):
    (host.folder / "gpu.csv").write_text(LOG)
    has(printed(host, "gpu.csv"), "^inconclusive  20:00.0 of 20:00.0$", row(0, "1920/1980 .* 100% "))
    top = screen(host, "sh", "-c", "cat gpu.csv | gputare top -")
    top.shows("^standard input", " at 1x", row(0, "1900/1980"))
    top.press("++")
    top.shows(" at 4x")
    top.press(" " + RIGHT * 10)
    top.shows(r" 10:\d\d.\d of 20:00.0, paused", row(0, "1910/1980"))
    top.press("q")
    assert top.finish() == 0 and top.is_as_it_was()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.csv"], "missing.csv"),
        (["notes.txt"], "notes.txt"),
        (["notes.txt", "notes.txt"], "one thing at a time"),
        (["--slurm", "notes.txt"], "one thing at a time"),
        (["--gpus", "7"], "7"),
        (["--json"], "no JSON"),
    ],
)
def test_bad_input_is_refused_before_the_screen_is_touched(node, screen, words, cause):
    (node.folder / "notes.txt").write_text("nothing of a GPU\n")
    top = screen(node, *TOP, *words, size=(200, 24))
    assert top.finish() == 125 and cause in top.text and ENTER not in top.received


@pytest.mark.lengthy
def test_a_job_shows_its_worst_node_first_and_outlasts_a_node(slurm, screen):
    cluster = slurm(nodes=3)
    job = cluster.allocate()
    pid = cluster.nodes["n2"].inject("tenant", "gpu=0", "name=squatter").strip()
    cluster.nodes["n3"].inject("thermal", "gpu=1")
    has(
        printed(job, "--slurm"),
        "^No benchmark could start now on 1 of 3 nodes$",
        r"^n3 .*GPU 1: slowed \(heat\)\nn2 .*GPU 0: used outside job\nn1 .*GPUs 0-1: ready$",
    )

    top = screen(job, *TOP, "--slurm")
    top.shows("^> n3 .*slowed.*\n  n2 .*used.*\n  n1 .*ready")
    top.press(DOWN + "\n")
    top.shows(f"^job {job.id}, n2 ", row(0, f"{pid} .*squatter"))
    top.press("\x1b")
    os.kill(node_runner(cluster, "n1"), signal.SIGTERM)
    top.shows("NODE.*\n  n1 .*ended there")
    cluster.nodes["n3"].inject("end")
    top.shows("^  n3 .*ready$")
    top.press("q")
    assert top.finish() == 0 and top.is_as_it_was()
    eventually(lambda: "gputare" not in job.steps(), "the end of its step")


@pytest.mark.lengthy
def test_a_run_over_a_job_tells_each_node_its_verdict_so_far(slurm):
    cluster = slurm()
    job = patient(cluster.allocate())
    run = hold(job, "--slurm")
    cluster.nodes["n2"].inject("thermal", "gpu=1")
    cluster.nodes["n2"].inject("tenant", "gpu=1")
    eventually(lambda: "run: contaminated" in printed(cluster.nodes["n1"]), "the verdict on the other node")
    has(
        printed(job, run.finish().record), "2 nodes, worst first$", "^contaminated ", r"^NODE.*\nn2 .*GPU 1: "
    )
