"""Benchmarks that run in containers, and gputare inside one."""

import re
import shutil
import subprocess

import pytest
from engine import Engine
from harness import GPUTARE, ROOT, eventually, in_container, read_until, with_defaults
from trial import PATIENT, Trial, has_list, judged, start

HOLD = "gputare-sim work --hold"


@pytest.fixture
def engine(sim):
    stand_in = Engine(sim("1xh100"))
    yield stand_in
    stand_in.close()


def begin(node, *flags, cmd):
    running = start(node, *flags, cmd=cmd)
    read_until(running.process.stdout, "work: holding")
    await_listed(running, 1)
    return running


def await_listed(running, count):
    running.await_event("processes", lambda event: len(event["processes"]) == count)


def await_name(running, name):
    def is_named(event):
        return any(
            each.get("facts", {}).get("container", {}).get("name") == name for each in event["processes"]
        )

    running.await_event("processes", is_named)


def said(run, rule):
    return " ".join(finding["message"] for finding in run.findings(rule))


@pytest.mark.parametrize(
    "script",
    [
        f"exec docker run --rm -i --gpus all image {HOLD}",
        f"podman run --name bench image {HOLD}; echo over",
        f"nerdctl container run -i image {HOLD}",
        f"docker run -d --name bench image {HOLD} && docker wait bench",
    ],
)
def test_a_container_that_the_command_starts_is_presumed_ours(engine, script):
    running = begin(engine.node, cmd=script)
    running.await_event("processes", lambda event: event["own_clients"])
    run = judged(engine.node, running)
    assert run.verdict == "clean", run.err
    assert "ran a container client" in said(run, "presumed-ours")
    assert not run.findings("gpu-unused")


def test_a_client_behind_sudo_claims_one_container_though_its_name_cannot_be_asked_for(engine):
    if not shutil.which("sudo") or subprocess.run(["sudo", "-n", "true"], check=False).returncode != 0:
        pytest.skip("sudo is missing, or wants a password")
    engine.answers_inspect = False
    running = begin(engine.node, cmd=f"sudo -n {engine.bin}/docker run --name bench image {HOLD}")
    engine.hold("stranger")
    await_listed(running, 2)
    run = judged(engine.node, running)
    assert engine.ids["bench"][:12] in said(run, "presumed-ours")
    assert engine.ids["stranger"][:12] in said(run, "foreign-process")


@pytest.mark.parametrize("answers", [True, False], ids=["named", "nameless"])
def test_docker_exec_into_an_older_container_is_presumed_ours(engine, answers):
    engine.answers_inspect = answers
    engine.start("dev", "cat")
    running = begin(engine.node, cmd=f"docker exec -it dev {HOLD}")
    eventually(lambda: engine.inspections, "the question for its name")
    run = judged(engine.node, running)
    assert run.verdict == "clean" and run.findings("presumed-ours"), run.err
    assert engine.inspections == ["dev"]


def test_a_container_of_another_name_is_foreign_though_it_came_first(engine):
    running = start(
        engine.node, cmd=["docker", "run", "--name", "bench", "image", "sh", "-c", f"echo up; read _; {HOLD}"]
    )
    read_until(running.process.stdout, "up")
    engine.hold("stranger")
    await_name(running, "stranger")
    print(file=running.process.stdin, flush=True)
    await_name(running, "bench")
    run = judged(engine.node, running)
    assert "container stranger" in said(run, "foreign-process")
    assert "container bench" not in said(run, "foreign-process")
    assert "--own container:stranger" in run.err


def test_a_client_does_not_excuse_a_container_that_is_older_than_it(engine):
    engine.start("old", "cat")
    running = start(engine.node, cmd=["docker", "run", "image", "sh", "-c", "echo up; cat"])
    read_until(running.process.stdout, "up")
    engine.enter("old", *HOLD.split())
    await_listed(running, 1)
    assert judged(engine.node, running).verdict == "contaminated"


def test_with_no_client_a_new_container_is_foreign_and_no_engine_is_asked(engine):
    trial = Trial(engine.node)
    engine.hold("stranger")
    await_listed(trial.running, 2)
    assert "container " in engine.node.gputare("wait", "--timeout", "0", "--state-dir", "apart").err
    assert engine.ids["stranger"][:12] in engine.node.gputare("who").out
    run = trial.finish()
    assert run.verdict == "contaminated" and not engine.inspections
    again = engine.node.gputare("report", "--own", f"container:{engine.ids['stranger'][:12]}", run.record)
    assert again.code == 0


