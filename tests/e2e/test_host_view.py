"""What the daemon gives a container: the host's view of its GPUs, and the node's queue and locks.

The container here is a PID namespace with a state folder of its own. test_engines.py has real ones.
"""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from daemons import Daemon, RawClient, device_of, lock_request
from harness import GPUTARE, PATIENCE, Host, eventually, in_container, read_until
from trial import Trial, has_list, judged, patient, start
from users import GID

DRIVERS = {
    "process-ids": 'gpus = "1xh100"',
    "thread-ids": 'gpus = "1xh100"\ndriver = "550.54.15"',
    "host-pids": 'gpus = "1xh100"\npids = "host"',
    "amd": 'gpus = "1xmi300x"',
}
TWO_GPUS = 'privileged = "root"\ngpus = "2xh100"'
# Neither of them is in the container, and the container must never learn of them.
SECRET_NAME, SECRET_USER = "secret-model", "user2"


class Guest:
    """user1 in a PID namespace, with a state folder of its own, and the device files of only some GPUs."""

    around, inside = (), ()

    def __init__(self, node, user=None, gpus=None, state=None):
        self.user = user = user or node.user1
        self.node, self.folder, self.uid = node, user.folder, user.uid
        self.env = {"GPUTARE_STATE_DIR": str(state or user.folder / "state")}
        if gpus is not None:
            devices = user.folder / "dev"
            devices.mkdir()
            for gpu in (node.state()["gpus"][index] for index in gpus):
                os.link(device_of(node, gpu), devices / f"nvidia{gpu['minor']}")
            self.env["GPUTARE_DEVFS"] = str(devices)
        self.run_numbers = user.run_numbers

    def spawn(self, *words, env=None, **options):
        enter = ["env", "-C", self.folder, *in_container(), *self.user.become, "--pdeathsig=keep"]
        words = [*self.around, *enter, *self.inside, *words]
        return self.node.spawn(*words, env=self.env | (env or {}), **options)

    call, gputare, start, run = Host.call, Host.gputare, Host.start, Host.run


class RootlessGuest(Guest):
    """Is root of a user namespace, in which the host's root has no uid, and has `folder` at /run/gputare."""

    def __init__(self, node, folder, state=None):
        super().__init__(node, state=state)
        if node.user1.call("unshare", "--map-root-user", "true").code:
            pytest.skip("ordinary users cannot make a user namespace here")
        mount = 'mount -t tmpfs run /run && mkdir /run/gputare && mount --bind "$0" /run/gputare && exec "$@"'
        self.inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder]
        self.env["GPUTARE_SOCKET"] = "/run/gputare/daemon.sock"


@pytest.fixture
def node(shared_sim):
    node = shared_sim(TWO_GPUS)
    node.daemon = Daemon(node)
    return node


def said(run, rule):
    return " ".join(finding["message"] for finding in run.findings(rule))


def strangers_work(node, *flags):
    """user2's process on the host, whose command line must stay there."""
    work = node.user2.spawn("bash", "-c", f'exec -a {SECRET_NAME} gputare-sim work --hold "$@"', "-", *flags)
    read_until(work.stdout, "work: holding")
    return work


def assert_discreet(*texts):
    assert [
        secret for secret in (SECRET_NAME, SECRET_USER, "61002") if any(secret in text for text in texts)
    ] == []


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_run_knows_its_own_processes_and_a_small_stranger_contaminates_it(shared_sim, driver):
    node = shared_sim(DRIVERS[driver])
    Daemon(node)
    run = Trial(Guest(node), work=["--thread"]).finish()
    rules = {finding["rule"] for finding in run.summary["findings"]}
    assert run.verdict == "clean" and not rules & {"presumed-ours", "gpu-unused"}, run.err
    assert "namespace" not in run.err and "daemon" not in run.err

    trial = Trial(Guest(node), work=["--thread"])
    strangers_work(node, "--memory", "16MiB", "--busy", "0%")
    run = trial.samples(2, has_list).finish()
    assert run.verdict == "contaminated", run.err
    assert "a process outside this container (16 MiB) used the GPU" in said(run, "foreign-process")
    assert "--own" not in run.err
    assert SECRET_NAME not in run.record.read_text() and SECRET_USER not in run.record.read_text()


