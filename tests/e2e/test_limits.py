"""Past each limit of docs/limits.md: a refusal that names it, within a cap on memory."""

import itertools
import json
from pathlib import Path

import pytest
from harness import GPUTARE, ROOT

SAMPLE = ROOT / "tests/samples/record-1.jsonl"
MIB = 2**20
# Of address space, which also counts each thread's stack.
CAPPED = ["prlimit", f"--as={256 * MIB}", "env", "MALLOC_ARENA_MAX=1"]


@pytest.fixture(scope="module", autouse=True)
def unsanitized():
    program = Path(GPUTARE).read_bytes()
    if any(mark in program for mark in (b"__asan_init", b"__tsan_init")):
        pytest.skip("a sanitizer reserves terabytes of address space, so it cannot run under a cap")


@pytest.fixture(autouse=True)
def leave_no_huge_file(tmp_path):
    yield
    for file in tmp_path.rglob("*"):
        if file.is_file() and file.stat().st_size > MIB:
            file.unlink()


def sparse(path, size, start=b""):
    """It takes no room on the disk."""
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)


def refusal(host, *words):
    done = host.gputare(*words, under=CAPPED)
    assert (done.code, done.out) == (125, ""), done.err[:1000]
    assert len(done.err) < 2000
    return done.err


def test_a_record_past_its_limits_is_refused(host):
    header = SAMPLE.read_bytes().splitlines(keepends=True)[0]
    sparse(host.folder / "long", 64 << 30, header)
    (host.folder / "deep").write_bytes(b'{"a":' + b"[" * (8 * MIB))
    (host.folder / "wide").write_bytes(header[:-2] + b',"a":[' + b"{}," * (5 * MIB) + b"0]}\n")
    assert "line 1 is longer than 16 MiB" in refusal(host, "report", "/dev/zero")
    assert "line 2 is longer than 16 MiB" in refusal(host, "report", "long")
    assert "nests deeper than 32" in refusal(host, "report", "deep")
    assert "more than 1000000 values" in refusal(host, "report", "wide")


def test_a_config_file_past_its_limits_is_refused(host):
    assert "larger than 1 MiB" in refusal(host, "status", "--config", "/dev/zero")
    for text in (
        "a = " + "[" * 500_000,
        "a = " + "{a = " * 100_000,
        "a." * 500_000 + "a = 1",
        "[" + "a." * 500_000 + "a]",
    ):
        (host.folder / "c.toml").write_text(text)
        assert "c.toml" in refusal(host, "status", "--config", "c.toml")


def test_an_experiments_index_past_its_limits_is_refused(host):
    index = host.folder / "stored/experiment.ndjson"
    sparse(index, 64 << 30)
    assert "longer than 4 MiB" in refusal(host, "report", "stored")
    for text in (b"[" * MIB, b"\n" * MIB, b"[" + b"{}," * MIB + b"0]"):
        index.write_bytes(text)
        assert "experiment.ndjson" in refusal(host, "report", "stored")


def test_a_result_file_past_its_limits_gives_no_figure_and_costs_no_verdict(sim):
    node = sim("h100")
    sparse(node.folder / "made/large", 64 << 30)
    (node.folder / "made/deep").write_text("[" * MIB)
    case = {"name": "b", "run_type": "iteration", "real_time": 1, "cpu_time": 1, "time_unit": "ns"}
    cases = [case | {"name": f"b{number}"} for number in range(10_001)]
    (node.folder / "made/many").write_text(json.dumps({"context": {}, "benchmarks": cases}))
    metrics = ["large=json:large:/a", "deep=json:deep:/a", "many=json:many", "slow=regex:^(a+)+$"]
    flags = itertools.chain.from_iterable(("--metric", metric) for metric in metrics)
    done = node.run(*flags, cmd=f"mv made/* . && touch large deep many; echo {'a' * 60}!", under=CAPPED)
    assert (done.verdict, set(done.summary["metrics"].values())) == ("clean", {None}), done.err
    for limit in ("larger than 64 MiB", "more than 64 deep", "more than 10000 cases", "takes too long"):
        assert limit in json.dumps(done.summary)


@pytest.mark.parametrize(
    "flood", ["yes '' | head -n 200000", "truncate -s 64G /dev/stdout"], ids=["lines", "length"]
)
def test_marks_past_their_limits_are_left_out_with_a_warning(sim, flood):
    script = f'echo kept >>"$GPUTARE_MARKS"; {flood} >>"$GPUTARE_MARKS"; echo lost >>"$GPUTARE_MARKS"'
    done = sim("h100").run(cmd=script, under=CAPPED)
    assert [event["phase"] for event in done.events if event["event"] == "mark"] == ["kept"]
    assert done.verdict and "takes 100000 lines of up to 1024 bytes" in done.err


def test_huge_files_in_the_state_folder_stop_nobody(sim):
    node = sim("h100")
    assert node.run("-lgc", "1410", cmd=["true"]).code == 0
    state = Path(node.env["GPUTARE_STATE_DIR"])
    sparse(next(state.glob("journal-*")) / f"{node.state()['gpus'][0]['uuid']}.json", 64 << 30)
    sparse(state / "leases/0123456789abcdef.ticket", 64 << 30)
    assert node.gputare("status", under=CAPPED).code == 0
    assert node.run("-lgc", "1410", cmd=["true"], under=CAPPED).code == 0


def test_ranges_are_refused_before_they_are_spelled_out(sim):
    node = sim("h100")
    assert "2000000000" in refusal(node, "status", "--gpus", "0-2000000000")
    assert "over 512 values" in refusal(node, "sweep", "--clocks", "1-1000000:1", "--", "true")
    assert "1 to 10000" in refusal(node, "sweep", "--clocks", "900", "--runs", "2000000000", "--", "true")
