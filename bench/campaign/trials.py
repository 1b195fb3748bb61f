"""Carries out one plan with the real programs."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from random import Random

from disturbed import draw_disturbed
from healthy import draw_healthy
from plan import Plan, Variant
from truth import TARGET_SECONDS, Truth, truth_of

LONGEST_RUN = 120


@dataclass
class Trial:
    name: str
    plan: Plan
    truth: Truth
    # Or why there is none.
    verdict: str
    findings: list[str]

    @property
    def is_detected(self) -> bool:
        return self.verdict in ("contaminated", "inconclusive")

    @property
    def is_wrong(self) -> bool:
        return not self.truth.left_out and not (self.is_detected if self.plan.disturbance else self.is_clean)

    @property
    def is_clean(self) -> bool:
        return self.verdict == "clean"

    @property
    def misses_target(self) -> bool:
        if not self.is_clean and not self.is_detected:
            return True
        brief = self.truth.seconds is not None and self.truth.seconds < TARGET_SECONDS
        # Healthy runs have the same telemetry, so no rule could find these without false alarms.
        is_let_pass = self.plan.disturbance and self.truth.look_alike
        return self.is_wrong and not brief and not is_let_pass and self.truth.counts

    def __str__(self) -> str:
        what = self.plan.disturbance.kind if self.plan.disturbance else "healthy"
        if self.truth.seconds is not None:
            what += f" for {self.truth.seconds:.2f} s"
        if remark := self.truth.left_out or ("hidden" if self.truth.hidden else self.truth.look_alike):
            what += f" ({remark})"
        setting = ", ".join([self.plan.model.name, *sorted(self.plan.traits)])
        return "\n  ".join([f"{self.name}: {what}: {self.verdict}", setting, *self.findings])


def plan_of(name: str, seed: int, variant: Variant) -> Plan:
    """`name` is such as healthy-17 or disturbed-4."""
    draw = draw_healthy if name.startswith("healthy") else draw_disturbed
    return draw(Random(f"{seed} {name}"), variant)


def in_container() -> list[str]:
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return [
        "unshare",
        *as_root,
        "--pid",
        "--fork",
        "--mount-proc",
        "--kill-child",
        "env",
        "-u",
        "GPUTARE_PROCFS",
    ]


class Bench:
    def __init__(self, programs: Path, folder: Path, seed: int, variant: Variant) -> None:
        self.folder, self.seed, self.variant = folder, seed, variant
        self.env = {"PATH": f"{programs}:{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}
        self.env |= {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}

    def call(self, command: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
        limited = ["timeout", "--signal=KILL", str(LONGEST_RUN * self.variant.longer), *command]
        # Linux shares the CPUs out by session, so on a loaded host the runs would starve each other in one.
        return subprocess.run(
            limited,
            cwd=folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            start_new_session=True,
        )

    def check_host(self) -> None:
        (self.folder / "probe.toml").write_text('gpus = "mi300x"\nsysfs = "fuse"\n')
        probe = self.call(["gputare-sim", "probe.toml", "--", *in_container(), "true"], self.folder)
        (self.folder / "probe.toml").unlink()
        if probe.returncode != 0:
            print(f"The campaign needs FUSE and PID namespaces:\n{probe.stderr}", end="", file=sys.stderr)
            sys.exit(2)

    def run(self, name: str) -> Trial:
        plan, folder = plan_of(name, self.seed, self.variant), self.folder / name
        folder.mkdir(exist_ok=True)
        (folder / "scenario.toml").write_text(plan.scenario())
        (folder / "work.jsonl").write_text("")
        (folder / "bench.sh").write_text(
            f'work() {{ gputare-sim work --log work.jsonl "$@"; }}\n{plan.script}\n'
        )
        command = ["gputare-sim", "scenario.toml", "--", *(in_container() if plan.has("container") else [])]
        command += ["gputare", "run", "--config", "/dev/null", "--record", "record.jsonl"]
        command += ["--summary", "summary.json", *plan.flags, "--", "sh", "bench.sh"]
        (folder / "summary.json").write_text("")
        done = self.call(command, folder)
        (folder / "output.txt").write_text(f"$ {shlex.join(command)}\n{done.stdout}{done.stderr}")
        return self.grade(name, plan, (folder / "summary.json").read_text())

    def judge_again(self, name: str) -> Trial:
        report = self.call(["gputare", "report", "--json", "record.jsonl"], self.folder / name)
        return self.grade(name, plan_of(name, self.seed, self.variant), report.stdout)

    def grade(self, name: str, plan: Plan, summary_text: str) -> Trial:
        summary = json.loads(summary_text or "{}")
        log = (self.folder / name / "work.jsonl").read_text()
        verdict = summary.get("verdict") or "no verdict"
        if not plan.disturbance and (summary.get("outcome") != "judged" or not log):
            verdict = "did not run as planned"
        findings = [
            f"{finding['rule']}: {finding['message']}"
            for finding in summary.get("findings", [])
            if finding["effect"] != "note"
        ]
        return Trial(name, plan, truth_of(plan, log), verdict, findings)
