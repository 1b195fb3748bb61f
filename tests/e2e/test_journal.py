"""The journal: standing locks, recovery, and entries that are corrupt, planted or on a full disk."""

import json
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from daemons import ROOT_ONLY, Daemon
from harness import GPUTARE, PATIENCE, children, eventually, is_alive
from holding import entries, helpers_of, hold, journal, kill_all, locks, minder_of
from users import GROUP

FREE = [None, None]


@pytest.fixture
def node(sim):
    return sim("2xh100")


@pytest.fixture
def shared_node(shared_sim):
    node = shared_sim(ROOT_ONLY)
    node.sudoers(f"%{GROUP} ALL=(root) NOPASSWD: {shutil.which('nvidia-smi', path=node.env['PATH'])}")
    return node


def state_folder(node):
    return Path(node.env["GPUTARE_STATE_DIR"])


def litter(node):
    return list(state_folder(node).glob("journal-*/*"))


def timer_of(node):
    return minder_of(journal(node)[0])


def plant(node, user, text=None, **fields):
    """An entry for GPU 0 in `user`'s folder."""
    uuid = node.state()["gpus"][0]["uuid"]
    entry = {"format": 1, "gpu": uuid, "boot_id": "", "run_id": "x", "owner_pid": 1, "unix_seconds": 1}
    folder = state_folder(node) / f"journal-{user.uid}"
    script = 'mkdir -p -m 755 "$1" && printf %s "$3" > "$1/$2.json"'
    text = json.dumps(entry | {"undo": {}} | fields) if text is None else text
    assert user.call("sh", "-c", script, "sh", folder, uuid, text).code == 0


def test_a_standing_lock_that_was_cut_short_is_abandoned(node):
    node.inject("hang", "gpu=1", "call=nvmlDeviceSetGpuLockedClocks")
    lead = node.spawn(GPUTARE, "lock", "-lgc", "1410", "--driver-timeout", "1h")
    eventually(
        lambda: node.state()["calls"].get("nvmlDeviceSetGpuLockedClocks") == 2, "the second GPU's turn"
    )
    agent = children(lead.pid)["gputare-agent"]
    kill_all(lead.pid, agent, children(agent)["gputare-keeper"])
    node.inject("end")
    assert locks(node)[0] == 1410
    assert (node.run(cmd=["true"]).code, locks(node), litter(node)) == (0, FREE, [])


def test_locking_again_keeps_the_entries_and_other_settings_are_refused(node):
    assert node.gputare("lock", "-lgc", "1405").code == 0
    before = entries(node)
    assert [node.gputare("lock", "-lgc", clock).code for clock in ("1405", "1410")] == [0, 0]
    done = node.gputare("lock", "-lgc", "1200")
    assert done.code == 125 and "gputare restore" in done.err
    assert (entries(node), locks(node)) == (before, [1410, 1410])


def test_a_standing_lock_turns_persistence_on_and_back_off(sim):
    node = sim(toml='gpus = "h100"\npersistence = false')
    assert node.gputare("lock", "-lgc", "1410").code == 0
    assert (locks(node), node.state()["gpus"][0]["persistence"]) == ([1410], True)
    assert node.gputare("restore").code == 0
    assert (locks(node), node.state()["gpus"][0]["persistence"], litter(node)) == ([None], False, [])


def test_the_timer_leaves_when_its_lock_does_and_spares_the_next(node):
    assert node.gputare("lock", "-lgc", "1410", "--for", "1h").code == 0
    timer = timer_of(node)
    assert is_alive(timer)
    assert (node.gputare("restore").code, node.gputare("lock", "-lgc", "1200").code) == (0, 0)
    eventually(lambda: not is_alive(timer), "the timer's end")
    assert locks(node) == [1200, 1200]


def test_a_lock_whose_timer_was_killed_is_abandoned_once_its_time_is_up(node):
    assert node.gputare("lock", "-lgc", "1410", "--for", "1h").code == 0
    kill_all(timer_of(node))
    assert (node.run(cmd=["true"]).code, locks(node)) == (0, [1410, 1410])
    for file, entry in zip(journal(node), entries(node), strict=True):
        file.write_text(json.dumps(entry | {"expires_boot_seconds": entry["expires_boot_seconds"] - 3600}))
    assert (node.run(cmd=["true"]).code, locks(node)) == (0, FREE)


def test_concurrent_recoveries_all_succeed_and_undo_once(node):
    kill_all(*helpers_of(hold(node, "-lgc", "1410")))
    node.inject("slow", "call=nvmlDeviceResetGpuLockedClocks", "delay=500ms")
    for restore in [node.spawn(GPUTARE, "restore") for _ in range(4)]:
        assert (restore.wait(PATIENCE), locks(node)) == (0, FREE)
    assert node.state()["calls"]["nvmlDeviceResetGpuLockedClocks"] == 2


