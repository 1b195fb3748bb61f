"""Tenants that no list shows, and readings that stop."""

import pytest
from harness import in_container
from trial import GPU_OF, Trial, both_vendors, gist, has_list

# Only a hang that a test has seen reported is longer.
WATCHFUL = "[thresholds]\nlate_sample_seconds = 1.9\nhost_load_ratio = 1\nhost_starved_ratio = 1\n"


def unlisted(sample):
    return sample.get("unlisted_memory_bytes") if has_list(sample) else None


@pytest.mark.parametrize(("model", "contained"), [("h100", True), ("h100", False), ("mi300x", False)])
def test_a_brief_hidden_tenant_is_not_clean(sim, model, contained):
    trial = Trial(sim(model), under=in_container() if contained else ())
    usual = unlisted(trial.running.await_event("sample", has_list))
    trial.inject("tenant", "memory=300MiB", "hidden=true")
    trial.samples(2, lambda sample: unlisted(sample) == usual + (300 << 20))
    run = trial.inject("end").samples(1, lambda sample: unlisted(sample) == usual).finish()
    rules = {"unknown-process", "unsupported"} if contained else {"unknown-process"}
    assert gist(run) == ("inconclusive", rules) and "300 MiB appeared" in run.err


def test_clean_says_so_where_processes_can_be_hidden(sim):
    run = Trial(sim("h100"), under=in_container()).finish()
    assert run.verdict == "clean" and "other processes are hidden in this PID namespace" in run.err
    assert "no disturbance was seen, though other processes are hidden here" in run.err


def stalled(node, call, busy):
    trial = Trial(node, config=WATCHFUL, work=["--busy", busy]).inject("hang", call)
    trial.running.await_event("trouble")
    return trial.inject("end").samples(2, has_list).finish()


@pytest.mark.parametrize("call", ["nvmlDeviceGetClockInfo", "nvmlDeviceGetComputeRunningProcesses*", "nvml*"])
def test_a_stall_while_the_gpu_rests_is_a_note(sim, call):
    run = stalled(sim("h100"), f"call={call}", "0%")
    assert gist(run) == ("clean", {"telemetry-gap"}) and "while the GPU rested" in run.err


@both_vendors
@pytest.mark.parametrize(("busy", "verdict"), [("0%", "clean"), ("100%", "inconclusive")])
def test_a_stall_counts_by_what_the_gpu_was_doing(sim, vendor, busy, verdict):
    node = sim(GPU_OF[vendor])
    node.require_live_files()
    call = {"nvidia": "call=nvmlDeviceGetMemoryInfo*", "amd": "file=mem_info_vram_used"}[vendor]
    assert gist(stalled(node, call, busy)) == (verdict, {"telemetry-gap"})
