"""dcgmproftester's command lines, given to `gputare validate`."""

import os
import re

import pytest
from harness import GPUTARE, read_events, slow
from test_docs import documented_flags
from validating import BRIEF, PROFILING, finish, start, validate

# From DCGM's own tests.
FIRST_LINE = "--mode validate -d 15.0 -r 1.0 --sync-count 5 -w 10 -t {}"
SECOND_LINE = (
    "--target-max-value --no-dcgm-validation --dvs --reset "
    "--mode validate -d 15.0 -r 1.0 --sync-count 5 -w 5 -t {}"
)


@slow
@pytest.mark.parametrize("field", PROFILING)
@pytest.mark.parametrize("line", [FIRST_LINE, SECOND_LINE], ids=["first", "second"])
@pytest.mark.lengthy
def test_upstreams_line_passes_on_8_h100s(sim, line, field):
    done = finish(start(sim("8xh100"), *line.format(field).split()))
    assert (done.code, done.results) == (0, {(field, gpu): "passed" for gpu in range(8)}), done.err


@pytest.mark.parametrize(
    ("line", "fields", "gpus"), [(FIRST_LINE, PROFILING[:1], 8), (SECOND_LINE, PROFILING[1:], 2)]
)
@pytest.mark.lengthy
def test_upstreams_line_passes_in_short(sim, line, fields, gpus):
    words = line.format(",".join(fields)).replace("15.0", "0.6").replace("1.0", "0.3").split()
    done = finish(start(sim(f"{gpus}xh100"), *words))
    assert done.code == 0, done.err
    assert done.results == {(field, gpu): "passed" for field in fields for gpu in range(gpus)}
    assert "&&&&" not in done.err


@pytest.fixture
def plan(sim):
    """The trials that these words ask for. Without CUDA it gets no further."""
    node = sim(toml='gpus = "4xh100"\nruntime = false')

    def trials(words):
        node.gputare("validate", "--record", "v.jsonl", *words.split())
        (planned,) = [
            event for event in read_events(node.folder / "v.jsonl") if event["event"] == "validation"
        ]
        return planned["trials"]

    return trials


def test_a_field_takes_the_values_that_stand_at_the_next_or_the_end(plan):
    first, second, third = plan(
        "-d 5 --dvs -t 1001 -i 1 --mode fast -t dram -d 7 -i 2-3 --reset --fieldId=1004 --mode noreport"
    )
    keys = ("field", "duration_seconds", "prints_tags", "fast", "reports")
    assert [[trial[key] for key in keys] for trial in (first, second, third)] == [
        ["engine-active", 5, True, True, True],
        ["dram-active", 7, False, True, True],
        ["tensor-active", 7, False, False, False],
    ]
    assert [len(trial["gpus"]) for trial in (first, second, third)] == [1, 2, 2]


def test_defaults_groups_and_names(plan):
    (trial,) = plan("-t DCGM_FI_PROF_PIPE_TENSOR_ACTIVE,tensor_active,1004")
    assert [trial[key] for key in ("judges", "duration_seconds", "stretch_seconds", "retries")] == [
        True,
        30,
        1,
        1,
    ]
    assert [len(plan(words)) for words in ("", "-t all", "-t nonvlink", "-t NVLink", "-t 1002-1004")] == [
        17,
        17,
        10,
        2,
        3,
    ]


@pytest.mark.parametrize(
    ("words", "least", "most"),
    [
        ("-t 1004 -m 0.5", 0.45, 0.55),
        ("-t 1004 -m 0.5 -a 0.2", 0.3, 0.7),
        ("-t 1004 -a 0.2 --percent-tolerance 20 -m 0.5", 0.4, 0.6),
        ("-t 1004 --min-value 0.45", 0.45, 0.55),
        ("-t 1004 --max-value 0.55", 0.45, 0.55),
        ("-t 1004 --max-value 0.7 -a 0.1", 0.5, 0.7),
        ("-t 1009 --min-value 100 --max-value 200", 1e8, 2e8),
    ],
)
def test_the_value_flags_make_upstreams_range(plan, words, least, most):
    (trial,) = plan(words)
    assert (trial["least"], trial["most"]) == pytest.approx((least, most))