def test_the_run_id_makes_a_container_ours_for_sure(engine):
    run = judged(engine.node, begin(engine.node, cmd=f"docker run -e GPUTARE_RUN_ID image {HOLD}"))
    assert run.verdict == "clean" and not run.findings("presumed-ours")


@pytest.mark.parametrize("client", Engine.LAYOUTS)
def test_own_and_ignore_take_a_containers_name_or_id(engine, client):
    engine.hold("server", client=client)

    def gate(*flags):
        return engine.node.gputare(
            "wait", "--timeout", "0", "--max-busy", "100%", *with_defaults(["--lookup-timeout", "9"], flags)
        )

    assert gate("--own", "container:server").code == 0
    assert gate("--ignore", "container:serv*").code == 0
    assert gate("--own", f"container:{engine.ids['server'][:12]}", "--lookup-timeout", "0").code == 0
    misspelt = gate("--own", "container:sever")
    assert misspelt.code == 75 and "--own container:server" in misspelt.err
    holder = engine.node.gputare("who", "--json", "--container-names", "--lookup-timeout", "9").json["gpus"][
        0
    ]["processes"][0]
    assert (holder["container"]["id"], holder["container"]["name"]) == (engine.ids["server"], "server")


@pytest.mark.threads
def test_own_covers_a_container_that_is_born_during_the_run(engine):
    running = start(engine.node, "--own", "container:late", cmd=["cat"])
    running.await_event("command-started")
    engine.hold("late")
    await_name(running, "late")
    assert judged(engine.node, running).verdict == "clean"


def test_a_client_that_hangs_costs_only_the_name(engine):
    engine.hold("server")
    (engine.bin / "docker").write_text("#!/bin/sh\nexec sleep 5\n")
    shown = engine.node.gputare("who", "--json", "--container-names", "--lookup-timeout", "200ms")
    assert shown.json["gpus"][0]["processes"][0]["container"]["name"] is None


def test_an_empty_container_pattern_is_refused(host):
    refused = host.gputare("wait", "--own", "container:")
    assert refused.code == 125 and "container:server" in refused.err


def recipes():
    page = (ROOT / "docs/guides/containers.md").read_text()
    # The others would reach a real registry or cluster. test_kubelet.py takes their steps on one of its own.
    return [block for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL) if "gputare run" in block]


@pytest.mark.parametrize("recipe", recipes(), ids=lambda recipe: recipe[:50])
def test_the_recipes_end_clean(engine, recipe):
    node = engine.node
    (node.folder / "bench").write_text("#!/bin/sh\nexec gputare-sim work --seconds 1\n")
    (node.folder / "bench").chmod(0o755)
    (node.folder / "config.toml").write_text(PATIENT)
    node.env["GPUTARE_CONFIG"] = str(node.folder / "config.toml")
    engine.start("dev", "cat")
    if "container:server" in recipe:
        engine.hold("server")
    done = node.call("sh", "-ec", recipe)
    assert done.code == 0 and "clean" in done.err, done.err


