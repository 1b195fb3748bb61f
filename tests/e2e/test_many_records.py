"""One verdict over many nodes, and over sibling tasks. The records are made from one real run's."""

import copy
import json
import os
import re

import pytest
from harness import BIN, Node
from trial import Trial, is_busy, without_sparklines

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    env = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    node = Node(tmp_path_factory.mktemp("healthy"), env, "2xh100")
    try:
        run = Trial(node, "--lock-clocks", 1410, work=["--gpus", "all"]).samples(9, is_busy).finish()
    finally:
        node.close()
    assert run.verdict == "clean", run.err
    return run


def uuids(run):
    return [gpu["uuid"] for gpu in run.summary["gpus"]]


def write(host, name, events):
    path = host.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def report(host, *records):
    """The lines of the text, and the JSON."""
    text, data = (host.gputare("report", *flags, *records) for flags in ([], ["--json"]))
    assert text.code == data.code and not text.err, text.err
    return without_sparklines(text.out), data.json | {"report_code": data.code}


def line_of(lines, word):
    (line,) = [line for line in lines if word in line]
    return line.strip()


def when(run, kind):
    return next(event["time_us"] for event in run.events if event["event"] == kind)


def job(run, nodes, change=lambda number, event: [event]):
    """Each node does what the run's one node did. They report one after the other, the last first."""
    events, pending = [], []
    for event in run.events:
        if "node" in event:
            pending.append(event)
            continue
        for number in range(nodes, 0, -1):
            events += [new for old in pending for new in change(number, old | {"node": f"n{number}"})]
        events.append(event)
        pending = []
    return events


def test_a_clean_job_of_many_nodes_takes_six_lines(host, healthy):
    lines, summary = report(host, write(host, "job.jsonl", job(healthy, 40)))
    assert len(lines) == 6 and lines[0].startswith("gputare: clean")
    assert lines[1].startswith("  n[1-40] GPUs 0-1 NVIDIA H100")
    assert line_of(lines, "slowest").endswith("1410 MHz, level with its twins")
    assert summary["nodes"] == [f"n{number}" for number in range(1, 41)]
    assert summary["energy_joules"] == pytest.approx(40 * healthy.summary["energy_joules"], rel=1e-4)


@pytest.mark.parametrize(
    ("hot", "label"),
    [
        (lambda node, gpu: node != 7, "n[1-6,8-30] GPUs 0-1"),
        (lambda node, gpu: node < 3 or (node, gpu) == (10, 1), "n[1-2] GPUs 0-1, n10 GPU 1"),
        (lambda node, gpu: node % 2 and gpu == 0, "n[1,3,5,7,9,11,13,15] and 7 more GPU 0"),
    ],
)
def test_the_same_finding_on_many_gpus_is_told_once(host, healthy, hot, label):
    gpus = uuids(healthy)

    def heat(number, event):
        if event["event"] == "sample" and hot(number, gpus.index(event["gpu"])):
            event |= {"throttle_reason_bits": 32, "temperature_celsius": 90}
        return [event | {"thermal_seconds": "not-supported"}]

    lines, summary = report(host, write(host, "job.jsonl", job(healthy, 30, heat)))
    assert summary["report_code"] == 90
    assert re.match(
        rf"throttled: ({re.escape(label)}: thermal|n1 GPU 0: .*; likewise )", line_of(lines, "throttled")
    )
    assert line_of(lines, "H100").startswith("n[1-30] GPUs 0-1")
    assert [
        (finding["node"], finding["gpu"]) for finding in summary["findings"] if finding["rule"] == "throttled"
    ] == [(f"n{node}", gpus[gpu]) for node in range(1, 31) for gpu in (0, 1) if hot(node, gpu)]


def test_a_node_whose_gpus_are_all_slow_straggles_behind_the_job(host, healthy):
    clocks = dict(zip(uuids(healthy), (1250, 1200), strict=True))

    def sag(number, event):
        return [
            event | {"clock_mhz": clocks[event["gpu"]]} if number == 3 and "clock_mhz" in event else event
        ]

    lines, summary = report(host, write(host, "job.jsonl", job(healthy, 4, sag)))
    assert [finding["node"] for finding in summary["findings"] if finding["rule"] == "straggler"] == [
        "n3",
        "n3",
    ]
    assert re.fullmatch(
        r"slowest +n3 GPU 1 \(.*\): 1200 MHz, 15% below its twins' 1410 MHz", line_of(lines, "slowest")
    )
    slowest = {"node": "n3", "uuid": uuids(healthy)[1], "clock_median_mhz": 1200, "twins_clock_mhz": 1410}
    assert summary["slowest_gpu"] == slowest


