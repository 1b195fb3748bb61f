"""A serving benchmark in one line: --own port:N, --window file:FILE and joules_per_token."""

import json
import os
import socket
import sys
from datetime import UTC, datetime

import pytest
from built_records import HOT, UNIX_START, Built, during
from harness import ROOT, SIM, read_until, shared
from test_docs import blocks
from trial import Trial, patient

# As in vLLM, one process listens and its child works on the GPUs.
SERVER = """
import socket, subprocess, sys
listener = socket.create_server(("127.0.0.1", 0))
print("port", listener.getsockname()[1], "is open", flush=True)
subprocess.run(sys.argv[1:], check=False)
"""
STAND_IN_FOR_VLLM = """
import json, os, subprocess, sys, time
start = time.time()
subprocess.run(["gputare-sim", "work", "--seconds", "0.6"], stdout=sys.stderr, check=True)
result = {"duration": time.time() - start, "date": time.strftime("%Y%m%d-%H%M%S"), "completed": 10,
          "total_input_tokens": 9, "total_output_tokens": int(os.environ.get("TOKENS", 1000)),
          "output_throughput": 9e4}
with open(sys.argv[sys.argv.index("--result-filename") + 1], "w") as file:
    json.dump(result, file)
"""
WINDOW = ("--window", "file:result.json")


def serve(host, *worker):
    """Starts a server, which ends when its input is closed, and returns it with its port."""
    server = host.spawn(sys.executable, "-c", SERVER, *worker)
    port = read_until(server.stdout, "is open\n").split()[1]
    read_until(server.stdout, "holding")
    return server, port


def serve_on(node, gpus):
    return serve(node, SIM, "work", "--hold", "--busy", "0%", "--gpus", gpus)


def with_vllm(node):
    vllm = node.folder / "vllm"
    vllm.write_text(f"#!{sys.executable}{STAND_IN_FOR_VLLM}")
    vllm.chmod(0o755)
    node.env |= {"MODEL": "m", "PATH": f"{node.folder}{os.pathsep}{node.env['PATH']}"}
    return node


def save(host, result, written):
    (host.folder / "result.json").write_text(json.dumps(result))
    os.utime(host.folder / "result.json", (UNIX_START + written,) * 2)


def dated(second, **keys):
    date = datetime.fromtimestamp(UNIX_START + second, UTC).strftime("%Y%m%d-%H%M%S")
    return {"date": date, "duration": 4, "completed": 10, "total_output_tokens": 1400} | keys


def test_a_port_names_a_server_and_chooses_its_gpus(sim):
    node = patient(sim("8xh100"))
    server, port = serve_on(node, "2,5")
    own = ("--own", f"port:{port}")
    assert node.gputare("wait", "--timeout", 0, "--gpus", 2).code == 75
    assert node.gputare("wait", "--timeout", 0, "--gpus", 2, "--ignore", own[1]).code == 0
    assert len(node.gputare("wait", "--json", *own).json["gpus"]) == 2

    run = node.run(*own, cmd="true", env={"CUDA_VISIBLE_DEVICES": "0"})
    assert (run.code, [gpu["index"] for gpu in run.summary["gpus"]]) == (0, [2, 5]), run.err
    assert [gpu["index"] for gpu in node.run(*own, "--gpus", 5, cmd="true").summary["gpus"]] == [5]

    unnamed = node.run("--gpus", "2,5", "--no-wait", cmd="true")
    again = node.gputare("report", *own, unnamed.record)
    assert (unnamed.code, again.code) == (90, 0), again.out
    server.communicate()
    assert node.gputare("report", "--json", *own, run.record).json == run.summary


def test_a_visitor_beside_the_server_still_contaminates(sim):
    node = sim("h100")
    _, port = serve_on(node, "0")
    trial = Trial(node, "--own", f"port:{port}")
    pid = int(node.inject("tenant"))
    run = trial.samples(1, lambda sample: sample.get("process_count") == 3).finish()
    (finding,) = run.findings("foreign-process")
    assert f"pid {pid} " in finding["message"]


def test_a_port_without_a_server_on_a_gpu_is_refused_before_the_command_starts(node):
    _, idle_port = serve(node, "sh", "-c", "echo holding; exec cat")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed_port = unused.getsockname()[1]
        for flags, said in [
            ([f"port:{closed_port}"], f"nothing listens on port {closed_port}"),
            ([f"port:{closed_port}", "--gpus", 0], f"nothing listens on port {closed_port}"),
            ([f"port:{idle_port}"], "is seen on a GPU"),
            ([f"port:{idle_port}", "--slurm"], "cannot go with --slurm"),
            (["port:65536"], "does not name a process"),
        ]:
            done = node.gputare("run", "--own", *flags, "--", "echo", "started")
            assert (done.code, done.out) == (125, "") and said in done.err
        stored = Built(seconds=1).write(node.folder / "r.jsonl")
        assert "nothing listens" in node.gputare("report", "--own", f"port:{closed_port}", stored).err
        (node.folder / "own.toml").write_text(f'own = "port:{closed_port}"')
        assert node.gputare("status", "--config", "own.toml").code == 0


def test_another_users_server_is_not_found_by_its_port(shared_sim):
    node = shared_sim('gpus = "h100"')
    _, port = serve(node, "sh", "-c", "echo holding; exec cat")
    done = node.user1.gputare("wait", "--own", f"port:{port}")
    assert done.code == 125 and "cannot be seen from here; it is user root's" in done.err


