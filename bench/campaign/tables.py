"""The campaign's results, as Markdown."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf

from disturbed import HIDDEN_TENANT, KINDS
from trials import Trial
from truth import TARGET_SECONDS

LENGTHS = {
    "under 0.25 s": (0, 0.25),
    "to 0.5 s": (0.25, 0.5),
    "to 0.75 s": (0.5, 0.75),
    "to 1 s": (0.75, TARGET_SECONDS),
    "1 s or more": (TARGET_SECONDS, inf),
}


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in [head, *rows]]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(head) - 1), *lines[1:]])


def detected(trials: Sequence[Trial]) -> str:
    return f"{sum(trial.is_detected for trial in trials)}/{len(trials)}" if trials else ""


def by_length(trials: Sequence[Trial]) -> list[list[Trial]]:
    timed = [(trial.truth.seconds, trial) for trial in trials if trial.truth.seconds is not None]
    return [[trial for seconds, trial in timed if low <= seconds < high] for low, high in LENGTHS.values()]


def healthy_table(trials: Sequence[Trial]) -> str:
    traits = sorted({trait for trial in trials for trait in trial.plan.traits}, key=str.lower)
    groups = {trait: [trial for trial in trials if trial.plan.has(trait)] for trait in traits}
    rows = [
        (name, len(group), sum(not trial.is_clean for trial in group))
        for name, group in ({"**all**": list(trials)} | groups).items()
    ]
    return table(["Healthy runs", "Runs", "Not clean"], rows)


def disturbed_table(trials: Sequence[Trial]) -> str:
    rows = []
    for name in [HIDDEN_TENANT, *(kind.name for kind in KINDS)]:
        group = [trial for trial in trials if trial.plan.disturbance and trial.plan.disturbance.kind == name]
        if any(groups := by_length(group)):
            rows.append([name, *map(detected, groups)])
    for vendor in ("NVIDIA", "AMD"):
        group = [trial for trial in trials if trial.plan.has(vendor)]
        rows.append([f"**all on {vendor}**", *map(detected, by_length(group))])
    return table(["Detected, of those that lasted", *LENGTHS], rows)


def look_alike_table(healthy: Sequence[Trial], disturbed: Sequence[Trial]) -> str:
    long = by_length(disturbed)[-1]
    names = sorted({trial.truth.look_alike for trial in [*healthy, *long] if trial.truth.look_alike})
    rows = [
        [name or "all others"]
        + [detected([trial for trial in sort if trial.truth.look_alike == name]) for sort in (healthy, long)]
        for name in [*names, None]
    ]
    return table(["Not clean, where", "Healthy", "Disturbed for 1 s or more"], rows)


def report(trials: Sequence[Trial]) -> str:
    healthy = [trial for trial in trials if not trial.plan.disturbance]
    disturbed = [trial for trial in trials if trial.plan.disturbance and trial.truth.counts]
    hidden = [trial for trial in trials if trial.truth.hidden]
    instants = [trial for trial in disturbed if trial.truth.seconds is None]
    verdicts = Counter(trial.verdict for trial in disturbed)
    left_out = Counter(trial.truth.left_out for trial in trials if trial.truth.left_out)
    return "\n\n".join(
        [
            healthy_table(healthy),
            disturbed_table(disturbed),
            f"Xids, ECC errors and lost GPUs detected: {detected(instants) or 'none drawn'}. "
            f"Of all {len(disturbed)} disturbed runs, "
            + ", ".join(f"{count} were {verdict}" for verdict, count in verdicts.most_common())
            + ".",
            look_alike_table(healthy, disturbed),
            "On top of those, hidden tenants that their memory need not show: "
            f"{detected(hidden) or 'none drawn'}.",
            table(["Drawn, but no disturbed run", "Runs"], left_out.most_common()),
        ]
    )
