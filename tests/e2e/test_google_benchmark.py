"""--metric json:FILE, on what the real Google Benchmark writes."""

import shutil

import pytest

# Its cases set their own times, so the figures are exact.
SUITE = """
#include <benchmark/benchmark.h>
#include <cmath>

void gemm(benchmark::State& state) {
  for (auto _ : state) state.SetIterationTime(state.range(0) * 1e-6);
  state.SetComplexityN(state.range(0));
  state.counters["flops"] = 5e9;
  state.counters["loss"] = NAN;
}
BENCHMARK(gemm)->Arg(256)->Arg(1024)->Iterations(2)->UseManualTime()->Unit(benchmark::kMicrosecond)->Complexity();

void broken(benchmark::State& state) { state.SkipWithError("out of memory"); }
BENCHMARK(broken);
BENCHMARK_MAIN();
"""


@pytest.mark.heavy
def test_cases_repetitions_aggregates_counters_and_failures(sim):
    node = sim("h100")
    (node.folder / "suite.cc").write_text(SUITE)
    if not shutil.which("g++") or node.call("sh", "-c", "g++ -E suite.cc >/dev/null").code != 0:
        pytest.skip("it needs g++ and Google Benchmark, which Debian has as libbenchmark-dev")
    built = node.call("g++", "suite.cc", "-o", "bench", "-lbenchmark", "-pthread")
    assert built.code == 0, built.err

    times = {f"gemm/{size}/iterations:2/manual_time": pytest.approx(size) for size in (256, 1024)}
    flags = ["--metric", "json:cases.json", "--metric", "flops=json:cases.json:/benchmarks/0/flops"]
    repeated = ["--benchmark_repetitions=3"]
    for more, failed in (
        ([], {"broken": None}),
        (repeated, {"broken": None}),
        ([*repeated, "--benchmark_report_aggregates_only", "--benchmark_filter=gemm"], {}),
    ):
        run = node.run(*flags, cmd=["./bench", "--benchmark_out=cases.json", *more])
        assert run.summary["metrics"] == times | {"flops": 5e9} | failed
        assert run.summary["metric_details"][0]["unit"] == "us"
        assert bool(run.findings("unfinished-work")) == bool(failed)
        assert ("the case failed: out of memory" in run.err) == bool(failed)