def test_a_node_that_dies_makes_the_job_inconclusive(host, healthy):
    middle = (when(healthy, "command-started") + when(healthy, "command-ended")) // 2
    last_words = [{"event": "trouble", "time_us": middle, "node": "n2", "message": "it has fallen silent"}]

    def die(number, event):
        if number != 2 or event["time_us"] < middle:
            return [event]
        return [last_words.pop()] if last_words else []

    lines, summary = report(host, write(host, "job.jsonl", job(healthy, 3, die)))
    assert summary["report_code"] == 91
    assert {finding["node"] for finding in summary["findings"]} == {"n2"}
    assert re.match("telemetry-gap: n2 GPU.*it has fallen silent", line_of(lines, "telemetry-gap"))


def test_a_node_whose_clock_lags_is_still_seen_at_the_end(host, healthy):
    def lag(number, event):
        return [event | {"time_us": event["time_us"] - 200_000 * (number == 2)}]

    assert report(host, write(host, "job.jsonl", job(healthy, 2, lag)))[1]["verdict"] == "clean"


@pytest.mark.parametrize(("step_us", "verdict"), [(20_000, "clean"), (300_000, "inconclusive")])
def test_a_small_step_back_of_a_nodes_clock_is_no_damage(host, healthy, step_us, verdict):
    listed = next(event["time_us"] for event in healthy.events if event.get("processes"))

    def step_back(number, event):
        late = number == 2 and event["event"] == "sample" and event["time_us"] == listed
        return [event | {"time_us": event["time_us"] - step_us * late}]

    assert report(host, write(host, "job.jsonl", job(healthy, 2, step_back)))[1]["verdict"] == verdict


def test_a_node_that_the_command_left_idle_is_a_note(host, healthy):
    idle = {"busy_ratio": 0, "memory_used_bytes": 0, "process_count": 0, "processes": []}

    def rest(number, event):
        return [event | {key: value for key, value in idle.items() if key in event and number > 2}]

    lines, summary = report(host, write(host, "job.jsonl", job(healthy, 4, rest)))
    assert summary["verdict"] == "clean"
    assert "n[3-4]: the command was not seen to use a GPU" in line_of(lines, "gpu-unused")
    assert {gpu["node"] for gpu in summary["gpus"]} == {"n1", "n2"}


def test_every_node_that_was_not_restored_is_told(host, healthy):
    def refuse(number, event):
        failed = event["event"] == "released" and number > 1
        return [
            event | {"error": {"what": "cannot reset", "next_step": f"mend {number}"}} if failed else event
        ]

    lines, summary = report(host, write(host, "job.jsonl", job(healthy, 12, refuse)))
    assert summary["exit_code"] == 93 and summary["restore_error"]["message"] == "n2: cannot reset"
    assert {error["node"] for error in summary["restore_errors"]} == {f"n{number}" for number in range(2, 13)}
    assert "n9: cannot reset" in "\n".join(lines) and line_of(lines, "mend 9")
    assert line_of(lines, "likewise").startswith("likewise on n[10-12]")


def test_blockers_name_their_nodes(host, healthy):
    events = job(healthy, 5)
    gate = next(event for event in events if event["event"] == "gate")
    blocker = {"gpu": uuids(healthy)[0], "message": "GPU 0: it is too hot", "next_step": "wait"}
    shut = gate | {"ready": False, "blockers": [blocker | {"node": node} for node in ("n2", "n3", "n5")]}
    lines, summary = report(host, write(host, "job.jsonl", [*events[: events.index(gate)], shut, events[-1]]))
    assert summary["report_code"] == 75
    assert line_of(lines, "too hot") == "n[2-3,5]: GPU 0: it is too hot"
    assert [blocker["node"] for blocker in summary["gate"]["blockers"]] == ["n2", "n3", "n5"]


def task(run, number, heard="clean", hot=False, round_=0):
    """Of a step's three tasks, the first two watch a GPU each. `heard` is what the others told this one."""
    own = uuids(run)[number : number + 1]
    others = [gpu for gpu in uuids(run) if gpu not in own]
    events = []
    for event in copy.deepcopy(run.events):
        kind, stamp = event["event"], {"time_us": event["time_us"], "node": run.summary["nodes"][0]}
        if event.get("gpu") in others or (not own and kind in ("watch", "host", "locked", "released")):
            continue
        if kind == "run":
            event |= {"sibling_group": "lab/7.0", "sibling_count": 3, "run_id": f"task{number}-{round_}"}
            event |= {"sibling_rank": number, "unix_seconds": event["unix_seconds"] + 100 * round_}
        elif kind == "selection":
            event["gpus"] = own
            events.append({"event": "delegated", "gpus": others} | stamp)
        elif kind == "locked":
            event["locks"] = [lock for lock in event["locks"] if lock["gpu"] in own]
        elif kind == "sample" and hot:
            event["throttle_reason_bits"] = 32
        elif kind == "end" and heard != "nothing":
            events.append(
                {"event": "sibling-judged", "gpus": others, "run_id": "abc", "verdict": heard} | stamp
            )
        events.append(event)
    return events


