"""The simulated NVML, as NVIDIA's own Python bindings and gpustat see it."""

import json
import signal
import textwrap

import pytest
from harness import SIM, eventually, in_container, peer, read_until

MIB = 2**20

PRELUDE = """
import ctypes, json, os, subprocess, sys
from pynvml import *
def show(*values): print(json.dumps(values), flush=True)
def status(call, *arguments):
    try: call(*arguments)
    except NVMLError as error: return error.value
    return 0
def inject(*words): subprocess.run(["gputare-sim", "inject", *words], check=True, capture_output=True)
def start():
    nvmlInit()
    return nvmlDeviceGetHandleByIndex(0)
library = ctypes.CDLL("libnvidia-ml.so.1")
"""


def python(script):
    return [peer("bin/python"), "-c", PRELUDE + textwrap.dedent(script)]


def ask(node, script, under=()):
    """Runs `script` with pynvml, and returns what it passed to `show`."""
    done = node.call(*under, *python(script))
    assert done.code == 0, done.err
    return done.json


def test_gpustat_runs_on_it(sim):
    node = sim("2xh100")
    pid = int(node.inject("tenant", "gpu=1", "name=vllm", "memory=20GiB"))
    report = node.call(peer("bin/gpustat"), "--json").json
    assert report["driver_version"] == "580.105.08-sim"
    assert [gpu["uuid"] for gpu in report["gpus"]] == [gpu["uuid"] for gpu in node.state()["gpus"]]
    assert [(gpu["memory.used"], gpu["memory.total"]) for gpu in report["gpus"]] == [
        (0, 81559),
        (20480, 81559),
    ]
    assert [(each["pid"], each["command"]) for each in report["gpus"][1]["processes"]] == [(pid, "vllm")]


def test_structures_have_nvidias_layouts(sim):
    script = """
        gpu = start()
        old, new = nvmlDeviceGetMemoryInfo(gpu), nvmlDeviceGetMemoryInfo(gpu, nvmlMemory_v2)
        clocks = nvmlDeviceGetSupportedGraphicsClocks(gpu, 3996)
        power, margin = nvmlDeviceGetFieldValues(gpu, [186, 194])
        show(old.used, new.used, new.reserved, nvmlDeviceGetPciInfo(gpu).busId, len(clocks), clocks[:3],
             power.value.uiVal, margin.value.siVal, nvmlDeviceGetTemperatureV(gpu, 0))
    """
    expected = [728 * MIB, 0, 728 * MIB, "00000000:18:00.0", 247, [1965, 1957, 1950], 196_000, -2, 40]
    assert ask(sim("b200"), script) == expected


@pytest.mark.parametrize(
    ("toml", "code"), [('gpus = "mi300x"', 9), ('gpus = "h100"\ninit_error = 18', 18), ('gpus = "0xh100"', 0)]
)
def test_init_answers_as_the_scenario_says(sim, toml, code):
    assert ask(sim(toml=toml), "show(status(nvmlInit))") == [code]


@pytest.mark.parametrize(
    ("keys", "exported"),
    [
        ("", [1, 1, 1, 1, 1]),
        ('driver = "470.82.01"', [0, 0, 1, 0, 0]),
        ('driver = "535.54.03"', [1, 1, 1, 1, 0]),
        ('quirks = ["old-process-calls", "old-throttle-names"]', [1, 0, 0, 0, 1]),
        ('missing = ["nvmlDeviceGetMemoryInfo_v2"]', [0, 1, 1, 1, 1]),
    ],
)
def test_an_old_driver_really_lacks_new_symbols(sim, keys, exported):
    script = """
        names = ["MemoryInfo_v2", "ComputeRunningProcesses_v3", "ComputeRunningProcesses_v2",
                 "CurrentClocksEventReasons", "RunningProcessDetailList"]
        show(*(hasattr(library, "nvmlDeviceGet" + name) for name in names))
    """
    assert ask(sim(toml=f'gpus = "h100"\n{keys}'), script) == exported


