"""Without persistence mode NVML's start takes many seconds on a healthy node, and has a limit of its own."""

import pytest
from daemons import ROOT_ONLY, Daemon
from harness import GPUTARE, SIM, read_until, slow
from hooking import epilog, hook_words, lock_for, prolog, result
from nvidia_steps import truth, work
from scraping import Monitor, Page

WAITING = "waiting for NVIDIA's driver to start"
# So that a start of a few seconds is longer than each wait that is a multiple of this.
IMPATIENT = ("--driver-timeout", "400ms")


def slow_node(sim, seconds):
    node = sim(toml='gpus = "2xh100"\npersistence = false')
    node.inject("slow", "call=nvmlInit*", f"delay={seconds}")
    return node


@pytest.mark.parametrize(
    "words",
    [
        ["status"],
        ["wait", "--timeout", "1s"],
        ["check"],
        ["doctor"],
        ["monitor", "--once", "--refresh", "100ms"],
        ["run", "--lock-clocks", "1410", "--", *work()],
    ],
    ids=lambda words: words[0],
)
def test_a_command_waits_for_it_and_says_so(sim, words):
    done = slow_node(sim, 4).gputare(words[0], *IMPATIENT, *words[1:])
    assert done.code == 0, done.out + done.err
    assert done.err.count(WAITING) == 1 and "persistence mode" in done.err
    if words[0] == "monitor":
        assert Page(done.out).by("gputare_gpu_up", "gpu") == {"0": 1, "1": 1}
    if words[0] == "doctor":
        assert "s to start" in done.out and "nvidia-smi -pm 1" in " ".join(done.out.split())


def test_a_quick_start_is_not_spoken_of_but_doctor_names_persistence_mode(sim):
    node = sim(toml='gpus = "h100"\npersistence = false')
    done = node.gputare("doctor", "--json")
    (said,) = [finding for finding in done.json["findings"] if finding["topic"] == "persistence"]
    assert (done.code, done.err, said["state"]) == (0, "", "lacking")
    assert "persistence mode is off" in said["message"]


def test_the_prologs_five_seconds_leave_it_out(sim):
    done = prolog(slow_node(sim, 6), "--drain-on", "any", limits=())
    assert result(done) == (0, "ok")
    assert WAITING in done.err and "turn on persistence mode" in done.err


def test_the_epilog_waits_for_the_keepers_start_too(sim):
    node = sim("h100")
    lock_for(node, "42", "0")
    node.inject("slow", "call=nvmlInit*", "delay=3s")
    assert result(epilog(node, "--drain-on", "any", *IMPATIENT, limits=())) == (0, "ok")
    assert truth(node, "lock_mhz") == [None]


def test_the_daemon_and_its_client_wait_for_it(shared_sim):
    node = shared_sim(ROOT_ONLY)
    Daemon(node, *IMPATIENT)
    node.inject("slow", "call=nvmlInit*", "delay=2.5s")
    done = node.user1.gputare("lock", "-lgc", "1410", "--json", *IMPATIENT)
    assert (done.code, done.json["route"]) == (0, "daemon"), done.err


def test_a_job_waits_for_the_one_node_that_is_slow_to_start(slurm):
    cluster = slurm(nodes=2)
    cluster.nodes["n2"].inject("slow", "call=nvmlInit*", "delay=3s")
    done = cluster.allocate().gputare("wait", "--slurm", *IMPATIENT)
    assert done.code == 0 and WAITING in done.err, done.err


def test_the_monitor_serves_meanwhile_and_calls_no_driver_broken(sim):
    node = sim("h100")
    node.inject("hang", "call=nvmlInit*")
    monitor = Monitor(node, *IMPATIENT)
    read_until(monitor.process.stderr, WAITING)
    assert monitor.page().by("gputare_driver_up", "vendor") == {}
    node.inject("end")
    assert monitor.page_with("gputare_gpu_up", "gpu", {"0": 1}).value("gputare_agent_restarts_total") == 0


def test_a_timeout_that_was_given_still_holds_and_blames_no_gpu(sim):
    node = sim("h100")
    node.inject("hang", "call=nvmlInit*")
    done = node.gputare("check", "--timeout", "2s")
    assert done.code == 3 and "still starting" in done.out and "persistence mode" in done.out
    done = prolog(node, limits=("--prolog-timeout", "2s"))
    assert result(done) == (0, "timeout") and "still starting" in done.err


def test_another_call_that_hangs_after_a_slow_start_has_only_its_usual_limit(sim):
    node = slow_node(sim, 1)
    node.inject("hang", "call=nvmlDeviceGetCount*")
    done = node.gputare("status", "--driver-start-timeout", "1h", *IMPATIENT)
    assert done.code == 125 and "nvmlDeviceGetCount_v2 has not returned" in done.err


@slow
@pytest.mark.lengthy
def test_every_default_allows_35_seconds(sim):
    node = slow_node(sim, 35)
    commands = [["status"], ["wait", "-g", "0"], ["check"], ["doctor"], ["monitor", "--once"]]
    commands += [["run", "-g", "1", "-lgc", "1410", "--", SIM, "work"]]
    running = [node.spawn(GPUTARE, *words) for words in commands]
    running += [
        node.spawn(*hook_words(node, hook, "--drain-on", "any", limits=())) for hook in ("prolog", "epilog")
    ]
    said = [process.communicate(timeout=300) for process in running]
    assert [process.returncode for process in running] == [0] * len(running), said