def step(host, run, round_=0, hot=None):
    return [
        write(
            host, f"gputare-runs/{round_}-{number}.jsonl", task(run, number, hot=number == hot, round_=round_)
        )
        for number in range(3)
    ]


@pytest.mark.parametrize("number", [0, 2], ids=["with-a-gpu", "with-none"])
@pytest.mark.parametrize(
    ("heard", "code"), [("clean", 0), ("contaminated", 90), ("inconclusive", 91), (None, 91), ("nothing", 91)]
)
def test_a_task_alone_takes_its_siblings_verdicts(host, healthy, number, heard, code):
    lines, summary = report(host, write(host, "task.jsonl", task(healthy, number, heard)))
    assert summary["report_code"] == code
    assert {finding["rule"] for finding in summary["findings"]} == ({"sibling"} if code else set())
    assert line_of(lines, "watched by other tasks").startswith("GPUs 0-1" if number else "GPU 1")
    if code and heard != "nothing":
        assert "(run abc)" in line_of(lines, "sibling:")


def test_the_records_of_a_step_merge_into_one_summary(host, healthy):
    records = step(host, healthy)
    lines, summary = report(host, *records, records[0])
    assert summary["verdict"] == "clean" and summary["merged_records"] == [str(record) for record in records]
    assert summary["gpus"] == healthy.summary["gpus"]
    assert summary["energy_joules"] == healthy.summary["energy_joules"]
    assert summary["findings"] == summary["delegated_gpus"] == []
    assert line_of(lines, "H100").startswith("GPUs 0-1") and "and 2 more" in line_of(lines, "records")


def test_one_disturbed_task_contaminates_the_step(host, healthy):
    _, summary = report(host, *step(host, healthy, hot=1))
    assert summary["report_code"] == summary["exit_code"] == 90
    assert [(finding["rule"], finding["gpu"]) for finding in summary["findings"]] == [
        ("throttled", uuids(healthy)[1])
    ]


def test_a_missing_record_is_noticed(host, healthy):
    first, second, third = step(host, healthy)
    lines, summary = report(host, first, third)
    assert summary["report_code"] == 91 and summary["energy_joules"] is None
    assert "GPU 1: the record of the task that watched it is missing" in line_of(lines, "is missing")
    lines, summary = report(host, first, second)
    assert summary["report_code"] == 91 and line_of(lines, "only 2 of the step's 3 records")


def test_a_gpu_whose_watcher_left_before_the_others_is_in_doubt(host, healthy):
    first, second, third = step(host, healthy)
    lines, summary = report(host, first, second, write(host, third, task(healthy, 2, heard=None)))
    assert summary["report_code"] == 91 and "GPUs 0-1" in line_of(lines, "did not stay")


def test_a_gpu_that_a_late_task_watched_anew_counts_once(host, healthy):
    first, second, third = step(host, healthy)
    late = task(healthy, 0)
    late[0] |= {"sibling_rank": 2, "run_id": "late"}
    _, summary = report(host, first, second, write(host, third, late))
    assert summary["verdict"] == "clean" and [gpu["uuid"] for gpu in summary["gpus"]] == uuids(healthy)
    again = healthy.summary["gpus"][0]["energy_joules"]
    assert summary["energy_joules"] == pytest.approx(healthy.summary["energy_joules"] + again, abs=0.01)


def test_a_task_that_failed_or_never_started_shows_in_the_step(host, healthy):
    first, second, third = step(host, healthy)
    events = task(healthy, 2)
    next(event for event in events if event["event"] == "command-ended")["exit_code"] = 3
    _, summary = report(host, first, second, write(host, third, events))
    assert (summary["outcome"], summary["exit_code"], summary["verdict"]) == ("command-failed", 3, "clean")
    write(host, third, [*events[:2], events[-1] | {"error": {"what": "no luck", "next_step": ""}}])
    lines, summary = report(host, first, second, third)
    assert (summary["outcome"], summary["verdict"]) == ("error", "inconclusive")
    assert line_of(lines, "no luck") and line_of(lines, "never started")


def test_with_no_operand_report_takes_the_newest_record_and_its_siblings(host, healthy):
    stranger = write(host, "gputare-runs/other.jsonl", healthy.events)
    earlier, latest = step(host, healthy, round_=0, hot=0), step(host, healthy, round_=1)
    _, summary = report(host)
    assert summary["verdict"] == "clean"
    assert summary["merged_records"] == [f"gputare-runs/{record.name}" for record in latest]

    _, summaries = report(host, stranger, *earlier, *latest)
    assert [(run["verdict"], len(run["merged_records"])) for run in summaries["runs"]] == [
        ("clean", 0),
        ("contaminated", 3),
        ("clean", 3),
    ]
