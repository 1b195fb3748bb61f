"""`start` and `stop`: a run around the lines of a script."""

import json
import os
import signal

import pytest
from harness import GPUTARE, PATIENCE, eventually, read_until
from holding import journal, locks, queue_up, tickets
from trial import patient

WORK = "gputare-sim work --seconds 0.7"


@pytest.fixture
def node(sim):
    return patient(sim("2xh100"))


def summary(node, name="out.json"):
    return json.loads(
        eventually(lambda: (node.folder / name).exists() and (node.folder / name).read_text(), name)
    )


def paused(node, before, after="gputare stop --summary out.json"):
    """A script that has run `before`, and runs `after` once its input closes."""
    script = node.spawn("bash", "-c", f"{before} || exit; echo up; cat; {after}")
    read_until(script.stdout, "up\n")
    return script


def test_a_server_and_its_client_are_one_locked_and_judged_run(node):
    lines = [
        "gputare start -g 0 -lgc 1410 || exit",
        "gputare-sim work --hold --busy 10% </dev/null & server=$!",
        WORK,
        "gputare-sim state >during.json",
        "kill $server; wait",
        "gputare stop --summary out.json",
    ]
    done = node.call("bash", "-c", "\n".join(lines))
    assert done.code == 0 and "watching GPU 0" in done.err and "gputare: clean" in done.err
    assert json.loads((node.folder / "during.json").read_text())["gpus"][0]["lock_mhz"] == 1410
    result = summary(node)
    assert (result["verdict"], result["findings"], result["command"][:2]) == ("clean", [], ["bash", "-c"])
    assert node.gputare("report", "--json").json == result
    assert (locks(node), journal(node), tickets(node)) == ([None, None], [], {})


def test_stop_exits_by_the_verdict(node):
    script = paused(node, "gputare start -g 0", "gputare stop --json")
    node.inject("tenant", "gpu=0")
    out, _ = script.communicate(timeout=PATIENCE)
    assert (script.returncode, json.loads(out)["findings"][0]["rule"]) == (90, "foreign-process")


@pytest.mark.parametrize("stop", ["exec gputare stop", "(sh -c 'gputare stop; exit $?'; exit $?)"])
def test_stop_finds_the_run_of_its_own_pid_or_an_ancestor(node, stop):
    assert node.call("bash", "-c", f"gputare start && {stop}").code == 0


def test_start_and_stop_can_follow_each_other_at_once(node):
    done = node.call(
        "bash", "-ec", "for n in 1 2 3; do gputare start -lgc 1410 --wait-timeout 0; gputare stop; done"
    )
    assert (done.code, done.err.count("gputare: clean")) == (0, 3)


@pytest.mark.parametrize("ending", ["exit", "kill -9 $$"])
def test_the_shells_end_is_a_stop(node, ending):
    node.call("bash", "-c", f"gputare start -lgc 1410 --summary out.json; {ending}")
    assert (summary(node)["outcome"], locks(node)) == ("judged", [None, None])


def test_the_lead_keeps_none_of_the_scripts_descriptors(node):
    reader, writer = os.pipe()
    done = node.call(GPUTARE, "start", "--json", pass_fds=[writer])
    os.close(writer)
    assert (done.code, os.read(reader, 1), len(done.json["gpus"])) == (0, b"", 2)
    os.close(reader)
    stopped = node.gputare("stop", "--json")
    assert (stopped.json["run_id"], stopped.json["record"]) == (done.json["run_id"], done.json["record"])


def test_start_fails_as_run_does(node):
    node.inject("tenant", "gpu=0")
    done = node.gputare("start", "--wait-timeout", "0", "--summary", "out.json")
    assert (done.code, summary(node)["outcome"]) == (75, "not-ready") and "held by" in done.err
    assert node.gputare("start", "-g", "1", "-lgc", "9000").code == 125


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda n: n.name)
def test_a_start_that_is_ended_while_it_waits_leaves_no_run(node, number):
    node.inject("tenant", "gpu=0")
    starting = node.spawn(GPUTARE, "start")
    read_until(starting.stderr, "held by")
    starting.send_signal(number)
    starting.communicate(timeout=PATIENCE)
    assert (starting.returncode, tickets(node)) == (-number, {})


