"""`wait`, and the same gate in `run`."""

import os
import pty
import re
import time

import pytest
from harness import GPUTARE, PATIENCE, in_container, read_until


@pytest.fixture(params=["h100", "mi300x"])
def node(request, sim):
    return sim(f"2x{request.param}")


def look(node, *flags, **options):
    done = node.gputare("wait", "--timeout", "0", "--json", *flags, **options)
    assert done.json["schema"] == 1 and done.json["ready"] == (done.code == 0)
    return done.code, " | ".join(blocker["message"] for blocker in done.json["blockers"])


def break_reading(node, call, file, kind="fail"):
    if kind != "garbage":
        node.require_live_files()
    node.inject(kind, "gpu=1", f"call={call}" if node.state()["vendor"] == "nvidia" else f"file={file}")


def test_an_idle_node_is_ready(node):
    assert look(node) == (0, "")
    done = node.gputare("wait")
    assert (done.code, done.err) == (0, "") and "GPUs 0-1 ready" in done.out


def test_a_holder_is_named_with_the_gpus_that_are_free(node):
    pid = int(node.inject("tenant", "gpu=1", "name=trainer", "memory=20GiB", "busy=0%"))
    waiting = node.spawn(GPUTARE, "wait", "--gpus", "1", "--json")
    progress = read_until(waiting.stderr, "ready now: GPU 0")
    assert f"pid {pid} (trainer" in progress and "20.0 GiB" in progress and "\x1b" not in progress
    blocked = node.gputare("wait", "--timeout", "0", "--json")
    assert (blocked.code, [b["gpu"] for b in blocked.json["blockers"]]) == (
        75,
        [node.state()["gpus"][1]["uuid"]],
    )
    assert look(node, "--gpus", "0") == (0, "")
    node.inject("end")
    assert waiting.wait(PATIENCE) == 0


def test_the_time_waited_is_the_true_one(node):
    node.inject("leftover", "memory=40GiB")
    before_start = time.monotonic()
    waiting = node.spawn(GPUTARE, "wait", "--json")
    read_until(waiting.stderr, "waiting")
    first_sign = time.monotonic()
    read_until(waiting.stderr, "stuck")
    still_blocked = time.monotonic()
    node.inject("end")
    waited = float(re.search(r'"waited_seconds": ([\d.]+)', waiting.communicate(timeout=PATIENCE)[0])[1])
    assert still_blocked - first_sign <= waited <= time.monotonic() - before_start


def test_draining_memory_is_shown_falling_with_an_estimate(node):
    node.inject("leftover", "gpu=0", "memory=60GiB", "rate=500MiB")
    waiting = node.spawn(GPUTARE, "wait")
    assert re.search(r"falling by \d+ MiB/s", read_until(waiting.stderr, "ready in about"))


def test_gpus_that_drain_from_different_sizes_share_a_line_and_the_last_word_has_each(node):
    node.inject("leftover", "gpu=0", "memory=40GiB", "id=a")
    node.inject("leftover", "gpu=1", "memory=50GiB", "id=b")
    progress, last_word = node.gputare("wait", "--timeout", "2s").err.split("not ready")
    assert re.search(r"GPUs 0-1: up to 50.\d GiB is in use", progress) and "GPU 0" not in progress
    assert re.search(r"GPU 0 .*: 40.\d GiB .*GPU 1 .*: 50.\d GiB", last_word, re.DOTALL)


def test_a_terminal_gets_one_block_that_is_redrawn(node):
    node.inject("leftover", "memory=40GiB")
    ours, theirs = pty.openpty()
    waiting = node.spawn(GPUTARE, "wait", stderr=theirs, env={"TERM": "xterm", "NO_COLOR": ""})
    first = read_until(ours, "A\x1b[J")
    assert first.endswith(f"\x1b[{first.count(chr(10))}A\x1b[J")
    node.inject("end")
    assert waiting.wait(PATIENCE) == 0
    os.close(ours)
    os.close(theirs)


