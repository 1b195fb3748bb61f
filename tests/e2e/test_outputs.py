"""An output replaces only what gputare wrote, and only once there is something better."""

import json
import stat
import xml.etree.ElementTree as ElementTree

import pytest
from harness import GPUTARE, eventually, read_events, require

EXPORTS = ["--html", "--markdown", "--junit", "--csv"]
OF_A_RUN = ["--record", "--summary", "--trace", *EXPORTS]
TRUE = ["--", "true"]
COMMANDS = {
    "run": (OF_A_RUN, TRUE),
    "report": (["--trace", *EXPORTS], []),
    "compare": (["--summary", "--export-json", *EXPORTS], ["--runs", "2", "true", "true"]),
    "sweep": (["--summary", *EXPORTS], ["--clocks", "1410", "--runs", "1", *TRUE]),
}
OTHERS = {
    "--summary": '{\n  "schema": 1,\n  "latency": 2\n}\n',
    "--record": "[gate]\nmax-memory = '1GiB'\n",
    "--trace": '{"traceEvents":[{"ph":"X"}]}',
    "--html": "<!doctype html>\n<title>Notes</title>",
    "--markdown": "## Notes on gputare run: it works\n",
    "--junit": '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="pytest tests"/>',
    "--csv": "timestamp,gpu,score\n1,0,99\n",
    "--export-json": '{\n  "results": []\n}\n',
    "--env-file": "export DATABASE=prod\n",
    "--log-file": "a diary\n",
    "--textfile": "# HELP backup_age_seconds\n",
}


@pytest.fixture
def node(sim):
    return sim("h100")


def named(flags):
    return [word for flag in flags for word in (flag, "out" + flag)]


@pytest.mark.parametrize("command", COMMANDS)
def test_our_own_files_are_replaced_and_keep_their_mode(node, command):
    flags, rest = COMMANDS[command]
    node.gputare("run", *TRUE)
    files = [node.folder / f"out{flag}" for flag in flags]
    for file in files:
        file.touch(0o640)
    for _ in range(2):
        done = node.gputare(command, *named(flags), *rest)
        assert done.code in (0, 91, 92), done.err
        assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o640}
        assert all(file.stat().st_size > 0 for file in files)
    (said,) = [line for line in (done.out + done.err).splitlines() if line.startswith("gputare: wrote ")]
    assert all(f"out{flag}" in said for flag in EXPORTS)
    assert sorted(node.folder.glob("out*")) == sorted(files)


@pytest.mark.parametrize(
    ("command", "flags", "rest"),
    [
        *((command, *more) for command, more in COMMANDS.items()),
        ("run", OF_A_RUN, ["--no-such-flag", *TRUE]),
        ("compare", ["--summary", "--export-json", "--junit"], ["true"]),
        ("start", [*OF_A_RUN, "--env-file"], []),
        ("stop", ["--summary", *EXPORTS], []),
        ("validate", ["--record", "--log-file", "--csv"], []),
        ("monitor", ["--textfile"], ["--once"]),
    ],
)
def test_any_other_file_is_refused_and_stays(node, command, flags, rest):
    node.gputare("run", *TRUE)
    for flag in flags:
        (node.folder / "mine").write_text(OTHERS[flag])
        done = node.gputare(command, flag, "mine", *rest)
        assert (done.code, (node.folder / "mine").read_text()) == (125, OTHERS[flag]), flag
        assert "would overwrite" in done.err or rest in (["--no-such-flag", *TRUE], ["true"]), done.err
        assert [file.name for file in node.folder.glob("mine*")] == ["mine"]


def test_nor_does_one_flag_replace_the_file_of_another(node):
    assert node.gputare("run", "--summary", "a", *TRUE).code == 0
    assert "--junit would overwrite a," in node.gputare("run", "--junit", "a", *TRUE).err


def test_start_validate_and_monitor_replace_their_own_files(node):
    for _ in range(2):
        done = node.call("sh", "-c", f"{GPUTARE} start --env-file a.env --html a.html && {GPUTARE} stop")
        assert (done.code, done.err.splitlines()[-1]) == (0, "gputare: wrote a.html")
        assert node.gputare("monitor", "--once", "--textfile", "a.prom").code == 0
        done = node.gputare(
            "validate", "--gpus", "7", "--log-file", "a.log", "--csv", "a.csv", "--trace", "a.tr"
        )
        assert done.code == 125 and "overwrite" not in done.err


