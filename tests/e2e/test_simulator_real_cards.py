"""The simulated NVIDIA cards, held against what real ones showed, and the replay of real logs."""

import csv
import re
import statistics

import pytest
from harness import SIM, eventually, read_until, shared

MIB = 2**20
IDLE, POWER_CAP = 0x1, 0x4


def real_look(file, moment):
    """What `nvidia-smi --query-gpu` gave a real card, at idle or under load, without the units."""
    text = shared(f"data/telemetry/single-looks/{file}.txt").read_text()
    names, cells = re.search(rf"^# {moment} :: query-gpu \(csv.*\n.*\n#+\n+(.*)\n(.*)", text, re.M).groups()
    pairs = zip(names.split(", "), cells.split(", "), strict=True)
    look = {name.split(" [")[0]: re.sub(r" (MiB|MHz|W|%)$", "", cell) for name, cell in pairs}
    return {name: float(cell) if re.fullmatch(r"[\d]+\.?\d*", cell) else cell for name, cell in look.items()}


def look(node):
    """The first GPU as gputare reads it, in nvidia-smi's words."""
    gpu = node.gputare("status", "--json").json["gpus"][0]
    readings = node.gputare("check", "--json").json["gpus"][0]
    return {
        "name": gpu["name"],
        "memory.total": gpu["memory_total_bytes"] / MIB,
        "memory.reserved": readings["memory_reserved_bytes"] / MIB,
        "memory.used": readings["memory_used_bytes"] / MIB,
        "clocks.max.sm": gpu["top_clock_mhz"],
        "clocks.current.sm": readings["clock_mhz"],
        "clocks.current.memory": readings["memory_clock_mhz"],
        "clocks_event_reasons.active": f"{int(readings['throttle_reason_bits']):#018x}",
        "enforced.power.limit": readings["power_limit_watts"],
        "power.default_limit": readings["default_power_limit_watts"],
        "power.draw.instant": readings["power_watts"],
        "pcie.link.gen.max": readings["pcie_top_generation"],
    }


def hold(node, *flags):
    work = node.spawn(SIM, "work", "--hold", *flags)
    read_until(work.stdout, "holding")


@pytest.mark.parametrize(
    ("toml", "file", "unlike"),
    [
        ('gpus = "h100"', "h100-80gb-hbm3__590.48.01", {}),
        ('gpus = "h200"', "h200__590.48.01", {}),
        # Their loads filled only some of the instances.
        ('gpus = "h100"\nmig = 4', "h100-mig__590.48.01", {"load": "power.draw.instant"}),
        ('gpus = "h200"\nmig = 4', "h200-mig__590.48.01", {"load": "power.draw.instant"}),
        # It drove a desktop, and its load was a video encoder.
        (
            'gpus = "rtx4080"',
            "geforce-rtx-4080-super__595.71.05",
            {"idle": "memory.used", "load": "power.draw.instant"},
        ),
    ],
)
def test_a_model_reads_as_the_real_card_did_at_idle_and_under_load(sim, toml, file, unlike):
    node = sim(toml=toml)
    tolerances = {"memory.reserved": 1, "memory.used": 7, "power.draw.instant": 5}
    empty = look(node)["memory.used"]
    for moment in ("idle", "load"):
        real = real_look(file, moment)
        if moment == "load":
            node.inject("tenant", f"memory={int(real['memory.used'] - empty)}MiB")
        ours = look(node)
        ours.pop(unlike.get(moment), None)
        assert ours == {
            name: pytest.approx(real[name], abs=tolerances[name]) if name in tolerances else real[name]
            for name in ours
        }, moment


def clock_and_reasons(node):
    gpu = look(node)
    return gpu["clocks.current.sm"], int(gpu["clocks_event_reasons.active"], 16)


@pytest.mark.parametrize(
    ("model", "empty", "resting", "working"), [("rtx4080", 210, 2550, 2805), ("a100", 210, 1095, 1410)]
)
def test_an_open_context_rests_below_its_working_clock_with_no_idle_bit(sim, model, empty, resting, working):
    node = sim(model)
    assert clock_and_reasons(node) == (empty, IDLE)
    hold(node, "--busy", "0%")
    assert clock_and_reasons(node) == (resting, 0)
    node.inject("tenant")
    assert clock_and_reasons(node) == (working, 0)
    node.inject("end")
    eventually(lambda: node.state()["gpus"][0]["clock_mhz"] == resting, "the clock rests again")


