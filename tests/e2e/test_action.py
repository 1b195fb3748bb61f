"""The GitHub Action, whose steps run here with a runner's variables."""

import json
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from actions_runner import ACTION, Job, yaml
from harness import ROOT, eventually, slow, tool
from packaged import BARE, HOST_MACHINE, package, pip_building_offline
from trial import patient

WORK = "gputare-sim work --seconds 0.3"
MS = r"--metric 'ms=regex:(\d+) ms'"
COMPARE = f"--runs 2 {MS}"


@pytest.fixture
def job(node):
    node.env["GPUTARE_CONFIG"] = str(node.folder / "config.toml")
    return Job(node)


@pytest.fixture
def bare_job(node):
    """On a runner that has Python and pip, but no gputare."""
    node.env["PATH"] = f"{Path(sys.executable).parent}:{BARE['PATH']}"
    node.env.pop("PYTHONPATH", None)
    if shutil.which("gputare", path=node.env["PATH"]):
        pytest.skip("gputare is installed on this host")
    return Job(node)


def test_a_clean_run_passes_with_a_summary_and_outputs(job):
    (job.host.folder / "a folder").mkdir()
    flags = f"--lock-clocks 1410 \\\n  {MS}\n--record run.jsonl"
    step = job.use(command=f"{WORK}\necho 12 ms\n", flags=flags, working_directory="a folder")
    assert step.code == 0 and step.said("error") == step.said("warning") == [], step.log
    assert "gputare run: Clean" in step.summary and "1410 MHz" in step.summary and "\n12 ms\n" in step.log
    assert json.loads(Path(step.outputs.pop("summary")).read_text())["verdict"] == "clean"
    assert json.loads(step.outputs.pop("metrics")) == {"ms": 12}
    record = job.host.folder / "a folder/run.jsonl"
    assert step.outputs == {"result": "passed", "verdict": "clean", "exit-code": "0", "record": str(record)}
    assert record.exists()


def test_a_regression_is_an_error_that_names_the_metric(job):
    step = job.use(baseline="echo 10 ms", command="echo 20 ms", flags=COMPARE)
    assert (step.code, step.outputs["result"], step.outputs["verdict"]) == (92, "regression", "clean")
    assert json.loads(step.outputs["metrics"]) == {"ms": pytest.approx(2)}
    headline, row = step.said("error")
    assert headline.startswith("regression: ") and row.startswith("ms worse: B's ms is 100.00% higher")
    assert "**worse**" in step.summary
    assert job.host.gputare("report", step.outputs["record"]).code == 92


def test_an_improvement_passes(job):
    step = job.use(baseline="echo 20 ms", command="echo 10 ms", flags=COMPARE)
    assert (step.code, step.outputs["result"], step.said("error")) == (0, "passed", [])
    assert step.said("notice")[0].startswith("ms better: ")


@pytest.mark.parametrize(("flags", "code"), [("", 90), ("--fail-on never", 0)])
def test_a_disturbed_run_is_the_runners_fault(sim, flags, code):
    step = Job(patient(sim("h100-intruder"))).use(
        command="gputare-sim work --seconds 1.5", flags=f"-g 0 {flags}"
    )
    assert (step.code, step.outputs["result"], step.outputs["verdict"]) == (code, "disturbed", "contaminated")
    assert len(step.said("error")) == (code != 0) and "Run the job again" in step.summary
    assert re.match(r"foreign-process on GPU 0: pid \d+ .*\nNext: run again", step.said("warning")[-1])


def test_a_slower_command_on_a_disturbed_runner_is_no_regression(sim):
    work = "gputare-sim work --seconds 1.5"
    step = Job(patient(sim("h100-overheating"))).use(
        baseline=f"{work}; echo 10 ms", command=f"{work}; echo 20 ms", flags=f"{COMPARE} -g 0 --retries 0"
    )
    assert (step.code, step.outputs["result"]) == (90, "disturbed"), step.log
    assert [error.split(":")[0] for error in step.said("error")] == ["disturbed"]


