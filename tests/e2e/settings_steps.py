"""Steps that the tests of settings share."""

import json
import os
import signal
from pathlib import Path

from amd_tree import live
from harness import SIM, children, eventually, is_alive, read_until

KEYS = ("lock_mhz", "lock_min_mhz", "memory_lock_mhz", "power_limit_watts", "vboost", "persistence", "level")
HOLD = "echo up; exec cat"


def start_node(sim, gpus, more=""):
    node = sim(toml=f'gpus = "{gpus}"\n{more}')
    return live(node) if node.state()["vendor"] == "amd" else node


def settings_in(state):
    return [{key: gpu[key] for key in KEYS} for gpu in state["gpus"]]


def settings(node):
    return settings_in(node.state())


def journal(node):
    return sorted(Path(node.env["GPUTARE_STATE_DIR"]).glob("journal-*/*.json"))


def assert_made_and_restored(node, flags, changed, runner=None):
    """While CMD runs, exactly the keys of `changed` differ on every GPU. Afterwards none does."""
    before = settings(node)
    done = (runner or node).run(*flags.split(), cmd=[SIM, "state"])
    assert done.code == 0, done.err
    assert settings_in(json.loads(done.out)) == [gpu | changed for gpu in before]
    assert (settings(node), journal(node)) == (before, [])
    return done


def assert_refused(node, flags, words, runner=None, **options):
    """CMD does not start, and nothing stays changed."""
    before = settings(node)
    done = (runner or node).run(*flags.split(), cmd="echo started", **options)
    assert (done.code, done.out) == (125, ""), done.err
    assert words in done.err and "next:" in done.err
    assert (settings(node), journal(node)) == (before, [])
    return done


def hold(node, flags):
    running = node.start(*flags.split(), cmd=HOLD)
    read_until(running.process.stdout, "up\n")
    return running


def abandon(node, flags):
    """Leaves the settings made and journalled, with nobody alive to restore them."""
    lead = hold(node, flags).process.pid
    agent = children(lead)["gputare-agent"]
    pids = [lead, agent, children(agent)["gputare-keeper"]]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            os.kill(pid, number)
    eventually(lambda: not any(map(is_alive, pids)), "their end")


def baseline(node, text):
    """The flags that give gputare this site baseline."""
    file = node.folder / "config.toml"
    file.write_text(f"[baseline]\n{text}\n")
    return f"--config {file}"
