"""Past each limit of docs/reference/limits.md on what a host holds: a defined result, in little memory."""

import fcntl
import json
import os
import resource
import select
from contextlib import ExitStack
from pathlib import Path

import pytest
from amd_tree import Tree
from built_records import Built
from capped import CAPPED, MIB, refusal, sparse
from daemons import ROOT_ONLY, Daemon
from harness import BIN, GPUTARE, read_until, slow
from holding import hold, tickets
from stand_ins import crowded, put_process, replace_nvml_calls

pytestmark = pytest.mark.usefixtures("under_the_cap")


@pytest.fixture
def many_descriptors():
    before = soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 5000:
        pytest.skip("this user may not open 5,000 files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 5000), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_a_driver_with_too_many_gpus_counts_as_broken(sim):
    source = "int nvmlDeviceGetCount_v2(unsigned* count) { *count = 249; return 0; }"
    assert "nvmlDeviceGetCount_v2 gave 249" in refusal(replace_nvml_calls(sim("h100"), source), "status")


@pytest.mark.parametrize("count", [pytest.param(16_384, marks=slow), 16_385, 2**31])
def test_a_process_list_past_the_limit_is_a_failed_reading_and_shuts_the_gate(sim, count):
    node = crowded(sim("h100"), range(100_000, 100_000 + count))
    (node.folder / "proc").mkdir()
    gate = node.gputare("wait", "--timeout", "0", "--procfs", "proc", "--driver-timeout", "1m", under=CAPPED)
    assert gate.code == 75 and ("16376 more" if count == 16_384 else "cannot be read") in gate.err, gate.err


def test_a_process_with_endless_ancestors_and_a_huge_environment_is_still_named(host):
    tree = Tree(host.folder / "tree")
    proc = tree.root / "proc"
    for pid in range(1000, 1100):
        put_process(proc, pid, f"p{pid}", born=1, parent=1000 + (pid + 1) % 100)
    sparse(proc / "1000/environ", 64 << 30, b"A=" + b"a" * 2 * MIB + b"\0GPUTARE_RUN_ID=late\0")
    (proc / "1001/environ").write_bytes(b"A=" + b"a" * MIB + b"\0GPUTARE_RUN_ID=early\0")
    tree.add_kfd_process(1000, 64 * MIB)
    done = host.run("--no-wait", *tree.flags, cmd=["true"], under=CAPPED)
    facts = next(event for event in done.events if event["event"] == "processes")["processes"][0]["facts"]
    assert (done.verdict, facts["name"], facts.get("run_id")) == ("contaminated", "p1000", None)
    assert [each["pid"] for each in facts["ancestors"]] == list(range(1001, 1065))
    assert facts["ancestors"][0]["run_id"] == "early"


def test_a_container_whose_file_is_past_the_limits_only_lacks_its_name(host):
    tree = Tree(host.folder / "tree")
    for pid, depth in ((1001, 8), (1002, 400_000), (1003, None)):
        container = str(pid) * 16
        put_process(tree.root / "proc", pid, "server", born=1)
        (tree.root / f"proc/{pid}/cgroup").write_text(f"0::/docker/{container}\n")
        tree.add_kfd_process(pid, 64 * MIB)
        file = tree.root / f"var/lib/docker/containers/{container}/config.v2.json"
        file.parent.mkdir(parents=True)
        if depth:
            file.write_text(f'{{"Name": "/web", "a": {"[" * depth}{"]" * depth}}}')
        else:
            sparse(file, 64 << 30, b'{"Name": "/web", "a": "')
    (gpu,) = host.gputare("who", "--json", *tree.flags, under=CAPPED).json["gpus"]
    assert [each["container"]["name"] for each in gpu["processes"]] == ["web", None, None]


@pytest.mark.heavy
def test_a_queue_is_read_up_to_its_limit(sim, many_descriptors):
    node = sim("h100")
    running = hold(node)
    ticket = tickets(node)[running.process.pid] | {"stage": "waiting"}
    running.finish()
    paths = [Path(node.env["GPUTARE_STATE_DIR"], f"leases/r{number}.ticket") for number in range(4200)]
    with ExitStack() as held:
        for path in paths:
            file = held.enter_context(path.open("w"))
            fcntl.lockf(file, fcntl.LOCK_EX)
            print("\n" + json.dumps(ticket | {"run_id": path.stem}), file=file, flush=True)
        status = node.spawn(*CAPPED, GPUTARE, "status", "--json")
        answer = select.poll()
        answer.register(status.stdout)
        # As a waiting run does, lest it count as stopped.
        while not answer.poll(1000):
            for path in paths:
                os.utime(path)
    assert json.load(status.stdout)["gpus"][0]["queue_length"] == 4096


def test_a_users_journal_is_read_up_to_its_limit(sim):
    node = sim("h100")
    uid = os.geteuid() or 61001
    folder = Path(node.env["GPUTARE_STATE_DIR"], f"journal-{uid}")
    folder.mkdir(mode=0o755, parents=True)
    os.chown(folder, uid, -1)
    for number in range(300):
        (folder / f"GPU-{number}.json").write_text("corrupt")
    items = node.gputare("doctor", "--json", under=CAPPED).json["findings"]
    assert sum(item["topic"] == "lock" for item in items) == 256


@slow
@pytest.mark.heavy
def test_a_record_of_too_many_nodes_is_never_clean(host):
    with (host.folder / "r").open("w") as record:
        for event in Built(seconds=1, gpus=1).events():
            print(json.dumps(event), file=record)
            for number in range(16_384) if event["event"] == "hello" else ():
                print(json.dumps(event | {"node": f"spare{number}", "gpus": []}), file=record)
    summary = host.gputare("report", "--json", "r", under=CAPPED).json
    assert (summary["verdict"], len(summary["nodes"])) == ("inconclusive", 16_384)
    assert any("a node that it does not describe" in finding["message"] for finding in summary["findings"])


CONNECT = """
import os, socket, sys
links = [socket.socket(socket.AF_UNIX) for _ in range(600)]
refused = 0
for link in links:
    link.connect(os.environ["GPUTARE_SOCKET"])
    refused += b"too many connections" in link.recv(4096)
print(refused, "refused", flush=True)
sys.stdin.read()
"""


@slow
def test_the_connections_of_all_users_are_capped_too(shared_sim):
    node = shared_sim(ROOT_ONLY)
    Daemon(node, "--max-connections", "1024", "--idle-timeout", "1h", under=CAPPED)
    for user, refused in ((node.user1, 0), (node.user2, 176)):
        client = user.spawn("/usr/bin/python3", "-I", "-c", CONNECT)
        assert read_until(client.stdout, "\n") == f"{refused} refused\n"


def test_sruns_messages_and_lists_of_nodes_keep_to_their_limits(host):
    program = BIN.parent / "tests/commands_test"
    if not program.exists():
        pytest.skip("the unit tests are not built beside these programs")
    tests = "Hostlist.ExpandsAsSlurmDoes:Frames.AMessageThatNeverEndsIsLostAtTheLimit"
    done = host.call(*CAPPED, program, f"--gtest_filter={tests}")
    assert done.code == 0 and "[  PASSED  ] 2 tests" in done.out, done.out + done.err
