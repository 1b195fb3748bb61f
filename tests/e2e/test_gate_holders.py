"""Who blocks the gate: its own caller does not, and the others are named with their age."""

import os
import re
import sys
import time

import pytest
from amd_tree import Tree
from harness import GPUTARE

GIB = 2**30

# It holds 6 GiB, as far as KFD tells, and calls gputare through a shell. Its child may hold 60 GiB.
CALLER = """
import os, subprocess, sys
from pathlib import Path

def hold(pid, size):
    folder = Path(sys.argv[1], "proc", str(pid))
    folder.mkdir()
    (folder / "vram_28851").write_text(str(size << 30))

hold(os.getpid(), 6)
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
if sys.argv[2] == "with a child":
    hold(child.pid, 60)
print(child.pid, flush=True)
sys.exit(subprocess.call(sys.argv[3:]))
"""


@pytest.fixture
def call(host):
    """Returns how gputare ended, and the child's PID."""
    tree = Tree(host.folder / "host")

    def from_a_holder(company, *words):
        tree.use((66 if company == "with a child" else 6) * GIB)
        places = {"GPUTARE_SYSFS": str(tree.root / "sys"), "GPUTARE_PROCFS": "/proc"}
        done = host.call(sys.executable, "-c", CALLER, tree.kfd, company, *words, env=places)
        return done, int(done.out.split()[0])

    return from_a_holder


def test_wait_does_not_wait_for_its_caller_M4(call):
    done, _ = call("alone", "sh", "-c", '"$0" wait --timeout 0; exit', GPUTARE)
    assert done.code == 0 and "6144 MiB) is not waited for" in done.out + done.err


def test_the_callers_leftover_child_still_blocks_M4(call):
    done, child = call("with a child", GPUTARE, "wait", "--timeout", "0")
    assert done.code == 75 and re.findall(r"held by pid (\d+)", done.err) == [str(child)]


def test_start_does_not_wait_for_the_script_that_it_will_watch(call):
    done, _ = call(
        "alone", "sh", "-c", '"$0" start --wait-timeout 0 --parent $PPID && "$0" stop --parent $PPID', GPUTARE
    )
    assert done.code == 0, done.err


# It calls gputare while it has a context of its own, and says how the calls ended.
WITH_A_CONTEXT = """
import ctypes, subprocess, sys
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
print(*(subprocess.call(["gputare", *line.split()], stdout=2) for line in sys.argv[1:]))
"""


@pytest.mark.parametrize(
    "lines",
    [
        ["start --wait-timeout 0 --kill-leftovers", "who", "stop"],
        ["run --wait-timeout 0 --kill-leftovers -- gputare who", "report", "wait --timeout 0"],
    ],
    ids=["start", "run"],
)
def test_a_caller_with_a_context_is_the_benchmark_and_no_leftover(sim, lines):
    done = sim("h100").call("/usr/bin/python3", "-c", WITH_A_CONTEXT, *lines)
    assert (done.code, done.out) == (0, "0 0 0\n"), done.err
    assert "python3" in done.err and "gputare: clean" in done.err and "but left" not in done.err


def test_the_callers_other_child_blocks_a_run(call):
    done, child = call("with a child", GPUTARE, "run", "--wait-timeout", "0", "--", "true")
    assert done.code == 75 and re.findall(r"held by pid (\d+)", done.err) == [str(child)]


def test_a_holder_is_shown_with_its_age_M11(host):
    tree = Tree(host.folder / "host")
    tree.add_kfd_process(4100, GIB)
    tree.add_kfd_process(4200, GIB)
    tree.add_process(4100, "python", os.getpid())
    born = 1  # seconds after the boot
    least = time.clock_gettime(time.CLOCK_BOOTTIME) - born
    who = host.gputare("who", "--json", *tree.flags).json["gpus"][0]["processes"]
    gate = host.gputare("wait", "--timeout", "0", "--json", *tree.flags).json["blockers"]
    most = time.clock_gettime(time.CLOCK_BOOTTIME) - born
    for known, gone in (who, gate):
        assert least - 0.01 <= known["age_seconds"] <= most + 0.01 and gone.get("age_seconds") is None
    age = r"\d[\d.]* (s|min \d+ s|h \d+ min)"
    assert re.search(rf"pid 4100 .*; started {age} ago", gate[0]["message"])
    assert re.search(rf"AGE +NAME.*\n.* {age} +python", host.gputare("who", *tree.flags).out)
