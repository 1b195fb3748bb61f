"""Under `sudo gputare`, only the settings are root's."""

import json
import os
import signal

import pytest
from harness import eventually, is_alive, read_until
from holding import hold, locks, tickets
from users import GID

SUDO = ["sudo", "-n"]


@pytest.fixture
def node(shared_sim):
    started = shared_sim('gpus = "1xh100"\nprivileged = "root"')
    started.sudoers("user1 ALL=(root) NOPASSWD: ALL")
    return started


def test_cmd_and_the_files_are_the_invoking_users(node):
    user = node.user1
    script = (
        'id -u; id -ru; id -G; echo $USER $HOME; grep CapPrm /proc/self/status; echo x >>"$GPUTARE_MARKS"'
    )
    done = user.run("-lgc", "1410", "--fail-on", "never", cmd=script, under=SUDO)
    assert done.code == 0, done.err
    assert done.out.splitlines() == [
        str(user.uid),
        str(user.uid),
        f"{user.uid} {GID}",
        f"user1 {user.folder}",
        "CapPrm:\t0000000000000000",
    ]
    assert [change["value"] for change in node.state()["changes"]] == [1410, None]
    assert user.gputare("run", "--", "true", under=SUDO).code in (0, 91)
    assert {path.stat().st_uid for path in user.folder.rglob("*")} == {user.uid}


def test_a_file_that_the_user_may_not_write_is_not_written(node):
    done = node.user1.gputare("run", "--summary", node.folder / "roots.json", "--", "true", under=SUDO)
    assert done.code == 125 and "Permission denied" in done.err


def test_in_a_root_shell_cmd_stays_root(node):
    (node.folder / "script").write_text("gputare run -- id -u")
    assert node.user1.call(*SUDO, "sh", "../script").out == "0\n"


def test_cmd_still_ends_with_the_lead(node):
    running = hold(node.user1, "-lgc", "1410", cmd="echo up; echo $$; exec sleep 600", under=SUDO)
    command = int(read_until(running.process.stdout, "\n"))
    (lead,) = tickets(node)
    os.kill(lead, signal.SIGKILL)
    eventually(lambda: not is_alive(command) and locks(node) == [None], "the end of CMD and of the lock")


def test_a_lock_made_by_sudo_is_the_users(node):
    assert "by user user1" in node.user1.gputare("lock", "-lgc", "1410", under=SUDO).out
    assert node.user1.run("--wait-timeout", "0", cmd=["true"]).summary["gpus"][0]["lock_mhz"] == 1410
    assert node.user2.run("--wait-timeout", "0", cmd=["true"]).code == 75
    assert (node.user1.gputare("restore", under=SUDO).code, locks(node)) == (0, [None])


def test_start_under_sudo_belongs_to_the_shell_and_stop_needs_none(node):
    script = "sudo -n gputare start -lgc 1410 && gputare-sim work --seconds 0.7 >&2 && gputare stop --json; :"
    result = json.loads(node.user1.call("bash", "-c", script).out)
    assert (result["gpus"][0]["lock_mhz"], locks(node)) == (1410, [None])
    assert not {"foreign-process", "gpu-unused"} & {finding["rule"] for finding in result["findings"]}


def test_another_user_cannot_stop_a_run(node):
    shell = node.user1.spawn("sh", "-c", "gputare start && echo up && cat && gputare stop; exit $?")
    read_until(shell.stdout, "up\n")
    assert node.user2.gputare("stop", "--parent", shell.pid).code == 125
    assert "gputare: clean" in shell.communicate()[1] or shell.returncode == 91
