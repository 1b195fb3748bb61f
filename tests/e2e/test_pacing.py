"""Sampling backs off while the driver is slow, since its calls take a lock that the benchmark needs too."""

from itertools import pairwise

from harness import eventually
from trial import judged


def test_slow_calls_widen_the_interval_which_is_recorded_and_is_no_gap(sim):
    node = sim("h100")
    node.inject("slow", "call=nvmlDeviceGetUtilizationRates", "delay=50ms")
    # With the default thresholds, which allow a sample of 20 ms far less than the half second that it takes.
    running = node.start("--interval", "20ms", cmd=["gputare-sim", "work", "--hold"])
    started = running.await_event("command-started")["time_us"]

    def sample_times(since):
        return [sample["time_us"] for sample in running.events("sample") if sample["time_us"] > since]

    # It takes three slow calls in a row to tell a slow driver from a busy host.
    slowed = eventually(lambda: len(times := sample_times(started)) >= 7 and times[3:], "seven samples")
    assert (slowed[-1] - slowed[0]) / (len(slowed) - 1) >= 400_000
    assert all(sample["driver_seconds"] >= 0.05 for sample in running.events("sample"))

    node.inject("end")
    eventually(lambda: any(b - a < 40_000 for a, b in pairwise(sample_times(slowed[-1]))), "the usual pace")
    run = judged(node, running)
    assert run.verdict == "clean" and run.summary["driver_seconds"] >= 6 * 0.05
