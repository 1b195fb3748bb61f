"""`gputare load` on the simulator, whose CUDA and HIP refuse a launch that does not fit its kernel."""

import ctypes
import json
import os
import signal
import socket
from pathlib import Path

import pytest
from harness import GPUTARE, PATIENCE, children, eventually, is_alive, read_until

GIB = 2**30
NVIDIA_ONLY = ["sm-count", "occupancy", "tensor", "nvlink-tx", "nvlink-rx"]
ANY_VENDOR = ["idle", "duty-cycle", "dram", "fp64", "fp32", "fp16", "pcie-tx", "pcie-rx", "memory"]


def loads(node, *words, env=None):
    done = node.gputare("load", *words, "--json", *([] if "-d" in words else ["-d", "100ms"]), env=env)
    assert done.code == 0, done.err
    return done.json["loads"]


def failure(node, *words):
    done = node.gputare("load", *words, "-d", "100ms")
    assert done.code == 125, done.out + done.err
    assert "next: " in done.err
    return done.err


def while_busy(load, key):
    """A rate that does not depend on how promptly this host let the worker launch."""
    return load[key] / load["busy_ratio"]


def loaded_gpus(node):
    return [gpu["index"] for gpu in node.state()["gpus"] if gpu["clients"]]


def is_installed(library):
    try:
        return bool(ctypes.CDLL(library))
    except OSError:
        return False


def start(node, *words, env=None):
    """A load that has begun, and runs until it is ended."""
    process = node.spawn(GPUTARE, "load", *words, env=env)
    read_until(process.stderr, " s: GPU")
    return process


@pytest.mark.threads
def test_every_load_runs_on_h100s_and_reports_its_work(sim):
    done = loads(sim("2xh100"), *ANY_VENDOR, *NVIDIA_ONLY)
    assert [(load["load"], load["index"]) for load in done] == [
        (name, index) for name in ANY_VENDOR + NVIDIA_ONLY for index in (0, 1)
    ]
    by_name = {load["load"]: load for load in done}
    assert by_name["tensor"]["method"] == "tensor_wgmma"
    for name, flop_per_cycle in {"tensor": 4096, "fp64": 128, "fp32": 256, "fp16": 512}.items():
        peak = 132 * flop_per_cycle * by_name[name]["clock_mhz"] * 1e6
        assert while_busy(by_name[name], "flop_per_second") == pytest.approx(0.96 * peak, rel=0.05)
    assert while_busy(by_name["dram"], "bytes_per_second") == pytest.approx(3.0e12, rel=0.05)
    for name, most in {"pcie-tx": 52e9, "pcie-rx": 52e9, "nvlink-tx": 370e9, "nvlink-rx": 370e9}.items():
        assert 0 < by_name[name]["bytes_per_second"] <= 1.01 * most
        assert by_name[name]["busy_ratio"] == 0
    assert by_name["memory"]["held_bytes"] == pytest.approx(39.3 * GIB, rel=0.01)
    assert (by_name["idle"]["busy_ratio"], by_name["idle"]["flop_per_second"]) == (0, None)


@pytest.mark.parametrize(("model", "clock"), [("mi300x", 2100), ("rx9070", None)])
def test_amd_takes_its_loads_and_refuses_the_others(sim, model, clock):
    node = sim(model)
    by_name = {load["load"]: load for load in loads(node, *ANY_VENDOR)}
    assert by_name["fp32"]["flop_per_second"] > 0
    assert by_name["dram"]["bytes_per_second"] > 0
    assert by_name["duty-cycle"]["clock_mhz"] == pytest.approx(clock, rel=0.01)
    assert "cannot take the tensor load: it is for NVIDIA GPUs only" in failure(node, "fp32", "tensor")