@pytest.mark.lengthy
def test_the_tolerance_and_value_flags_decide(sim):
    node = sim(toml='gpus = "h100"\nevent = [{kind = "lie", sensor = "1002", way = "factor", factor = 0.7}]')
    flags = ["-t", "1002", "--target-max-value", "-d", "0.3"]
    wishes = [
        "-t",
        "1002",
        "--percent-tolerance",
        "45",
        "-t",
        "1002",
        "-a",
        "0.1",
        "-t",
        "1002",
        "-m",
        "0.65",
    ]
    done = validate(node, *flags, *wishes)
    assert [check["result"] for check in done.json["checks"]] == ["failed", "passed", "failed", "passed"], (
        done.err
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--mode validat", "'validat' is not a mode"),
        ("--mode validate,", "'' is not a mode"),
        ("-t 1001,tenser", "'tenser' is not a field"),
        ("-t 1013", "no load is known for field 1013"),
        ("-i 0-x", "0-x"),
        ("-i 9", "9"),
        ("-i 0 --gpus 1", "-i and --gpus"),
        ("-w 100", "-w"),
        ("-r 11", "-r"),
        ("-d 0", "-d"),
        ("-d", "-d needs a value"),
        ("--sync-count 11", "--sync-count"),
        ("--min-value 2 --max-value 1", "above"),
        ("-a nan", "-a"),
        ("--log-level loud", "'loud' is not a level"),
        ("--junit /proc/none/v.xml", "cannot write"),
        ("--dsv", "--dsv"),
        ("1004", "1004"),
    ],
)
def test_bad_input_is_refused_before_any_load(sim, words, said):
    node = sim("2xh100")
    done = node.gputare("validate", "--json", *words.split())
    assert done.code == 125 and said in done.json["error"]["message"] and done.json["checks"] == []
    assert not [call for call in node.state()["calls"] if call.startswith("cu")]


def test_load_alone_needs_no_counters_and_claims_no_pass(sim):
    node = sim(toml='gpus = "3xa100"\nprivileged = false')
    (node.folder / "dcgmproftester12").symlink_to(GPUTARE)
    words = "--no-dcgm-validation -t 1004 -d 0.6 -r 0.3 --max-processes 2 --dvs"
    words += " --cublas -c x.yaml --log-file v.log"
    done = node.call("./dcgmproftester12", *words.split())
    assert done.code == 0, done.err
    assert "nothing was checked" in done.out and "passed" not in done.out.lower()
    assert re.findall(r"^&&&& .*", done.out, re.MULTILINE) == [
        "&&&& RUNNING tensor_active",
        "&&&& WAIVED tensor_active",
    ]
    assert "--cublas is ignored" in done.err and "-c is ignored" in done.err
    assert (node.folder / "v.log").read_text() == done.out
    assert sorted(os.listdir(node.folder)) == ["dcgmproftester12", "gputare-runs", "scenario.toml", "v.log"]
    (record,) = (node.folder / "gputare-runs").glob("*.jsonl")
    assert [len(event["gpus"]) for event in read_events(record) if event["event"] == "step"] == [2, 1]


def test_dvs_tags_and_noreport(sim):
    node = sim(toml='gpus = "h100"\nevent = [{kind = "lie", sensor = "1008", way = "zero"}]')
    done = node.gputare(
        "validate", *BRIEF, "--dvs", "--target-max-value", "--mode", "noreport,fast", "-t", "1001,1008"
    )
    tags = [
        "RUNNING sm_occupancy_max",
        "PASSED sm_occupancy_max",
        "RUNNING fp16_active",
        "FAILED fp16_active",
    ]
    assert (done.code, re.findall(r"^&&&& (.*)", done.out, re.MULTILINE)) == (94, tags)
    assert "expected" not in done.out


def test_nogenerateload_judges_anothers_load_against_a_given_value(sim):
    node = sim(toml='gpus = "h100"\nevent = [{kind = "tenant"}]')
    watching = ["--mode", "nogenerateload", "-t", "1004", "-w", "50"]
    assert [validate(node, *watching, *more).code for more in (["-m", "0.28"], ["-m", "0.5"], [])] == [
        0,
        94,
        91,
    ]
    assert not [call for call in node.state()["calls"] if call.startswith("cu")]


def test_the_docs_list_every_field_flag(host):
    section = host.gputare("validate", "--help").out.split("Field flags")[1].split("\n\n")[0]
    flags = {
        flag
        for term in re.findall(r"^  (-\S+(?: --\S+)?)", section, re.MULTILINE)
        for flag in term.split(", ")
    }
    assert {"-t", "--fieldId", "--reset", "-c"} <= flags
    page = documented_flags("validate")
    assert {flag for flag in flags if not re.search(rf"(?<![\w-]){flag}\b", page)} == set()