@pytest.mark.parametrize("flag", ["--summary", "--record", "--junit", "--csv"])
def test_an_output_that_is_a_metrics_file_is_refused(node, flag):
    done = node.gputare("run", flag, "r.json", "--metric", "t=json:./r.json:/t", "--", "touch", "ran")
    assert done.code == 125 and f"{flag} and --metric name the same file" in done.err
    assert not (node.folder / "r.json").exists() and not (node.folder / "ran").exists()


@pytest.mark.parametrize("writes", ["echo theirs >out.x", "echo theirs >new; mv new out.x"])
@pytest.mark.parametrize("flag", ["--junit", "--summary", "--record", "--csv"])
def test_a_file_that_the_command_writes_stays_and_ours_goes_beside_it_every_time(node, flag, writes):
    ours = []
    for _ in range(2):
        done = node.gputare("run", flag, "out.x", "--", "sh", "-c", writes)
        assert (done.code, (node.folder / "out.x").read_text()) == (0, "theirs\n"), done.err
        assert "out.gputare.x" in done.err
        ours.append((node.folder / "out.gputare.x").read_text())
    assert all(ours) and "did not finish" not in ours[1]
    if flag == "--record":
        assert ours[0] != ours[1] and node.gputare("report", "out.gputare.x").code == 0


@pytest.mark.parametrize("flag", ["--junit", "--summary", "--record", "--csv"])
def test_nor_is_a_line_lost_that_the_command_appends(node, flag):
    assert node.gputare("run", flag, "out.x", *TRUE).code == 0
    for runs in (1, 2):
        done = node.gputare("run", flag, "out.x", "--", "sh", "-c", "echo theirs >>out.x")
        assert (done.code, (node.folder / "out.x").read_text().count("theirs")) == (0, runs), done.err
        assert (node.folder / "out.gputare.x").read_text()


def test_an_output_that_standard_output_goes_to_is_refused(node):
    done = node.call("sh", "-c", f"{GPUTARE} run --summary s.json -- touch ran >s.json")
    assert done.code == 125 and "redirected" in done.err and not (node.folder / "ran").exists()


def test_a_record_outlives_a_command_that_cleans_its_folder(node):
    for _ in range(2):
        done = node.gputare("run", "--record", "out/r.jsonl", "--csv", "out/r.csv", "--", "rm", "-r", "out")
        assert (done.code, node.gputare("report", "out/r.jsonl").code) == (0, 0), done.err


def test_an_earlier_record_stays_until_the_new_one_has_a_result(node):
    def run(*words):
        return node.gputare("run", "--record", "r.jsonl", "--summary", "s.json", *words)

    record, summary = node.folder / "r.jsonl", node.folder / "s.json"
    assert run(*TRUE).code == 0
    earlier = record.read_text()
    for words, code in [(["--gpus", "7", *TRUE], 125), (["--", "./absent"], 127), (["--", "false"], 1)]:
        done = run(*words)
        assert (done.code, record.read_text()) == (code, earlier)
        assert "r.jsonl stays as it was" in done.err
        assert json.loads(summary.read_text())["record"] == "r.unfinished.jsonl"
    assert run("--", "sh", "-c", "test ! -e s.json && kill -9 $PPID").code == -9
    assert record.read_text() == earlier and not summary.exists()

    assert run(*TRUE).code == 0
    assert read_events(record)[0]["run_id"] == json.loads(summary.read_text())["run_id"]
    assert [file.name for file in node.folder.glob("r.*")] == ["r.jsonl"]
    earlier = record.read_text()
    node.inject("tenant")
    assert (run("--wait-timeout", "0.1s", *TRUE).code, record.read_text()) == (75, earlier)


@pytest.mark.parametrize("flag", ["--csv", "--trace"])
def test_earlier_samples_stay_if_the_command_never_starts(node, flag):
    assert node.gputare("run", flag, "out", *TRUE).code == 0
    earlier = (node.folder / "out").read_text()
    assert node.gputare("run", flag, "out", "--gpus", 7, *TRUE).code == 125
    assert (node.folder / "out").read_text() == earlier