@pytest.mark.threads
def test_another_container_of_the_same_user_is_a_stranger_and_a_nested_namespace_is_not(node):
    guest = Guest(node)
    nested = "unshare --map-root-user --pid --fork gputare-sim work --hold"
    running = start(guest, "--gpus", "0", cmd=nested)
    read_until(running.process.stdout, "work: holding")
    (own,) = running.await_event("processes", lambda listed: listed["processes"])["processes"]
    assert own["facts"]["name"] == "gputare-sim" and not own["anonymous"]
    read_until(guest.spawn("gputare-sim", "work", "--hold").stdout, "work: holding")
    running.await_event("processes", lambda listed: len(listed["processes"]) == 2)
    run = judged(guest, running)
    assert run.verdict == "contaminated" and "outside this container" in said(run, "foreign-process")
    assert "gputare-sim" not in said(run, "foreign-process")


def test_who_and_the_gate_show_a_strangers_memory_and_age_and_nothing_of_other_gpus(node):
    strangers_work(node, "--memory", "1GiB")
    node.inject("tenant", "gpu=1", "memory=7GiB")
    guest = Guest(node, gpus=[0])
    own, other = guest.gputare("who", "--json").json["gpus"]
    (process,) = own["processes"]
    assert process["memory_bytes"] == 1 << 30 and process["age_seconds"] >= 0
    assert [process[key] for key in ("pid", "name", "user", "uid", "command", "container")] == [None] * 6
    assert other["processes"] == []
    who, gate = guest.gputare("who"), guest.gputare("wait", "--gpus", "0", "--timeout", "0")
    assert "(outside this container)" in who.out
    assert gate.code == 75 and "held by a process outside this container (1024 MiB)" in gate.err
    assert_discreet(who.out, gate.err)


def test_what_the_daemon_ignores_and_a_desktop_leave_a_run_clean(shared_sim):
    node = shared_sim('gpus = "1xh100"')
    Daemon(node, "--ignore", "name:nv-hostengine")
    node.inject("tenant", "name=nv-hostengine", "memory=64MiB", "busy=0%")
    node.inject("tenant", "name=Xorg", "memory=64MiB", "busy=0%", "type=graphics")
    run = Trial(Guest(node), "--wait-timeout", "30s").finish()
    assert run.verdict == "clean" and run.findings("display-active"), run.err
    assert "Xorg" not in run.record.read_text()


def test_a_guests_refusals_name_no_stranger_and_no_other_gpu(node):
    own, other = node.state()["gpus"]
    guest, devices = Guest(node), [(device_of(node, own), os.O_RDWR)]
    work = strangers_work(node)
    busy = RawClient(guest, lock_request(own), devices).refusal()
    work.communicate()
    assert node.user2.gputare("lock", "--gpus", "0,1", "--lock-clocks", "1500").code == 0
    locked = RawClient(guest, lock_request(own), devices).refusal()
    assert "another user's process holds" in busy and "somebody else holds it" in locked
    assert_discreet(busy, locked)
    for request in ("lock", "join-queue"):
        asked = {"request": request, "leases_id": ""}
        real, made_up = (
            RawClient(guest, lock_request(gpu) | asked, devices).refusal()
            for gpu in (other, {"uuid": "GPU-0"})
        )
        assert real == made_up == "you have not shown that you can open the GPU's device"
    restore = {"request": "recover", "gpus": [other["uuid"]], "standing": True}
    assert RawClient(guest, restore, devices).refusal() is None
    assert node.gputare("status", "--json").json["gpus"][1]["lock"]


def test_runs_in_containers_and_on_the_host_take_turns(node):
    guest = Guest(node)
    first = start(node.user2, "--gpus", "0", cmd=["bash", "-c", "echo up; cat"])
    read_until(first.process.stdout, "up")
    wait = guest.gputare("wait", "--gpus", "0", "--timeout", "0")
    assert wait.code == 75 and "queued behind a gputare command outside this container" in wait.err
    assert guest.gputare("wait", "--gpus", "1", "--timeout", "30s").code == 0
    second = start(guest, "--gpus", "0", "--lock-clocks", "1410", cmd="echo up; cat")

    def first_gpu(host):
        return host.gputare("status", "--json").json["gpus"][0]

    eventually(lambda: first_gpu(node)["queue_length"] == 1, "the container's place in the queue")
    inside = guest.gputare("status")
    assert "leased by a gputare command outside this container" in inside.out
    assert_discreet(wait.err, inside.out, guest.gputare("status", "--json").out)
    first.finish()
    read_until(second.process.stdout, "up")
    assert first_gpu(node)["lease"]["user"] == "user1" and first_gpu(node)["lock"]
    assert "user user1" in node.user2.gputare("wait", "--gpus", "0", "--timeout", "0").err
    another = Guest(node, user=node.user2)
    assert another.gputare("wait", "--gpus", "0", "--timeout", "0").code == 75
    second.process.kill()
    assert another.gputare("wait", "--gpus", "0", "--timeout", "30s").code == 0
    assert not first_gpu(node)["lock"]


