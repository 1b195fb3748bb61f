"""--metric file:FILE, on real files of each tool, against what Python reads in them."""

import csv
import json
import os

import pytest
from built_records import UNIX_START, Built
from harness import shared


@pytest.fixture
def read(host):
    """Gives {name: (value, unit, direction)} for a file's bytes."""
    Built(seconds=1).write(host.folder / "r.jsonl")

    def metrics(content, kind="file"):
        (host.folder / "result").write_bytes(content)
        os.utime(host.folder / "result", (UNIX_START + 0.5,) * 2)
        summary = host.gputare("report", "--json", "--metric", f"{kind}:result", "r.jsonl").json
        assert [each["error"] for each in summary["metric_details"] if each["error"]] == []
        return {
            each["name"]: (summary["metrics"][each["name"]], each["unit"], each["better"])
            for each in summary["metric_details"]
        }

    return metrics


def real(name):
    return (shared("data/results") / name).read_bytes()


def test_every_real_file_gives_the_same_figures_as_windows_saves_it(read):
    files = [file for file in shared("data/results").glob("*/*") if file.parent.name != "LICENSES"]
    assert len(files) >= 15
    for file in files:
        figures = read(file.read_bytes())
        assert figures and all(value > 0 for value, _, _ in figures.values()), file
        assert read(file.read_text().replace("\n", "\r\n").encode("utf-16")) == figures, file


def test_pytest_benchmark_and_hyperfine_give_medians(read):
    tests, commands = real("pytest-benchmark/pytest_output.json"), real("hyperfine/one.json")
    assert (
        read(tests)
        == read(tests, "json")
        == {
            each["fullname"]: (each["stats"]["median"], "s", "lower")
            for each in json.loads(tests)["benchmarks"]
        }
    )
    assert read(commands) == {"sleep 0.01": (json.loads(commands)["results"][0]["median"], "s", "lower")}


def test_llama_bench_names_a_case_by_its_model_settings_and_test(read):
    assert read(real("llama-bench/epyc-nps1.json")) == {
        "llama 7B Q4_0 threads=24 fa=1/pp512": (190.571656, "tok/s", "higher"),
        "llama 7B Q4_0 threads=24 fa=1/tg128": (38.210778, "tok/s", "higher"),
    }
    lines = real("llama-bench/gpt-oss-20b.default-hip.jsonl").splitlines()
    figures = read(b"\n".join(lines), "json")
    assert [value for value, _, _ in figures.values()] == [json.loads(line)["avg_ts"] for line in lines]
    assert read(lines[5]).items() <= figures.items()
    assert list(figures)[5] == "gpt-oss 20B F16 threads=16 fa=1 mmap=0/tg128 @ d4096"


@pytest.mark.parametrize(
    ("kind", "first"),
    [("online", "random in=1024 out=1024 rate=1"), ("offline", "random in=1024 out=1024 rate=inf")],
)
def test_each_line_of_sglang_is_a_case(read, kind, first):
    lines = real(f"sglang/llama_3_3_70b_{kind}_output.jsonl").splitlines()
    figures = read(b"\n".join(lines))
    rates = [(json.loads(line)["output_throughput"], "tok/s", "higher") for line in lines]
    assert [figure for name, figure in figures.items() if "/output_throughput" in name] == rates
    assert figures[f"{first}/median_ttft_ms"] == (json.loads(lines[0])["median_ttft_ms"], "ms", "lower")
    assert read(lines[0]).items() <= figures.items()
    assert read(b"\n".join(lines), "json")["output_throughput"] == rates[-1]


def test_aiperf_gives_its_rates_and_times(read):
    content = real("aiperf/concurrency1.json")
    figures, result = read(content), json.loads(content)
    for name, (value, unit, better) in figures.items():
        key, _, level = name.partition("/")
        assert (value, unit) == (result[key][level or "avg"], result[key]["unit"])
        assert (better, unit == "ms") == (("higher", False) if "throughput" in key else ("lower", True))
    assert {"output_token_throughput", "time_to_first_token/p99"} < set(figures)


@pytest.mark.parametrize(("log", "root"), [("allreduce", ""), ("reduce", " root=0")])
def test_nccl_tests_give_each_size_in_and_out_of_place(read, log, root):
    content = real(f"nccl-tests/nccl_{log}.log")
    expected = {}
    for row in (line.split() for line in content.decode().splitlines() if " float " in line):
        for place, (time, _, busbw, _) in (("out-of-place", row[-8:-4]), ("in-place", row[-4:])):
            name = f"size={row[0]} type=float redop=sum{root}/{place}"
            if int(row[0]) > 0:
                expected[f"{name}/time"] = (float(time), "us", "lower")
            if int(row[0]) >= 65536:
                expected[f"{name}/busbw"] = (float(busbw), "GB/s", "higher")
    assert read(content) == expected


def test_triton_gives_each_line_in_each_row(read):
    new, old = (real(f"triton/layer-norm-backward-{year}.csv") for year in (2026, 2025))
    assert read(new) == {
        f"{line}/N={float(row['N']):.0f}": (float(row[f"{line} (GB/s)"]), "GB/s", "higher")
        for row in csv.DictReader(new.decode().splitlines())
        for line in ("Triton", "Torch")
    }
    assert {name: value for name, (value, _, _) in read(old).items()} == {
        f"Triton/layout={row['layout']}": float(row["Triton"])
        for row in csv.DictReader(old.decode().splitlines())
    }


def test_a_flat_object_takes_its_directions_from_its_names(read):
    figures = read(b'{"decode_ms": 1.5, "tokens_per_s": 900, "gpu": "H100"}')
    assert {name: (value, better) for name, (value, _, better) in figures.items()} == {
        "decode_ms": (1.5, "lower"),
        "tokens_per_s": (900, "higher"),
    }


def test_only_what_the_command_appended_is_this_runs(node):
    def line(rate, speed):
        keys = {"total_input_tokens": 9, "total_output_tokens_retokenized": 9, "output_throughput": speed}
        return json.dumps(keys | {"dataset_name": "sharegpt", "request_rate": rate}) + "\n"

    (node.folder / "out.jsonl").write_text(line(1, 10) + line(2, 20))
    (node.folder / "new").write_text(line(2, 21))
    # A run that failed has left only the opening of its list, which the next run writes again.
    (node.folder / "list.json").write_text("[\n")
    (node.folder / "list").write_text('[\n{"model_type": "m", "n_prompt": 8, "avg_ts": 5}]')
    flags = ["--metric", "file:out.jsonl", "--metric", "file:list.json"]
    run = node.run(*flags, cmd="cat new >>out.jsonl; cat list >list.json")
    assert run.summary["metrics"] == {"sharegpt rate=2/output_throughput": 21, "m/pp8": 5}
