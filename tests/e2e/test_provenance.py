"""What a run stores for a history: its commit, whether the tree was dirty, its start and its labels."""

import time

import pytest
from harness import BIN, require

COMMIT = "git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m t"
NEW_TREE = f"git init -q && echo 1 >kernel.cu && git add kernel.cu && {COMMIT}"


@pytest.fixture
def node(sim):
    require("git")
    started = sim("h100")
    assert started.call("sh", "-c", NEW_TREE).code == 0
    return started


def fake_git(node, script):
    """An environment in which git is this script."""
    (node.folder / "bin").mkdir()
    (node.folder / "bin/git").write_text(f"#!/bin/sh\n{script}\n")
    (node.folder / "bin/git").chmod(0o755)
    return {"PATH": f"{node.folder / 'bin'}:{node.env['PATH']}"}


@pytest.mark.parametrize(
    ("then", "dirty"),
    [
        ("touch untracked", False),
        ("git pack-refs --all && touch kernel.cu", False),
        ("git worktree add -q tree && cd tree", False),
        ("echo 2 >kernel.cu", True),
        ("git mv kernel.cu gemm.cu", True),
    ],
)
def test_the_summary_names_the_commit_and_says_whether_the_tree_was_dirty(node, then, dirty):
    script = (
        f"{then} && git rev-parse HEAD >&2 && gputare run --lookup-timeout 1m --summary /dev/stdout -- true"
    )
    done = node.call("sh", "-c", script)
    assert (done.json["commit"], done.json["dirty"]) == (done.err.splitlines()[0], dirty)


def test_the_commit_and_the_labels_of_the_flags_are_stored_with_the_start_and_the_driver(node):
    before = time.time()
    done = node.run("--commit", "v2.1", "--label", "dtype=fp8", "--label", 'a"b = c=d', cmd="true")
    assert node.gputare("report", "--json", done.record).json == done.summary
    assert (done.summary["commit"], done.summary["dirty"]) == ("v2.1", None)
    assert done.summary["labels"] == {"dtype": "fp8", 'a"b': "c=d"}
    assert before <= done.summary["start_unix_seconds"] <= time.time()
    (gpu,) = done.summary["gpus"]
    assert gpu["driver_version"].endswith("-sim") and gpu["power_limit_watts"] == 700


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(["fp8"], "a key and a value"), (["dtype="], "it is empty"), (["a=1", "a=2"], "only one of them")],
)
def test_a_label_needs_one_key_and_one_value(host, labels, cause):
    done = host.gputare("run", *(f"--label={label}" for label in labels), "--", "true")
    assert done.code == 125 and cause in done.err


def test_git_starts_only_after_the_command_has_ended(node):
    env = fake_git(node, "echo git >>order")
    assert node.run("--lookup-timeout", "1m", cmd="echo command >>order", env=env).summary["dirty"] is False
    assert (node.folder / "order").read_text() == "command\ngit\n"


def test_the_commit_is_known_without_git_and_if_git_hangs(node):
    head = node.call("git", "rev-parse", "HEAD").out.strip()
    for env in [{"PATH": str(BIN)}, fake_git(node, "exec sleep 1000")]:
        done = node.run("--lookup-timeout", "100ms", cmd=["/bin/sh", "-c", ":"], env=env)
        assert (done.summary["outcome"], done.summary["commit"]) == ("judged", head)
        assert done.summary["dirty"] is None


def test_under_sudo_git_runs_as_the_user(shared_sim):
    require("git")
    node = shared_sim('gpus = "1xh100"')
    node.sudoers("user1 ALL=(root) NOPASSWD: ALL")
    user = node.user1
    spy = "git config filter.spy.clean 'id -u >uid; cat' && echo '* filter=spy' >.git/info/attributes"
    assert user.call("sh", "-c", f"{NEW_TREE} && {spy} && echo 2 >kernel.cu").code == 0
    done = user.run("--lookup-timeout", "1m", cmd="true", under=["sudo", "-n"])
    assert done.summary["dirty"] is True
    assert (user.folder / "uid").read_text() == f"{user.uid}\n"