def test_top_in_a_container_shows_the_hosts_lease_and_process_and_no_name(node):
    read_until(start(node.user2, "--gpus", "1", cmd="echo up; cat").process.stdout, "up")
    strangers_work(node, "--memory", "1GiB")
    shown = Guest(node).gputare("top").out
    assert "No benchmark could start now" in shown and " in use\n" in shown and " leased outside\n" in shown
    assert "1024 MiB (outside this container)" in shown and "may hide" not in shown
    assert_discreet(shown)


def test_top_on_the_host_shows_the_verdict_so_far_of_a_run_in_a_container(node):
    trial = Trial(Guest(node), "--gpus", "0")
    assert "run: clean so far" in node.gputare("top").out
    strangers_work(node)
    eventually(lambda: "contaminated: foreign-process" in node.gputare("top").out, "the finding in top")
    assert trial.finish().verdict == "contaminated"


def test_a_bare_flock_on_the_host_keeps_a_container_off_the_gpu(node):
    lease = f"{node.env['GPUTARE_STATE_DIR']}/leases/{node.state()['gpus'][0]['uuid']}"
    read_until(node.spawn("flock", lease, "sh", "-c", "echo up; cat").stdout, "up")
    run = Guest(node).run("--gpus", "0", "--wait-timeout", "2s", cmd=["true"])
    assert run.code == 75 and "leased by a process that does not say who it is" in run.err


@pytest.mark.parametrize("state", ["own", "the node's", "unwritable"])
def test_a_run_inside_a_run_does_not_wait_for_it_whatever_the_state_folder(node, state):
    folder = {"own": None, "the node's": node.env["GPUTARE_STATE_DIR"], "unwritable": "/proc/none"}[state]
    inner = [GPUTARE, "run", "--wait-timeout", "30s", "--fail-on", "never", "--", "true"]
    run = Guest(node, state=folder).run("--lock-clocks", "1410", "--fail-on", "never", cmd=inner)
    assert run.code == 0 and "queue" not in run.err, run.err


def test_a_container_adopts_its_users_lock_and_waits_for_another_users(node):
    assert node.user1.gputare("lock", "--gpus", "0", "--lock-clocks", "1410").code == 0
    assert node.user2.gputare("lock", "--gpus", "1", "--lock-clocks", "1500").code == 0
    guest = Guest(node)
    run = Trial(guest, "--gpus", "0").finish()
    (lock,) = next(event for event in run.events if event["event"] == "locked")["locks"]
    assert run.verdict == "clean" and lock["adopted"], run.err
    wait = guest.gputare("wait", "--gpus", "1", "--timeout", "0")
    assert wait.code == 75 and "1500 MHz by somebody outside this container" in wait.err
    assert_discreet(wait.err)


def test_restore_in_a_container_does_not_pass_over_its_users_lock_on_the_host(node):
    assert node.user2.gputare("lock", "--gpus", "1", "--lock-clocks", "1500").code == 0
    guest = Guest(node)
    assert guest.gputare("restore").code == 0
    assert node.user1.gputare("lock", "--gpus", "0", "--lock-clocks", "1410").code == 0
    done = guest.gputare("restore")
    assert done.code == 125 and "your lock on GPU 0" in done.err and "nothing to restore" not in done.err
    assert guest.gputare("restore", "--gpus", "1").code == 0


@pytest.fixture
def daemons_folder(shared_sim):
    node = shared_sim(TWO_GPUS)
    node.env["GPUTARE_SOCKET"] = node.user1.env["GPUTARE_SOCKET"] = f"{node.folder}/daemon/daemon.sock"
    Daemon(node)
    return node, node.folder / "daemon"