@pytest.mark.parametrize(
    ("model", "kernel"),
    [
        ("t4", "tensor_mma_k8"),
        ("a100", "tensor_mma_k16"),
        ("b200", "tensor_mma_k16"),
        ("gb10", "tensor_mma_k16"),
    ],
)
def test_each_gpu_gets_a_tensor_kernel_that_it_can_run(sim, model, kernel):
    assert [(load["method"], load["remark"]) for load in loads(sim(model), "tensor")] == [(kernel, None)]


@pytest.mark.parametrize("model", ["h100", "rtx4080"])
def test_a_level_is_a_share_of_the_sms_or_their_threads(sim, model):
    sms, threads = loads(sim(model), "sm-count,occupancy", "--level", "75%")
    assert (sms["sm_ratio"], threads["sm_ratio"], threads["occupancy_ratio"]) == (0.75, 1, 0.75)


def test_a_level_is_a_share_of_the_time_and_the_gpu_draws_power_for_just_that(sim):
    node = sim("h100")
    before = node.state()
    [load] = loads(node, "duty-cycle", "--level", "25%", "-d", "2s")
    after = node.state()
    assert load["busy_ratio"] == pytest.approx(0.25, abs=0.08)
    joules = after["gpus"][0]["energy_joules"] - before["gpus"][0]["energy_joules"]
    busy_seconds = (joules - 70 * (after["seconds"] - before["seconds"])) / (630 - 70)
    assert busy_seconds == pytest.approx(load["busy_ratio"] * load["duration_seconds"], abs=0.01)


def test_the_kernels_count_the_true_clock(sim):
    node = sim("h100")
    node.inject("slow-clock", "clock=900")
    assert loads(node, "fp32")[0]["clock_mhz"] == pytest.approx(900, abs=1)


def test_a_load_goes_by_its_fields_number_or_name(sim):
    names = ["1001", "SM_ACTIVE", "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "pcie_rx_bytes", "sm-occupancy"]
    assert [load["field"] for load in loads(sim("h100"), *names, "-d", "10ms")] == [
        1001,
        1002,
        1004,
        1010,
        1003,
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "no load was named"),
        (["tensr"], "'tensr' is not a load"),
        (["1013"], "'1013' is not a load"),
        (["fp32", "dram"], "give --duration"),
        (["fp32", "--level", "101%"], "--level"),
        (["fp32", "--size", "1g"], "only for the memory load"),
        (["fp32", "--gpus", "0,9"], "9"),
        (["nvlink-tx", "--gpus", "0"], "needs a second chosen GPU"),
        (["nvlink-rx"], "linked to it by NVLink"),
        (["--serve"], "does not take '--serve'"),
    ],
)
def test_bad_input_is_refused(sim, words, cause):
    done = sim("2xt4").gputare("load", *words, "--json")
    assert done.code == 125
    assert cause in done.err
    assert done.json["error"]["message"]


@pytest.mark.parametrize(
    ("gpus", "flags", "env", "index"),
    [
        ("t4,h100", ["--gpus", "0"], {}, 0),
        ("t4,h100", [], {"CUDA_VISIBLE_DEVICES": "0"}, 1),
        ("t4,h100", ["--gpus", "0"], {"CUDA_VISIBLE_DEVICES": ""}, 0),
        ("2xmi300x", ["--gpus", "0"], {"ROCR_VISIBLE_DEVICES": "0"}, 0),
        ("2xmi300x", [], {"HIP_VISIBLE_DEVICES": "0"}, 1),
    ],
)
def test_only_the_chosen_gpu_is_loaded_whatever_the_runtime_calls_it(sim, gpus, flags, env, index):
    node = sim(gpus)
    process = start(node, "memory", "--size", "3GiB", *flags, env=env)
    assert loaded_gpus(node) == [index]
    [holder] = node.gputare("who", "--json").json["gpus"][index]["processes"]
    assert holder["pid"] == children(process.pid)["gputare-worker"]
    assert holder["memory_bytes"] == 3 * GIB + 530 * 2**20