@pytest.mark.parametrize("baseline", ["", "true"])
def test_a_gpu_that_stays_taken_is_the_runners_fault(sim, baseline):
    step = Job(sim("h100-occupied")).use(command="true", baseline=baseline, flags="-g 0 --wait-timeout 0")
    assert (step.code, step.outputs["result"], step.outputs["verdict"]) == (75, "disturbed", "")
    assert "held by pid" in step.said("warning")[0]


@pytest.mark.parametrize(
    ("inputs", "code", "result", "said"),
    [
        ({"command": "exit 92"}, 92, "failed", "The benchmark failed"),
        ({"command": "exit 75"}, 75, "failed", "The benchmark failed"),
        ({"command": "false\ntrue"}, 1, "failed", "The benchmark failed"),
        ({"command": "kill -KILL $$"}, 137, "failed", "exit code 137"),
        ({"command": "exit 3", "baseline": "true"}, 3, "failed", "a command failed with exit code 3"),
        ({"command": "exec sleep 60", "flags": "--time-limit 100ms"}, 124, "failed", "exit code 124"),
        ({"command": "exit 90"}, 90, "disturbed", "Run the job again"),
        ({"command": WORK, "flags": "--phase none"}, 91, "inconclusive", "cannot vouch"),
        ({"command": "true", "flags": "--nope"}, 125, "error", "does not take '--nope'\nNext: see"),
        ({"command": "true", "flags": "--lock-clocks 99999"}, 125, "error", "outside its clock range"),
        ({"command": "true", "flags": "--summary mine.json"}, 125, "error", "see this step's log"),
        ({"command": "true", "flags": "--metric 'ms"}, 125, "error", "cannot read `flags`"),
        ({"baseline": "true"}, 125, "error", "there is no `command`"),
    ],
)
def test_every_other_end_has_its_result_and_cause(job, inputs, code, result, said):
    step = job.use(**inputs)
    assert (step.code, step.outputs["exit-code"], step.outputs["result"]) == (code, str(code), result), (
        step.log
    )
    assert said in "\n".join(step.said("error"))


def test_inputs_and_what_the_benchmark_prints_stay_text(job):
    assert not any("${{" in step["run"] for step in ACTION["runs"]["steps"])
    name = '$(touch made) `touch made` "; $HOME 100%0A'
    command = r"env | grep ^INPUT_; printf '::error::one\n##[error]two\n' >&2; printf '1 ms'"
    step = job.use(command=command, flags=f"--record '{name}'")
    assert (step.code, step.said("error")) == (0, []) and "\n::error::one\n" in step.log
    assert step.outputs["record"] == str(job.host.folder / name) and not re.search("^INPUT_", step.log, re.M)
    assert not (job.host.folder / "made").exists()
    assert f"'--{name}'" in job.use(command="true", flags=f"'--{name}'").said("error")[1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_cancelled_job_ends_the_benchmark_and_unlocks_the_clock(job, number):
    def lock():
        return job.host.gputare("status", "--json").json["gpus"][0]["lock"]

    def cancel(process):
        eventually((job.host.folder / "started").exists, "the benchmark's start")
        assert lock()["clock_mhz"] == 1410
        process.send_signal(number)

    job.while_judging = cancel
    step = job.use(command="touch started; exec sleep 600", flags="--lock-clocks 1410")
    assert (step.code, lock()) == (128 + number, None)


@pytest.mark.parametrize("ending", [".whl", ".tar.gz", ".deb"])
def test_it_installs_the_package_that_is_named(bare_job, ending):
    shutil.copy(package(ending), bare_job.host.folder)
    step = bare_job.use(package=f"gputare*{ending}", command=f"command -v gputare; {WORK}")
    assert step.outputs["result"] == "passed" and f"\n{bare_job.temp}/gputare-" in step.log, step.log


def test_of_a_folder_it_installs_the_wheel_for_the_later_steps(bare_job):
    step = bare_job.use(package=package(".whl").parent)
    assert (step.code, step.summary, step.outputs["result"]) == (0, "", "")
    later = bare_job.host.call(
        "python3", "-c", "import gputare._program as found; print(found.find_program())"
    )
    assert later.out.strip() == shutil.which("gputare", path=bare_job.host.env["PATH"])


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("nowhere", "nowhere names no package"),
        ("notes.txt", "is not a .whl, .tar.gz or .deb"),
        ("gputare-1-*", "cannot install"),
        (".", "has several packages"),
    ],
)
def test_a_wrong_package_is_refused_although_gputare_is_on_path(job, name, said):
    for file in ("notes.txt", *(f"gputare-{version}-linux-{HOST_MACHINE}.tar.gz" for version in (1, 2))):
        (job.host.folder / file).write_text("text")
    step = job.use(package=name, command="touch ran")
    assert step.code == 125 and said in step.said("error")[0] and not (job.host.folder / "ran").exists()