def test_a_rootless_container_locks_sees_a_stranger_and_knows_its_users_lock(daemons_folder):
    node, folder = daemons_folder
    guest = RootlessGuest(node, folder)
    trial = Trial(guest, "--gpus", "0", "--lock-clocks", "1410")
    assert node.gputare("status", "--json").json["gpus"][0]["lock"]["uid"] == guest.uid
    strangers_work(node, "--gpus", "0", "--memory", "16MiB", "--busy", "0%")
    run = trial.samples(2, has_list).finish()
    assert "a process outside this container (16 MiB)" in said(run, "foreign-process"), run.err
    assert node.user1.gputare("lock", "--gpus", "1", "--lock-clocks", "1500").code == 0
    run = Trial(guest, "--gpus", "1").finish()
    (lock,) = next(event for event in run.events if event["event"] == "locked")["locks"]
    assert run.verdict == "clean" and lock["adopted"], run.err


def test_a_rootless_container_that_shares_the_state_folder_still_sees_the_locks(daemons_folder):
    node, folder = daemons_folder
    guest = RootlessGuest(node, folder, state=node.env["GPUTARE_STATE_DIR"])
    node.user2.env["GPUTARE_SOCKET"] = node.env["GPUTARE_SOCKET"]
    assert node.user2.gputare("lock", "--gpus", "1", "--lock-clocks", "1500").code == 0
    wait = guest.gputare("wait", "--gpus", "1", "--timeout", "0")
    assert wait.code == 75 and "1500 MHz by somebody outside this container" in wait.err
    restore = guest.gputare("restore")
    assert restore.code == 125 and "restore from the host" in restore.err
    trial = Trial(guest, "--gpus", "0", "--lock-clocks", "1410")
    assert "queued behind a gputare run" in node.gputare("wait", "--gpus", "0", "--timeout", "0").err
    assert trial.finish().verdict == "clean"


def test_a_rootless_container_runs_under_roots_lock_for_its_job(daemons_folder):
    node, folder = daemons_folder
    guest = RootlessGuest(node, folder)
    stepd = shutil.copy(shutil.which("bash"), node.folder / "slurmstepd")
    job = 'gputare lock --gpus 0 --lock-clocks 1410 >&2 && "$@"; exit'
    guest.around = ["bash", "-c", 'exec -a "slurmstepd: [77.0]" "$@"', "-", stepd, "-c", job, "-"]
    guest.env["SLURM_JOB_ID"] = "77"
    guest.inside += [
        "env",
        f"GPUTARE_SOCKET={guest.env.pop('GPUTARE_SOCKET')}",
        f"GPUTARE_STATE_DIR={guest.env.pop('GPUTARE_STATE_DIR')}",
    ]
    run = Trial(guest, "--gpus", "0", "--lock-clocks", "1410").finish()
    (lock,) = next(event for event in run.events if event["event"] == "locked")["locks"]
    assert run.verdict == "clean" and lock["adopted"], run.err


def test_a_rootless_container_trusts_no_socket_that_another_user_could_have_made(daemons_folder):
    node, folder = daemons_folder
    guest = RootlessGuest(node, folder)
    assert "admits this user" in guest.gputare("doctor").out
    elsewhere = guest.gputare("doctor", "--socket", folder / "daemon.sock")
    folder.chmod(0o1777)
    for done in (elsewhere, guest.gputare("doctor")):
        assert "is not root's" in " ".join(done.out.split())


def test_with_no_place_for_a_journal_a_container_hears_why_the_daemon_refused(node):
    run = Guest(node, user=node.outsider, state="/usr/state").run("--lock-clocks", "1410", cmd=["true"])
    assert run.code == 125 and "not in its group" in run.err and "cannot write the journal" in run.err


def test_a_containers_hold_gives_way_to_root_and_when_it_is_idle(shared_sim):
    node = shared_sim(TWO_GPUS)
    Daemon(node, "--max-idle-time", "1s")
    for ending, why in [
        (["restore", "--force"], "gputare restore told it to"),
        (["wait", "--gpus", "0", "--timeout", "50s"], "somebody was waiting"),
    ]:
        running = start(Guest(node), "--gpus", "0", "--lock-clocks", "1410", cmd="echo up; cat")
        read_until(running.process.stdout, "up")
        assert node.gputare(*ending).code == 0
        assert why in running.finish().err


