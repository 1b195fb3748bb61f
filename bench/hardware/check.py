"""Tries gputare on this machine's GPUs, and writes what it found to one file. It changes no setting."""

from __future__ import annotations

import argparse
import importlib.util
import json
import platform
import re
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import vendor_tools
from runner import Failure, Json, Runner, Skipped

HERE = Path(__file__).resolve().parent
# The rest of 8 minutes is for ending whatever has run over.
BUDGET_SECONDS = 455
SITE_CONFIG = Path("/etc/gputare/config.toml")
SETTING_KEY = re.compile(r"""^\W*(lock.clocks|lock.memory.clocks|power.limit|vboost)["']?\s*=""", re.I | re.M)
LOADS = ["tensor", "dram", "fp64", "fp32", "fp16", "pcie-tx", "pcie-rx", "nvlink-tx", "nvlink-rx"]
# Of PyTorch's rate, on an H100.
TARGETS = {"tensor": 1.0, "dram": 0.95}


def site_changes_settings() -> bool:
    if not SITE_CONFIG.exists():
        return False
    lines = SITE_CONFIG.read_text(errors="replace").splitlines()
    top_level = "\n".join(line for line in lines if not line.lstrip().startswith("#")).split("\n[")[0]
    return bool(SETTING_KEY.search(top_level))