@pytest.mark.parametrize(
    ("driver", "suffix", "width"),
    [("580.105.08", "_v3", 24), ("535.54.03", "_v3", 32), ("535.54.03", "", 16)],
)
def test_process_records_are_as_wide_as_the_driver_makes_them(sim, driver, suffix, width):
    node = sim(toml=f'gpus = "h100"\ndriver = "{driver}"')
    pids = [int(node.inject("tenant")) for _ in range(2)]
    node.inject("tenant", "hidden=true")
    script = f"""
        count, words = ctypes.c_uint(4), (ctypes.c_uint * 32)()
        library.nvmlDeviceGetComputeRunningProcesses{suffix}(start(), ctypes.byref(count), words)
        show(count.value, words[0], words[{width // 4}])
    """
    assert ask(node, script) == [2, *pids]


@pytest.mark.parametrize("driver", ["525.60.13", "550.54.15", "580.105.08"])
def test_a_container_is_shown_the_ids_of_its_drivers_generation(sim, driver):
    node = sim(toml=f'gpus = "h100"\ndriver = "{driver}"')
    tenant = int(node.inject("tenant"))
    script = """
        work = subprocess.Popen("gputare-sim work --hold --thread".split(), stdin=-1, stdout=-1)
        work.stdout.readline()
        listed = nvmlDeviceGetComputeRunningProcesses(start())
        threads = [int(name) for name in os.listdir(f"/proc/{work.pid}/task") if int(name) != work.pid]
        truth = json.loads(subprocess.check_output(["gputare-sim", "state"]))["gpus"][0]["clients"]
        show([[each.pid, each.usedGpuMemory] for each in listed], work.pid, threads[0], truth[1]["pid"])
    """
    listed, local_pid, thread, host_pid = ask(node, script, under=in_container())
    expected = {
        "525.60.13": [[tenant, 1024 * MIB], [host_pid, 1024 * MIB]],
        "550.54.15": [[thread, 0]],
        "580.105.08": [[local_pid, 1024 * MIB]],
    }
    assert listed == expected[driver]


@pytest.mark.parametrize(
    ("event", "reasons", "clock", "growing"),
    [
        (["display"], 0, 1980, []),
        (["thermal"], 0x20, 990, [75, 269]),
        (["thermal", "hardware=true"], 0x48, 990, [75, 270]),
        (["thermal", "counters_only=true"], 0, 1980, [75, 269]),
        (["power-brake"], 0x88, 990, [271]),
        (["hw-slowdown"], 0x8, 990, []),
        (["slow-clock", "clock=420"], 0, 420, []),
        (["power-cap"], 0x4, 990, [74]),
    ],
)
def test_a_slowdown_shows_in_its_own_bits_and_counters(sim, event, reasons, clock, growing):
    node = sim("h100")
    node.inject("tenant")
    node.inject(*event)
    script = """
        gpu, ids = start(), [74, 75, 251, 269, 270, 271]
        before, after = ([field.value.ullVal for field in nvmlDeviceGetFieldValues(gpu, ids)] for _ in "12")
        show(nvmlDeviceGetCurrentClocksEventReasons(gpu), nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_SM),
             [id for id, old, new in zip(ids, before, after) if new > old])
    """
    assert ask(node, script) == [reasons, clock, growing]


def test_energy_moves_in_steps_and_utilization_lags(sim):
    node = sim(toml='gpus = "h100"\nenergy_step = "1h"\nutilization_window = "1h"')
    script = """
        gpu = start()
        before = nvmlDeviceGetTotalEnergyConsumption(gpu)
        inject("tenant")
        same = nvmlDeviceGetTotalEnergyConsumption(gpu) == before
        inject("counter-reset")
        show(same, nvmlDeviceGetTotalEnergyConsumption(gpu), nvmlDeviceGetUtilizationRates(gpu).gpu)
    """
    assert ask(node, script) == [True, 0, 0]


