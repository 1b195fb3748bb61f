"""Real summaries fit docs/reference/summary.schema.json, and it describes every key that they have."""

import json

import pytest
from harness import ROOT
from trial import PATIENT, Trial, run_to_end

jsonschema = pytest.importorskip("jsonschema", reason="Debian's package python3-jsonschema has it")

TEXT = (ROOT / "docs/reference/summary.schema.json").read_text()
PUBLISHED = json.loads(TEXT)
# The published schema allows the keys that later releases add. This copy of it allows none.
CLOSED = json.loads(
    TEXT, object_hook=lambda part: part | {"additionalProperties": False} if "properties" in part else part
)
WORK = ["gputare-sim", "work", "--seconds", "0.3"]
LOG = """timestamp, index, utilization.gpu [%], clocks.sm [MHz], power.draw [W]
2026/08/03 20:44:30.000, 0, 100 %, 1980 MHz, 500.00 W
2026/08/03 20:44:31.000, 0, 100 %, 1980 MHz, 510.00 W
2026/08/03 20:44:32.000, 0, 100 %, 1980 MHz, 505.00 W
"""


def misfits(summary, schema):
    errors = jsonschema.Draft202012Validator(schema).iter_errors(summary)
    return [f"{list(error.absolute_path)}: {error.message}" for error in errors]


def checked(summary):
    assert misfits(summary, CLOSED) == []
    return summary


def sample_summary(host):
    return host.gputare("report", "--json", ROOT / "tests/samples/record-1.jsonl").json


def test_the_schema_is_valid_and_has_a_description_for_every_key():
    jsonschema.Draft202012Validator.check_schema(PUBLISHED)
    keys = []
    json.loads(TEXT, object_hook=lambda part: keys.extend(part.get("properties", {}).items()) or part)
    assert len(keys) > 100 and [key for key, part in keys if not part.get("description")] == []


def test_a_new_key_fits_the_published_schema_but_fails_these_tests(host):
    summary = sample_summary(host)
    summary["new"] = summary["gpus"][0]["new"] = 1
    assert (len(misfits(summary, PUBLISHED)), len(misfits(summary, CLOSED))) == (0, 2)


def test_a_missing_key_or_a_wrong_type_does_not_fit(host):
    summary = sample_summary(host)
    del summary["verdict"]
    summary["gpus"][0]["index"] = "0"
    assert len(misfits(summary, PUBLISHED)) == 2


def test_the_sample_records_of_earlier_releases(host):
    records = sorted((ROOT / "tests/samples").glob("**/*.jsonl"))
    runs = host.gputare("report", "--json", *records).json["runs"]
    assert len([checked(summary) for summary in runs]) == len(records) > 1


@pytest.mark.parametrize(
    ("scenario", "flags"),
    [
        ('gpus = "h100"', []),
        ('gpus = "h100"', ["--no-wait"]),
        ('gpus = "mi300x"', []),
        ('gpus = "h100"\nmig = 2', []),
    ],
    ids=["nvidia", "no-wait", "amd", "mig"],
)
def test_a_clean_run(sim, scenario, flags):
    assert checked(run_to_end(sim(toml=scenario), *flags, cmd=WORK).summary)["verdict"] == "clean"


def test_run_json_and_stop_print_the_same_kind_of_document(sim):
    node = sim("h100")
    assert checked(json.loads(node.gputare("run", "--json", "--", "true").err))["command"] == ["true"]
    assert checked(node.call("sh", "-c", "gputare start && gputare stop --json; true").json)["complete"]


@pytest.mark.parametrize(("clock", "key"), [("1410", "clock_mhz"), ("base", "named_clock")])
def test_a_locked_run(sim, clock, key):
    flags = ["--lock-clocks", clock, "--power-limit", "500", "--vboost", "1"]
    (gpu,) = checked(run_to_end(sim("h100"), *flags, cmd=WORK).summary)["gpus"]
    assert str(gpu["settings"][key]) == clock


def test_a_contaminated_run_on_two_gpus(sim):
    trial = Trial(sim("2xh100"), work=["--gpus", "all"]).inject("thermal", "gpu=1").inject("xid", "code=13")
    summary = checked(trial.samples(12).finish().summary)
    assert summary["verdict"] == "contaminated" and summary["slowest_gpu"]
    assert summary["gpus"][0]["application_xids"] == [13]


def test_an_inconclusive_run(sim):
    summary = checked(run_to_end(sim("h100"), "--phase", "never-marked", cmd=WORK).summary)
    assert summary["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("flags", "script", "outcome"),
    [
        ([], "exit 3", "command-failed"),
        ([], "kill -TERM $$", "command-failed"),
        (["--time-limit", "0.1"], "exec sleep 60", "time-limit"),
        (["--frobnicate"], "true", "error"),
        (["--lock-clocks", "9000"], "true", "error"),
        (
            ["--lock-clocks", "1410"],
            "gputare-sim inject fail call=nvmlDeviceResetGpuLockedClocks",
            "restore-failed",
        ),
    ],
    ids=["exit-code", "signal", "time-limit", "usage", "refused-lock", "restore"],
)
def test_a_run_that_fails(sim, flags, script, outcome):
    assert checked(sim("h100").run(*flags, cmd=script).summary)["outcome"] == outcome


def test_a_gate_that_timed_out(sim):
    node = sim("h100")
    node.inject("tenant")
    summary = checked(node.run("--wait-timeout", "0", cmd="true").summary)
    assert summary["outcome"] == "not-ready" and "age_seconds" in summary["gate"]["blockers"][0]


def test_metrics_and_phases(sim):
    flags = ["--metric", r"rate=regex:(\S+) steps/s", "--metric", "lost=json:none.json:/x", "--phase", "b"]
    script = f"gputare mark a; {' '.join(WORK)}; gputare mark b; {' '.join(WORK)}"
    summary = checked(run_to_end(sim("h100"), *flags, cmd=script).summary)
    assert summary["metrics"]["rate"] and summary["metric_details"][1]["error"]
    assert len(summary["phases"]) == 2 and summary["judged_part"]


@pytest.mark.parametrize(("model", "source"), [("h100", "gpm"), ("rtx4080", None)])
def test_profiling_counters(sim, model, source):
    (gpu,) = checked(Trial(sim(model), "--profiling").finish().summary)["gpus"]
    assert gpu["profiling"]["source"] == source and (source or gpu["missing"])


def test_retries(sim):
    summary = checked(sim("h100").run("--retries", "1", cmd="gputare-sim inject ecc-error").summary)
    assert len(summary["earlier_records"]) == 1


def test_a_log(host):
    (host.folder / "gpu.csv").write_text(LOG)
    assert checked(host.gputare("report", "--json", "gpu.csv").json)["log"]["tool"] == "nvidia-smi"


def test_a_slurm_job_and_sibling_tasks(slurm):
    cluster = slurm(nodes=2, scenario="h100")
    job = cluster.allocate("--ntasks-per-node=2")
    (job.folder / "patient.toml").write_text(PATIENT)
    assert len(checked(job.run("--slurm", cmd=["srun", *WORK]).summary)["nodes"]) == 2

    tasks = ["srun", "--nodes=1", "--ntasks=2", "gputare", "run", "--config", "patient.toml", "--", *WORK]
    done = job.call(*tasks)
    assert done.code == 0, done.err
    records = checked(job.gputare("report", "--json").json)["merged_records"]
    alone = [checked(job.gputare("report", "--json", record).json) for record in records]
    assert sorted(len(summary["delegated_gpus"]) for summary in alone) == [0, 1]