def test_a_forgotten_lock_on_the_host_gives_way_to_a_container(shared_sim):
    node = shared_sim(TWO_GPUS)
    Daemon(node, "--max-idle-time", "1s")
    assert node.user2.gputare("lock", "--gpus", "0", "--lock-clocks", "1500").code == 0
    assert Guest(node).gputare("wait", "--gpus", "0", "--timeout", "50s").code == 0


@pytest.mark.parametrize("driver", ["process-ids", "amd"])
@pytest.mark.parametrize(
    ("trouble", "why"),
    [("absent", "none listens at"), ("stopped", "has not answered"), ("group", "not in its group")],
)
@pytest.mark.lengthy
def test_without_a_daemon_that_answers_a_run_is_clean_and_says_what_it_lacks(
    shared_sim, driver, trouble, why
):
    node = shared_sim(DRIVERS[driver])
    daemon = None if trouble == "absent" else Daemon(node)
    if trouble == "stopped":
        daemon.process.send_signal(signal.SIGSTOP)
    run = Trial(Guest(node, user=node.outsider if trouble == "group" else None)).finish()
    assert run.verdict == "clean", run.err
    assert "the run lacks the host's view from gputare daemon" in run.err and why in said(run, "unsupported")


def test_a_run_goes_on_with_its_own_view_once_the_daemon_has_gone(node):
    trial = Trial(Guest(node), "--gpus", "0")
    assert node.daemon.stop() == 0
    trial.running.await_event("processes", lambda listed: "lost_daemon" in listed)
    run = trial.finish()
    assert run.verdict == "clean" and "gputare daemon: it has gone" in said(run, "unsupported"), run.err


def test_a_waiter_that_loses_the_daemon_does_not_jump_the_queue(node):
    read_until(start(node.user2, "--gpus", "0", cmd="echo up; cat").process.stdout, "up")
    waiter = start(Guest(node), "--gpus", "0", cmd="echo ran")
    eventually(lambda: node.gputare("status", "--json").json["gpus"][0]["queue_length"], "the guest queues")
    assert node.daemon.stop() == 0
    run = waiter.finish()
    assert (run.code, run.out) == (75, "") and "gputare daemon has gone" in run.err


@pytest.mark.parametrize(("flags", "code"), [([], 75), (["--no-wait"], 125)])
def test_a_comparison_does_not_go_on_unlocked_once_the_daemon_has_gone(node, flags, code):
    guest, stay = Guest(node), "touch began; until [ -e go ]; do sleep 0.05; done"
    words = ["compare", "--gpus", "0", "--lock-clocks", "base", *flags, stay, stay + "; true"]
    comparison = guest.spawn(GPUTARE, *words)
    eventually((guest.folder / "began").exists, "the first run")
    assert node.daemon.stop() == 0
    (guest.folder / "go").touch()
    assert comparison.wait(PATIENCE) == code, comparison.communicate()


@pytest.mark.parametrize(
    "words", ["compare --runs 2 true :", "sweep --clocks 1410 --runs 1 -- gputare-sim work --seconds 0.5"]
)
def test_a_command_of_many_runs_says_that_it_lacks_the_hosts_view(shared_sim, words):
    command, *rest = words.split()
    done = Guest(shared_sim('gpus = "2xh100"')).gputare(command, "--gpus", "0", *rest)
    assert "lacks the host's view from gputare daemon" in " ".join(done.out.split())


def test_what_the_daemon_ignores_does_not_stand_in_the_way_of_a_lock(shared_sim):
    node = shared_sim(TWO_GPUS)
    Daemon(node, "--ignore", "name:nv-hostengine")
    node.inject("tenant", "gpu=0", "name=nv-hostengine", "memory=64MiB", "busy=0%")
    assert Trial(Guest(node), "--gpus", "0", "--lock-clocks", "1410").finish().verdict == "clean"


