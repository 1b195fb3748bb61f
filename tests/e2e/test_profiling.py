"""The profiling counters in `status` and `run`."""

import pytest

KEYS = [
    "engine_active_ratio",
    "sm_active_ratio",
    "sm_occupancy_ratio",
    "tensor_active_ratio",
    "dram_active_ratio",
]
# What the simulator's tenants do, in the order of KEYS.
TYPICAL = [1, 0.92, 0.25, 0.28, 0.2]
TENANT = 'event = [{kind = "tenant", gpu = 1}]'


def profile(node):
    done = node.gputare("status", "--profiling", "--json")
    assert done.code == 0, done.err
    return done.json["gpus"]


def calls(node, prefix):
    return {name: count for name, count in node.state()["calls"].items() if name.startswith(prefix)}


@pytest.mark.parametrize(
    ("scenario", "source"),
    [
        ('gpus = "3xh100"\ndcgm = "running"', "gpm"),
        ('gpus = "3xa100"\ndcgm = "installed"', "dcgm"),
        ('gpus = "3xa100"\ndcgm = "running"\nprivileged = false', "dcgm"),
    ],
)
@pytest.mark.threads
def test_status_shows_each_gpus_own_counters(sim, scenario, source):
    idle, _, busy = profile(sim(toml=f"{scenario}\n{TENANT.replace('1', '2')}"))
    assert [busy[key] for key in KEYS] == pytest.approx(TYPICAL, abs=0.01)
    assert [idle[key] for key in KEYS] == [0] * len(KEYS)
    assert (busy["nvlink_rx_bytes_per_second"], busy["process_count"]) == (0, 1)
    assert busy["profiling"] == {"source": source, "error": None}


def test_the_counters_are_left_alone_unless_asked_for(sim):
    node = sim(toml='gpus = "h100, a100"\ndcgm = "installed"')
    assert "TENSOR" not in node.gputare("status").out
    assert node.gputare("status", "--json").json["gpus"][0]["tensor_active_ratio"] is None
    run = node.run(cmd="true")
    assert run.verdict == "clean" and "tensor" not in run.record.read_text()
    assert calls(node, ("nvmlGpm", "dcgm")) == {}
    assert "TENSOR" in node.gputare("status", "--profiling").out
    assert calls(node, "nvmlGpm") and calls(node, "dcgm")


@pytest.mark.parametrize(
    ("dcgm", "made", "not_made"),
    [("installed", "dcgmStopEmbedded", "dcgmDisconnect"), ("running", "dcgmDisconnect", "dcgmStartEmbedded")],
)
def test_the_hosts_engine_is_preferred_and_our_own_is_stopped(sim, dcgm, made, not_made):
    node = sim(toml=f'gpus = "2xa100"\ndcgm = "{dcgm}"')
    assert node.run("--profiling", cmd="true").verdict == "clean"
    assert calls(node, "dcgm")[made] == 1 and not_made not in calls(node, "dcgm")


@pytest.mark.parametrize(
    ("scenario", "why", "words"),
    [
        ('gpus = "a100"', "not-supported", "DCGM is not installed"),
        ('gpus = "a100"\ndcgm = "installed"\nprivileged = false', "no-permission", "as this user"),
        ('gpus = "rtx4080"\ndcgm = "running"', "not-supported", "does not offer it"),
        ('gpus = "h100"\nmig = 2', "not-supported", "MIG"),
        ('gpus = "h100"\nevent = [{kind = "profiler"}]', "in-use", "another profiler"),
        (
            'gpus = "h100"\nevent = [{kind = "fail", call = "nvmlGpmSampleGet", code = 4}]',
            "no-permission",
            "4",
        ),
        ('gpus = "mi300x"', "not-supported", "only NVIDIA"),
    ],
)
def test_a_gpu_without_counters_says_why(sim, scenario, why, words):
    node = sim(toml=scenario)
    (gpu,) = profile(node)
    assert (gpu["sm_active_ratio"], gpu["missing"]["sm_active_ratio"]) == (None, why)
    assert words in gpu["profiling"]["error"]["message"]
    assert gpu["profiling"]["error"]["message"] in node.gputare("status", "--profiling").out


def test_one_missing_counter_spares_the_others(sim):
    (t4,) = profile(sim(toml='gpus = "t4"\ndcgm = "running"'))
    assert (t4["sm_active_ratio"], t4["missing"]["nvlink_tx_bytes_per_second"]) == (0, "not-supported")
    (h100,) = profile(sim(toml='gpus = "h100"\nevent = [{kind = "lie", sensor = "1004", way = "nan"}]'))
    assert (h100["sm_active_ratio"], h100["missing"]["tensor_active_ratio"]) == (0, "garbled")


@pytest.mark.threads
def test_a_run_shows_its_means_and_report_repeats_them(sim):
    node = sim(toml=f'gpus = "2xh100"\n{TENANT}')
    run = node.run("--profiling", "--no-wait", "-g", "1", cmd="sleep 1.3")
    (gpu,) = run.summary["gpus"]
    assert [gpu[key] for key in KEYS] == pytest.approx(TYPICAL, abs=0.01)
    assert "TENSOR" in run.err and "28%" in run.err
    assert node.gputare("report", "--json", run.record).json["gpus"] == [gpu]


@pytest.mark.parametrize(
    ("gpus", "keys", "words"),
    [
        ("h100", ["sensor=1013", "way=zero"], "1013"),
        ("h100", ["sensor=busy", "way=factor"], "'factor' is missing"),
        ("h100", ["sensor=busy", "way=other", "of=1"], "of"),
        ("h100", ["sensor=processes", "way=nan"], "no way to give a NaN"),
        ("mi300x", ["sensor=1001", "way=zero"], "no such counter"),
    ],
)
def test_the_simulator_refuses_a_lie_that_it_cannot_tell(sim, gpus, keys, words):
    done = sim(gpus).call("gputare-sim", "inject", "lie", *keys)
    assert done.code != 0 and words in done.err
