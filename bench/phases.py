#!/usr/bin/env python3
"""Each phase's verdict: how sharp the blame is, how soon `mark --judge` answers, and what many phases cost.

Prints Markdown, and exits 1 if a target is missed. The pages in docs/evidence give the method.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from long_run import find_stretcher, record_a_second
from speed import Environment, Row, call, command_line, simulated_node, time_in_turn

CASES = 12
SUITES_AT_A_TIME = 8
LONGEST_ANSWER = 0.05
MANY_PHASES = 10_000
MOST_TIMES_NO_PHASES = 2
HOLDER = 'echo "$GPUTARE_MARKS"; exec gputare-sim work --hold'
TIMED_JUDGE = """
import subprocess, time
for _ in range(200):
    subprocess.run(["gputare", "mark", "case"], check=True)
    time.sleep(0.125)
    start = time.perf_counter()
    subprocess.run(["gputare", "mark", "--end", "--judge"], check=True, stdout=subprocess.DEVNULL)
    print(time.perf_counter() - start)
"""

Span = tuple[float, float]


def mark_cases(marks: Path, lengths: list[float]) -> list[float]:
    """Returns the time of each mark."""
    edges = []
    with marks.open("a", buffering=1) as file:
        for case, length in enumerate([*lengths, 0]):
            edges.append(time.time())
            print(f"--at {edges[-1]:.6f} {case if length else '--end'}", file=file)
            time.sleep(length)
    return edges


def disturb(node: Environment, event: list[str], delay: float, length: float) -> tuple[Span, Span]:
    """Returns when the disturbance surely lasted, and when it may have."""
    time.sleep(delay)
    earliest = time.time()
    call(["gputare-sim", "inject", *event], node)
    start = time.time()
    time.sleep(length)
    end = time.time()
    call(["gputare-sim", "inject", "end"], node)
    return (start, end), (earliest, time.time())


def try_suite(seed: int, env: Environment) -> Counter[str]:
    chance = random.Random(seed)
    lengths = [chance.uniform(0.1, 0.15 if seed % 2 else 0.3) for _ in range(CASES)]
    event = chance.choice([["tenant"], ["tenant", "memory=300MiB", "busy=20%"], ["thermal"]])
    delay, length = chance.uniform(0, sum(lengths) - 0.5), chance.uniform(0.05, 0.5)
    with tempfile.TemporaryDirectory() as scratch, simulated_node("h100", env) as node:
        summary = Path(scratch) / "summary.json"
        # Several suites share the host, which is not what is tried here.
        flags = ["--record=/dev/null", f"--summary={summary}", "--rule=host-starved=off"]
        pipe = subprocess.PIPE
        command = ["gputare", "run", *flags, "--", "sh", "-c", HOLDER]
        with subprocess.Popen(command, env=node, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as run:
            assert run.stdout is not None
            marks = Path(run.stdout.readline().strip())
            run.stdout.readline()
            with ThreadPoolExecutor() as pool:
                disturbance = pool.submit(disturb, node, event, delay, length)
                edges = mark_cases(marks, lengths)
                sure, possible = disturbance.result()
            run.communicate()
        spoiled = [phase["verdict"] != "clean" for phase in json.loads(summary.read_text())["phases"]]

    def reaches(span: Span, first: int, last: int) -> bool:
        return (first < 0 or span[1] > edges[first]) and (last >= CASES or span[0] < edges[last + 1])

    if not any(spoiled):
        return Counter(unseen=1, unseen_and_long=int(sure[1] - sure[0] >= 0.15))
    return Counter(
        seen=1,
        touched=sum(reaches(sure, case, case) for case in range(CASES)),
        touched_but_clean=sum(reaches(sure, case, case) and not spoiled[case] for case in range(CASES)),
        neighbours=sum(spoiled[case] and not reaches(possible, case, case) for case in range(CASES)),
        too_far=sum(spoiled[case] and not reaches(possible, case - 1, case + 1) for case in range(CASES)),
    )


def blame(env: Environment, suites: int) -> bool:
    with ThreadPoolExecutor(SUITES_AT_A_TIME) as pool:
        total = sum(pool.map(lambda seed: try_suite(seed, env), range(suites)), Counter[str]())
    rows = {
        "Suites whose disturbance was seen": "seen",
        "Suites whose disturbance fell between two readings": "unseen",
        "of those, with a disturbance of 0.15 s or more": "unseen_and_long",
        "Cases that a seen disturbance touched": "touched",
        "of those, called clean (target: 0)": "touched_but_clean",
        "Untouched cases that were blamed": "neighbours",
        "of those, not next to a touched case (target: 0)": "too_far",
    }
    print(f"| {suites:,} suites of {CASES} cases | |\n|---|--:|")
    print("\n".join(f"| {what} | {total[key]:,} |" for what, key in rows.items()))
    return total["touched_but_clean"] == total["too_far"] == 0


def answers(env: Environment) -> bool:
    with simulated_node("8xh100", env) as node:
        said = call(["gputare", "run", "--record=/dev/null", "--", sys.executable, "-c", TIMED_JUDGE], node)
    row = Row("`gputare mark --end --judge`, 8xh100", [float(word) for word in said.split()])
    print(
        f"\n| Milliseconds, of {len(row.seconds)} phases | Best | Median | Worst |\n|---|--:|--:|--:|\n{row}"
    )
    return max(row.seconds) <= LONGEST_ANSWER


def write_with_phases(plain: Path, marked: Path) -> None:
    """Spreads the marks evenly over the command's time, each ahead of the first later event."""
    lines = plain.read_text().splitlines()
    events = [json.loads(line) for line in lines]
    start, end = (event["time_us"] for event in events if event["event"].startswith("command-"))
    waiting = [start + (end - start) * case // MANY_PHASES for case in reversed(range(MANY_PHASES))]
    with marked.open("w") as file:
        for line, event in zip(lines, events, strict=True):
            while waiting and waiting[-1] < event["time_us"]:
                name = f"gemm/{MANY_PHASES - len(waiting)}"
                mark = {"event": "mark", "time_us": waiting.pop(), "phase": name}
                print(json.dumps(mark, separators=(",", ":")), file=file)
            print(line, file=file)


def cost_of_phases(env: Environment) -> bool:
    print(f"\n| `report` of {MANY_PHASES:,} cases of 125 ms | No phases, ms | Phases, ms | Ratio |")
    print("|---|--:|--:|--:|")
    ratios = []
    for scenario in ("h100", "8xh100"):
        with tempfile.TemporaryDirectory() as scratch:
            short, plain, marked = (Path(scratch) / f"{name}.jsonl" for name in ("short", "plain", "marked"))
            record_a_second(scenario, short, env)
            call([find_stretcher(env), str(short), f"{MANY_PHASES * 0.125}s", str(plain)], env)
            write_with_phases(plain, marked)
            phases = json.loads(call(["gputare", "report", "--json", str(marked)], env))["phases"]
            if (
                sum(phase["verdict"] == "clean" and bool(phase["energy_joules"]) for phase in phases)
                != MANY_PHASES
            ):
                sys.exit("not every phase has a verdict and its energy")
            for flags in ((), ("--json",)):
                # Reading megabytes of output into Python would take as long as writing them.
                report = ["sh", "-c", 'exec gputare report "$@" >/dev/null', "sh", *flags]
                commands = [[*report, str(record)] for record in (plain, marked)]
                none, many = (min(seconds) for seconds in time_in_turn(commands, env, 10))
                ratios.append(many / none)
                what = f"{scenario}, {'JSON' if flags else 'text'}"
                print(f"| {what} | {1000 * none:.0f} | {1000 * many:.0f} | {many / none:.1f} |")
    return max(ratios) <= MOST_TIMES_NO_PHASES


def main() -> None:
    env, _, suites = command_line(__doc__, "--suites", 1000, "to try", needs_peers=False)
    met = [blame(env, int(suites)), answers(env), cost_of_phases(env)]
    print(f"\nTargets: an answer in {1000 * LONGEST_ANSWER:.0f} ms, and a ratio of {MOST_TIMES_NO_PHASES}.")
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
