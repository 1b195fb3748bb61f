"""Real unprivileged users on a simulated node, with the real sudo.

The users, their group and the sudoers file exist only in a private mount namespace, so the host's
files stay as they are. The `shared_sim` fixture of conftest.py makes a `SharedNode`:

    node = shared_sim('gpus = "2xh100"')
    node.sudoers("user1 ALL=(root) NOPASSWD: ALL")
    node.user1.run("--lock-clocks", "1410", cmd=["true"], under=["sudo", "-n"])
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BIN, PATIENCE, Host, Node, read_until

GROUP, GID = "gpu-users", 61000
UIDS = {"user1": 61001, "user2": 61002, "outsider": 61003}
MEMBERS = ["user1", "user2"]


def require_users():
    if os.geteuid() != 0:
        pytest.skip("only root can run commands as other users")
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this root cannot make a mount namespace")


def public_folder():
    """A new folder that every user can reach, which pytest's own are not."""
    folder = Path(tempfile.mkdtemp(prefix="gputare-test.", dir="/tmp"))
    folder.chmod(0o755)
    return folder


def publish_binaries(folder):
    """Puts bin and libexec in `folder`, since the checkout may be in somebody's home. Returns the new bin."""

    def link_or_copy(source, target):
        try:
            os.link(source, target)
        except OSError:
            shutil.copy(source, target)
        os.chmod(target, 0o755)

    for part in filter(os.path.isdir, BIN.parent.glob("lib*")):
        shutil.copytree(part, folder / part.name, symlinks=True, copy_function=link_or_copy)
    (folder / "bin").mkdir()
    for program in BIN.iterdir():
        if not program.name.endswith("_test"):
            link_or_copy(program, folder / "bin" / program.name)
    for inner, _, _ in os.walk(folder):
        os.chmod(inner, 0o755)
    return folder / "bin"


class User(Host):
    """Runs commands as one user, in a home of their own. A command's PID is that of the process spawned."""

    def __init__(self, node, name):
        self.name, self.uid, self._node = name, UIDS[name], node
        home = node.folder / name
        home.mkdir()
        os.chown(home, self.uid, self.uid)
        super().__init__(home, node.env | {"HOME": str(home), "USER": name, "LOGNAME": name})

    @property
    def become(self):
        """The words that turn a command of the node's root into this user's."""
        return ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--init-groups"]

    def spawn(self, *words, **options):
        return super().spawn(*self._node.inside(self.folder, *self.become, *words), **options)


class SharedNode(Node):
    """Its own commands run as root. `user1` and `user2` are in GROUP, and `outsider` is not."""

    def __init__(self, binaries, env, toml):
        self.bin = binaries
        folder = public_folder()
        scenario = folder / "scenario.toml"
        scenario.write_text(f"shared = true\n{toml}")
        env = env | {"PATH": env["PATH"].replace(str(BIN), str(binaries)), "TMPDIR": "/tmp"}
        super().__init__(folder, env, scenario, simulator=binaries / "gputare-sim")
        self._etc = folder / "etc"
        self._namespace = self._make_namespace()
        self.user1, self.user2, self.outsider = self._users = [User(self, name) for name in UIDS]

    def _make_namespace(self):
        users = "".join(f"{name}:*:{uid}:{uid}::{self.folder / name}:/bin/sh\n" for name, uid in UIDS.items())
        groups = "".join(f"{name}:*:{uid}:\n" for name, uid in UIDS.items())
        groups += f"{GROUP}:*:{GID}:{','.join(MEMBERS)}\n"
        self._etc.mkdir()
        for name, more in {"passwd": users, "group": groups}.items():
            (self._etc / name).write_text(Path("/etc", name).read_text() + more)
            (self._etc / name).chmod(0o644)
        files = ["passwd", "group"]
        if Path("/etc/sudoers").exists():
            self.sudoers("")
            files.append("sudoers")
        binds = "".join(f"mount --bind {self._etc / name} /etc/{name} && " for name in files)
        holder = subprocess.Popen(
            ["unshare", "--mount", "--propagation", "private", "sh", "-c", binds + "echo up && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        read_until(holder.stdout, "up\n")
        return holder

    def sudoers(self, text):
        """Replaces the sudoers rules. What sudo runs gets the variables that put it on the node."""
        if not Path("/etc/sudoers").exists() or not shutil.which("sudo"):
            pytest.skip("sudo is not installed")
        kept = ("GPUTARE_", "LD_LIBRARY_PATH", "ASAN_", "UBSAN_", "LSAN_", "TSAN_")
        variables = self._etc / "sudo-environment"
        variables.write_text("".join(f"{k}={v}\n" for k, v in self.env.items() if k.startswith(kept)))
        (self._etc / "sudoers").write_text(
            "Defaults env_reset, !fqdn, !lecture, !syslog, !mail_no_user, !pam_session\n"
            f'Defaults secure_path="{self.env["PATH"]}", env_file={variables}\n'
            f"Defaults timestampdir={self._etc / 'tickets'}\n"
            f"root ALL=(ALL:ALL) ALL\n{text}\n"
        )
        (self._etc / "sudoers").chmod(0o440)

    def inside(self, folder, *words):
        """A command in the node's mount namespace, with the binaries that everybody can reach."""
        public = [str(word).replace(str(BIN), str(self.bin)) for word in words]
        return ["nsenter", f"--target={self._namespace.pid}", "--mount", "env", "-C", folder, *public]

    def spawn(self, *words, **options):
        return super().spawn(*self.inside(self.folder, *words), **options)

    def close(self):
        for user in self._users:
            user.close()
        Host.close(self)
        self._namespace.communicate(timeout=PATIENCE)
        super().close()
        shutil.rmtree(self.folder, ignore_errors=True)