def test_run_starts_nothing_when_the_time_is_up(node):
    node.inject("tenant", "gpu=0")
    done = node.run("--wait-timeout", "300ms", "--lock-clocks", "1410", cmd="touch started")
    assert (done.code, done.summary["outcome"], done.verdict) == (75, "not-ready", None)
    assert "held by" in done.err
    assert node.state()["changes"] == [] and not (node.folder / "started").exists()


def test_no_wait_skips_the_gate_but_not_the_verdict(node):
    node.inject("tenant")
    assert node.run("--no-wait", cmd=["true"]).code == 90


@pytest.mark.parametrize(
    ("model", "memory", "flags", "code"),
    [
        ("h100", "1000MiB", [], 0),
        ("h100", "1100MiB", [], 75),
        ("h100", "7GiB", ["--max-memory", "10%"], 0),
        ("h100", "2GiB", ["--max-memory", "2g"], 0),
        ("h100", "2GiB", ["--max-memory", "2 GB"], 75),
        ("mi300x", "18GiB", [], 0),
        ("mi300x", "20GiB", [], 75),
        ("mi300x", "1GiB", ["--max-memory", "512MiB"], 75),
    ],
)
def test_the_memory_limit(sim, model, memory, flags, code):
    node = sim(f"1x{model}")
    node.inject("leftover", f"memory={memory}")
    assert look(node, *flags)[0] == code


def test_utilization_blocks_only_above_idle_memory(sim):
    for model in ("h100", "mi300x"):
        node = sim(toml=f'gpus = "{model}"\nutilization_window = 0')
        node.inject("phantom-busy", "busy=40%")
        assert look(node)[0] == 0
        node.inject("leftover", "memory=600MiB")
        code, message = look(node)
        assert code == 75 and "40% busy" in message
        assert look(node, "--max-busy", "50%")[0] == 0


def test_the_temperature_limit(node):
    node.inject("hot", "gpu=1", "celsius=70")
    assert look(node)[0] == look(node, "--max-temperature", "75")[0] == 0
    code, message = look(node, "--max-temperature", "60C")
    assert code == 75 and "70 °C" in message


def test_settling_starts_again_after_a_disturbance(node):
    assert "settling" in look(node, "--settle", "1s")[1]
    waiting = node.spawn(GPUTARE, "wait", "--settle", "3s")
    read_until(waiting.stderr, "settling")
    node.inject("tenant", "gpu=0")
    read_until(waiting.stderr, "held by")
    still_disturbed = time.monotonic()
    node.inject("end")
    assert waiting.wait(PATIENCE) == 0
    assert time.monotonic() - still_disturbed >= 3


@pytest.mark.parametrize("flag", ["--own", "--ignore"])
def test_an_allowed_process_explains_its_memory(node, flag):
    pid = int(node.inject("tenant", "name=vllm-server", "memory=50GiB", "busy=0%"))
    assert look(node, flag, "name:other*")[0] == 75
    assert look(node, flag, "name:vllm*")[0] == look(node, flag, f"pid:{pid}")[0] == 0
    assert node.run(flag, f"pid:{pid}", cmd=["true"]).code == 0


def test_a_desktop_is_ready(sim):
    assert look(sim("desktop")) == (0, "")


@pytest.mark.parametrize(
    ("call", "file", "word"),
    [
        ("nvmlDeviceGetMemoryInfo*", "mem_info_vram_used", "memory"),
        ("*UtilizationRates", "gpu_*", "utilization"),
    ],
)
def test_a_failed_reading_blocks(node, call, file, word):
    break_reading(node, call, file)
    code, message = look(node)
    assert code == 75 and f"its {word} cannot be read" in message


def test_a_failed_process_list_blocks(sim):
    node = sim("1xh100")
    node.inject("fail", "call=*RunningProcesses*", "code=4")
    assert "process list cannot be read" in look(node)[1]


def test_a_garbled_reading_blocks(node):
    break_reading(node, "nvmlDeviceGetMemoryInfo*", "mem_info_vram_used", "garbage")
    assert look(node)[0] == 75


