"""gputare daemon, with real unprivileged users on a node where only root can change a setting."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import capped
import pytest
from daemons import ROOT_ONLY, Daemon, RawClient, device_of, lock_request
from harness import BIN, GPUTARE, ROOT, SIM, eventually, read_until
from holding import entries, helpers_of, hold, journal, kill_all, locks, route_of
from users import GID

FREE = [None, None]


@pytest.fixture
def node(shared_sim):
    return shared_sim(ROOT_ONLY)


def asks_for(node, user, index=0, flags=os.O_RDWR, under=(), **more):
    gpu = node.state()["gpus"][index]
    return RawClient(user, lock_request(gpu, **more), [(device_of(node, gpu), flags)], under)


@pytest.mark.parametrize("model", ["h100", "mi300x"])
@pytest.mark.threads
def test_a_user_locks_through_the_daemon(shared_sim, model):
    node = shared_sim(f'privileged = "root"\ngpus = "2x{model}"')
    node.require_live_files()
    daemon = Daemon(node)
    running = hold(node.user1, "-lgc", "1410")
    assert locks(node) == [1410, 1410]
    assert {(entry["uid"], entry["owner_pid"]) for entry in entries(node)} == {
        (node.user1.uid, running.process.pid)
    }
    assert "user1" in node.user2.gputare("status").out
    done = running.finish()
    assert (done.code, route_of(done), locks(node), journal(node)) == (0, "daemon", FREE, [])
    assert daemon.stop() == 0
    for gpu in node.state()["gpus"]:
        assert f"locked {gpu['uuid']} at 1410 MHz" in daemon.log and f"restored {gpu['uuid']}" in daemon.log


def test_a_standing_lock_is_its_owners_to_end(node):
    Daemon(node)
    assert node.user1.gputare("lock", "-lgc", "1410", "--json").json["route"] == "daemon"
    assert node.user1.gputare("lock", "-lgc", "1410").code == 0
    uuids = [gpu["uuid"] for gpu in node.state()["gpus"]]
    other = RawClient(node.user2, {"request": "recover", "gpus": uuids, "standing": True})
    assert "user user1 has locked it" in other.refusal()
    assert "user user1 holds it at 1410 MHz" in asks_for(node, node.user2).refusal()
    assert locks(node) == [1410, 1410]
    assert (node.user1.gputare("restore").code, locks(node), journal(node)) == (0, FREE, [])


def test_the_daemon_restores_when_a_whole_run_is_killed(node):
    Daemon(node)
    kill_all(*helpers_of(hold(node.user1, "-lgc", "1410")))
    eventually(lambda: locks(node) == FREE and not journal(node), "the restore")


def test_identity_is_the_kernels_word(node):
    Daemon(node)
    claims = {"uid": 0, "owner_pid": 1, "job_id": "7", "until": "job-ends"}
    client = asks_for(node, node.user1, under=["env", "SLURM_JOB_ID=7"], **claims)
    assert client.refusal() is None
    (entry,) = entries(node)
    assert (entry["uid"], entry["owner_pid"]) == (node.user1.uid, client.process.pid)
    assert (entry["until"], entry.get("job_id")) == ("restore", None)


def test_a_run_in_a_container_is_not_pid_1(node):
    Daemon(node)
    contained = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", *node.user1.become]
    record = node.user1.folder / "run.jsonl"
    flags = ["-g", "0", "-lgc", "1410", "--record", record]
    outer = node.spawn(*contained, GPUTARE, "run", *flags, "--", "sh", "-c", "echo up; exec cat")
    read_until(outer.stdout, "up\n")
    lead = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text()
    assert [entry["owner_pid"] for entry in entries(node)] == [int(lead)]


def test_a_containers_root_is_a_user_like_others(node):
    Daemon(node)
    contained = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-all"]
    assert "not in its group" in RawClient(node, under=contained).greeting["error"]["what"]


@pytest.mark.parametrize("flags", [os.O_PATH, os.O_PATH | os.O_RDWR, os.O_RDONLY, os.O_WRONLY])
def test_only_a_read_write_descriptor_proves_a_gpu(node, flags):
    Daemon(node)
    assert "have not shown that you can open" in asks_for(node, node.user1, flags=flags).refusal()
    assert node.state()["changes"] == []


def test_one_gpus_descriptor_proves_no_other(node):
    Daemon(node)
    first, second = node.state()["gpus"]
    both = lock_request(first, gpus=[first["uuid"], second["uuid"]])
    for devices in ([], [(device_of(node, first), os.O_RDWR), ("/dev/null", os.O_RDWR)]):
        assert "have not shown" in RawClient(node.user1, both, devices).refusal()
    assert node.state()["changes"] == []


def test_a_device_is_known_by_its_number_whatever_the_file(node):
    """A container has device files of its own. /dev/null's number stands in for the GPU's."""
    gpu = node.state()["gpus"][0]
    devfs = node.folder / "dev"
    devfs.mkdir()
    os.mknod(devfs / f"nvidia{gpu['minor']}", 0o020600, os.stat("/dev/null").st_rdev)
    Daemon(node, "--devfs", devfs)
    assert "have not shown" in RawClient(node.user1, lock_request(gpu), [("/dev/zero", os.O_RDWR)]).refusal()
    assert RawClient(node.user1, lock_request(gpu), [("/dev/null", os.O_RDWR)]).refusal() is None


def test_a_user_outside_the_group_is_told_which(node):
    Daemon(node, group=GID)
    done = node.outsider.run("-lgc", "1410", cmd=["true"])
    assert done.code == 125 and f"not in its group, {GID}" in done.err
    assert node.state()["changes"] == []
    assert node.user1.run("-lgc", "1410", cmd=["true"]).code == 0


def test_the_sites_limits_hold(node):
    config = node.folder / "site.toml"
    config.write_text(
        '[daemon]\nallow = ["lock-clocks", "power-limit"]\nmin-clock = 900\nMAX_CLOCK = "1.5GHz"\n'
        'max-power-limit = 500\nmax-lock-time = "1h"'
    )
    Daemon(node, "--config", config)
    for flags, words in [
        (["-lgc", "600"], "no clock below 900 MHz"),
        (["-lgc", "max"], "no clock above 1500 MHz"),
        (["-lgc", "base"], "give the clock in MHz"),
        (["--power-limit", "600"], "no power limit above 500 W"),
        (["--vboost", "1"], "does not allow --vboost"),
        (["-lgc", "1410", "--for", "2h"], "no lock longer than"),
    ]:
        done = node.user1.gputare("lock", *flags)
        assert done.code == 125 and words in done.err, done.err
    assert node.state()["changes"] == []
    assert node.user1.gputare("lock", "-lgc", "1500", "--power-limit", "500").code == 0
    assert {entry["duration_seconds"] for entry in entries(node)} == {3600}


def test_a_gpu_that_another_users_process_holds_is_refused(node):
    Daemon(node)
    read_until(node.user2.spawn(SIM, "work", "--hold").stdout, "holding")
    done = node.user1.gputare("lock", "-lgc", "1410", "--force")
    assert done.code == 125 and "another user's process holds GPU 0" in done.err
    assert node.state()["changes"] == []
    assert node.user2.gputare("lock", "-lgc", "1410").code == 0


def test_it_takes_no_path_or_config_from_a_client(node):
    Daemon(node)
    elsewhere = node.user1.folder / "state"
    config = node.user1.folder / "own.toml"
    config.write_text("[baseline]\nlock-clocks = 900")
    running = hold(node.user1, "-lgc", "1410", "--state-dir", elsewhere, "--config", config)
    assert len(journal(node)) == 2 and not list(elsewhere.glob("journal-*"))
    assert (running.finish().code, locks(node)) == (0, FREE)
    for request in ({"request": "watch"}, {"request": "open", "state_dir": str(elsewhere)}):
        assert RawClient(node.user1, request).refusal()


@pytest.mark.parametrize(
    ("text", "words"),
    [("{nonsense\n", "malformed"), ("[" * 9000 + "\n", "malformed"), ("x" * 100_000, "too long")],
    ids=["malformed", "deep", "oversized"],
)
def test_a_bad_request_is_refused_and_the_daemon_goes_on(node, text, words):
    Daemon(node, under=capped.where_possible())
    assert words in RawClient(node.user2, text).refusal()
    assert node.user1.run("-lgc", "1410", cmd=["true"]).code == 0


def test_a_clients_text_cannot_forge_a_line_of_the_log(node):
    daemon = Daemon(node)
    assert asks_for(node, node.user1, gpus=["x\nforged\x1b[2J"]).refusal()
    assert asks_for(node, node.user1, run_id="../x\nforged").refusal()
    daemon.stop()
    assert "forged" in daemon.log and "\nforged" not in daemon.log and "\x1b" not in daemon.log


def test_a_silent_client_is_dropped_and_one_with_a_lock_is_not(node):
    Daemon(node, "--idle-timeout", "2s")
    running = hold(node.user1, "-lgc", "1410")
    for unfinished in (RawClient(node.user2), RawClient(node.user2, '{"request"')):
        assert "no request came in time" in unfinished.refusal()
    assert locks(node) == [1410, 1410]
    assert (running.finish().code, locks(node)) == (0, FREE)


def test_one_users_connections_are_capped_and_hold_up_nobody_else(node):
    Daemon(node, "--max-connections", "2", "--idle-timeout", "1h", under=capped.where_possible())
    silent = [RawClient(node.user2) for _ in range(3)]
    assert ["error" in client.greeting for client in silent] == [False, False, True]
    assert (node.user1.run("-lgc", "1410", cmd=["true"]).code, locks(node)) == (0, FREE)


@pytest.mark.threads
def test_a_hung_gpu_holds_up_no_other_clients_restore(node):
    Daemon(node, "--driver-timeout", "1h")
    stuck = hold(node.user1, "-g", "0", "-lgc", "1410")
    other = hold(node.user2, "-g", "1", "-lgc", "1200")
    node.inject("hang", "gpu=0", "call=nvmlDeviceResetGpuLockedClocks")
    kill_all(*helpers_of(stuck))
    eventually(lambda: node.state()["calls"].get("nvmlDeviceResetGpuLockedClocks"), "the hang")
    assert (other.finish().code, locks(node)) == (0, [1410, None])
    node.inject("end")
    eventually(lambda: locks(node) == FREE, "the restore")


def test_stopping_it_restores_runs_and_standing_locks(node):
    daemon = Daemon(node)
    running = hold(node.user1, "-g", "0", "-lgc", "1410")
    assert node.user2.gputare("lock", "-g", "1", "--power-limit", "400").code == 0
    assert (daemon.stop(), locks(node), journal(node)) == (0, FREE, [])
    assert node.state()["gpus"][1]["power_limit_watts"] == 700
    running.await_event("trouble")
    done = running.finish()
    assert done.summary["outcome"] == "judged" and done.verdict != "clean"


def test_a_killed_daemons_children_restore(node):
    daemon = Daemon(node)
    running = hold(node.user1, "-lgc", "1410")
    daemon.stop(signal.SIGKILL)
    running.await_event("trouble")
    assert (locks(node), journal(node)) == (FREE, [])
    assert running.finish().verdict != "clean"


def test_with_all_of_the_daemon_killed_the_run_exits_93_and_a_new_daemon_restores(node):
    daemon = Daemon(node)
    running = hold(node.user1, "-lgc", "1410")
    kill_all(daemon.process.pid, *daemon.children())
    done = running.finish()
    assert (done.code, locks(node)) == (93, [1410, 1410])
    assert "sudo nvidia-smi -i" in done.err and "gputare restore" in done.err
    Daemon(node)
    eventually(lambda: locks(node) == FREE and not journal(node), "the restore")


def test_a_run_restores_by_another_route_when_the_daemon_is_killed(node):
    daemon = Daemon(node)
    running = hold(node, "-lgc", "1410")
    kill_all(daemon.process.pid, *daemon.children())
    running.await_event("trouble")
    done = running.finish()
    assert (route_of(done), done.verdict, locks(node), journal(node)) == ("daemon", "inconclusive", FREE, [])


def test_the_daemon_restores_for_a_killed_child(node):
    daemon = Daemon(node)
    running = hold(node.user1, "-lgc", "1410")
    kill_all(*daemon.children())
    eventually(lambda: locks(node) == FREE, "the restore")
    assert running.finish().verdict != "clean"


def test_the_daemon_ends_a_lock_on_time(node):
    Daemon(node)
    assert node.user1.gputare("lock", "-lgc", "1410", "--for", "1s").code == 0
    eventually(lambda: not journal(node), "the lock's end")
    made, _, undone, _ = node.state()["changes"]
    assert undone["value"] is None and undone["seconds"] - made["seconds"] > 0.5


def test_the_end_of_a_job_is_for_root_and_its_owner_to_announce(node):
    Daemon(node)
    for gpu, job in ("07", "18"):
        assert node.gputare("lock", "-g", gpu, "-lgc", "1410", env={"SLURM_JOB_ID": job}).code == 0
    request = {"request": "recover", "gpus": [], "standing": False, "job_id": "7"}
    assert "job 7 has locked it" in RawClient(node.user1, request).refusal()
    assert (RawClient(node, request).refusal(), locks(node)) == (None, [None, 1410])


def test_a_clients_job_comes_from_its_cgroup_and_the_lock_ends_with_it(slurm):
    cluster = slurm(nodes=1)
    node, job = cluster.nodes["n1"], cluster.allocate()
    Daemon(node, group=0, under=cluster.daemons.enter)
    unprivileged = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-all", "env", "SLURM_JOB_ID=999"]
    assert job.srun("-n1", *unprivileged, "gputare", "lock", "-lgc", "1410").code == 0
    assert {(e["route"], e["until"], e["job_id"]) for e in entries(node)} == {("daemon", "job-ends", job.id)}
    job.end()
    eventually(lambda: locks(node) == FREE and not journal(node), "the restore")


def test_it_refuses_to_start_twice_or_badly(node):
    Daemon(node)
    for host, flags, words in [
        (node, [], "another daemon"),
        (node.user1, [], "must run as root"),
        (node, ["--group", "no-such-group"], "no group 'no-such-group'"),
        (node, ["--min-clock", "1500", "--max-clock", "900"], "min-clock is above max-clock"),
        (node, ["--allow", "fans"], "lock-memory-clocks"),
        (node, ["--socket", node.folder / "scenario.toml"], "cannot listen"),
    ]:
        done = host.gputare("daemon", *flags)
        assert done.code == 125 and words in done.err, done.err
    assert (node.folder / "scenario.toml").is_file()
    assert route_of(node.user1.run("-lgc", "1410", cmd=["true"])) == "daemon"


def test_the_installed_unit_and_example_config_are_sound(host, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    prefix = tmp_path / "prefix"
    subprocess.run(["cmake", "--install", BIN.parent, "--prefix", prefix], check=True, capture_output=True)
    for name, command in (("gputare", "daemon"), ("gputare-monitor", "monitor")):
        unit = prefix / f"lib/systemd/system/{name}.service"
        assert f"ExecStart={prefix}/bin/gputare {command}\n" in unit.read_text()
        verified = host.call("systemd-analyze", "verify", unit)
        assert verified.code == 0 and "gputare" not in verified.err
    assert "\nu gputare-monitor " in (prefix / "lib/sysusers.d/gputare.conf").read_text()
    assert (prefix / "share/doc/gputare/config.toml").exists()
    assert host.gputare("restore", "--config", ROOT / "packaging/config.toml").code == 0
    every_key = re.sub(r"(?m)^# (?=[\w-]+ = )", "", (ROOT / "packaging/config.toml").read_text())
    (tmp_path / "all.toml").write_text(every_key)
    findings = host.gputare("doctor", "--json", "--config", tmp_path / "all.toml").json["findings"]
    assert [each["state"] for each in findings if each["topic"] == "config"] == ["ok"]
