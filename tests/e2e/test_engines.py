"""Real containers of podman and of Docker, with the simulator's driver, and the real daemon outside them."""

import json
import os
import shutil
from pathlib import Path

import pytest
from daemons import Daemon
from enclosure import PODMAN_CONFIG, Enclosure
from harness import Host, eventually, read_until, require
from trial import Trial, has_list, judged, start
from users import GID, public_folder

UID = 4000


class Engine:
    """Its containers' image is empty. They have the host's /usr, and of the node only its driver."""

    def __init__(self, node, enclosure):
        self.node, self.folder = node, enclosure.folder / "work"
        self.run_numbers = node.run_numbers
        self.folder.mkdir()
        os.chown(self.folder, UID, UID)
        self.root = enclosure.folder / "root"
        (self.root / "usr").mkdir(parents=True)
        for link in filter(Path.is_symlink, Path("/").iterdir()):
            (self.root / link.name).symlink_to(os.readlink(link))
        self.flags = []

    def words(self, *command, flags=()):
        driver = Path(self.node.env["GPUTARE_SIM_NODE"])
        words = [*self.client, "run", "--rm", "-i", "--network=none", "--cap-drop=all", f"--user={UID}"]
        words += ["-v", "/usr:/usr:ro", "-v", f"{self.folder}:{self.folder}", "-w", self.folder]
        words += ["-v", f"{self.node.bin.parent}:{self.node.bin.parent}:ro"]
        for part in ("lib", "model", "pids", "socket", "dev/nvidia0", "dev/nvidia-uvm"):
            words += ["-v", f"{driver / part}:{driver / part}"]
        for name in ("PATH", "LD_LIBRARY_PATH", "GPUTARE_SIM_NODE", "GPUTARE_DEVFS"):
            words += ["-e", f"{name}={self.node.env[name]}"]
        return [*words, *flags, *self.image, *command]

    def spawn(self, *command, env=None, **options):
        return self.node.spawn(*self.words(*command, flags=self.flags), env=env, **options)

    call, gputare, start, run = Host.call, Host.gputare, Host.start, Host.run


class Podman(Engine):
    name, programs = "podman", {"podman": "podman", "crun": "crun"}

    def __init__(self, node, enclosure):
        super().__init__(node, enclosure)
        (enclosure.folder / "containers.conf").write_text(PODMAN_CONFIG)
        self.client = [*enclosure.enter, f"CONTAINERS_CONF={enclosure.folder}/containers.conf", "podman"]
        self.image = ["--rootfs", self.root]


class Docker(Engine):
    name, programs = "docker", {"dockerd": "docker.io"}

    def __init__(self, node, enclosure):
        super().__init__(node, enclosure)
        folder = enclosure.folder
        settings = {
            "hosts": [f"unix://{folder}/docker.sock"],
            "deprecated-key-path": f"{folder}/key.json",
            "storage-driver": "vfs",
            "bridge": "none",
            "iptables": False,
            "ip-forward": False,
            "oom-score-adjust": int(Path("/proc/self/oom_score_adj").read_text()),
        }
        (folder / "docker.json").write_text(json.dumps(settings))
        with (folder / "dockerd.log").open("w") as log:
            engine = node.spawn(*enclosure.enter, "dockerd", "--config-file=docker.json", stderr=log)
        # The client that gputare asks for a container's name must reach this engine too.
        node.env |= {"DOCKER_HOST": settings["hosts"][0], "DOCKER_CONFIG": f"{folder}/client"}
        eventually(lambda: engine.poll() is not None or not node.call("docker", "version").code, "dockerd")
        assert engine.poll() is None, (folder / "dockerd.log").read_text()[-2000:]
        archive = shutil.make_archive(str(folder / "image"), "tar", self.root)
        self.client, self.image = ["docker"], [node.call("docker", "import", archive).out.strip()]


@pytest.fixture(params=[Podman, Docker], ids=lambda kind: kind.name)
def engine(shared_sim, request):
    for program, package in (request.param.programs | {"ip": "iproute2"}).items():
        require(program, package)
    node = shared_sim('privileged = "root"\ngpus = "1xh100"')
    folder = public_folder()
    node.env["GPUTARE_SOCKET"] = f"{folder}/daemon/daemon.sock"
    enclosure = Enclosure(folder)
    try:
        yield request.param(node, enclosure)
    finally:
        enclosure.close()
        shutil.rmtree(folder)


def mount_socket(node):
    return ["-v", f"{Path(node.env['GPUTARE_SOCKET']).parent}:/run/gputare:ro"]


def test_with_the_socket_a_container_locks_queues_and_sees_a_small_process_of_another_container(engine):
    node = engine.node
    Daemon(node)
    engine.flags = [*mount_socket(node), f"--group-add={GID}"]
    trial = Trial(engine, "--lock-clocks", "1410")
    (gpu,) = node.gputare("status", "--json").json["gpus"]
    assert gpu["lock"]["uid"] == UID and gpu["lease"]["command"] == "gputare-sim"
    other = node.spawn(*engine.words("gputare-sim", "work", "--hold", "--memory", "16MiB", "--busy", "0%"))
    read_until(other.stdout, "work: holding")
    run = trial.samples(2, has_list).finish()
    assert [finding["rule"] for finding in run.summary["findings"] if finding["effect"] != "note"] == [
        "foreign-process"
    ]
    assert (
        "a process outside this container (16 MiB)" in run.err
        and f"{engine.name} run --pid=container:" in run.err
    )
    other.communicate()
    assert Trial(engine, "--lock-clocks", "1410").finish().verdict == "clean"
    assert not node.gputare("status", "--json").json["gpus"][0]["lock"]


def test_without_the_socket_or_the_group_the_advice_is_the_engines(engine):
    Daemon(engine.node)
    run = Trial(engine).finish()
    advice = " ".join(note["next_step"] or "" for note in run.findings("unsupported"))
    assert run.verdict == "clean" and f"{engine.name} run -v /run/gputare:/run/gputare" in advice, run.err
    engine.flags = mount_socket(engine.node)
    assert f"{engine.name} run --group-add {GID}" in " ".join(engine.gputare("doctor").out.split())


def test_a_container_with_the_hosts_pids_needs_only_the_socket_to_queue(engine):
    if os.readlink("/proc/self/ns/pid") != "pid:[4026531836]":
        pytest.skip("the tests run in a container themselves")
    Daemon(engine.node)
    engine.flags = [*mount_socket(engine.node), f"--group-add={GID}", "--pid=host"]
    trial = Trial(engine)
    assert "queued behind a gputare run" in engine.node.gputare("wait", "--timeout", "0").err
    assert trial.finish().verdict == "clean"


def test_from_the_host_a_container_of_the_command_is_ours_and_another_is_named(engine):
    node, hold = engine.node, ["gputare-sim", "work", "--hold"]
    running = start(node, cmd=engine.words(*hold, flags=["--name", "bench"]))
    read_until(running.process.stdout, "work: holding")
    read_until(node.spawn(*engine.words(*hold, flags=["--name", "other"])).stdout, "work: holding")
    running.await_event("processes", lambda listed: len(listed["processes"]) == 2)
    run = judged(node, running)
    (foreign,) = run.findings("foreign-process")
    assert "container other" in foreign["message"] and "--own container:other" in foreign["next_step"]
    # podman's monitor is left an orphan of the command's, so there is nothing to presume.
    assert bool(run.findings("presumed-ours")) == (engine.name == "docker") and not run.findings(
        "gpu-unused"
    ), run.err