DRIVERS = {
    "host-pids": 'gpus = "h100"\ndriver = "525.147.05"',
    "thread-ids-and-no-sizes": 'gpus = "h100"\ndriver = "560.35.03"',
    "thread-ids": 'gpus = "h100"\ndriver = "570.86.15"',
    "process-ids": 'gpus = "h100"\ndriver = "580.105.08"',
    "amd": 'gpus = "mi300x"',
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_healthy_run_in_a_container_is_clean(sim, driver):
    run = (
        Trial(sim(toml=DRIVERS[driver]), work=["--thread"], under=in_container())
        .samples(7, has_list)
        .finish()
    )
    assert run.verdict == "clean" and not run.findings("gpu-unused"), run.err
    assert bool(run.findings("presumed-ours")) == (driver in ("host-pids", "amd"))


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.lengthy
def test_a_steady_hidden_tenant_is_not_clean(sim, driver):
    trial = Trial(sim(toml=DRIVERS[driver]), work=["--thread"], under=in_container())
    run = trial.samples(8, has_list).inject("tenant", "memory=4GiB", "busy=0%").samples(10, has_list).finish()
    assert run.verdict == "inconclusive" and "--pid=host" in run.err, run.err


@pytest.mark.parametrize("driver", ["process-ids", "host-pids", "amd"])
def test_managed_memory_in_a_container_is_ours_and_hides_no_tenant(sim, driver):
    trial = Trial(sim(toml=DRIVERS[driver]), work=["--managed", "3GiB"], under=in_container())
    if driver == "process-ids":
        trial.inject("tenant", "memory=1GiB", "busy=0%")
    run = trial.samples(8, has_list).finish()
    assert "3072 MiB that no process is listed with is taken for the command's managed memory" in run.err
    assert run.verdict == ("inconclusive" if driver == "process-ids" else "clean"), run.err
    assert ("1024 MiB appeared" in run.err) == (driver == "process-ids")


def test_on_amd_a_dead_child_leaves_no_place_for_an_intruder(sim):
    node = sim(toml=DRIVERS["amd"] + '\nteardown = "3s"')
    running = start(node, cmd=f"gputare-sim work --seconds 0.7; {HOLD}", under=in_container())

    def queues(listed):
        return sorted(process["has_queue"] for process in listed["processes"])

    running.await_event("processes", lambda listed: queues(listed) == [False, True])
    node.inject("tenant")
    came = running.await_event("processes", lambda listed: sum(queues(listed)) == 2)
    running.await_event(
        "sample", lambda sample: has_list(sample) and sample["time_us"] > came["time_us"] + 400_000
    )
    run = judged(node, running)
    assert run.verdict == "inconclusive" and "among others" not in said(run, "unknown-process"), run.err


@pytest.mark.parametrize("arrival", ["0ms", "400ms"])
def test_without_sizes_a_tenant_is_seen_whenever_it_came(sim, arrival):
    tenant = f'[[event]]\nkind = "tenant"\nafter_work = "{arrival}"\nmemory = "4GiB"\nbusy = "0%"'
    node = sim(toml=f"{DRIVERS['thread-ids-and-no-sizes']}\n{tenant}")
    run = Trial(node, work=["--thread"], under=in_container()).samples(3, has_list).finish()
    assert run.verdict == "inconclusive" and "4096 MiB came during the run" in run.err


def test_after_start_the_shells_children_account_for_host_pids(sim):
    node = sim(toml=DRIVERS["amd"])
    (node.folder / "config.toml").write_text(PATIENT)
    script = (
        f"{GPUTARE} start --config config.toml && gputare-sim work --seconds 1.5; {GPUTARE} stop; exit $?"
    )
    done = node.call(*in_container(), "sh", "-c", script)
    assert done.code == 0 and "presumed-ours" in done.err, done.err


def test_N8_a_host_pid_is_presumed_ours_and_one_more_is_unknown(sim):
    trial = Trial(sim(toml=DRIVERS["host-pids"]), under=in_container())
    trial.inject("tenant", "pid=1").samples(3, has_list)  # In the container, that is gputare's own number.
    run = trial.finish()
    assert run.verdict == "inconclusive" and run.findings("presumed-ours")
    assert "pid 1 (outside our PID namespace" in said(run, "unknown-process")
    assert "--pid=host" in run.err


def test_N9_a_thread_without_a_size_is_our_one_process(sim):
    trial = Trial(sim(toml=DRIVERS["thread-ids-and-no-sizes"]), work=["--thread"], under=in_container())
    (listed,) = eventually(lambda: trial.running.events("processes")[-1]["processes"], "a listed process")
    run = trial.finish()
    assert (
        listed["driver_pid"]
        != listed["facts"]["pid"]
        == run.events[[e["event"] for e in run.events].index("command-started")]["pid"]
    )
    assert listed["memory_bytes"] == "not-supported"
    assert run.verdict == "clean" and not run.findings("presumed-ours")


@pytest.mark.parametrize("driver", ["host-pids", "amd"], ids=["S7", "A5"])
def test_S7_A5_a_pid_that_is_not_ours_holds_the_gpu_and_borrows_no_name(sim, driver):
    node = sim(toml=DRIVERS[driver])
    node.inject("tenant", "pid=1", "memory=32GiB")
    (holder,) = node.gputare("who", "--json", under=in_container()).json["gpus"][0]["processes"]
    assert (holder["pid"], holder["memory_bytes"], holder["lookup"]) == (1, 32 << 30, "other-namespace")
    assert [holder[key] for key in ("name", "user", "slurm", "container")] == [None] * 4
    gate = node.gputare("wait", "--timeout", "0", under=in_container())
    assert gate.code == 75
    assert "outside our PID namespace, or exited, 32.0 GiB" in gate.err and "--pid=host" in gate.err


def test_without_sizes_our_own_growth_and_slow_drain_are_no_tenant(sim):
    node = sim(toml=DRIVERS["thread-ids-and-no-sizes"] + '\ndrain_rate = "1GiB"')
    script = f"exec 3<&0; {HOLD} <&3 & gputare-sim work --seconds 1; sleep 1; {HOLD} --memory 8GiB; wait"
    running = start(node, cmd=script, under=in_container())
    running.await_event("sample", lambda sample: sample["memory_used_bytes"] >= 8 << 30 and has_list(sample))
    assert judged(node, running).verdict == "clean"
