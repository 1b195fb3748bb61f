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


def events(kind):
    records = (lines_of(file) for file in Path().rglob("*.jsonl"))
    (record,) = (lines for lines in records if lines and json.loads(lines[0])["run_id"] == RUN)
    return [json.loads(line) for line in record if f'"event":"{kind}"' in line]


def wait_for(condition):
    while not condition():
        time.sleep(0.01)


def wait_for_process_list():
    now = time.clock_gettime(time.CLOCK_BOOTTIME) * 1e6
    # A list that is dated later may still have been begun earlier, so it takes two.
    wait_for(lambda: sum("process_count" in each and each["time_us"] > now for each in events("sample")) > 1)


def inject(*words):
    subprocess.run(["gputare-sim", "inject", *words], check=True, stdout=subprocess.DEVNULL)
    wait_for_process_list()


def perform(name):
    """Returns the case's time, or else "fail", "skip" or "crash"."""
    ran = [json.loads(line) for line in lines_of(Path("ran"))]
    is_a_repetition = bool(ran) and ran[-1][:2] == [RUN, name]
    if not is_a_repetition:
        marks = ran[-1][2] if ran and ran[-1][0] == RUN else 0
        wait_for(lambda: len(events("mark")) > marks)
    attempt = len({run for run, case, _ in ran if case == name} | {RUN})
    planned = json.loads(Path("plan.json").read_text()).get(name, [])
    actions = planned[attempt - 1].split() if attempt <= len(planned) and not is_a_repetition else []
    if {"visit", "arrive"} & {*actions}:
        wait_for_process_list()
        inject("tenant", "gpu=0")
    if {"visit", "leave"} & {*actions}:
        inject("end")
    # gputare takes a case of under a millisecond to have been reported with the one before it.
    time.sleep(0.002)
    with open("ran", "a") as log:
        print(json.dumps([RUN, name, len(events("mark"))]), file=log)
    return next((action for action in actions if action in ("fail", "skip", "crash")), attempt)


if __name__ == "__main__":
    print(perform(os.environ["CASE"]), end="")
