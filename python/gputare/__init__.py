"""Tells whether to trust a GPU benchmark's result. This package is a client of the gputare program.

with gputare.watch(gpus=0) as run:
    best = run.measure("gemm", lambda: do_bench(kernel))
print(run.verdict, run.findings, run.energy_joules)
"""

from gputare.commands import report, status, wait, who
from gputare.errors import Error, NotCleanError, NotReadyError, RestoreError
from gputare.phases import Phase
from gputare.results import (
    Finding,
    GpuStatus,
    GpuSummary,
    GpuUsers,
    PhaseSummary,
    Process,
    Ready,
    Status,
    Summary,
    Verdict,
    Who,
)
from gputare.run import Run, watch

__all__ = [
    "Error",
    "Finding",
    "GpuStatus",
    "GpuSummary",
    "GpuUsers",
    "NotCleanError",
    "NotReadyError",
    "Phase",
    "PhaseSummary",
    "Process",
    "Ready",
    "RestoreError",
    "Run",
    "Status",
    "Summary",
    "Verdict",
    "Who",
    "report",
    "status",
    "wait",
    "watch",
    "who",
]
