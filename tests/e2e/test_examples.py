"""The pages' examples that no other file runs: each line succeeds, on the simulator."""

import json
import re
from pathlib import Path

import pytest
from actions_runner import Job, yaml
from harness import ROOT
from pythons import newest_python, script, with_package, write
from test_docs import blocks
from trial import PATIENT

BENCH = """#!/bin/sh
gputare-sim work --seconds {seconds}
echo 1.5 ms, 900 tok/s
echo '{{"results": [{{"p99.9_ms": 3}}]}}' >result.json
echo '{{"context": {{}}, "benchmarks": [{{"name": "b", "run_name": "b", "run_type": "iteration",
  "real_time": 1, "time_unit": "ns"}}]}}' >cases.json
"""
# Enough of PyTorch and Triton for the guide's script, whose kernels become work on the simulated GPU.
TORCH = """import types
bfloat16 = None
cuda = types.SimpleNamespace(synchronize=lambda: None, is_initialized=lambda: True)
def randn(*shape, device, dtype): return types.SimpleNamespace(T=None)
def mm(left, right): return 1.0 if right is left else 0.5
"""
TRITON_TESTING = """import subprocess
def do_bench(fn, warmup=25, rep=100, grad_to_none=None, quantiles=None, return_mode="mean"):
    subprocess.run(["gputare-sim", "work", "--seconds", str(rep / 10000)], check=True)
    return fn()
"""
# Their own tests run these, with the servers or the tools that they need.
ELSEWHERE = re.compile(r"--slurm|gputare monitor(?! --once)")
SHORTER = [
    (r"(-d|--duration) \d+s?", r"\1 3"),
    (r"-t basic", "-t memory -i 0 -d 3"),
    (r"gputare validate(?! [^#]*-t )", "gputare validate -t 1002 -i 0 -d 3"),
    (r"(--level \S+|--size \S+)", r"\1 -d 1"),
    (r"gputare (compare|sweep)", r"\g<0> --runs 2 --warmup 0"),
    (r"900-1800:150", "900-1800:450"),
    (r"300-700:100", "300-700:400"),
]


def examples(page, first_line):
    (block,) = [text for text in blocks(ROOT / page, "sh") if text.startswith(first_line)]
    for line in block.splitlines():
        if line and not ELSEWHERE.search(line):
            for long, short in SHORTER:
                line = re.sub(long, short, line)
            yield line


def node_with_programs(sim, scenario):
    node = sim(scenario)
    # A sweep can tell which clock holds only from several samples of a busy GPU.
    lengths = {"bench": 0.3, "old": 0.3, "new": 0.1, "client": 0.3, "decode": 0.3, "bench_gemm": 1}
    for name, seconds in lengths.items():
        (node.folder / name).write_text(BENCH.format(seconds=seconds))
    (node.folder / "server").write_text("#!/bin/sh\nexec gputare-sim work --seconds 1000\n")
    for name in [*lengths, "server"]:
        (node.folder / name).chmod(0o755)
    (node.folder / "patient.toml").write_text(PATIENT)
    node.env["GPUTARE_CONFIG"] = str(node.folder / "patient.toml")
    return node


@pytest.mark.parametrize(
    ("page", "first_line"),
    [
        ("README.md", "gputare doctor"),
        ("docs/guides/clocks.md", "gputare sweep --clocks auto"),
        ("docs/guides/clocks.md", "gputare sweep --clocks 900"),
        ("docs/guides/health.md", "gputare check"),
        ("docs/guides/reports.md", "gputare run"),
        ("docs/guides/sharing.md", "gputare run"),
        ("docs/guides/sharing.md", "gputare lock"),
        ("docs/guides/validate.md", "gputare validate"),
        ("docs/guides/validate.md", "gputare load"),
        ("docs/reference/check.md", "gputare check"),
        ("docs/reference/run.md", "gputare run"),
        ("docs/reference/metrics.md", "gputare run --metric 'ms"),
        ("docs/reference/metrics.md", "gputare run --metric p99"),
        ("docs/reference/metrics.md", "gputare run --metric file"),
        ("docs/reference/settings.md", "gputare run"),
    ],
)
@pytest.mark.lengthy
def test_each_line_succeeds(sim, page, first_line):
    node = node_with_programs(sim, "8xh100")
    lines = list(examples(page, first_line))
    assert lines
    for line in lines:
        done = node.call("sh", "-ec", line)
        assert done.code == 0 and "is missing" not in done.err, f"{line}\n{done.out}{done.err}"