class Check:
    def __init__(self, runner: Runner, options: argparse.Namespace) -> None:
        self.runner, self.options = runner, options
        self.gputare = str(Path(options.gputare).resolve())
        self.chosen = ["--gpus", options.gpus] if options.gpus else []
        self.known: list[Json] = []
        self.ready: list[str] = []

    def status(self) -> Json:
        status = self.runner.call([self.gputare, "status", "--json", *self.chosen], 30).json()
        self.known = [gpu for gpu in status.get("gpus", []) if not gpu["error"]]
        if not self.known:
            raise Failure(status["error"]["message"])
        names = ", ".join(sorted({gpu["name"] for gpu in self.known})) + (
            " (simulated)" if status["simulated"] else ""
        )
        return {
            "ok": len(self.known) == len(status["gpus"]),
            "summary": f"{len(self.known)} x {names}",
            **status,
        }

    def doctor(self) -> Json:
        done = self.runner.call([self.gputare, "doctor", "--json", *self.chosen], 35)
        found = done.json()
        topics = dict.fromkeys(
            f"{finding['topic']} is {finding['state']}"
            for finding in found["findings"]
            if finding["state"] in ("lacking", "broken")
        )
        return {"ok": done.code == 0, **found, "summary": "; ".join(topics) or "nothing is lacking"}

    def check(self) -> Json:
        self.readable_gpus()
        done = self.runner.call([self.gputare, "check", "--json", *self.chosen], 35)
        return {"ok": done.code == 0, **done.json()}

    def readable_gpus(self) -> list[Json]:
        if not self.known:
            raise Skipped("no GPU could be read")
        return self.known

    def vendor_tool(self) -> Json:
        return vendor_tools.compare(self.runner, self.readable_gpus())

    def call_costs(self) -> Json:
        gpu = self.readable_gpus()[0]
        name = gpu["uuid"] if gpu["vendor"] == "nvidia" else gpu["pci_bus_id"]
        costs = self.runner.call(
            [sys.executable, "-B", str(HERE / "call_costs.py"), gpu["vendor"], name], 30
        ).json()
        timed = [call for call in costs["calls"] if call["code"] == 0]
        slowest = max(timed, key=lambda call: float(call["median_seconds"]))
        summary = (
            f"{len(timed)} calls; the slowest is {slowest['call']}, {slowest['median_seconds'] * 1e3:.2f} ms"
        )
        return {"ok": True, "summary": summary, **costs}

    def gate(self) -> Json:
        self.readable_gpus()
        gate = self.runner.call(
            [self.gputare, "wait", "--timeout", str(self.options.wait), "--json", *self.chosen],
            self.options.wait + 20,
        ).json()
        self.ready = gate["gpus"] if gate["ready"] else []
        blockers = "; ".join(blocker["message"] for blocker in gate["blockers"])
        return {
            "ok": gate["ready"],
            "summary": blockers + "; choose idle GPUs with --gpus" if blockers else "ready",
            **gate,
        }

    def gated(self, command: str, count: int | None = 1) -> list[str]:
        """The start of a gputare command that leases the first `count` of the GPUs."""
        if not self.ready:
            raise Skipped("the GPUs are not ready")
        if site_changes_settings():
            raise Skipped(f"{SITE_CONFIG} would have it change settings")
        return [self.gputare, command, "--gpus", ",".join(self.ready[:count]), "--wait-timeout", "10"]

    def load(self, name: str, seconds: float) -> list[str]:
        return [self.gputare, "load", name, "--duration", str(seconds), "--json"]

    def judged(self, wanted: str, summary_file: Path) -> Json:
        summary = json.loads(summary_file.read_text())
        rules = sorted({finding["rule"] for finding in summary["findings"]})
        text = f"{summary['verdict'] or summary['outcome']}, exit code {summary['exit_code']}" + "".join(
            f"; {rule}" for rule in rules
        )
        is_explained = wanted == "clean" or "foreign-process" in rules
        return {
            "ok": summary["outcome"] == "judged" and summary["verdict"] == wanted and is_explained,
            "summary": text,
            "run": summary,
        }

    def clean_run(self) -> Json:
        summary = Path(self.runner.folder, "clean.json")
        self.runner.call(
            [
                *self.gated("run"),
                "--summary",
                str(summary),
                "--",
                *self.load("fp32", 2 * self.options.seconds),
            ],
            45,
        )
        return self.judged("clean", summary)

    def contaminated_run(self) -> Json:
        summary, started, over = (
            Path(self.runner.folder, name) for name in ("contaminated.json", "started", "over")
        )
        script = 'touch "$1"; until [ -e "$2" ]; do sleep 0.1; done'
        words = [
            *self.gated("run"),
            "--retries",
            "0",
            "--summary",
            str(summary),
            "--",
            "sh",
            "-c",
            script,
            "sh",
            str(started),
            str(over),
        ]
        with self.runner.start(words) as run:
            deadline = time.monotonic() + self.runner.allow(20)
            while not started.exists() and run.process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            if started.exists():
                self.runner.call(
                    [*self.load("fp32", max(1.5, self.options.seconds)), "--gpus", self.ready[0]], 30
                )
            over.touch()
            run.finish(self.runner.allow(15))
        return self.judged("contaminated", summary)

    def one_load(self, name: str) -> Json:
        words = [*self.gated("run", 2 if name.startswith("nvlink") else 1), "--fail-on", "never", "--"]
        try:
            result = self.runner.call([*words, *self.load(name, self.options.seconds)], 30).json()
        except Failure as failure:
            return {"error": str(failure)}
        if result["error"]:
            return {
                "unsupported" if "cannot take" in result["error"]["message"] else "error": result["error"][
                    "message"
                ]
            }
        first = result["loads"][0]
        return {"rate": first["flop_per_second"] or first["bytes_per_second"], **first}

    def pytorch(self) -> Json:
        if importlib.util.find_spec("torch") is None:
            return {"skipped": f"PyTorch is not installed for {sys.executable}"}
        words = [
            *self.gated("run"),
            "--fail-on",
            "never",
            "--",
            sys.executable,
            "-B",
            str(HERE / "torch_rates.py"),
        ]
        try:
            return self.runner.call(words, 75).json()
        except Failure as failure:
            return {"error": str(failure)}

    def throughput(self) -> Json:
        loads = {name: self.one_load(name) for name in self.options.loads}
        pytorch = self.pytorch()
        lines = []
        for name, load in loads.items():
            theirs = pytorch.get("rates", {}).get(name, {}).get("rate")
            if load.get("rate") and theirs:
                load |= {"over_pytorch_ratio": load["rate"] / theirs, "h100_target_ratio": TARGETS.get(name)}
            if load.get("rate"):
                unit = "TFLOP/s" if load["flop_per_second"] else "TB/s"
                lines.append(
                    f"{name} {load['rate'] / 1e12:.3g} {unit}"
                    + (f" ({load['rate'] / theirs:.0%} of PyTorch)" if theirs else "")
                )
            elif load.get("error"):
                lines.append(f"{name} failed: {load['error'][-300:]}")
        ok = bool(lines) and not any(load.get("error") for load in loads.values())
        return {"ok": ok, "summary": ", ".join(lines), "loads": loads, "pytorch": pytorch}

    def validate(self) -> Json:
        words = [*self.gated("validate", None), "--json", *shlex.split(self.options.validate_flags)]
        with self.runner.start(words) as started:
            try:
                done = started.finish(self.runner.allow(BUDGET_SECONDS))
            except Failure:
                # It then reports the fields that it has finished.
                started.process.terminate()
                done = started.finish(8)
        result = done.json()
        results = [check["result"] for check in result["checks"]]
        counts = ", ".join(f"{results.count(word)} {word}" for word in ("passed", "failed", "unsupported"))
        return {
            "ok": done.code == 0,
            "summary": f"{counts}; exit code {done.code}",
            **result,
            "log": done.err.splitlines(),
        }


