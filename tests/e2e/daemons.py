"""`gputare daemon` on a simulated node, and a client that speaks to it as it is told."""

import json
import signal
import sys
from pathlib import Path

from harness import GPUTARE, PATIENCE, read_until
from users import GROUP

ROOT_ONLY = 'privileged = "root"\ngpus = "2xh100"'


class Daemon:
    """Listens at the node's own socket. `log` is what it has written, once it has been stopped."""

    def __init__(self, node, *flags, group=GROUP, under=()):
        self.process = node.spawn(*under, GPUTARE, "daemon", "--group", group, *flags)
        self.log = read_until(self.process.stderr, "listening at")

    def children(self):
        pid = self.process.pid
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def stop(self, by=signal.SIGTERM):
        self.process.send_signal(by)
        self.log += self.process.communicate(timeout=PATIENCE)[1]
        return self.process.returncode


CLIENT = """
import json, os, socket, sys
devices, text = json.loads(sys.stdin.readline())
link = socket.socket(socket.AF_UNIX)
link.connect(os.environ["GPUTARE_SOCKET"])
lines = link.makefile()
print(lines.readline(), end="", flush=True)
try:
    if text is not None:
        socket.send_fds(link, [b"\\n"], [os.open(path, flags) for path, flags in devices])
        link.sendall(text.encode())
except OSError:
    pass
try:
    for line in lines:
        print(line, end="", flush=True)
except ConnectionResetError:
    pass
"""


class RawClient:
    """Opens `devices`, which are (path, flags), and sends `request`: a dict, any text, or nothing at all."""

    def __init__(self, user, request=None, devices=(), under=()):
        python = "/usr/bin/python3" if sys.executable.startswith(("/root", "/home")) else sys.executable
        self.process = user.spawn(*under, python, "-I", "-c", CLIENT)
        text = json.dumps({"id": 1} | request) + "\n" if isinstance(request, dict) else request
        self.process.stdin.write(json.dumps([[(str(path), flags) for path, flags in devices], text]) + "\n")
        self.process.stdin.flush()
        self.greeting = self.reply()

    def reply(self):
        while "reply" not in (message := json.loads(read_until(self.process.stdout, "\n"))):
            pass
        return message

    def refusal(self):
        return self.reply().get("error", {}).get("what")


def lock_request(gpu, **more):
    """`gpu` is one of those in the simulator's state."""
    asked = {"gpus": [gpu["uuid"]], "settings": {"clock_mhz": 1410}, "run_id": "run1", "until": "run-ends"}
    return {"request": "lock"} | asked | more


def device_of(node, gpu):
    return f"{node.env['GPUTARE_DEVFS']}/nvidia{gpu['minor']}"
