"""Lead, agent and keeper are killed, singly and together, at random moments. No setting may stay changed.

The long form: GPUTARE_KILLS=500 scripts/test -k random_kills -rP
"""

import itertools
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from harness import GPUTARE, PATIENCE, eventually, is_alive, state_of
from holding import journal
from trial import GPU_OF, both_vendors

ROLES = ["lead", "agent", "keeper"]
VICTIMS = [set(roles) for size in (1, 2, 3) for roles in itertools.combinations(ROLES, size)]
KILLS_A_VENDOR = int(os.environ.get("GPUTARE_KILLS", 3 * len(VICTIMS)))
RUN = [GPUTARE, "run", "-lgc", "1410", "--power-limit", "400", "--record", "run.jsonl", "--", "sleep", "0.02"]


def settings(node):
    keys = ("lock_mhz", "memory_lock_mhz", "power_limit_watts", "level", "persistence")
    return [[gpu[key] for key in keys] for gpu in node.state()["gpus"]]


def freeze(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
    # In a fork, or a read of the simulated sysfs, it stops when that returns.
    eventually(lambda: state_of(pid) in ("T", "Z", None), "the stop")


def helper_of(pid):
    """Just after its fork a helper has no name of its own yet, and until its exec neither has CMD."""
    with suppress(OSError):
        for child in map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
            if is_alive(child) and Path(f"/proc/{child}/comm").read_text() != "sleep\n":
                return child
    return None


def freeze_all(lead):
    """Those of the three that exist, stopped, so that no other can appear."""
    pids = {}
    pid = lead
    for role in ROLES:
        if pid is None or not is_alive(pid):
            break
        freeze(pid)
        pids[role], pid = pid, helper_of(pid)
    return pids


def start_changing(node):
    """Returns when the first journal entry is there, or the run is over."""
    lead = node.spawn(*RUN)
    while not journal(node) and lead.poll() is None:
        time.sleep(0.0005)
    return lead


@both_vendors
@pytest.mark.lengthy
def test_random_kills_leave_nothing_changed(sim, vendor):
    node = sim(f"2x{GPU_OF[vendor]}")
    node.require_live_files()
    # As on real GPUs, a change takes time, so that kills fall between the steps of one.
    for slow in (
        ["call=nvmlDevice*[sS]et[GP]*"] if vendor == "nvidia" else ["file=pp_od_*", "file=power1_cap"]
    ):
        node.inject("slow", slow, "delay=3ms", *(["on=write"] if vendor == "amd" else []))
    original = settings(node)

    began = time.monotonic()
    lead = start_changing(node)
    changing = time.monotonic()
    assert lead.wait(PATIENCE) in (0, 91)
    whole_run, from_first_change = time.monotonic() - began, time.monotonic() - changing

    choice, tally = random.Random(vendor), Counter()
    for kill in itertools.count():
        if tally["kills"] == KILLS_A_VENDOR:
            break
        victims, anywhere = VICTIMS[kill % len(VICTIMS)], choice.random() < 0.25
        lead = node.spawn(*RUN) if anywhere else start_changing(node)
        time.sleep(choice.uniform(0, whole_run if anywhere else from_first_change))
        pids = freeze_all(lead.pid) if lead.poll() is None else {}
        hit = victims & set(pids)
        tally.update({"kills": bool(hit), "with a setting changed": bool(hit) and settings(node) != original})
        for role in sorted(pids, key=lambda role: role not in hit):
            with suppress(ProcessLookupError):
                os.kill(pids[role], signal.SIGKILL if role in hit else signal.SIGCONT)

        _, said = lead.communicate(timeout=PATIENCE)
        eventually(lambda pids=pids: not any(map(is_alive, pids.values())), "the end of all three")
        if hit == set(ROLES):
            tally["that needed restore"] += settings(node) != original
            assert node.gputare("restore").code == 0
        assert (settings(node), journal(node)) == (original, []), f"kill {kill}, of {hit}: {said}"
        assert lead.returncode != 93, said

    print(vendor, dict(tally))
    assert tally["with a setting changed"] > 0