def test_a_mig_instance_is_loaded_by_its_name(sim):
    node = sim(toml='gpus = "h100"\nmig = 3')
    instance = node.state()["gpus"][0]["mig_uuids"][2]
    assert loads(node, "fp32", "--gpus", instance)[0]["part"] == instance
    assert loads(node, "fp32", env={"CUDA_VISIBLE_DEVICES": instance})[0]["part"] == instance


@pytest.mark.parametrize(
    ("model", "library", "real"), [("h100", "CUDA", "libcuda.so.1"), ("mi300x", "HIP", "libamdhip64.so")]
)
def test_a_missing_library_is_named(sim, model, library, real):
    if is_installed(real) or Path("/opt/rocm").exists() or "ROCM_PATH" in os.environ:
        pytest.skip(f"this host has a real {library}")
    assert f"there is no {library} library" in failure(sim(toml=f'gpus = "{model}"\nruntime = false'), "fp32")


@pytest.mark.parametrize(
    ("model", "load", "event", "cause"),
    [
        ("h100", "fp32", "fail call=cuInit code=802", "nvidia-fabricmanager"),
        ("h100", "fp32", "fail call=cuModuleLoadDataEx code=218", "its log: ptxas fatal"),
        ("h100", "fp32", "fail call=cuEventSynchronize code=700", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("h100", "fp32", "crash call=cuInit", "crashed in cuInit"),
        ("h100", "fp32", "crash call=cuLaunchKernel", "crashed in cuLaunchKernel"),
        ("h100", "fp32", "ignore call=cuLaunchKernel", "fp32 did not do its work"),
        ("h100", "tensor", "garbage call=cuLaunchKernel", "failed its self-check"),
        ("h100", "dram", "garbage call=kernel:dram_copy", "dram_copy failed its self-check"),
        ("h100", "pcie-tx", "garbage call=cuMemcpyAsync", "the copy failed its self-check"),
        ("h100", "pcie-rx", "ignore call=cuMemcpyAsync", "the copy did not do its work"),
        ("h100", "memory", "ignore call=cuMemsetD8Async", "the held memory failed its self-check"),
        ("h100", "dram", "tenant memory=78.3GiB", "out of memory: a copy"),
        ("h100", "fp32", "tenant memory=79GiB", "out of memory: cuDevicePrimaryCtxRetain"),
        ("mi300x", "fp32", "fail call=hipInit code=100", "/dev/kfd"),
        ("mi300x", "fp32", "fail call=hiprtcCompileProgram", "its log: error:"),
        ("mi300x", "fp32", "crash call=hiprtcCompileProgram", "crashed in hiprtcCompileProgram"),
        ("mi300x", "dram", "ignore call=hipModuleLaunchKernel", "did not do its work"),
    ],
)
def test_each_fault_has_its_own_message(sim, model, load, event, cause):
    node = sim(model)
    node.inject(*event.split())
    assert cause in failure(node, load)


def test_memory_that_does_not_fit_is_an_error(sim):
    assert "cannot hold 100.0 GiB: out of memory" in failure(sim("h100"), "memory", "--size", "100GiB")


def test_a_function_that_the_driver_lacks_is_named(sim):
    assert "has no cuMemcpyAsync" in failure(sim(toml='gpus = "h100"\nmissing = ["cuMemcpyAsync"]'), "fp32")


@pytest.mark.parametrize("fault", ["fail", "garbage", "ignore"])
def test_mma_stands_in_for_a_wgmma_that_fails_and_says_so(sim, fault):
    node = sim("h100")
    node.inject(fault, "call=kernel:tensor_wgmma")
    done = node.gputare("load", "tensor", "-d", "50ms")
    assert done.code == 0
    assert "tensor_mma_k16" in done.out
    assert "mma.sync stands in for wgmma" in done.err


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ("hang call=cuEventSynchronize", "cuEventSynchronize has not returned"),
        ("garbage call=cuLaunchKernel", "failed its self-check"),
        ("lost", "CUDA_ERROR_UNKNOWN"),
    ],
)
def test_a_fault_in_mid_load_ends_it_on_every_gpu(sim, event, cause):
    node = sim("2xh100")
    process = start(node, "fp32", "--json", "--driver-timeout", "3s")
    node.inject(*event.split(), "gpu=1")
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 125
    assert "cannot load GPU 1" in err and cause in err
    healthy, failed = json.loads(out)["loads"]
    assert healthy["flop_per_second"] > 0 and healthy["error"] is None
    assert failed["flop_per_second"] is None and cause in failed["error"]["message"]
    eventually(lambda: loaded_gpus(node) == [], "the workers leave")