def test_stop_without_a_run_is_an_error_and_leaves_no_old_summary(node):
    (node.folder / "out.json").write_text('{"verdict": "clean"}')
    done = node.gputare("stop", "--summary", "out.json")
    assert (done.code, summary(node)["verdict"]) == (125, None) and "gputare start" in done.err


def test_a_second_start_is_refused_and_the_first_goes_on(node):
    done = node.call("bash", "-c", "gputare start -g 0; gputare start -g 1; echo $?; gputare stop")
    assert (done.code, done.out) == (0, "125\n") and "started a run already" in done.err


def test_each_shell_stops_its_own_run(node):
    first = paused(node, "gputare start -g 0 -lgc 1410")
    second = paused(node, "gputare start -g 1 -lgc 1200")
    second.communicate(timeout=PATIENCE)
    assert locks(node) == [1410, None]
    waiter = queue_up(node, "-g", "0", cmd=["true"])
    first.communicate(timeout=PATIENCE)
    assert waiter.finish().code == 0


def test_parent_names_another_process(node):
    other = node.spawn("cat")
    assert node.gputare("start", "--parent", other.pid, "-lgc", "1410").code == 0
    assert node.gputare("stop").code == 125
    assert (node.gputare("stop", "--parent", other.pid).code, locks(node)) == (0, [None, None])
    assert "no process 4194304" in node.gputare("start", "--parent", "4194304").err


def test_the_env_file_shows_the_script_its_gpus_and_claims_its_orphans(node):
    node.inject("tenant", "gpu=0")
    orphan = f"(setsid -f {WORK}) | cat"
    done = node.call(
        "bash",
        "-c",
        f"gputare start --any 1 --env-file env; . ./env; {orphan}; gputare stop --summary out.json",
    )
    assert (done.code, summary(node)["gpus"][0]["index"], summary(node)["findings"]) == (0, 1, [])


def test_a_run_between_them_is_nested(node):
    done = node.call(
        "bash", "-ec", "gputare start -lgc 1410; gputare run --wait-timeout 0 -- true; gputare stop"
    )
    assert (done.code, len(node.state()["changes"])) == (0, 4)


def test_the_time_limit_restores_and_stop_hears_of_it(node):
    script = paused(node, "gputare start -lgc 1410 --time-limit 100ms")
    eventually(lambda: locks(node) == [None, None], "the restore")
    script.communicate(timeout=PATIENCE)
    assert (script.returncode, summary(node)["outcome"]) == (124, "time-limit")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name)
def test_a_lead_that_is_ended_restores_and_stop_does_not_pass(node, number):
    script = paused(node, "gputare start -lgc 1410")
    (lead,) = tickets(node)
    os.kill(lead, number)
    eventually(lambda: locks(node) == [None, None], "the restore")
    script.communicate(timeout=PATIENCE)
    assert script.returncode in (125, 128 + number)


def test_stop_passes_on_the_leads_warnings(node):
    script = paused(
        node, "gputare start -g 0 --kill-leftovers; read -r _ < <(gputare-sim work --hold </dev/null)"
    )
    _, err = script.communicate(timeout=PATIENCE)
    assert "it has now been ended" in err and node.state()["gpus"][0]["clients"] == []


@pytest.mark.parametrize("shell", ["bash", "dash"])
@pytest.mark.parametrize("line", ["timeout 60 {}", "id=$({} --json | head -n 99)"])
def test_start_looks_past_a_parent_that_ends_with_it(node, shell, line):
    start = line.format("gputare start -lgc 1410")
    assert node.call(shell, "-ec", f"{start}; {WORK}; gputare stop --summary out.json").code == 0
    assert summary(node)["duration_seconds"] >= 0.7