def test_a_restore_goes_to_the_sites_baseline(node):
    config = node.folder / "site.toml"
    config.write_text('[Baseline]\nlock_clocks = "1755MHz"')
    assert node.run("-lgc", "1410", "--config", config, cmd=["true"]).code == 0
    assert locks(node) == [1755, 1755]
    config.write_text("[baseline]\nwatts = 1")
    done = node.gputare("restore", "--config", config)
    assert done.code == 125 and "line 2" in done.err and "power-limit" in done.err


def test_root_never_applies_another_users_stored_values(shared_node):
    node = shared_node
    node.inject("set", "gpu=0", "power_limit=400")
    plant(node, node.outsider, power_limit_watts=400, uid=0, undo={"power_limit_watts": 250})
    assert "outsider" in node.gputare("status").out
    assert (node.gputare("restore").code, journal(node)) == (0, [])
    assert node.state()["gpus"][0]["power_limit_watts"] == 700


@pytest.mark.parametrize("planted", [{"text": "corrupt"}, {}, {"until": "restore"}], ids=str)
def test_a_planted_entry_undoes_nobodys_lock(shared_node, planted):
    node = shared_node
    Daemon(node)
    running = hold(node.user1, "-lgc", "1410")
    for asker in (node.user2, node):
        plant(node, node.user2, clock_mhz=1410, **planted)
        asker.gputare("restore")
        assert (locks(node), len(journal(node))) == ([1410, 1410], 2)
    assert (running.finish().code, locks(node)) == (0, FREE)


def test_an_entry_that_cannot_be_cleared_blocks_nobody_and_undoes_no_later_lock(shared_node):
    node = shared_node
    plant(node, node.user2, text="corrupt")
    assert node.user1.gputare("lock", "-lgc", "1410").code == 0
    done = node.user2.gputare("restore")
    assert "has locked it since" in done.err and locks(node) == [1410, 1410]
    assert (node.gputare("restore").code, locks(node), journal(node)) == (0, FREE, [])


def test_a_planted_entry_gets_the_daemon_to_reset_nothing_that_is_not_the_users(shared_node):
    node = shared_node
    node.sudoers("")
    node.inject("set", "gpu=0", "power_limit=400")
    Daemon(node, "--allow", "lock-clocks")
    for planted in ({"text": "corrupt"}, {"power_limit_watts": 400}):
        plant(node, node.user1, **planted)
        assert "does not allow" in node.user1.gputare("restore").err
    node.inject("set", "gpu=0", "lock=1200")
    node.inject("tenant", "gpu=0")
    plant(node, node.user1, clock_mhz=1200)
    assert "another user's process" in node.user1.gputare("restore").err
    assert (locks(node)[0], node.state()["gpus"][0]["power_limit_watts"]) == (1200, 400)


def test_taking_the_name_of_anothers_folder_stops_nobody(shared_node):
    node = shared_node
    taken = [state_folder(node) / f"journal-{uid}" for uid in (node.user1.uid, 0)]
    assert node.user2.call("mkdir", taken[0]).code == 0
    assert node.user2.call("ln", "-s", node.user2.folder, taken[1]).code == 0
    for host in (node.user1, node):
        assert (host.gputare("lock", "-lgc", "1410").code, locks(node)) == (0, [1410, 1410])
        assert (host.gputare("restore").code, locks(node)) == (0, FREE)
    assert os.listdir(node.user2.folder) == []


def test_a_full_disk_loses_no_restore_and_lets_nothing_change(shared_sim):
    node = shared_sim('gpus = "3xh100"')
    disk = node.folder / "disk"
    disk.mkdir()
    assert node.call("mount", "-t", "tmpfs", "-o", "size=256k,nr_inodes=64", "tmpfs", disk).code == 0
    node.env["GPUTARE_STATE_DIR"] = str(disk)
    live, dead = (hold(node, "-g", gpu, "-lgc", "1410") for gpu in "01")
    assert node.gputare("lock", "-g", "2", "-lgc", "1410").code == 0
    kill_all(*helpers_of(dead))
    fill = 'cd "$1"; cat /dev/zero > big$$; i=0; while touch small$$.$i; do i=$((i + 1)); done'

    assert "No space" in node.call("sh", "-c", fill, "sh", disk).err
    assert (live.finish().code, locks(node)) == (0, [None, 1410, 1410])
    node.call("sh", "-c", fill, "sh", disk)
    assert (node.gputare("restore").code, locks(node)) == (0, [None] * 3)
    node.call("sh", "-c", fill, "sh", disk)
    done = node.run("-lgc", "1410", cmd=["true"])
    assert (done.code, len(node.state()["changes"])) == (125, 6) and "No space" in done.err


