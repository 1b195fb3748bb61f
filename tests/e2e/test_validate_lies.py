"""A sensor that lies fails on its own GPU and field, and is described."""

import pytest
from harness import slow
from validating import BASIC, PROFILING, validate

WAYS = {
    "zero": "",
    "factor": ", factor = 0.5",
    "late": ', delay = "3s"',
    "nan": ', after_work = "0s"',  # Any earlier, it would keep the gate shut.
    "other": ", of = 0",
}
# GPU 0 is honest. A clock moves only under a power limit, and differs from another's only with a lock.
CLOCKS = ['{kind = "set", gpu = 0, lock = 700}', '{kind = "set", gpu = "1-5", power_limit = 400}']
IN_CI = {("h100", "1002"), ("mi300x", "memory"), ("h100", "processes")}
SENSORS = [
    pytest.param(model, sensor, marks=[] if (model, sensor) in IN_CI else slow)
    for model in ("h100", "mi300x")
    for sensor in [*(PROFILING if model == "h100" else []), *BASIC, "energy"]
]


def ways_of(model, sensor):
    impossible = {
        ("h100", "processes"): {"nan"},
        ("mi300x", "processes"): {"nan", "late"},
        ("mi300x", "energy"): {"nan"},
    }
    return [way for way in WAYS if way not in impossible.get((model, sensor), ())]


@pytest.mark.parametrize(("model", "sensor"), SENSORS)
@pytest.mark.lengthy
def test_each_way_of_lying_fails_on_its_own_gpu(sim, model, sensor):
    ways = dict(enumerate(ways_of(model, sensor), start=1))
    lies = [
        f'{{kind = "lie", gpu = {gpu}, sensor = "{sensor}", way = "{way}"{WAYS[way]}}}'
        for gpu, way in ways.items()
    ]
    events = ", ".join(lies + (CLOCKS if sensor == "clock" else []))
    node = sim(toml=f'gpus = "{len(ways) + 1}x{model}"\nevent = [{events}]')
    field = "power" if sensor == "energy" else sensor
    done = validate(node, "-t", field)
    assert (done.code, done.failed) == (94, {(field, gpu) for gpu in ways}), done.err
    assert done.results[field, 0] == "passed"

    checks = {way: done.check(field, gpu) for gpu, way in ways.items()}
    if "nan" in checks:
        assert "no number" in checks["nan"]["message"]
    if sensor != "energy":
        assert checks["other"]["shows_gpu"] == done.check(field, 0)["gpu"], done.err
        assert [way for way, check in checks.items() if check["shows_gpu"]] == ["other"], done.err
    if sensor == "1002":
        said = {"zero": "stuck at zero", "factor": "factor of 0.", "late": " late", "other": "load of GPU 0"}
        assert all(words in checks[way]["message"] for way, words in said.items()), done.err


BUILT_IN = [
    ("h100-counter-zero", "1004", 3, 0),
    ("h100-counter-halved", "1005", 1, 0),
    ("h100-counter-crossed", "1002", 2, 5),
    ("h100-counter-late", "1001", 6, 0),
    ("h100-counter-nan", "1007", 7, 0),
    ("h100-clock-wrong", "clock", 4, 0),
    ("mi300x-busy-zero", "busy", 0, 1),
    ("mi300x-memory-crossed", "memory", 1, 6),
    ("mi300x-energy-halved", "power", 5, 0),
]


@pytest.mark.parametrize(("scenario", "field", "gpu", "honest"), BUILT_IN)
@pytest.mark.lengthy
def test_a_built_in_lie_fails_on_the_right_gpu(sim, scenario, field, gpu, honest):
    done = validate(sim(scenario), "-t", field, "-i", f"{gpu},{honest}", "--target-max-value", "-d", "0.3")
    assert (done.code, done.results) == (94, {(field, gpu): "failed", (field, honest): "passed"}), done.err


@slow
@pytest.mark.parametrize(("scenario", "field", "gpu", "honest"), BUILT_IN)
def test_a_built_in_lie_fails_no_other_field(sim, scenario, field, gpu, honest):
    done = validate(sim(scenario), "-i", f"{gpu},{honest}")
    assert (done.code, done.failed) == (94, {(field, gpu)}), done.err


def test_a_sensor_that_catches_up_only_in_the_retries_is_late(sim):
    node = sim(toml='gpus = "h100"\nevent = [{kind = "lie", sensor = "1006", way = "late", delay = "1.6s"}]')
    done = validate(node, "-t", "1006", "--sync-count", "10", "--junit", "v.xml")
    assert (done.code, done.failed) == (94, {("1006", 0)}), done.err
    assert done.check("1006", 0)["lag_seconds"] == pytest.approx(1.7, abs=0.6)
    assert '<failure message="it is ' in (node.folder / "v.xml").read_text()
    assert validate(node, "-t", "1006", "--max-lag", "4").code == 0