def test_the_script_between_start_and_stop_is_clean(sim):
    node = node_with_programs(sim, "h100")
    done = node.call("sh", "-c", "\n".join(examples("docs/guides/scripts.md", "gputare start")))
    assert done.code == 0 and "clean" in done.err, done.err


def node_with_pytorch(sim):
    node = with_package(sim("h100"))
    write(node, "triton/testing.py", TRITON_TESTING, prelude="")
    write(node, "torch.py", TORCH, prelude="")
    return node


def test_the_pytorch_guide_measures_a_kernel_and_compares_two(sim):
    node = node_with_pytorch(sim)
    guide = ROOT / "docs/guides/pytorch.md"
    (node.folder / "bench.py").write_text(blocks(guide, "python")[0])
    run, compare = blocks(guide, "sh")

    done = node.call("sh", "-ec", run)
    assert (done.code, done.out.splitlines()[-1]) == (0, "1.00000 ms, clean"), done.err
    summary = node.gputare("report", "--json").json
    (timed,) = summary["phases"]
    assert (summary["metrics"], summary["judged_part"]) == ({"kernel": 1}, timed["stretches"])

    done = node.call("sh", "-ec", compare.replace("gputare compare", "gputare compare --runs 2"))
    assert done.code == 0 and done.out.startswith("better"), done.out + done.err


@pytest.mark.parametrize("page", ["README.md", "docs/reference/python.md"])
def test_the_python_example_is_clean(sim, page):
    node = node_with_pytorch(sim)
    names = "from triton.testing import do_bench\nkernel = attention = lambda: 1.5\n"
    done = node.call(*script(node, names + blocks(ROOT / page, "python")[0]))
    assert done.code == 0 and "clean" in done.out.splitlines()[-1], done.out + done.err


@pytest.mark.lengthy
def test_the_pytest_guide_judges_each_test_and_compares_two_checkouts(sim):
    node = node_with_pytorch(sim)
    node.env["PYTEST_ADDOPTS"] = "--benchmark-max-time=0.001"
    guide = ROOT / "docs/guides/pytest.md"
    for folder in ("benchmarks", "base", "head"):
        write(node, f"{folder}/test_gemm.py", blocks(guide, "python")[0], prelude="")
    (node.folder / "bin").mkdir()
    (node.folder / "bin/pytest").symlink_to(Path(newest_python()).with_name("pytest"))
    node.env["PATH"] = f"{node.folder / 'bin'}:{node.env['PATH']}"
    run, compare = blocks(guide, "sh")

    done = node.call("sh", "-ec", run)
    assert done.code == 0 and "2 of 2 tests were clean" in done.out, done.out + done.err
    cases = json.loads((node.folder / "cases.json").read_text())["benchmarks"]
    assert [case["extra_info"]["gputare_verdict"] for case in cases] == ["clean", "clean"]

    done = node.call(
        "sh", "-ec", compare.replace("gputare compare", "gputare compare --json --runs 2 --warmup 0")
    )
    # The two checkouts are alike, and one comparison in twenty calls that a regression by chance.
    assert done.code in (0, 92), done.out + done.err
    compared = [(row["metric"], row["runs"]) for row in done.json["comparisons"]]
    assert compared == [("test_gemm.py::test_gemm[4096]", 2), ("test_gemm.py::test_gemm[8192]", 2)]

    inputs = yaml.safe_load(blocks(guide, "yaml")[0])["jobs"]["bench"]["steps"][-1]["with"]
    step = Job(node).use(**inputs | {"flags": f"{inputs['flags']} --runs 2 --warmup 0"})
    assert step.outputs["result"] in ("passed", "regression"), step.log
    assert list(json.loads(step.outputs["metrics"])) == [name for name, _ in compared]
