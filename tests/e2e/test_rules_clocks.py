"""The rules for a free clock. They need seconds of steady work, which a built record has at once."""

import pytest
from built_records import Built, during
from trial import both_vendors

MODEL_OF = {"nvidia": "NVIDIA H100 80GB HBM3", "amd": "AMD Instinct MI300X"}
TOP_CLOCK_OF = {"nvidia": 1980, "amd": 2100}
EXIT_CODE_OF = {"clean": 0, "contaminated": 90, "inconclusive": 91}


def record_of(host, vendor, clocks, start=0):
    """Each GPU works at its top clock until `start`, and then at its own of `clocks`."""
    top, changes = TOP_CLOCK_OF[vendor], {}
    for gpu, clock in enumerate(clocks):
        changes |= during("n1", gpu, 0, start, {"clock_mhz": top})
        changes |= during("n1", gpu, start, 2, {"clock_mhz": clock})
    built = Built(2, len(clocks), changes=changes, vendor=vendor, model=MODEL_OF[vendor], top_clock=top)
    return built.write(host.folder / "r.jsonl")


def report(host, *words):
    # A built record lists no process.
    return host.gputare("report", "--rule", "gpu-unused=off", *words)


def gist(host, record):
    done = report(host, "--json", record)
    assert done.code == EXIT_CODE_OF[done.json["verdict"]]
    return done.json["verdict"], {finding["rule"] for finding in done.json["findings"]}


@both_vendors
def test_slow_clock_finds_a_gpu_that_crawls(host, vendor):
    record = record_of(host, vendor, [600], start=0.5)
    assert gist(host, record) == ("contaminated", {"slow-clock"})
    assert "--expect-clocks 600" in report(host, record).out


@both_vendors
def test_half_speed_throughout_is_in_doubt_on_nvidia_and_spared_on_amd(host, vendor):
    want = ("inconclusive", {"slow-clock"}) if vendor == "nvidia" else ("clean", set())
    assert gist(host, record_of(host, vendor, [990])) == want


@pytest.mark.parametrize(("vendor", "clock"), [("nvidia", 1860), ("amd", 1740)])
def test_clock_moved_tells_of_a_shallow_dip_and_can_fail_the_run(host, vendor, clock):
    record = record_of(host, vendor, [clock], start=0.6)
    assert gist(host, record) == ("clean", {"clock-moved"})
    assert f"worked at {clock} MHz" in report(host, record).out
    assert report(host, "--rule", "clock-moved=inconclusive", record).code == 91


@both_vendors
@pytest.mark.parametrize(("lag", "stragglers"), [(480, [2]), (15, [])], ids=["far-behind", "a-step-behind"])
def test_straggler_names_a_gpu_that_lags_its_twins(host, vendor, lag, stragglers):
    top = TOP_CLOCK_OF[vendor]
    summary = report(host, "--json", record_of(host, vendor, [top, top, top - lag, top])).json
    uuids = [gpu["uuid"] for gpu in summary["gpus"]]
    assert summary["verdict"] == "clean"
    assert [(finding["rule"], uuids.index(finding["gpu"])) for finding in summary["findings"]] == [
        ("straggler", index) for index in stragglers
    ]
