#!/usr/bin/env python3
"""What `gputare monitor` costs on 8 GPUs, beside gpustat, and whether it grows as jobs come and go.

Prints Markdown, and exits 1 if a target is missed. docs/evidence/performance.md gives the method.
"""

import http.client
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from footprint import HEADING, Meter, gpustat_loop, resident, with_helpers
from speed import Environment, call, command_line, simulated_node

MOST_CORES = 0.005
MOST_MEBIBYTES = 24
MOST_GROWTH_MEBIBYTES = 0.5
GPUS = 8
STEADY_SECONDS = 30


class Jobs:
    """A job on each GPU: the real hooks, and a process in a made-up /proc, in a container of its own."""

    def __init__(self, node: Environment, procfs: Path) -> None:
        self.node, self.procfs, self.started = node, procfs, 0
        for _ in range(GPUS):
            self.start_next()

    def hook(self, name: str, job: int) -> None:
        variables = {
            "SLURM_JOB_ID": str(job),
            "SLURM_JOB_GPUS": str(job % GPUS),
            "SLURM_JOB_USER": f"user{job}",
        }
        call(["gputare", "slurm", name, "--gpu-numbers=index"], self.node | variables)

    def start_next(self) -> None:
        self.started += 1
        job, pid = self.started, 1000 + self.started
        if job > GPUS:
            call(["gputare-sim", "inject", "end", f"id=job{job - GPUS}"], self.node)
            shutil.rmtree(self.procfs / str(pid - GPUS))
            self.hook("epilog", job - GPUS)
        self.hook("prolog", job)
        files = {
            "stat": f"{pid} (python) S 1 0 0 0 0 0 0 0 0 0 0 0 0 0 20 0 1 0 {pid}",
            "status": f"Tgid:\t{pid}\nUid:\t0\t0\t0\t0\n",
            "cmdline": "python\0",
            "cgroup": f"0::/docker/{job:064x}/system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0\n",
            "environ": f"SLURM_JOB_ID={job}\0SLURM_JOB_NAME=train-{job}\0SLURM_JOB_PARTITION=gpu\0",
        }
        (self.procfs / str(pid)).mkdir(parents=True)
        for name, text in files.items():
            (self.procfs / str(pid) / name).write_text(text)
        call(
            ["gputare-sim", "inject", "tenant", f"id=job{job}", f"gpu={job % GPUS}", f"pid={pid}"], self.node
        )

    def churn(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.start_next()


class Scraper:
    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port)
        self.scrapes = 0

    def page(self) -> bytes:
        self.scrapes += 1
        if self.scrapes % 10 == 0:
            self.connection.close()
        self.connection.request("GET", "/metrics")
        answer = self.connection.getresponse()
        if answer.status != 200:
            sys.exit(f"scrape {self.scrapes} got status {answer.status}")
        return answer.read()

    def jobs(self) -> set[bytes]:
        return set(re.findall(rb'gputare_gpu_job_info\{[^}]*job_id="(\d+)",job_name', self.page()))


@contextmanager
def monitoring(jobs: Jobs, *flags: str) -> Iterator[tuple[list[int], Scraper]]:
    command = [
        "gputare",
        "monitor",
        "--listen=:0",
        "--dcgm-names",
        f"--procfs={jobs.procfs}",
        "--lookup-timeout=0",
    ]
    with subprocess.Popen([*command, *flags], env=jobs.node, text=True, stderr=subprocess.PIPE) as monitor:
        try:
            assert monitor.stderr is not None
            said = monitor.stderr.readline()
            if not (port := re.search(r"serving http://127\.0\.0\.1:(\d+)/", said)):
                sys.exit(f"the monitor did not start: {said}")
            yield with_helpers(monitor.pid), Scraper(int(port[1]))
        finally:
            monitor.terminate()


def measure_steady(jobs: Jobs, peers: Path) -> bool:
    with monitoring(jobs) as (pids, scraper), gpustat_loop(peers, jobs.node, 2) as peer:
        meters = Meter(pids), Meter([peer])
        for _ in range(STEADY_SECONDS // 5):
            time.sleep(5)
            if len(scraper.jobs()) != GPUS:
                sys.exit("the monitor does not show a job on each GPU")
        ours, theirs = (meter.read() for meter in meters)
    print(f"| 8xh100 with a job on each, for {STEADY_SECONDS} s {HEADING}")
    print(
        ours.row("`gputare monitor --dcgm-names`, scraped every 5 s"),
        theirs.row("`gpustat --interval 2`"),
        sep="\n",
    )
    return ours.cores <= MOST_CORES and ours.distinct_mebibytes <= MOST_MEBIBYTES


def measure_growth(jobs: Jobs, scrapes: int) -> bool:
    stop, seen, sizes = threading.Event(), set[bytes](), []
    print("\n| Scrapes | Jobs that they showed | Resident MiB | With shared pages once |\n|--:|--:|--:|--:|")
    with monitoring(jobs, "--refresh=100ms") as (pids, scraper), ThreadPoolExecutor() as pool:
        churning, meter = pool.submit(jobs.churn, stop), Meter(pids)
        try:
            for share in (0.2, 0.5, 1):
                while scraper.scrapes < share * scrapes:
                    seen |= scraper.jobs()
                    for _ in range(99):
                        scraper.page()
                summed, distinct = resident(pids)
                sizes.append(distinct)
                print(f"| {scraper.scrapes:,} | {len(seen)} | {summed:.2f} | {distinct:.2f} |")
        finally:
            stop.set()
        churning.result()
        each = meter.read().cores * (time.perf_counter() - meter.start) / scrapes
    print(f"\nA scrape took {each * 1e6:.0f} µs of CPU time, refreshes included.")
    if len(seen) <= GPUS:
        sys.exit("no job came or went; give more --scrapes")
    return max(sizes) <= MOST_MEBIBYTES and sizes[-1] - sizes[0] <= MOST_GROWTH_MEBIBYTES


def main() -> None:
    env, peers, scrapes = command_line(__doc__, "--scrapes", 100_000, "while jobs come and go")
    with tempfile.TemporaryDirectory() as scratch, simulated_node("8xh100", env) as node:
        jobs = Jobs(node, Path(scratch) / "proc")
        met = [measure_steady(jobs, peers), measure_growth(jobs, scrapes)]
    print(
        f"Targets: {MOST_CORES:.1%} of a core, {MOST_MEBIBYTES} MiB with shared pages once, "
        f"and {MOST_GROWTH_MEBIBYTES} MiB of growth."
    )
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