def attempt(part: Callable[[], Json]) -> Json:
    start = time.monotonic()
    try:
        result = part()
    except Skipped as why:
        result = {"ok": None, "summary": str(why)}
    except Exception as error:  # Whatever went wrong, the other parts are still worth having.
        result = {"ok": False, "summary": str(error) if isinstance(error, Failure) else repr(error)}
    return {**result, "seconds": round(time.monotonic() - start, 1)}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/hardware-check", description=__doc__)
    parser.add_argument("--gputare", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--gpus", metavar="LIST", help="as for gputare (default: all that are visible)")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("gputare-hardware-check.json"),
        metavar="FILE",
        help="default: %(default)s",
    )
    parser.add_argument(
        "--wait", type=float, default=10, metavar="SECONDS", help="for the GPUs to be empty (default: 10)"
    )
    parser.add_argument("--seconds", type=float, default=2, help="how long each load runs (default: 2)")
    parser.add_argument(
        "--loads",
        nargs="+",
        choices=LOADS,
        default=LOADS,
        metavar="NAME",
        help="those to time (default: all)",
    )
    parser.add_argument(
        "--validate-flags", default="", metavar="FLAGS", help="such as --validate-flags='-t basic -d 4'"
    )
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    parts: Json = {}
    report = {
        "schema": 1,
        "date": time.strftime("%Y-%m-%d"),
        "system": platform.platform(),
        "complete": False,
        "parts": parts,
    }

    def save() -> None:
        options.output.write_text(json.dumps(report, indent=1) + "\n")

    try:
        save()
    except OSError as error:
        sys.exit(f"hardware-check: cannot write {options.output}: {error.strerror}; give another --output")
    with tempfile.TemporaryDirectory(prefix="gputare-check.") as folder:
        check = Check(Runner(folder, BUDGET_SECONDS), options)
        for part in (
            check.status,
            check.doctor,
            check.check,
            check.vendor_tool,
            check.call_costs,
            check.gate,
            check.clean_run,
            check.contaminated_run,
            check.throughput,
            check.validate,
        ):
            print(f"{part.__name__.replace('_', ' '):<17}", end="", flush=True)
            result = parts[part.__name__] = attempt(part)
            word = {True: "ok", False: "FAILED", None: "skipped"}[result["ok"]]
            print(f"{word:<8} {ascii(result['summary'])[1:-1]}", flush=True)
            save()
    report["complete"] = True
    save()
    print(f"Wrote {options.output}. It names this host, its GPUs and their processes.")
    return 1 if any(result["ok"] is False for result in parts.values()) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
