"""No password, key or other user's argument reaches a file or a log."""

import json
import shlex
import shutil
import stat

import pytest
from harness import GPUTARE, ROOT, SIM, eventually

SECRET = "hunter2"
SECRETS = [
    *("--api-key", SECRET, f"--password={SECRET}", f"HF_TOKEN={SECRET}"),
    *(f"https://ana:{SECRET}@host/x", "-H", f"Authorization: Bearer {SECRET}", "--max-tokens", "4096"),
]
EXPORTS = ["--html", "a.html", "--markdown", "a.md", "--junit", "a.xml", "--csv", "a.csv"]
# It succeeds only if it gets its arguments as they were typed.
CHECK = '#!/bin/sh\n[ "$2" = "$(echo 2retnuh | rev)" ]\n'


def everything(folder, *done):
    files = [path for path in folder.rglob("*") if path.is_file() and "gputare-sim" not in str(path)]
    return "".join([*(path.read_text(errors="replace") for path in files), *(d.out + d.err for d in done)])


@pytest.fixture
def node(sim):
    started = sim("h100")
    (started.folder / "bench").write_text(CHECK)
    (started.folder / "bench").chmod(0o755)
    return started


def test_a_run_gives_the_command_its_secrets_and_keeps_none(node):
    run = node.run(*EXPORTS, "--trace", "a.trace", cmd=["./bench", *SECRETS])
    assert run.code == 0, run.err
    assert run.summary["command"] == [word.replace(SECRET, "***") for word in ["./bench", *SECRETS]]
    assert SECRET not in everything(node.folder, run)


def test_nor_do_compare_sweep_and_start(node):
    line = shlex.join(["./bench", *SECRETS])
    done = [
        node.gputare("compare", "--runs", 2, *EXPORTS, "--export-json", "h.json", line, line),
        node.gputare("report"),
        node.gputare(
            "sweep", "--clocks", "1410", "--runs", 1, "--summary", "s.json", "--", "./bench", *SECRETS
        ),
        node.call("sh", "-c", f"{GPUTARE} start && {GPUTARE} stop --json", "script", *SECRETS),
    ]
    assert [each.code in (0, 91, 92) for each in done] == [True] * 4, done
    assert "--max-tokens 4096" in done[0].out and "4096" in done[3].out
    assert SECRET not in everything(node.folder, *done)


@pytest.mark.parametrize(
    "words",
    [
        ["run", "--", f"HF_TOKEN={SECRET}", "./bench"],
        ["run", f"--password={SECRET}", "--", "./bench"],
        ["compare", "true", f"false --api-key {SECRET}"],
        ["compare", "true", "--", f"--api-key={SECRET}"],
        ["wait", f"HF_TOKEN={SECRET}"],
    ],
)
def test_nor_does_an_error(node, words):
    done = node.gputare(*words)
    assert done.code != 0 and SECRET not in everything(node.folder, done)


def test_an_older_record_and_experiment_are_masked_when_they_are_reported(host):
    events = [json.loads(line) for line in (ROOT / "tests/samples/record-1.jsonl").read_text().splitlines()]
    events[0]["command"] = ["./bench", *SECRETS]
    held = "held by pid 7 (python, user bo, 1.0 GiB): /home/bo/bin/python plans.py"
    gate = next(event for event in events if event["event"] == "gate")
    gate |= {"ready": False, "blockers": [{"gpu": "", "message": held, "next_step": ""}]}
    (host.folder / "old").mkdir()
    (host.folder / "old/r.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    shutil.copytree(ROOT / "tests/samples/experiment-1", host.folder / "old/e")
    index = host.folder / "old/e/experiment.ndjson"
    plan, *rest = index.read_text().splitlines(keepends=True)
    plan = json.loads(plan)
    plan["commands"][0] = ["./bench", *SECRETS]
    index.write_text(json.dumps(plan) + "\n" + "".join(rest))

    done = [host.gputare("report", "--json", "old/r.jsonl", *EXPORTS), host.gputare("report", "old/e")]
    shutil.rmtree(host.folder / "old")
    assert "1.0 GiB): python" in done[0].out and "--max-tokens 4096" in done[1].out
    assert not {word for word in (SECRET, "plans.py") if word in everything(host.folder, *done)}


def test_another_users_arguments_are_only_in_who(shared_sim):
    node = shared_sim('gpus = "h100"')
    node.user2.spawn("bash", "-c", f"exec -a 'train plans.py --api-key {SECRET}' {SIM} work --seconds 60")
    shown = eventually(
        lambda: "plans.py" in (out := node.user1.gputare("who").out) and out, "it holds the GPU"
    )
    assert "--api-key ***" in shown
    done = [
        node.user1.run("--wait-timeout", "0.2s", *EXPORTS, cmd=["true"]),
        node.user1.run("--no-wait", cmd=["true"]),
        node.user1.gputare("wait", "--timeout", "0.2s", "--json"),
    ]
    assert [each.code for each in done] == [75, 90, 75] and "): train" in done[0].err
    assert "plans.py" not in everything(node.user1.folder, *done)
    assert "plans.py --api-key ***" in node.user2.gputare("wait", "--timeout", "0.2s").err


def test_a_record_in_the_shared_temporary_folder_is_private(shared_sim):
    node = shared_sim('gpus = "h100"')
    (shared := node.folder / "tmp").mkdir()
    shared.chmod(0o1777)
    node.user1.folder.chmod(0o555)
    for words in (["run", "--", "true"], ["compare", "--runs", 2, "true", "true"]):
        node.user1.gputare(*words, env={"TMPDIR": str(shared), "XDG_STATE_HOME": ""})
        (folder,) = shared.iterdir()
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        folder.chmod(0o755)
    assert {stat.S_IMODE(record.stat().st_mode) for record in folder.rglob("*.jsonl")} == {0o600}