def test_ctrl_c_prints_what_was_reached(sim):
    process = start(sim("h100"), "dram")
    worker = children(process.pid)["gputare-worker"]
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == -signal.SIGINT
    assert "B/s" in out
    eventually(lambda: not is_alive(worker), "the worker ends")


@pytest.mark.parametrize("hung", [False, True])
def test_a_worker_ends_by_itself_when_its_parent_is_killed(sim, hung):
    node = sim("h100")
    process = start(node, "tensor")
    worker = children(process.pid)["gputare-worker"]
    if hung:
        node.inject("hang", "call=cuEventSynchronize")
    process.kill()
    eventually(lambda: not is_alive(worker), "the worker ends")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_worker_that_is_killed_fails_the_load(sim, number):
    process = start(sim("h100"), "fp16")
    os.kill(children(process.pid)["gputare-worker"], number)
    _, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 125
    assert f"worker was ended by signal {number:d}" in err


@pytest.mark.parametrize("gpus", ["2xh100", "2xmi300x"])
def test_a_run_of_a_load_is_clean(sim, gpus):
    judged = sim(gpus).run(cmd=[GPUTARE, "load", "fp32", "dram", "-d", "600ms"])
    assert (judged.code, judged.verdict) == (0, "clean"), judged.err
    assert not judged.findings("gpu-unused")


@pytest.mark.threads
def test_a_served_load_answers_each_order_in_turn(sim):
    node = sim("3xh100")
    gpus = next(event for event in node.run(cmd="true").events if event["event"] == "hello")["gpus"]
    first, second, third = (gpu["uuid"] for gpu in gpus)
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE)
    process = node.spawn(GPUTARE, "load", "--serve", stdin=theirs)
    theirs.close()
    with ours, ours.makefile("rw") as link:

        def send(request, **keys):
            print(json.dumps({"request": request, "id": 1} | keys), file=link, flush=True)

        def order(kind, *on, **keys):
            send("apply-load", step=7, gpus=on, kind=kind, level_ratio=1, **keys)

        def answer():
            events = {}
            while "reply" not in (message := json.loads(link.readline())):
                events |= {message["gpu"]: message} if "event" in message else {}
            return events, message.get("error")

        send("open-load", gpus=gpus[:2], peers=gpus, driver_timeout_seconds=PATIENCE)
        opened, error = answer()
        assert error is None
        assert (opened[first]["nvlink_peer"], opened[second]["nvlink_peer"]) == (second, first)
        assert (opened[first]["sm_count"], opened[first]["compute_capability"]) == (132, 90)

        order("nvlink-tx", first, duration_seconds=0.05)
        order("fp32", third, duration_seconds=0.05)
        assert answer()[0][first]["moved_bytes"] > 0
        assert "not opened" in answer()[1]["what"]
        held = [[client["memory_bytes"] for client in gpu["clients"]] for gpu in node.state()["gpus"]]
        assert held == [[530 * 2**20], [530 * 2**20], []]

        order("fp32", first, second)
        order("dram", first)
        send("end-load")
        assert [(set(events), error) for events, error in (answer(), answer(), answer())] == [
            ({first, second}, None),
            ({first}, None),
            (set(), None),
        ]
    assert process.wait(PATIENCE) == 0