@pytest.mark.threads
def test_a_call_that_hangs_in_mid_wait_is_named(node):
    node.inject("leftover", "gpu=0", "memory=40GiB")
    waiting = node.spawn(GPUTARE, "wait", "--driver-timeout", "3s")
    read_until(waiting.stderr, "waiting")
    break_reading(node, "nvmlDeviceGetMemoryInfo*", "mem_info_vram_used", "hang")
    err = waiting.communicate(timeout=PATIENCE)[1]
    assert waiting.returncode == 125 and re.search(r"(MemoryInfo|mem_info_vram_used).* on GPU 1", err)


def test_a_gpu_that_was_ready_before_it_hung_does_not_open_the_gate(sim):
    node = sim("2xh100")
    node.inject("leftover", "gpu=0", "memory=40GiB")
    waiting = node.spawn(GPUTARE, "wait", "--driver-timeout", "3s")
    read_until(waiting.stderr, "ready now: GPU 1")
    node.inject("hang", "gpu=1", "call=nvmlDeviceGetUtilizationRates")
    node.inject("end", "id=leftover")
    assert waiting.wait(PATIENCE) == 125


def test_a_hardware_fault_during_the_wait_is_told(sim):
    node = sim("1xh100")
    node.inject("tenant")
    waiting = node.spawn(GPUTARE, "wait")
    read_until(waiting.stderr, "held by")
    node.inject("xid", "code=31")
    node.inject("xid", "code=95")
    assert "Xid 31" not in read_until(waiting.stderr, "reported Xid 95 during the wait")


def test_waiting_for_a_running_benchmark_lists_its_processes_seldom(sim):
    node = sim("1xh100")
    node.inject("tenant", "memory=20GiB")
    assert node.gputare("wait", "--timeout", "3s").code == 75
    # At 2 Hz, with the first look and the last. A loaded host makes them fewer, never more.
    assert node.state()["calls"]["nvmlDeviceGetComputeRunningProcesses_v3"] <= 10


@pytest.mark.parametrize(
    ("busy", "desktop", "readable", "code"),
    [("0%", False, True, 0), ("45%", False, True, 75), ("0%", False, False, 75), ("45%", True, True, 0)],
)
def test_a_process_that_computes_and_draws_needs_a_desktop_or_proof_of_rest(
    sim, busy, desktop, readable, code
):
    node = sim(toml='gpus = "h100"\nutilization_window = 0')
    node.inject("tenant", "type=both", f"busy={busy}")
    if desktop:
        node.inject("display")
    if not readable:
        node.inject("fail", "call=nvmlDeviceGetProcessUtilization")
    assert look(node)[0] == code


def test_a_hidden_tenant_that_comes_between_the_gate_and_cmd_is_not_clean(sim):
    node = sim("1xh100")
    node.inject("hang", "call=nvmlDeviceSetGpuLockedClocks", "id=locking")
    running = node.start("--lock-clocks", "1410", cmd=["true"], under=in_container())
    running.await_event("gate")
    node.inject("tenant", "memory=40GiB")
    node.inject("end", "id=locking")
    done = running.finish()
    assert done.code == 91 and done.findings("unknown-process")


@pytest.mark.threads
def test_a_gpu_lost_in_mid_wait_ends_it(node):
    node.inject("leftover", "gpu=0", "memory=40GiB")
    waiting = node.spawn(GPUTARE, "wait")
    read_until(waiting.stderr, "waiting")
    node.inject("lost", "gpu=1")
    assert "cannot use GPU 1" in waiting.communicate(timeout=PATIENCE)[1] and waiting.returncode == 125


@pytest.mark.parametrize("command", ["wait", "status", "who"])
@pytest.mark.parametrize("call", ["nvmlInit_v2", "nvmlDeviceGetUtilizationRates"])
def test_a_call_that_crashes_is_named(sim, command, call):
    node = sim("1xh100")
    node.inject("crash", f"call={call}")
    done = node.gputare(command)
    assert done.code == 125 and f"crashed in {call}" in done.err


def test_a_container_is_told_that_it_may_not_see_the_holder(sim):
    node = sim("1xh100")
    node.inject("tenant", "memory=7GiB")
    code, message = look(node, under=in_container())
    assert code == 75 and "PID namespace" in message