@pytest.mark.parametrize(
    ("keys", "code", "history"),
    [("", 0, [1410]), ("persistence = false", 0, [1410, None]), ("privileged = false", 4, [])],
)
def test_a_lock_outlives_its_process_only_with_persistence(sim, keys, code, history):
    node = sim(toml=f'gpus = "h100"\n{keys}')
    assert ask(node, "show(status(nvmlDeviceSetGpuLockedClocks, start(), 1412, 1412))") == [code]
    state = node.state()
    assert [change["value"] for change in state["changes"]] == history
    assert state["gpus"][0]["lock_mhz"] == (history[-1] if history else None)
    assert state["calls"]["nvmlDeviceSetGpuLockedClocks"] == 1


def test_faults_strike_one_call_on_one_gpu_until_they_end(sim):
    script = """
        nvmlInit()
        gpus = [nvmlDeviceGetHandleByIndex(index) for index in range(3)]
        inject("fail", "call=nvmlDeviceGetMemoryInfo*", "gpu=1", "code=17")
        inject("lost", "gpu=2", "code=999")
        inject("garbage", "call=nvmlDeviceGetPowerUsage")
        inject("ignore", "call=nvmlDeviceSetPowerManagementLimit")
        nvmlDeviceSetPowerManagementLimit(gpus[0], 300_000)
        during = [status(nvmlDeviceGetMemoryInfo, gpu) for gpu in gpus]
        power = nvmlDeviceGetPowerUsage(gpus[0])
        inject("end")
        show(during, power, nvmlDeviceGetPowerManagementLimit(gpus[0]),
             [status(nvmlDeviceGetMemoryInfo, gpu) for gpu in gpus])
    """
    assert ask(sim("3xh100"), script) == [[0, 17, 999], 2**32 - 1, 700_000, [0, 0, 0]]


def test_a_hung_call_returns_when_its_event_ends(sim):
    node = sim("h100")
    node.inject("hang", "call=nvmlInit*")
    caller = node.spawn(*python("nvmlInit(); show(nvmlDeviceGetCount())"))
    eventually(lambda: node.state()["calls"], "the call begins")
    assert list(node.state()["calls"]) == ["nvmlInitWithFlags"]
    node.inject("end", "id=hang")
    assert json.loads(read_until(caller.stdout, "\n")) == [1]


def test_a_crashing_call_kills_its_caller_alone(sim):
    node = sim("h100")
    node.inject("crash", "call=nvmlDeviceGetName")
    assert node.call(*python("nvmlDeviceGetName(start())")).code == -signal.SIGSEGV
    assert node.call(SIM, "work", "--seconds", "0").code == 0


def test_n24_a_forked_child_must_initialise_for_itself(sim):
    script = """
        gpu = start()
        if os.fork() == 0:
            show(status(nvmlDeviceGetName, gpu), status(nvmlDeviceGetName, start()))
            os._exit(0)
        os.wait()
    """
    assert ask(sim("h100"), script) == [1, 0]


def test_n25_only_xids_after_registering_are_delivered(sim):
    script = """
        gpu = start()
        inject("xid", "code=31")
        events = nvmlEventSetCreate()
        nvmlDeviceRegisterEvents(gpu, nvmlEventTypeXidCriticalError, events)
        inject("xid", "code=48", "gpu=1")
        inject("xid", "code=63", "at=50ms")
        show(nvmlEventSetWait(events, 50_000).eventData, status(nvmlEventSetWait, events, 1))
    """
    assert ask(sim("2xh100"), script) == [63, 10]


def test_n6_a_mig_parent_hides_what_its_instances_tell(sim):
    node = sim(toml='gpus = "h100"\nmig = 2\nprivileged = false')
    pid = int(node.inject("tenant", "instance=1"))
    script = """
        gpu = start()
        instances = [nvmlDeviceGetMigDeviceHandleByIndex(gpu, index) for index in range(2)]
        show(status(nvmlDeviceGetMemoryInfo, gpu), status(nvmlDeviceGetUtilizationRates, gpu),
             [nvmlDeviceGetUUID(each) for each in instances],
             [[process.pid for process in nvmlDeviceGetComputeRunningProcesses(each)] for each in instances])
    """
    assert ask(node, script) == [4, 3, node.state()["gpus"][0]["mig_uuids"], [[], [pid]]]
