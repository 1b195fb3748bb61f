"""Times each driver call that gputare makes while it watches, by making it the same way. Prints JSON.

Usage: call_costs.py nvidia UUID | amd PCI_ADDRESS
"""

from __future__ import annotations

import ctypes
import functools
import json
import os
import statistics
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path

REPEATS = 20
PAUSE_SECONDS = 0.005
# The driver refreshes its profiling counters every 100 ms.
GPM_PAUSE_SECONDS = 0.11

Cost = dict[str, object]


def measure(name: str, call: Callable[[], int], repeats: int = REPEATS, pause: float = PAUSE_SECONDS) -> Cost:
    """`call` returns the driver's code, which is 0 for success."""
    seconds, code = [], 0
    for _ in range(repeats):
        start = time.perf_counter()
        code = call()
        seconds.append(time.perf_counter() - start)
        time.sleep(pause)
    return {
        "call": name,
        "code": code,
        "median_seconds": statistics.median(seconds),
        "max_seconds": max(seconds),
    }


def room(start: bytes = b"") -> ctypes.Array[ctypes.c_char]:
    """Larger than any of NVML's structures."""
    return ctypes.create_string_buffer(start, 65536)


def nvml_costs(uuid: str) -> list[Cost]:
    nvml = ctypes.CDLL("libnvidia-ml.so.1")

    def timed(name: str, *arguments: object, repeats: int = REPEATS, pause: float = PAUSE_SECONDS) -> Cost:
        if not hasattr(nvml, name):
            return {"call": name, "code": "this driver lacks it"}
        return measure(name, functools.partial(getattr(nvml, name), *arguments), repeats, pause)

    def listed(name: str) -> Cost:
        if not hasattr(nvml, name):
            return timed(name)
        records = room()
        return measure(
            name, lambda: int(getattr(nvml, name)(gpu, ctypes.byref(ctypes.c_uint(1024)), records))
        )

    gpu, older, newer = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    fields = b"".join(struct.pack("=I36x", field) for field in (74, 83, 186))
    costs = [
        timed("nvmlInit_v2", repeats=1),
        timed("nvmlDeviceGetHandleByUUID", uuid.encode(), ctypes.byref(gpu), repeats=1),
        timed("nvmlDeviceGetMemoryInfo_v2", gpu, room(struct.pack("=I", 0x02000028))),
        timed("nvmlDeviceGetUtilizationRates", gpu, room()),
        timed("nvmlDeviceGetClockInfo", gpu, 1, room()),
        timed("nvmlDeviceGetCurrentClocksEventReasons", gpu, room()),
        timed("nvmlDeviceGetTemperatureV", gpu, room(struct.pack("=I", 0x0100000C))),
        timed("nvmlDeviceGetTemperature", gpu, 0, room()),
        timed("nvmlDeviceGetFieldValues", gpu, 3, room(fields)),
        timed("nvmlDeviceGetPowerUsage", gpu, room()),
        timed("nvmlDeviceGetTotalEnergyConsumption", gpu, room()),
        timed("nvmlDeviceGetViolationStatus", gpu, 1, room()),
        timed("nvmlDeviceGetTotalEccErrors", gpu, 1, 0, room()),
        *(
            listed(f"nvmlDeviceGet{kind}RunningProcesses_v3")
            for kind in ("Compute", "Graphics", "MPSCompute")
        ),
        *(
            timed(f"nvmlDeviceGet{name}", gpu, room())
            for name in ("PowerManagementLimit", "PersistenceMode", "ComputeMode")
        ),
        *(timed(f"nvmlDeviceGet{name}", gpu, room(), room()) for name in ("EccMode", "MigMode")),
        timed("nvmlDeviceGetApplicationsClock", gpu, 0, room()),
        timed("nvmlDeviceGetClockOffsets", gpu, room(struct.pack("=I", 0x01000018))),
    ]
    if hasattr(nvml, "nvmlGpmSampleAlloc") and not any(
        nvml.nvmlGpmSampleAlloc(ctypes.byref(each)) for each in (older, newer)
    ):
        nvml.nvmlGpmSampleGet(gpu, older)
        costs.append(timed("nvmlGpmSampleGet", gpu, newer, repeats=5, pause=GPM_PAUSE_SECONDS))
        request = struct.pack("=IIQQI", 1, 1, older.value, newer.value, 2)
        costs += [timed("nvmlGpmMetricsGet", room(request))] if costs[-1]["code"] == 0 else []
    return costs


def read_file(path: Path) -> int:
    try:
        path.read_bytes()
    except OSError as error:
        return error.errno or -1
    return 0


def amdgpu_costs(address: str) -> list[Cost]:
    sysfs = Path(os.environ.get("GPUTARE_SYSFS") or "/sys")
    device = sysfs / "bus/pci/devices" / address
    patterns = [
        "mem_info_vram_used",
        "gpu_busy_percent",
        "mem_busy_percent",
        "gpu_metrics",
        "power_dpm_force_performance_level",
        "pp_od_clk_voltage",
        "power/runtime_status",
        "ras/umc_err_count",
        *(
            f"hwmon/*/{name}"
            for name in ("freq[12]_input", "power1_input", "power1_average", "power1_cap", "temp[12]_input")
        ),
    ]
    files = [path for pattern in patterns for path in sorted(device.glob(pattern))]
    costs = [measure(path.name, functools.partial(read_file, path)) for path in files]
    processes = sysfs / "class/kfd/kfd/proc"
    return [
        *costs,
        measure("kfd/proc/*/vram_*", lambda: max(map(read_file, processes.glob("*/vram_*")), default=0)),
    ]


if __name__ == "__main__":
    vendor, name = sys.argv[1:]
    print(json.dumps({"calls": nvml_costs(name) if vendor == "nvidia" else amdgpu_costs(name)}))
