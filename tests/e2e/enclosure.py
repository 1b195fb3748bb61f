"""Namespaces in which a real container engine or kubelet can run without touching the host.

Inside, /run, /var/lib, /var/log and /var/tmp are scratch folders, the network has only its own loopback,
/sys and the host's sysctls are read-only, and /sys/fs/cgroup holds nothing but cgroups made for the test.
"""

import contextlib
import os
import secrets
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, eventually, read_until

CGROUPS = Path("/sys/fs/cgroup")
# There is no systemd inside, and a limit cannot be raised without CAP_SYS_RESOURCE.
PODMAN_CONFIG = """
[containers]
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
"""


def make_cgroups():
    """A new cgroup below our own in each hierarchy, by the place where that hierarchy is mounted."""
    name, made = f"gputare-test-{secrets.token_hex(4)}", {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        mount = CGROUPS / controllers.removeprefix("name=")
        parent = mount / own.lstrip("/")
        if (parent / "cgroup.procs").exists() and os.access(parent, os.W_OK):
            (cgroup := parent / name).mkdir()
            made[mount] = cgroup
            for inherited in ("cpuset.cpus", "cpuset.mems") if "cpuset" in controllers else ():
                (cgroup / inherited).write_text((parent / inherited).read_text())
    return made


class Enclosure:
    """With `as_a_machine` it also has a user and a PID namespace, as a node of kind does."""

    def __init__(self, folder, as_a_machine=False):
        self.folder = folder
        self._cgroups = make_cgroups()
        if not self._cgroups:
            pytest.skip("this user cannot make a cgroup")
        self._kinds = ["--mount", "--net", "--uts", "--ipc", "--cgroup"]
        self._holder = self._users = None
        try:
            self._open(as_a_machine)
        except BaseException:
            self.close()
            raise

    def _open(self, as_a_machine):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        unshare = ["unshare", *self._kinds]
        if as_a_machine:
            self._users = subprocess.Popen(["unshare", "--user", "sh", "-c", "echo up; exec cat"], **pipes)
            read_until(self._users.stdout, "up\n")
            for ids in ("uid_map", "gid_map"):
                Path(f"/proc/{self._users.pid}/{ids}").write_text("0 0 65536")
            unshare = ["nsenter", f"--target={self._users.pid}", "--user", *unshare]
            unshare += ["--pid", "--kill-child", "--mount-proc"]
            self._kinds += ["--user", "--pid"]
        # The shell stays, since the first process of a PID namespace must reap the orphans.
        script = " && ".join([*self._mounts(), "ip link set lo up", "echo up", "{ cat; true; }"])
        self._holder = subprocess.Popen([*self._join(), *unshare, "sh", "-c", script], **pipes)
        if not self._holder.stdout.readline():
            pytest.skip(
                "this root cannot make the namespaces and mounts that keep a container engine off the host"
            )
        pid = self._holder.pid
        self._target = int(Path(f"/proc/{pid}/task/{pid}/children").read_text()) if as_a_machine else pid

    def _mounts(self):
        for place in ("/run", "/var/lib", "/var/log", "/var/tmp", "/var/cache", "/dev/shm"):
            scratch = self.folder / place[1:]
            scratch.mkdir(parents=True)
            yield f"mount --bind {scratch} {place}"
        stage = self.folder / "cgroup"
        stage.mkdir()
        yield f"mount -t tmpfs cgroups {stage}"
        for mount, cgroup in self._cgroups.items():
            place = stage / mount.relative_to(CGROUPS)
            yield f"mkdir -p {place} && mount --bind {cgroup} {place}"
        yield "mount -t sysfs -o ro sysfs /sys"
        yield f"mount --rbind {stage} {CGROUPS}"
        # Those of the network belong to the new namespace.
        yield "mount --bind /proc/sys/net /proc/sys/net && mount --rbind /proc/sys /proc/sys"
        yield "mount -o remount,bind,ro /proc/sys && mount --make-rshared /"

    def _join(self):
        joins = "".join(
            f"echo $$ >{shlex.quote(str(each))}/cgroup.procs && " for each in self._cgroups.values()
        )
        return ["sh", "-c", joins + 'exec "$@"', "-"]

    @property
    def enter(self):
        """The words that run a command inside."""
        return [*self._join(), "nsenter", f"--target={self._target}", *self._kinds, "env", "-C", self.folder]

    def close(self):
        """Ends whatever is still in the test's own cgroups, and removes them."""

        def is_removed(cgroup):
            for folder, _, _ in os.walk(cgroup, topdown=False):
                with contextlib.suppress(OSError):
                    for pid in Path(folder, "cgroup.procs").read_text().split():
                        os.kill(int(pid), 9)
                    os.rmdir(folder)
            return not cgroup.exists()

        for process in filter(None, (self._holder, self._users)):
            process.communicate(timeout=PATIENCE)
        for cgroup in self._cgroups.values():
            eventually(lambda cgroup=cgroup: is_removed(cgroup), f"the end of {cgroup}")
