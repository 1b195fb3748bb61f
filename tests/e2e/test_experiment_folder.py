"""What compare and sweep may replace in the folder that --record names."""

import shutil
import signal

import pytest
from harness import GPUTARE, PATIENCE, ROOT, eventually

COMPARE = ["compare", "--runs", 2, "--record", "x"]
SWEEP = ["sweep", "--clocks", "1200,1410", "--runs", 1, "--record", "x"]


@pytest.fixture
def node(sim):
    started = sim("h100")
    shutil.copytree(ROOT / "tests/samples/experiment-1", started.folder / "x")
    (started.folder / "x/notes.txt").write_text("mine")
    return started


def contents(node):
    return {file.name: file.read_bytes() for file in (node.folder / "x").iterdir()}


def test_the_earlier_experiment_stays_until_the_new_one_has_come_to_its_end(node):
    before = contents(node)
    for words, code in [
        ([*COMPARE, "true", "exit 7"], 7),
        ([*COMPARE, "-lgc", 9000, "true", "true"], 125),
        ([*COMPARE, "--metric", "t=regex:(x)", "true", "true"], 125),
        ([*SWEEP, "--", "false"], 1),
        ([*SWEEP, "--clocks", 9000, "--", "true"], 125),
    ]:
        done = node.gputare(*words)
        assert (done.code, contents(node)) == (code, before), done.err
        assert "x still holds the earlier experiment" in done.err
    node.inject("tenant")
    assert node.gputare(*COMPARE, "--wait-timeout", 0, "true", "true").code == 75
    assert contents(node) == before


def test_a_finished_experiment_replaces_the_earlier_one_and_nothing_else(node):
    done = node.gputare(*SWEEP, "--json", "--warmup", 0, "--", "true")
    records = [record for point in done.json["points"] for record in point["records"]]
    assert {f"x/{name}" for name in contents(node)} == {*records, "x/experiment.ndjson", "x/notes.txt"}
    assert node.gputare("report", "--json", "x").json == done.json
    assert list(node.folder.glob("gputare-runs/*-sweep")) == []


def kill_a_comparison(node):
    process = node.spawn(GPUTARE, *COMPARE, *["touch up; until [ -e go ]; do sleep 0.02; done"] * 2)
    eventually((node.folder / "up").exists, "the first run")
    assert "another experiment is being written" in node.gputare(*COMPARE, "true", "true").err
    process.kill()
    assert process.wait(PATIENCE) == -signal.SIGKILL
    (node.folder / "go").touch()


def test_a_killed_experiment_costs_the_earlier_one_nothing(node):
    before = contents(node)
    kill_a_comparison(node)
    assert contents(node) == before


def test_the_last_record_of_a_killed_experiment_is_replaced_too(sim):
    node = sim("h100")
    kill_a_comparison(node)
    node.gputare(*SWEEP, "--warmup", 0, "--", "true")
    assert sorted(name[4:] for name in contents(node)) == ["1200MHz.jsonl", "1410MHz.jsonl", "riment.ndjson"]


@pytest.mark.parametrize(
    "name", ["experiment.ndjson", "001-b.jsonl", "009-a.jsonl", "001-1200MHz-warmup.jsonl"]
)
def test_a_file_that_no_experiment_wrote_is_refused_before_any_run(node, name):
    if name == "experiment.ndjson":
        for record in (node.folder / "x").glob("*.jsonl"):
            record.unlink()
    (node.folder / "x" / name).write_text('{"my": "data"}\n')
    before = contents(node)
    done = node.gputare(*COMPARE, "touch started", "touch started")
    assert done.code == 125 and f"--record could replace x/{name}" in done.err
    assert contents(node) == before and not (node.folder / "started").exists()
