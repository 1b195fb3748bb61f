"""The three routes to privilege, as a real unprivileged user with the real sudo."""

import re
import shutil
import signal

import pytest
from daemons import ROOT_ONLY, Daemon
from harness import ROOT, eventually, read_until
from holding import helpers_of, hold, journal, kill_all, locks, route_of
from users import GROUP

FREE = [None, None]


@pytest.fixture
def node(shared_sim):
    return shared_sim(ROOT_ONLY)


def smi(node):
    return shutil.which("nvidia-smi", path=node.env["PATH"])


def allow_smi(node):
    node.sudoers(f"%{GROUP} ALL=(root) NOPASSWD: {smi(node)}")


def power(node):
    return [gpu["power_limit_watts"] for gpu in node.state()["gpus"]]


def test_the_routes_are_tried_in_order(node):
    def route(host):
        return route_of(host.run("-lgc", "1410", cmd=["true"]))

    allow_smi(node)
    assert (route(node), route(node.user1)) == ("own", "sudo")
    Daemon(node, "--max-power-limit", "300")
    assert (route(node), route(node.user1)) == ("daemon", "daemon")
    assert route_of(node.user1.run("--power-limit", "400", cmd=["true"])) == "sudo"
    assert (locks(node), power(node), journal(node)) == (FREE, [700, 700], [])


def test_the_sudoers_lines_of_the_manual_allow_every_setting(shared_sim):
    node = shared_sim('privileged = "root"\npersistence = false\ngpus = ["h100", "a100"]')
    (rules,) = re.findall(r"```sudoers\n(.*?)```", (ROOT / "docs/guides/admin.md").read_text(), re.DOTALL)
    node.sudoers(rules.replace("/usr/bin/nvidia-smi", smi(node)).replace("%gputare", f"%{GROUP}"))
    for flags in (
        ["-g", "0", "-lgc", "base", "--power-limit", "400", "--vboost", "1"],
        ["-g", "1", "-lgc", "1200", "-lmc", "1215"],
    ):
        done = node.user1.gputare("lock", "--json", *flags)
        assert done.json["route"] == "sudo", done.err
    assert (node.user1.gputare("restore").code, locks(node), journal(node)) == (0, FREE, [])
    uuid = node.state()["gpus"][0]["uuid"]
    refused = node.user1.call("sudo", "-n", smi(node), "-i", uuid, "-pl", "400", "-f", node.folder / "file")
    assert refused.code == 1 and "password" in refused.err


def test_where_no_route_works_the_error_names_each_and_how_to_get_it(node):
    done = node.user1.run("-lgc", "1410", cmd="touch started")
    what, remedy = done.summary["error"]["message"], done.summary["error"]["next_step"]
    assert re.search(r"\(1\) gputare daemon: none listens.*\(2\) this process: .*\(3\) sudo nvidia-smi", what)
    assert re.search(r"\(1\) .*systemctl.*\(2\) .*\(3\) .*user user1 to run /.* NOPASSWD", remedy)
    assert (done.code, node.state()["changes"], journal(node)) == (125, [], [])
    assert not (node.user1.folder / "started").exists()
    assert re.findall(r"^    \((\d)\) ", done.err, re.MULTILINE) == list("123123")


def test_only_a_lack_of_privilege_moves_on_to_the_next_route(node):
    allow_smi(node)
    Daemon(node)
    node.inject("fail", "call=nvmlDeviceSetGpuLockedClocks", "code=2")
    done = node.user1.run("-g", "0", "-lgc", "1410", cmd=["true"])
    assert done.code == 125 and "no route" not in done.err
    assert node.state()["calls"]["nvmlDeviceSetGpuLockedClocks"] == 1


def test_a_listener_that_is_not_root_is_not_believed(node):
    allow_smi(node)
    socket = node.user2.folder / "daemon.sock"
    listen = "import os, socket, sys; os.umask(0); s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); "
    stranger = node.user2.spawn("/usr/bin/python3", "-c", listen + "s.listen(); print('up'); input()", socket)
    read_until(stranger.stdout, "up\n")
    assert route_of(node.user1.run("-lgc", "1410", "--socket", socket, cmd=["true"])) == "sudo"
    assert "is not root's" in node.outsider.run("-lgc", "1410", "--socket", socket, cmd=["true"]).err


def test_a_daemon_that_does_not_answer_is_passed_over(node):
    allow_smi(node)
    Daemon(node).process.send_signal(signal.SIGSTOP)
    assert (
        route_of(node.user1.run("-g", "0", "-lgc", "1410", "--driver-timeout", "4s", cmd=["true"])) == "sudo"
    )


def test_the_keeper_restores_by_sudo_when_the_lead_is_killed(node):
    allow_smi(node)
    kill_all(hold(node.user1, "-lgc", "1410").process.pid)
    eventually(lambda: locks(node) == FREE and not journal(node), "the restore")


def test_a_user_recovers_their_own_entries_by_sudo_to_the_stored_values(node):
    allow_smi(node)
    node.inject("set", "power_limit=650")
    kill_all(*helpers_of(hold(node.user1, "--power-limit", "400")))
    others = node.user2.gputare("restore")
    assert others.code == 93 and "user user1" in others.err and "sudo gputare restore" in others.err
    assert (node.user1.gputare("restore").code, power(node), journal(node)) == (0, [650, 650], [])


def test_what_sudo_made_the_daemon_can_undo_but_not_to_a_users_stored_values(node):
    allow_smi(node)
    node.inject("set", "power_limit=650")
    kill_all(*helpers_of(hold(node.user1, "--power-limit", "400")))
    node.sudoers("")
    assert (node.user1.gputare("restore").code, power(node)) == (93, [400, 400])
    config = node.folder / "site.toml"
    config.write_text("[baseline]\npower-limit = 600")
    Daemon(node, "--config", config)
    assert (node.user1.gputare("restore").code, power(node), journal(node)) == (0, [600, 600], [])


def test_what_a_killed_daemon_made_its_user_undoes_by_sudo(node):
    allow_smi(node)
    node.inject("set", "power_limit=650")
    daemon = Daemon(node)
    running = hold(node.user1, "--power-limit", "400")
    kill_all(daemon.process.pid, *daemon.children())
    running.await_event("trouble")
    done = running.finish()
    assert (route_of(done), done.verdict, power(node)) == ("daemon", "inconclusive", [650, 650])
    assert done.summary["outcome"] == "judged"
    assert "nothing to restore" in node.user1.gputare("restore").err
    assert len(journal(node)) == 2, "root does not take the user's word"
    Daemon(node)
    eventually(lambda: not journal(node), "the new daemon's sweep")
    assert power(node) == [650, 650]


def test_a_lock_by_sudo_ends_on_time(node):
    allow_smi(node)
    assert node.user1.gputare("lock", "-g", "0", "-lgc", "1410", "--for", "1s").code == 0
    eventually(lambda: not journal(node), "the lock's end")
    assert [change["value"] for change in node.state()["changes"]] == [1410, None]


def test_under_sudo_gputare_the_lock_is_the_invoking_users(node):
    node.sudoers("user1 ALL=(root) NOPASSWD: ALL")
    Daemon(node)
    done = node.user1.gputare("lock", "-lgc", "1410", "--json", under=["sudo", "-n"])
    assert {lock["user"] for lock in done.json["locks"]} == {"user1"}
    node.sudoers("")
    assert (node.user1.gputare("restore").code, locks(node)) == (0, FREE)