def test_two_runs_at_once_do_not_share_a_record(sim):
    node = sim("2xh100")
    first = node.start("--gpus", 0, cmd=["cat"])
    first.await_event("command-started")
    second = node.gputare("run", "--gpus", 1, "--record", first.record, *TRUE)
    assert (first.finish().code, second.code) == (0, 0) and "another run was writing" in second.err
    assert [node.gputare("report", file).code for file in node.folder.glob("*.jsonl")] == [0, 0]


def task(rank):
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}
    return step | {"SLURM_PROCID": str(rank), "SLURM_GTIDS": str(rank)}


@pytest.mark.parametrize("overlap", [True, False], ids=["side by side", "one after the other"])
@pytest.mark.parametrize("record", ["", "r.jsonl", "{}/r.jsonl"], ids=["default", "shared", "apart"])
def test_a_later_clean_task_does_not_hide_a_contaminated_one(sim, overlap, record):
    node = sim("2xh100")

    def start(rank, script):
        flags = ["--summary", "s.json", "--junit", "j.xml", *["--record", record.format(rank)] * bool(record)]
        return node.spawn(GPUTARE, "run", "--gpus", rank, *flags, "--", "sh", "-c", script, env=task(rank))

    if overlap:
        clean = start(1, "echo; cat")
        clean.stdout.readline()
    assert start(0, "gputare-sim inject tenant gpu=0").wait() == 90
    if not overlap:
        clean = start(1, "true")
    clean.communicate()
    summary = json.loads((node.folder / "s.json").read_text())
    assert (clean.returncode, summary["verdict"], summary["exit_code"]) == (0, "contaminated", 90)
    assert "foreign-process" in ElementTree.parse(node.folder / "j.xml").find(".//failure").get("message")
    assert (len(summary["gpus"]), len(summary["merged_records"])) == (2, 2)


def test_in_a_job_report_takes_that_jobs_newest_record(node):
    for job in ("7", "8"):
        node.gputare("run", "--", "echo", job, env={"SLURM_JOB_ID": job})
    node.gputare("compare", "--runs", 2, "true", "true", env={"SLURM_JOB_ID": "9"})
    assert node.gputare("report", "--json", env={"SLURM_JOB_ID": "7"}).json["command"] == ["echo", "7"]
    assert "comparisons" in node.gputare("report", "--json", env={"SLURM_JOB_ID": "9"}).json
    done = node.gputare("report", env={"SLURM_JOB_ID": "10"})
    assert done.code == 125 and "is of this job, 10" in done.err


@pytest.mark.parametrize("words", [["run", *TRUE], ["compare", "--runs", 2, "true", "true"]])
def test_git_does_not_see_the_default_folder(node, words):
    node.call(require("git"), "init")
    node.gputare(*words)
    assert list((node.folder / "gputare-runs").rglob("*.jsonl"))
    assert "gputare-runs" not in node.call("git", "status", "--porcelain").out


def test_a_killed_runs_marks_file_is_cleared_away_and_a_live_ones_stays(sim, tmp_path):
    node, env = sim("2xh100"), {"TMPDIR": str(tmp_path)}
    (tmp_path / "gputare-marks-of-a-cancelled-job").touch()
    live, killed = (node.start("--gpus", gpu, cmd=["cat"], env=env) for gpu in (0, 1))
    for run in (live, killed):
        run.await_event("command-started")
    killed.process.kill()
    want = ["gputare-marks-" + live.events("run")[0]["run_id"]]
    eventually(lambda: [file.name for file in tmp_path.glob("gputare-marks-*")] == want, "only one is left")


@pytest.mark.parametrize("mebibytes", range(26, 50, 4))
def test_too_little_address_space_is_an_error_and_no_hang(node, mebibytes):
    done = node.call("sh", "-c", f"ulimit -v {mebibytes * 1024}; exec {GPUTARE} run -- true")
    if "while loading shared libraries" in done.err or "Sanitizer" in done.err:
        pytest.skip("this build does not start in so little")
    assert done.code == 0 or (done.code == 125 and "ulimit -v" in done.err), done.err
