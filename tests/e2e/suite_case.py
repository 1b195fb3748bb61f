"""What one case of a test's suite does. It runs inside the suite, so it imports nothing of the tests.

plan.json gives some cases a list of actions, one for each time that a run of gputare comes to them. A case's
time in milliseconds is the number of that attempt. Each action waits for the record to show it, so a
disturbance touches exactly the cases that the plan says, however busy the host is.
"""

import json
import os
import subprocess
import time
from pathlib import Path

RUN = os.environ["GPUTARE_RUN_ID"]


def lines_of(file):
    return file.read_text().split("\n")[:-1] if file.exists() else []


def count_in_record(text):
    records = (lines_of(file) for file in Path().rglob("*.jsonl"))
    (record,) = (lines for lines in records if lines and RUN in lines[0].partition('"command"')[0])
    return sum(text in line for line in record)


def wait_for_more(text, count):
    while count_in_record(text) <= count:
        time.sleep(0.01)


def wait_for_process_lists():
    """One list may have been read already, and be on its way."""
    wait_for_more('"process_count"', count_in_record('"process_count"') + 1)


def inject(*words):
    subprocess.run(["gputare-sim", "inject", *words], check=True, stdout=subprocess.DEVNULL)
    wait_for_process_lists()


def perform(name):
    """Returns the case's time, or else "fail", "skip" or "crash"."""
    ran = [json.loads(line) for line in lines_of(Path("ran"))]
    is_a_repetition = bool(ran) and ran[-1][:2] == [RUN, name]
    if not is_a_repetition:
        wait_for_more('"event":"mark"', ran[-1][2] if ran and ran[-1][0] == RUN else 0)
    attempt = len({run for run, case, _ in ran if case == name} | {RUN})
    planned = json.loads(Path("plan.json").read_text()).get(name, [])
    actions = planned[attempt - 1].split() if attempt <= len(planned) and not is_a_repetition else []
    if {"visit", "arrive"} & {*actions}:
        wait_for_process_lists()
        inject("tenant", "gpu=0")
    if {"visit", "leave"} & {*actions}:
        inject("end")
    # gputare takes a case of under a millisecond to have been reported with the one before it.
    time.sleep(0.002)
    with open("ran", "a") as log:
        print(json.dumps([RUN, name, count_in_record('"event":"mark"')]), file=log)
    return next((action for action in actions if action in ("fail", "skip", "crash")), attempt)


if __name__ == "__main__":
    print(perform(os.environ["CASE"]), end="")