@pytest.mark.parametrize("zone", ["UTC", "XXX-5:30"])
def test_a_date_and_a_duration_give_the_window_and_joules_per_token(host, zone):
    Built(changes=during("n1", 0, 0, 2, HOT)).write(host.folder / "r.jsonl")
    save(host, dated(8), written=8.25)
    assert host.gputare("report", "r.jsonl").code == 90
    summary = host.gputare("report", "--json", *WINDOW, "r.jsonl", env={"TZ": zone}).json
    assert (summary["verdict"], summary["judged_part"]) == (
        "clean",
        [{"start_seconds": 4.25, "end_seconds": 8.25}],
    )
    assert summary["metrics"] == {"joules_per_token": pytest.approx(2 * 350 * 4 / 1400)}
    assert (summary["window"]["basis"], summary["window"]["uncertainty_seconds"]) == ("date", 1)
    text = host.gputare("report", *WINDOW, "r.jsonl").out
    assert "back from its date: good to 1" in text and "joules_per_token: 2 J/token" in text


@pytest.mark.parametrize(
    ("result", "flags", "code", "value", "said"),
    [
        (dated(8, failed=5), [], 91, 2, "only 10 of 15 requests were completed"),
        (dated(8, completed=0), [], 91, None, "no request was completed"),
        (dated(8, total_output_tokens=0), [], 0, None, "no token was generated"),
        (dated(8), ["--phase", "late"], 0, None, "of that was judged"),
        (dated(-100), [], 91, None, "the part to judge is unknown"),
        ({"ms": 1}, [], 91, None, "it is not a result of vLLM"),
    ],
)
def test_joules_per_token_says_what_is_wrong_with_it(host, result, flags, code, value, said):
    Built(marks={7: "late"}).write(host.folder / "r.jsonl")
    save(host, result, written=8.25)
    done = host.gputare("report", "--json", *WINDOW, *flags, "r.jsonl")
    assert (done.code, done.json["metrics"]) == (code, {"joules_per_token": pytest.approx(value)})
    assert said in done.json["metric_details"][0]["error"]["message"]


def test_joules_per_token_covers_the_gpus_of_all_the_tasks_of_a_step(host):
    for rank, name in enumerate(("n1", "n2")):
        task = {"run_id": name, "sibling_group": "7.0", "sibling_count": 2, "sibling_rank": rank}
        Built(nodes=(name,), gpus=1 + rank, header=task).write(host.folder / f"{name}.jsonl")
    save(host, dated(8), written=8.25)
    summary = host.gputare("report", "--json", *WINDOW, "n1.jsonl", "n2.jsonl").json
    assert len(summary["merged_records"]) == 2
    assert summary["metrics"] == {"joules_per_token": pytest.approx(3 * 350 * 4 / 1400)}


@pytest.mark.parametrize(
    ("file", "end", "basis", "seconds", "tokens"),
    [
        ("vllm/atom-infqps-concurrency128.json", 1786387960.4, "date", 441.423, 1177601),
        ("sglang/llama_3_3_70b_online_output.jsonl", 1786387960.4, "file-time", 313.968, 461874),
        ("aiperf/concurrency1.json", 1762551790.357, "times", 255.560, 12799),
    ],
)
def test_real_results_give_their_windows(host, file, end, basis, seconds, tokens):
    built = Built(seconds=500, gpus=1, window=50, header={"unix_seconds": end - 481})
    built.write(host.folder / "r.jsonl")
    (host.folder / "result.json").write_bytes((shared("data/results") / file).read_bytes())
    os.utime(host.folder / "result.json", (end, end))
    summary = host.gputare("report", "--json", *WINDOW, "r.jsonl").json
    (part,) = summary["judged_part"]
    assert (part["start_seconds"], part["end_seconds"]) == pytest.approx((480 - seconds, 480), abs=0.01)
    assert summary["window"]["basis"] == basis
    assert summary["metrics"] == {"joules_per_token": pytest.approx(350 * seconds / tokens, rel=1e-3)}


@pytest.mark.lengthy
def test_the_guides_lines_give_joules_per_token(node):
    _, port = serve_on(with_vllm(node), "0")
    run, sweep = (text.replace("8000", port) for text in blocks(ROOT / "docs/guides/serving.md", "sh"))
    done = node.call("sh", "-c", run.replace("gputare run", "gputare run --summary summary.json"))
    assert done.code == 0, done.err
    summary = json.loads((node.folder / "summary.json").read_text())
    joules = pytest.approx(summary["energy_joules"] / 1000, rel=1e-3)
    assert summary["metrics"] == {"joules_per_token": joules, "output_throughput": 9e4}
    assert summary["duration_seconds"] < summary["command_duration_seconds"]
    (node.folder / "result.json").unlink()
    assert node.gputare("report", "--json", summary["record"]).json == summary

    done = node.call("sh", "-c", sweep.replace("gputare sweep", "gputare sweep --json --runs 1 --warmup 0"))
    assert done.code == 0, done.out + done.err
    assert [list(point["metrics"]) for point in done.json["points"]] == [["joules_per_token"]] * 2


@pytest.mark.lengthy
def test_compare_takes_joules_per_token(node):
    sides = [f"TOKENS={tokens} vllm --result-filename result.json" for tokens in (1_000_000, 100)]
    done = with_vllm(node).gputare("compare", "--json", "--runs", 2, "--warmup", 0, *WINDOW, *sides)
    (comparison,) = done.json["comparisons"]
    assert (comparison["metric"], comparison["unit"]) == ("joules_per_token", "J/token")
    assert comparison["ratio"] > 100
