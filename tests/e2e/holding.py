"""Runs that stay until the test lets them go, and what they leave on a node."""

import contextlib
import json
import os
import signal
from pathlib import Path

from harness import children, eventually, is_alive, read_until

STAY = "echo up; exec cat"


def hold(host, *flags, cmd=STAY, **options):
    """A run whose CMD has started. `finish` ends it."""
    running = host.start("--fail-on", "contaminated", *flags, cmd=cmd, **options)
    read_until(running.process.stdout, "up\n")
    return running


def queue_up(host, *flags, cmd=STAY, behind="queued behind", **options):
    """A run that has said that it waits."""
    running = host.start("--fail-on", "contaminated", *flags, cmd=cmd, **options)
    running.said = read_until(running.process.stderr, behind) + read_until(running.process.stderr, "\n")
    return running


def locks(node):
    return [gpu["lock_mhz"] for gpu in node.state()["gpus"]]


def journal(node):
    return sorted(Path(node.env["GPUTARE_STATE_DIR"]).glob("journal-*/*.json"))


def tickets(node):
    """By the PID of their run."""
    files = Path(node.env["GPUTARE_STATE_DIR"]).glob("leases/*.ticket")
    states = [json.loads(lines[-1]) for file in files if (lines := file.read_text().split("\n")[1:-1])]
    return {ticket["pid"]: ticket for ticket in states}


def await_stage(node, running, stage):
    eventually(lambda: tickets(node).get(running.process.pid, {}).get("stage") == stage, stage)


def helpers_of(running):
    """The PIDs of a locked run's lead, agent and keeper."""
    agent = children(running.process.pid)["gputare-agent"]
    return [running.process.pid, agent, children(agent)["gputare-keeper"]]


def kill_all(*pids):
    """None of them gets to see another go."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            os.kill(pid, number)
    eventually(lambda: not any(map(is_alive, pids)), "their end")


def entries(node):
    return [json.loads(file.read_text()) for file in journal(node)]


def route_of(done):
    (locked,) = (event for event in done.events if event["event"] == "locked")
    return locked["route"]


def minder_of(entry):
    """The PID of the keeper that stays with a standing lock, and so has this journal entry open."""

    def find():
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                is_keeper = (folder / "comm").read_text() == "gputare-keeper\n"
                if is_keeper and any(fd.readlink() == entry for fd in (folder / "fd").iterdir()):
                    return int(folder.name)
        return None

    return eventually(find, "the lock's minder")
