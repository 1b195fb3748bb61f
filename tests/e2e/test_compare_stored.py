"""What gputare compare says of the sides' conditions, and what it refuses, on built records."""

import json

import pytest
from built_records import Built, during
from harness import ROOT, read_events

POLICY = read_events(ROOT / "tests/samples/record-1.jsonl")[0]["policy"]
CAPPED = {"clock_mhz": 1269, "throttle_reason_bits": 4}


def store(host, side, figure, readings=None, policy=None, **built):
    """Two runs at 1410 MHz and 60 °C but for `readings`, whose metrics t and u are `figure` and 1."""
    (host.folder / side).mkdir()
    for run in range(2):
        figures = [{"name": "t", "value": figure * (1 + run / 1e4)}, {"name": "u", "value": 1}]
        Built(
            seconds=3,
            gpus=1,
            top_clock=1410,
            changes=during("n1", 0, 0, 3, readings or {}),
            header={"run_id": f"{side}{run}", "policy": POLICY | (policy or {})},
            figures=[each | {"better": "lower"} for each in figures],
            **built,
        ).write(host.folder / side / f"{run}.jsonl")


def compare(host, *flags):
    return host.gputare("compare", *flags, "--records", "a", "--against", "b")


@pytest.mark.parametrize(
    ("figure", "readings", "ending"),
    [
        (112, {"clock_mhz": 1269}, "the clock was 10% lower: look at the machine, not at your code"),
        (121, {"clock_mhz": 1269}, "the clock can explain 11.11% at most, which leaves 8.90%"),
        (
            111,
            CAPPED,
            "lower: B runs into the power limit; to compare at equal clocks, lock one that it holds",
        ),
        (111, {"temperature_celsius": 70}, "and the GPU was 10 °C hotter"),
    ],
)
def test_the_machine_is_blamed_only_for_what_it_can_explain(host, figure, readings, ending):
    store(host, "a", 100)
    store(host, "b", figure, readings)
    done = compare(host, "--json", "--metric", "t")
    (picked,) = done.json["comparisons"]
    assert done.code == 92 and picked["message"].endswith(ending)


def test_one_clean_run_is_enough_against_three_but_not_against_two(host):
    for side in "abc":
        store(host, side, 110 if side == "b" else 100)
    store(host, "hot", 150, {"clock_mhz": 705, "throttle_reason_bits": 32})
    tonight = ["--metric", "t", "--against", "b/0.jsonl", "hot/0.jsonl"]
    assert host.gputare("compare", "--records", "a", *tonight).code == 90
    assert host.gputare("compare", "--records", "a", "c/0.jsonl", *tonight).code == 92


def test_runs_that_are_judged_by_different_parts_are_refused(host):
    store(host, "a", 100, policy={"phase": "timed"}, marks={1.5: "timed"})
    store(host, "b", 100, marks={1.5: "timed"})
    done = compare(host)
    assert done.code == 125
    assert "a/0.jsonl is judged by the phase 'timed', and b/0.jsonl by the whole run" in done.err
    for flags, seconds in [(["--phase", "timed"], 1.5), (["--whole-run"], 3)]:
        (time,) = compare(host, "--json", "--metric", "duration_seconds", *flags).json["comparisons"]
        assert (time["outcome"], time["first"]["geometric_mean"]) == ("same", pytest.approx(seconds))


def test_flags_that_would_do_nothing_are_refused(host):
    store(host, "a", 100)
    store(host, "b", 110)
    experiment = ROOT / "tests/samples/experiment-1"
    assert compare(host, "--higher-is-better", "t").code == 0
    for done, cause in [
        (compare(host, "--higher-is-better", "tt"), "tt names no metric"),
        (compare(host, "--metric", "tt"), "has none of that name"),
        (host.gputare("report", experiment, "--higher-is-better", "tt"), "tt names no metric"),
        (host.gputare("report", "a/0.jsonl", "--higher-is-better", "tt"), "tt names no metric"),
        (host.gputare("report", experiment, "--trace", "t.json"), "--trace is of runs"),
        (host.gputare("compare", "--metric", "t", "true", "true"), "does not give a name and where"),
    ]:
        assert done.code == 125 and cause in done.err


def test_failed_requests_and_an_unused_gpu_are_part_of_the_answer(sim):
    def serve(completed, failed, ms):
        counts = {"completed": completed, "failed": failed, "total_input_tokens": 9, "request_throughput": 1}
        return f"echo '{json.dumps(counts | {'mean_ttft_ms': ms})}' >r.json"

    node = sim("2xh100")
    commands = [f"gputare-sim work --seconds 0.6; {serve(1000, 0, 20)}", serve(100, 900, 10)]
    done = node.gputare(
        "compare", "--json", "--runs", 2, "--metric", "m=json:r.json:/mean_ttft_ms", *commands
    )
    differences = [each["condition"] for each in done.json["sides"][1]["differences"]]
    assert differences == ["metric-warning", "gpu-unused"]
    assert done.json["comparisons"][0]["message"].endswith(
        "B has a warning (r.json: only 100 of 1000 requests were completed); B was not seen to use a GPU"
    )
    record = next(run["record"] for run in done.json["runs"] if run["side"] == "B")
    assert "only 100 of 1000 requests" in node.gputare("report", record).out

    assert (done.code, done.json["comparisons"][0]["outcome"]) == (91, "undecided")
    assert "B did less work than it should: r.json: only 100" in done.json["doubt"]["message"]
    folder = done.json["record"]
    assert node.gputare("report", folder, "--fail-on", "contaminated").code == 0
    assert node.gputare("report", folder, "--higher-is-better", "m").code == 91
    accepted = node.gputare("report", folder, "--rule", "unfinished-work=note", "--higher-is-better", "m")
    assert accepted.code == 92 and "check that both do the same work" in accepted.out


def test_a_side_that_left_the_gpu_alone_does_not_pass_but_one_that_took_it_up_does(host):
    store(host, "a", 100)
    store(host, "b", 50)
    # A built GPU is busy from the start, which shows no use. A's are idle at the looks around the run.
    for record in (host.folder / "a").iterdir():
        events = read_events(record)
        for look in filter(lambda event: "uncorrected_error_count" in event, events):
            look["busy_ratio"] = 0
        record.write_text("".join(json.dumps(event) + "\n" for event in events))
    done = compare(host, "--metric", "t")
    assert done.code == 91 and "it was not seen to use a GPU, and A always was" in done.out
    swapped = ["--metric", "t", "--higher-is-better", "t", "--records", "b", "--against", "a"]
    assert host.gputare("compare", *swapped).code == 0


def test_records_from_pipes_show_their_drivers(host):
    store(host, "a", 100)
    store(host, "b", 100)
    newer = """sed 's/"version": "/&9/'"""
    line = f"gputare compare --records <(cat a/0.jsonl) --against <({newer} b/0.jsonl)"
    assert "the driver was 9" in host.call("bash", "-c", line).out
