"""What PyTorch reaches on the first visible GPU, under the names of gputare's loads. Prints JSON."""

from __future__ import annotations

import functools
import importlib
import json
import time
from collections.abc import Callable
from typing import Any

SECONDS = 1.5
COPY_BYTES = 2**30

torch: Any = importlib.import_module("torch")


def rate(work: float, launch: Callable[[], object]) -> float:
    launch()
    torch.cuda.synchronize()
    start, launches, batch = time.perf_counter(), 0, 1
    while (elapsed := time.perf_counter() - start) < SECONDS:
        for _ in range(batch):
            launch()
        torch.cuda.synchronize()
        launches += batch
        # Long enough batches hide the wait between them.
        batch = max(1, int(0.1 * launches / (time.perf_counter() - start)))
    return work * launches / elapsed


def product(kind: str, size: int) -> float:
    a, b, c = (torch.randn(size, size, device="cuda", dtype=getattr(torch, kind)) for _ in range(3))
    return rate(2 * size**3, lambda: torch.mm(a, b, out=c))


def copy(source: str, target: str) -> float:
    a, b = (
        torch.zeros(COPY_BYTES, dtype=torch.uint8, device=place, pin_memory=place == "cpu")
        for place in (source, target)
    )
    # Within one GPU each byte is read and written.
    return rate(COPY_BYTES * (2 if source == target else 1), lambda: b.copy_(a, non_blocking=True))


def main() -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    benchmarks = {
        "tensor": ("bf16 matrix product", functools.partial(product, "bfloat16", 8192)),
        "fp32": ("fp32 matrix product", functools.partial(product, "float32", 4096)),
        "fp64": (
            "fp64 matrix product, which may use tensor cores",
            functools.partial(product, "float64", 2048),
        ),
        "dram": ("device-to-device copy", functools.partial(copy, "cuda", "cuda")),
        "pcie-tx": ("copy to pinned memory", functools.partial(copy, "cuda", "cpu")),
        "pcie-rx": ("copy from pinned memory", functools.partial(copy, "cpu", "cuda")),
    }
    rates: dict[str, dict[str, object]] = {}
    for load, (method, benchmark) in benchmarks.items():
        try:
            rates[load] = {"method": method, "rate": benchmark()}
        except (RuntimeError, AssertionError) as error:
            rates[load] = {"method": method, "error": str(error)}
    print(json.dumps({"version": torch.__version__, "rates": rates}))


if __name__ == "__main__":
    main()