@slow
def test_it_builds_its_own_source_once(bare_job):
    host, path = bare_job.host, bare_job.host.env["PATH"]
    bare_job.action_path, bare_job.patience = host.folder / "action", 3600
    bare_job.action_path.mkdir()
    assert host.call("sh", "-ec", 'git -C "$0" archive HEAD | tar -x -C action', ROOT).code == 0
    del host.env["LC_ALL"]  # The locale is part of ccache's key.
    host.env |= pip_building_offline(host.folder)
    for builds in (True, False):
        host.env["PATH"] = path
        step = bare_job.use(command=WORK)
        assert step.outputs["result"] == "passed", step.log
        assert ("Successfully built gputare" in step.log) == builds


def documented_workflows():
    """Each of the manual's YAML blocks that uses the action, as a workflow that has it in ./gputare."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    blocks = [
        text for page in pages for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    for text in blocks:
        local, count = re.subn(r"uses: \S+/gputare@\S+", "uses: ./gputare", text)
        if count:
            whole = yaml.safe_load(local)
            jobs = (
                {"bench": {"runs-on": "self-hosted", "steps": whole}}
                if isinstance(whole, list)
                else whole["jobs"]
            )
            yield {"on": "pull_request", "jobs": jobs}


def test_actionlint_accepts_the_action_and_the_manuals_workflows(host):
    def lint(workflow):
        (host.folder / ".github/workflows/bench.yml").write_text(yaml.safe_dump(workflow))
        return host.call(actionlint)

    actionlint = tool("GPUTARE_ACTIONLINT", "bin/actionlint")
    assert host.call("sh", "-ec", "git init --quiet; mkdir -p .github/workflows gputare").code == 0
    shutil.copy(ROOT / "action.yml", host.folder / "gputare")
    workflows = list(documented_workflows())
    assert workflows
    for workflow in workflows:
        done = lint(workflow)
        assert done.code == 0, done.out
    # This shows that actionlint has read action.yml.
    steps = [{"uses": "./gputare", "with": {"comand": "true"}}]
    done = lint({"on": "push", "jobs": {"bench": {"runs-on": "self-hosted", "steps": steps}}})
    assert done.code == 1 and 'input "comand" is not defined in action "gputare"' in done.out


def test_the_references_workflow_finds_a_regression(job):
    for side, time in (("base", 10), ("head", 20)):
        case = {"name": "gemm", "run_name": "gemm", "real_time": time, "cpu_time": time, "time_unit": "ms"}
        (job.host.folder / side).mkdir()
        (job.host.folder / side / "bench").touch(0o755)
        cases = json.dumps({"context": {}, "benchmarks": [case]})
        (job.host.folder / side / "bench").write_text(f"#!/bin/sh\necho '{cases}' > \"${{1#*=}}\"\n")
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/reference/action.md").read_text(), re.DOTALL)[1]
    (inputs,) = [step["with"] for step in yaml.safe_load(example) if "/gputare@" in step.get("uses", "")]
    step = job.use(**inputs)
    assert step.outputs["result"] == "regression" and step.said("error")[1].startswith("gemm worse"), step.log


def test_the_reference_names_every_input_and_output():
    rows = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/reference/action.md").read_text(), re.MULTILINE)
    assert set(rows) >= {*ACTION["inputs"], *ACTION["outputs"]}
