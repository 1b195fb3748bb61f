"""Windows of samples, from the real agent of a job that says it is large."""

import json
import re
import socket
import time

from harness import GPUTARE, PATIENCE, ROOT, read_until
from trial import has_list, is_busy, run_to_end


def steps_in_the_manual():
    text = (ROOT / "docs/record.md").read_text().partition("### Windows")[2].partition("\n### ")[0]
    rows = re.findall(r"^\| ([\d.]+) \| (.*) \|$", text, re.MULTILINE)
    return {key: float(step) for step, keys in rows for key in re.findall(r"`(\w+)`", keys)}


def read_column(text, step):
    """By the manual, and with none of gputare's code."""
    origin = steps = 0
    for item in text.split():
        word, _, repeats = item.partition("*")
        for _ in range(int(repeats or 1)):
            if word == "." or word[0].isalpha():
                yield None if word == "." else word
                continue
            origin, steps = (float(word[1:]), 0) if word[0] == "=" else (origin, steps + int(word))
            yield round(origin + steps * step, 9)


def unpacked(event):
    if event["event"] != "samples":
        return [event]
    gaps = [int(gap) for gap in read_column(event["gaps_us"], 1)]
    columns = {
        key: list(read_column(event[key], step))
        for key, step in steps_in_the_manual().items()
        if key in event
    }
    assert set(event) - set(columns) == {"event", "time_us", "node", "gpu", "count"}
    return [
        {
            "event": "sample",
            "time_us": event["time_us"] - sum(gaps[at:]),
            "node": event["node"],
            "gpu": event["gpu"],
        }
        | {key: column[at] for key, column in columns.items() if key != "gaps_us"}
        for at in range(event["count"])
    ]


class Agent:
    """Stands where the lead does."""

    def __init__(self, node):
        self.link, theirs = socket.socketpair()
        self.link.settimeout(PATIENCE)
        with theirs:
            node.spawn(GPUTARE, "agent", stdin=theirs)
        self.lines, self.events = self.link.makefile(), []
        paths = {"sysfs": node.env.get("GPUTARE_SYSFS", "/sys"), "state_dir": str(node.folder), "socket": ""}
        self.ask("open", **paths, baseline={}, driver_timeout_seconds=60, open_timeout_seconds=60, lead_pid=1)
        self.gpus = [gpu["uuid"] for gpu in self.events[0]["gpus"]]

    def read_until(self, matches):
        for line in self.lines:
            message = json.loads(line)
            if "event" in message:
                self.events.append(message)
            if matches(message):
                return message
        raise AssertionError("the agent has gone")

    def ask(self, request, **members):
        self.link.sendall(json.dumps({"request": request, "id": 1, **members}).encode() + b"\n")
        assert "error" not in self.read_until(lambda message: "reply" in message)

    def watch(self, nodes):
        pace = {"interval_seconds": 0.1, "list_interval_seconds": 0.5, "awaits_departures": False}
        self.ask("watch", gpus=self.gpus, bystanders=[], nodes=nodes, **pace)

    def await_sample(self, matches):
        self.read_until(lambda message: "event" in message and any(map(matches, unpacked(message))))

    def note(self, event):
        self.events.append(event | {"time_us": time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000})

    def close(self):
        self.lines.close()
        self.link.close()


def test_a_disturbance_inside_a_window_is_judged_as_in_single_samples(sim):
    node = sim("h100")
    frame = {event["event"]: event for event in run_to_end(node, cmd=["true"]).events}
    agent = Agent(node)
    agent.events += [frame["selection"], frame["gate"]]
    agent.watch(nodes=256)
    agent.note(frame["command-started"])
    work = node.spawn("gputare-sim", "work", "--hold", env={"GPUTARE_RUN_ID": frame["run"]["run_id"]})
    read_until(work.stdout, "work: holding")
    agent.await_sample(lambda sample: is_busy(sample) and has_list(sample))
    node.inject("thermal")
    agent.await_sample(lambda sample: sample.get("throttle_reason_bits") == 32)
    agent.note(frame["command-ended"])
    agent.watch(nodes=256)
    agent.note(frame["end"])
    agent.close()

    def report(name, events):
        (node.folder / name).write_text(
            "".join(json.dumps(event) + "\n" for event in [frame["run"], *events])
        )
        return node.gputare("report", "--json", name).json | {"record": None}

    windowed = report("windowed.jsonl", agent.events)
    assert any(event["event"] == "samples" for event in agent.events)
    assert windowed["verdict"] == "contaminated"
    assert [finding["rule"] for finding in windowed["findings"] if finding["effect"] != "note"] == [
        "throttled"
    ]
    single = report("single.jsonl", [sample for event in agent.events for sample in unpacked(event)])
    assert windowed["findings"] == single["findings"] and windowed["gpus"] == single["gpus"]

    looks = [event for event in agent.events if "uncorrected_error_count" in event]
    assert [look["event"] for look in looks] == ["sample", "sample"]

    window = next(event for event in agent.events if event["event"] == "samples")
    window["count"] += 1
    assert any(
        "cannot be unpacked" in finding["message"]
        for finding in report("bad.jsonl", agent.events)["findings"]
    )
