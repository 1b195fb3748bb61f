"""A stand-in for a container engine and its clients. The cgroups and PID namespaces are real.

As with Docker, the client only asks: the engine starts the process, outside the client's tree and with none
of its variables. An image is a word that is skipped, and its files are the host's.
"""

import json
import os
import secrets
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from harness import eventually, in_container, read_until
from slurm_daemons import members, own_freezer_cgroup

CLIENT = """#!{python} -S
import json, os, socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect({address!r})
socket.send_fds(link, [json.dumps([sys.argv, dict(os.environ)]).encode()], [0, 1, 2])
sys.exit(int(link.recv(16) or 1))
"""
TAKE_A_VALUE = {"--name", "--gpus", "-e", "-v", "--format", "--group-add"}


def make_cgroup():
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    for parent in filter(None, (own_freezer_cgroup(), Path(f"/sys/fs/cgroup{own}"))):
        if (parent / "cgroup.procs").exists() and os.access(parent, os.W_OK):
            (folder := parent / f"gputare-test-{secrets.token_hex(4)}").mkdir()
            return folder
    pytest.skip("this user cannot make a cgroup")


class Engine:
    """Puts `docker`, `podman` and `nerdctl` first on a node's PATH."""

    LAYOUTS = {
        "docker": "docker/{}",
        "podman": "machine.slice/libpod-{}.scope/container",
        "nerdctl": "system.slice/nerdctl-{}.scope",
    }

    def __init__(self, node):
        self.node = node
        self._unshare = in_container()
        self._root = make_cgroup()
        self.ids, self._cgroups, self._mains = {}, {}, {}
        self.inspections = []
        self.answers_inspect = True
        address = f"\0{self._root.name}"
        self._server = socket.create_server(address, family=socket.AF_UNIX)
        self.bin = node.folder / "clients"
        self.bin.mkdir()
        for name in self.LAYOUTS:
            (self.bin / name).write_text(CLIENT.format(python=sys.executable, address=address))
            (self.bin / name).chmod(0o755)
        node.env["PATH"] = f"{self.bin}:{node.env['PATH']}"
        threading.Thread(target=self._serve, daemon=True).start()

    def start(self, name, *words, client="docker", host_pids=False, **options):
        """Starts a container with no client of anybody's."""
        self.ids[name] = secrets.token_hex(32)
        self._cgroups[name] = self._root / self.LAYOUTS[client].format(self.ids[name])
        self._cgroups[name].mkdir(parents=True)
        self._mains[name] = self.enter(name, *([] if host_pids else self._unshare), *words, **options)
        return self._mains[name]

    def enter(self, name, *words, **options):
        join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self._cgroups[name]]
        return self.node.spawn(*join, *words, **options)

    def hold(self, name, **options):
        """Starts a container that stays on GPU 0."""
        process = self.start(name, "gputare-sim", "work", "--hold", **options)
        read_until(process.stdout, "work: holding")
        return process

    def _serve(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._answer, args=(self._server.accept()[0],), daemon=True).start()

    def _answer(self, link):
        with link, suppress(BrokenPipeError):
            request, streams, _, _ = socket.recv_fds(link, 1 << 20, 3)
            try:
                code = self._obey(*json.loads(request), streams)
            finally:
                for stream in streams:
                    os.close(stream)
            link.send(str(code).encode())

    def _obey(self, words, env, fds):
        client, verb, *words = [word for word in words if word != "container"]
        flags = {}
        while words[0].startswith("-"):
            flag = words.pop(0)
            flags[flag] = words.pop(0) if flag in TAKE_A_VALUE else True
        target, *command = words
        if verb == "inspect":
            return self._inspect(target, flags["--format"], fds[1])
        if verb == "wait":
            return self._mains[target].wait()
        options = dict(zip(("stdin", "stdout", "stderr"), fds, strict=True))
        options["env"] = {flags["-e"]: env[flags["-e"]]} if "-e" in flags else {}
        if verb == "exec":
            return self.enter(target, *command, **options).wait()
        name = flags.get("--name", f"made_up_{len(self.ids)}")
        main = self.start(
            name, *command, client=Path(client).name, host_pids="--pid=host" in flags, **options
        )
        return 0 if "-d" in flags else main.wait()

    def _inspect(self, container_id, template, output):
        name = next(name for name, known in self.ids.items() if known == container_id)
        self.inspections.append(name)
        if not self.answers_inspect:
            return 1
        os.write(output, f"a warning\n{template.replace('{{.Name}}', '/' + name)}\n".encode())
        return 0

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

        def is_gone():
            for pid in members(self._root):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            for folder, _, _ in os.walk(self._root, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)
            return not self._root.exists()

        eventually(is_gone, f"the removal of {self._root}")