def test_a_gpu_whose_list_hangs_in_the_daemon_holds_up_no_other(node):
    node.inject("tenant", "gpu=1", "memory=2GiB")
    node.inject("hang", "gpu=0", "call=nvmlDeviceGetComputeRunningProcesses*")
    hung, other = Guest(node).gputare("who", "--json", "--driver-timeout", "4s").json["gpus"]
    assert [process["memory_bytes"] for process in other["processes"]] == [2 << 30]
    assert "gputare daemon has not answered" in str(hung["error"]) and "reboot" not in str(hung["error"])


def test_under_mig_the_daemon_gives_no_view(shared_sim):
    node = shared_sim('gpus = "1xh100"\nmig = 2')
    Daemon(node)
    assert "under MIG" in Guest(node).gputare("doctor").out


def test_a_guest_that_breaks_the_protocol_loses_its_lease_and_harms_nobody(node):
    gpu = node.state()["gpus"][0]
    guest, devices = Guest(node), [(device_of(node, gpu), os.O_RDWR)]
    twice = RawClient(guest, {"request": "view", "gpus": [gpu["uuid"]] * 2}, devices)
    assert "each once" in twice.refusal()
    ticket = {"run_id": "../up", "pid": 1, "command": "", "brief": False, "place_seconds": 0}
    ticket |= {
        "root": {"pid": 1, "start_ticks": 0},
        "stage": "running",
        "gpus": [],
        "slices": [],
        "relies_on": [],
    }
    join = {"id": 1, "request": "join-queue", "gpus": [gpu["uuid"]], "leases_id": ""}
    take = {"step": "take", "gpus": [gpu["uuid"]], "ticket": ticket | {"run_id": "fine"}}
    for calls in ([{"step": "publish", "ticket": ticket}], [take, {"step": "no-such-step"}]):
        client = RawClient(guest, "".join(json.dumps(line) + "\n" for line in [join, *calls]), devices)
        assert client.refusal() is None
        client.process.communicate(timeout=PATIENCE)
    assert list(Path(node.env["GPUTARE_STATE_DIR"]).rglob("*.ticket")) == []
    assert node.run("--gpus", "0", "--wait-timeout", "30s", "--fail-on", "never", cmd=["true"]).code == 0


def test_in_a_pod_advice_speaks_kubernetes_and_a_report_on_the_host_repeats_it(node):
    pod = {"KUBERNETES_SERVICE_HOST": "set-by-the-kubelet"}
    run = Trial(Guest(node, user=node.outsider), "--gpus", "0", env=pod).finish()
    (note,) = [each for each in run.findings("unsupported") if "daemon" in each["message"]]
    assert f"securityContext.supplementalGroups, list {GID}" in note["next_step"]
    assert "hostPID: true" in note["next_step"]
    assert "docker" not in run.err
    node.daemon.stop()
    guest = Guest(node)
    refused = guest.run("--lock-clocks", "1410", cmd=["true"], env=pod).err
    doctor = " ".join(guest.gputare("doctor", env=pod).out.split())
    assert all("Helm chart" in text and "docker" not in text for text in (refused, doctor))


def test_the_probe_says_whether_the_daemon_answers_and_leaves_its_log_alone(node):
    assert node.gputare("daemon", "--probe").code == 0
    eventually(lambda: not node.daemon.children(), "the end of the probe's session")
    node.daemon.stop()
    assert "refused" not in node.daemon.log
    failed = node.gputare("daemon", "--probe")
    assert failed.code == 125 and "none listens" in failed.err


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_the_termination_log_gets_the_result_after_what_the_benchmark_wrote(sim, flags):
    node = patient(sim("h100"))
    log = node.folder / "termination-log"
    run = node.run(*flags, "--termination-log", log, cmd=f"echo mine >{log}; gputare-sim work --seconds 1")
    lines = log.read_text().splitlines()
    assert lines[:2] == ["mine", f"gputare run: exit code {run.code}"] and run.verdict in lines[2]


def test_a_termination_message_fits_the_kubelets_limit_and_a_forgotten_value_harms_no_file(sim):
    node = patient(sim("h100"))
    log, script = node.folder / "termination-log", node.folder / "bench"
    node.run("--termination-log", log, "--gpus", "x" * 5000, cmd=["true"])
    assert len(log.read_bytes()) <= 4096 and log.read_text().endswith("log has the rest)\n")
    script.write_text("#!/bin/sh\n")
    assert node.gputare("run", "--termination-log", script).code == 125
    assert script.read_text() == "#!/bin/sh\n"