def test_a_jobs_lock_lasts_between_steps_and_is_abandoned_with_the_job(slurm):
    cluster = slurm(nodes=1)
    node, job = cluster.nodes["n1"], cluster.allocate()
    assert job.srun("-n1", "gputare", "lock", "-lgc", "1410", "--force").code == 0
    assert {(entry["until"], entry["job_id"]) for entry in entries(node)} == {("job-ends", job.id)}
    outside = ["wait", "--timeout", "0"]
    hiding = {"SQUEUE_USERS": "nobody"}
    assert node.gputare(*outside, env=hiding, under=cluster.daemons.enter).code == 75
    job.end()
    assert node.gputare(*outside, env={"PATH": "/nonexistent"}).code == 75, "unknown means alive"
    assert (node.run(cmd=["true"], under=cluster.daemons.enter).code, locks(node)) == (0, FREE)


def test_the_controller_is_asked_seldom_and_one_that_hangs_means_alive(node):
    assert node.gputare("lock", "-lgc", "1410", "--force", env={"SLURM_JOB_ID": "7"}).code == 0
    squeue = node.folder / "squeue"
    squeue.write_text(f"#!/bin/sh\necho asked >> {node.folder}/asked\nexec sleep 600\n")
    squeue.chmod(0o755)
    done = node.gputare("wait", "--timeout", "3s", env={"PATH": f"{node.folder}:{node.env['PATH']}"})
    assert (done.code, locks(node)) == (75, [1410, 1410])
    assert 1 <= (node.folder / "asked").read_text().count("asked") <= 2


def test_N12_an_entry_written_in_a_job_is_undone_on_the_same_gpu_from_the_host(sim):
    node = sim("2xmi300x")
    node.require_live_files()
    card = f"class/drm/card{node.state()['gpus'][1]['card']}"
    jobs_view = node.folder / "sys"
    (jobs_view / card).parent.mkdir(parents=True)
    (jobs_view / card).symlink_to(Path(node.env["GPUTARE_SYSFS"], card))
    node.inject("set", "gpu=0", "lock=1200")
    kill_all(*helpers_of(hold(node, "--sysfs", jobs_view, "-g", "0", "-lgc", "1410")))
    assert locks(node) == [1200, 1410]
    assert (node.gputare("restore").code, locks(node)) == (0, [1200, None])


def test_N18_the_next_run_undoes_what_a_killed_one_left_and_keeps_its_commands_status(node):
    kill_all(*helpers_of(hold(node, "-lgc", "1410")))
    done = node.run(cmd="gputare-sim state; exit 3")
    assert (done.code, [gpu["lock_mhz"] for gpu in done.json["gpus"]], litter(node)) == (3, FREE, [])


def test_a_planted_entry_does_not_keep_the_daemons_lock_in_place(shared_node):
    node = shared_node
    Daemon(node)
    running = hold(node.user1, "-g", "0", "-lgc", "1410")
    plant(node, node.outsider, clock_mhz=1410, until="restore")
    entry = next(file for file in journal(node) if file.parent.name == "journal-0")
    os.kill(writer_of(entry), signal.SIGKILL)
    running.finish()
    eventually(lambda: locks(node) == FREE, "the restore")


def writer_of(file):
    for descriptor in Path("/proc").glob("[0-9]*/fd/*"):
        with suppress(OSError):
            if (
                descriptor.readlink().parent == file.parent
                and os.stat(descriptor).st_ino == file.stat().st_ino
            ):
                return int(descriptor.parts[2])
    raise AssertionError(f"nobody holds {file}")


def test_a_planted_entry_does_not_lift_the_sites_power_cap(shared_node):
    node = shared_node
    node.sudoers("")
    node.inject("set", "gpu=0", "power_limit=400")
    Daemon(node, "--max-power-limit", "400")
    plant(node, node.user1, text="corrupt")
    assert "on a user's word" in node.user1.gputare("restore").err
    assert node.state()["gpus"][0]["power_limit_watts"] == 400


def test_a_lock_that_its_maker_could_not_find_again_is_refused(shared_node):
    node = shared_node
    Daemon(node)
    done = node.user1.gputare("lock", "-lgc", "1410", "--state-dir", "elsewhere")
    assert (done.code, locks(node)) == (125, FREE) and "--state-dir" in done.err