@pytest.mark.parametrize(("lock", "runs_at"), [(3165, 2805), (2805, 2805), (1500, 1500)])
def test_a_geforce_takes_a_lock_that_it_never_reaches_and_gives_no_reason(sim, lock, runs_at):
    node = sim("rtx4080")
    assert node.call("nvidia-smi", "-lgc", lock).code == 0
    hold(node)
    assert node.state()["gpus"][0]["lock_mhz"] == lock
    assert clock_and_reasons(node) == (runs_at, 0)


def samples_of(done):
    return [event for event in done.events if event["event"] == "sample"]


def test_at_the_power_limit_the_clock_hunts_and_the_reason_comes_and_goes(sim):
    node = sim("h100")
    node.inject("set", "power_limit=500")
    done = node.run("--interval", "20ms", cmd=[SIM, "work", "--seconds", "2"])
    capped = [sample for sample in samples_of(done) if sample["power_watts"] == 500]
    clocks = [sample["clock_mhz"] for sample in capped]
    assert 0.6 < statistics.mean(sample["throttle_reason_bits"] == POWER_CAP for sample in capped) < 1
    assert 1.02 < max(clocks) / min(clocks) < 1.08


def test_utilization_still_reads_busy_after_power_has_fallen(sim):
    done = sim("h100").run(
        "--interval", "20ms", cmd=[SIM, "work", "--seconds", "2", "--burst", "500ms,500ms"]
    )
    assert any(sample["busy_ratio"] > 0.5 and sample["power_watts"] == 70 for sample in samples_of(done))


def test_a_run_watches_the_signals_of_a_real_log(sim):
    log = shared("data/telemetry/load-steps/Transient_Response_4090_TR_gpudata.csv")
    rows = list(csv.reader(log.read_text().splitlines()))[1:]
    done = sim(f"replay:{log}").run(cmd=[SIM, "work", "--seconds", "4"])
    # The log has no reasons, so the driver gives none.
    assert {sample["throttle_reason_bits"] for sample in samples_of(done)} == {"not-supported"}
    seen = {
        (sample["busy_ratio"], sample["temperature_celsius"], sample["clock_mhz"], sample["power_watts"])
        for sample in samples_of(done)
    }
    assert {(0, 40, 2520, float(row[5])) for row in rows[:150]} & seen
    assert {(1, int(row[3]), 2655, float(row[5])) for row in rows} & seen
    assert done.verdict == "clean"


def write_log(folder, lines):
    log = folder / "gpu.csv"
    log.write_text("".join(line + "\n" for line in lines))
    return log


def test_work_lasts_as_long_as_the_log_and_each_gpu_shows_its_own_rows(sim, tmp_path):
    rows = [
        f"{1_800_000_000 + step / 2}, {index}, 100 %, {1410 - 705 * slow} MHz, 200.00 W, {0x20 * slow:#018x}"
        for step in range(9)
        for index, slow in ((3, False), (5, step >= 6))
    ]
    columns = "timestamp,index,utilization.gpu,clocks.sm,power.draw,clocks_event_reasons.active"
    log = write_log(tmp_path, [*rows, "1800000009, 3, 100 %"])
    node = sim(toml=f'replay = "{log}"\nreplay_columns = "{columns}"\nreplay_from = "2s"')
    done = node.run("--gpus", "all", cmd=[SIM, "work", "--gpus", "all"])
    assert 2 <= float(done.out.split()[1]) < 4
    assert [finding["gpu"] for finding in done.findings("throttled")] == [node.state()["gpus"][1]["uuid"]]


@pytest.mark.parametrize(
    ("lines", "more", "says"),
    [
        (None, "", "cannot read"),
        ([], "", "has no timestamp column"),
        (["1800000000, 100 %"], "", "replay_columns"),
        (["timestamp, clocks.sm", "yesterday, 1410"], "", "has no row with a time"),
        (["timestamp, clocks.sm", "1800000000, 1410"], 'replay_from = "1s"', "ends before replay_from"),
        (["timestamp, clocks.sm", "1800000000, 1410"], 'gpus = "mi300x"', "only NVIDIA"),
        (["timestamp, index", "1800000000, 0", "1800000000, 1"], 'gpus = "h100"', "the log has 2 GPUs"),
    ],
)
def test_a_log_that_cannot_be_replayed_is_refused(host, tmp_path, lines, more, says):
    log = tmp_path / "gone.csv" if lines is None else write_log(tmp_path, lines)
    scenario = tmp_path / "scenario.toml"
    scenario.write_text(f'replay = "{log}"\n{more}')
    done = host.call(SIM, scenario, "--", "true")
    assert (done.code, says in done.err) == (125, True), done.err
