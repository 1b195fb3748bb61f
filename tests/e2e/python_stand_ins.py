"""What the tests' Python benchmarks do on a simulated node. It runs inside them, and is no test itself.

Each action waits until the run has seen it, so a disturbance touches exactly what the test means it to,
however busy the host is.
"""

import contextlib
import ctypes
import os
import subprocess
from collections import Counter

attempts = Counter()


def work(seconds=0.05):
    subprocess.run(["gputare-sim", "work", "--seconds", str(seconds)], check=True, stdout=subprocess.DEVNULL)


def look():
    """Returns once every GPU's processes have been listed afresh."""
    subprocess.run(["gputare", "wait", "--in-run", "--wait-timeout", "0"], capture_output=True, check=False)


def inject(*words):
    # A reading that is dated later may still have been begun earlier, so it takes two.
    for _ in range(2):
        look()
    subprocess.run(["gputare-sim", "inject", *words], check=True, stdout=subprocess.DEVNULL)
    for _ in range(2):
        look()


def arrive():
    inject("tenant", "gpu=0")


def leave():
    inject("end")


def visit():
    arrive()
    leave()


def attempt(name, visits=0):
    """Has a visitor in the first `visits` attempts at `name`, and returns the attempt's number."""
    attempts[name] += 1
    if attempts[name] <= visits:
        visit()
    return attempts[name]


def make_context(ordinal=0):
    """Puts this very process on a GPU, as the first CUDA call of PyTorch does."""
    cuda = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0


def pause():
    """Tells the test that the script has come this far, and stays until its input closes."""
    print("up", flush=True)
    with contextlib.suppress(EOFError):
        os.read(0, 1)
