"""What the tests of --suite share."""

import json
from pathlib import Path

HERE = Path(__file__).parent


def plan(node, actions):
    (node.folder / "plan.json").write_text(json.dumps(actions))


def runs_of_cases(node):
    """The cases that each run of the suite came to."""
    runs = {}
    for line in (node.folder / "ran").read_text().splitlines():
        run, name, _ = json.loads(line)
        runs.setdefault(run, {})[name] = None
    return [list(names) for names in runs.values()]


def of_cases(run, key):
    return [phase[key] for phase in run.summary["phases"]]


def reported_again(node, run):
    """Checks that `report` makes the same of the last record."""
    report = node.gputare("report", "--json", run.record)
    assert report.json == run.summary, report.err
    return report
