"""Histories of any shape, as summaries or as a CSV."""

import copy
import json
import random

from harness import ROOT

START = 1_800_000_000
DAY = 86400


def noisy(*levels, noise=0.003, seed=1):
    """noisy((10, 100), (5, 104)) is ten values near 100, and five near 104."""
    chance = random.Random(seed)
    return [level * chance.gauss(1, noise) for count, level in levels for _ in range(count)]


def csv_of(**columns):
    """Run N is on day N, at the commit cN."""
    rows = [
        [START + run * DAY, f"c{run}", *row] for run, row in enumerate(zip(*columns.values(), strict=True))
    ]
    return "".join(",".join(map(str, row)) + "\n" for row in [["time", "commit", *columns], *rows])


def summaries_of(host, **metrics):
    """A real summary for each run, with these values of its metrics."""
    real = host.gputare("report", "--json", ROOT / "tests/samples/record-1.jsonl").json
    real |= {"outcome": "judged", "verdict": "clean", "findings": [], "phases": [], "dirty": False}
    summaries = []
    for run, row in enumerate(zip(*metrics.values(), strict=True)):
        values = dict(zip(metrics, row, strict=True))
        details = [{"name": name, "unit": "ms", "better": "lower", "error": None} for name in values]
        own = {"run_id": f"run{run}", "commit": f"c{run}", "start_unix_seconds": START + run * DAY}
        summaries.append(copy.deepcopy(real) | own | {"metrics": values, "metric_details": details})
    return summaries


def spoil(run_or_phase, verdict="contaminated"):
    finding = {"rule": "foreign-process", "effect": verdict, "message": "pid 7 used the GPU"}
    run_or_phase |= {"verdict": verdict, "findings": [finding]}


def history(host, runs, *flags):
    """Runs gputare history on a CSV's text, or on summaries."""
    is_csv = isinstance(runs, str)
    file = host.folder / ("runs.csv" if is_csv else "runs.jsonl")
    file.write_text(runs if is_csv else "".join(json.dumps(run) + "\n" for run in runs))
    return host.gputare("history", file.name, *flags)


def changes(done):
    """The index of each change of each series."""
    return [[change["index"] for change in series["changes"]] for series in done.json["series"]]
