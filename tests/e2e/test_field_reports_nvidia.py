"""What went wrong for users of other tools on NVIDIA GPUs, replayed on the simulator."""

import os
import pwd
import re
import signal

import pytest
from harness import SIM, eventually, in_container, read_until
from nvidia_steps import (
    GIB,
    MIB,
    await_busy_seconds,
    await_samples,
    hold,
    look_once,
    messages,
    processes,
    status,
    truth,
    work,
)

# A second at each end of a busy stretch is not held against a lock.
LONG_ENOUGH = 2.6


def run_for_a_while(node, *flags, load=()):
    run = node.start(*flags, cmd=hold(*load))
    await_busy_seconds(run, LONG_ENOUGH)
    return run.finish()


def journal(node):
    state = node.folder / node.env["GPUTARE_STATE_DIR"]
    return [path for path in state.glob("journal*/*") if path.is_file() and path.stat().st_size]


def test_N1_the_drivers_reserve_is_not_memory_in_use(sim):
    node = sim(toml='gpus = "t4"\ndriver = "515.76"')
    assert status(node)[0]["memory_used_bytes"] == 0
    gate = look_once(node, "--max-memory", "1MiB")
    assert (gate.code, gate.json["notes"]) == (0, [])


def test_N1_with_only_the_old_call_the_reserve_is_named_and_not_waited_for(sim):
    node = sim(toml='gpus = "t4"\ndriver = "470.82.01"')
    assert status(node)[0]["memory_used_bytes"] > 100 * MIB
    assert node.gputare("status").out.count("reserve") == 1
    gate = look_once(node, "--max-memory", "1MiB")
    assert gate.code == 0
    assert "reserve" in messages(gate.json["notes"])


def test_N2_a_killed_server_blocks_until_its_memory_is_gone(sim):
    node = sim("h100")
    pid = int(node.inject("tenant", "dead=true", "memory=70GiB", "busy=0%"))
    run = node.start(cmd=[SIM, "state"])
    assert re.search(rf"pid {pid} .*exiting", read_until(run.process.stderr, "70.0 GiB"))
    assert not run.events("command-started")
    node.inject("end")
    done = run.finish()
    assert (done.code, done.json["gpus"][0]["memory_used_bytes"]) == (0, 0)


def test_N3_orphans_are_named_at_the_deadline_and_left_alive(sim):
    node = sim("4xb200")
    pids = [
        int(node.inject("tenant", f"gpu={n}", "name=sglang", "memory=145GiB", "busy=0%")) for n in range(4)
    ]
    done = node.run("--wait-timeout", "0.2s", cmd="touch started")
    assert (done.code, done.summary["outcome"], done.verdict) == (75, "not-ready", None)
    assert not (node.folder / "started").exists()
    blockers = {blocker["gpu"]: blocker["message"] for blocker in done.summary["gate"]["blockers"]}
    user = pwd.getpwuid(os.geteuid()).pw_name
    for pid, gpu in zip(pids, node.state()["gpus"], strict=True):
        assert f"pid {pid} (sglang, user {user}, 145 GiB)" in blockers[gpu["uuid"]].replace(".0 GiB", " GiB")
        assert f"pid {pid}" in done.err
        assert [client["alive"] for client in gpu["clients"]] == [True]


def test_N4_an_empty_list_in_a_container_is_not_a_drained_gpu(sim):
    node = sim(toml='gpus = "rtx4080"\ndriver = "535.183.01"')
    node.inject("tenant", "memory=7325MiB", "busy=0%")
    gate = look_once(node, under=in_container())
    assert gate.code == 75
    assert re.search(
        r"(7325 MiB|7\.2 GiB).*no visible process owns.*namespace may hide", messages(gate.json["blockers"])
    )


def test_N4_memory_that_appears_unowned_rules_out_clean(sim):
    node = sim(toml='gpus = "rtx4080"\ndriver = "535.183.01"')
    run = node.start(cmd=["cat"], under=in_container())
    run.await_event("command-started")
    node.inject("tenant", "memory=7325MiB", "busy=0%")
    await_samples(run, 10, lambda sample: sample.get("unlisted_memory_bytes") == 7325 * MIB)
    done = run.finish()
    assert (done.code, done.verdict) == (91, "inconclusive")
    assert "no listed process holds" in messages(done.findings("unknown-process"))


def test_N5_a_gpu_without_memory_is_gated_on_processes_and_utilization(sim):
    node = sim(toml='gpus = "gb10"\ndriver = "580.173.02"')
    for name, size in (("Xorg", 43), ("gnome-shell", 18)):
        node.inject("tenant", f"name={name}", f"memory={size}MiB", "type=graphics", "busy=0%")
    (gpu,) = status(node)
    assert (gpu["memory_used_bytes"], gpu["memory_total_bytes"], gpu["error"]) == (None, None, None)
    assert gpu["pci_bus_id"].startswith("000f:")
    assert re.search(r"GB10 +n/a +n/a", node.gputare("status").out)
    shown = {(process["name"], process["memory_bytes"]) for process in processes(node)}
    assert shown == {("Xorg", 43 * MIB), ("gnome-shell", 18 * MIB)}
    gate = look_once(node)
    assert gate.code == 0
    assert "memory check is skipped" in messages(gate.json["notes"])

    node.inject("tenant", "name=trainer")
    assert look_once(node).code == 75
    assert look_once(node, "--ignore", "name:trainer").code == 0
    node.inject("end")
    node.inject("phantom-busy")
    eventually(lambda: "busy" in messages(look_once(node).json["blockers"]), "utilization blocks")


def test_N7_wide_process_records_are_read_right(sim):
    node = sim(toml='gpus = "a100"\ndriver = "535.54.03"')
    tenants = {int(node.inject("tenant", f"memory={size}GiB")): size * GIB for size in (1, 2, 3)}
    assert {process["pid"]: process["memory_bytes"] for process in processes(node)} == tenants


def test_N10_an_unavailable_size_is_unknown_and_its_process_still_counts(sim):
    node = sim(toml='gpus = "rtx4080"\nquirks = ["no-process-memory"]')
    pid = int(node.inject("tenant", "memory=14360MiB", "busy=0%"))
    (gpu,) = node.gputare("who", "--json").json["gpus"]
    assert [(process["pid"], process["memory_bytes"]) for process in gpu["processes"]] == [(pid, None)]
    assert gpu["unaccounted_memory_bytes"] is None
    assert status(node)[0]["memory_used_bytes"] == 14360 * MIB
    gate = look_once(node)
    assert gate.code == 75
    assert f"pid {pid}" in messages(gate.json["blockers"])


def test_N13_among_unlike_gpus_the_one_in_use_is_watched_and_locked(sim):
    node = sim(toml='gpus = ["t4", "h100"]')
    assert truth(node, "ordinal") == [1, 0]
    run = node.start("--lock-clocks", "1410", cmd=hold(), env={"CUDA_VISIBLE_DEVICES": "0"})
    read_until(run.process.stdout, "holding")
    assert [len(clients) for clients in truth(node, "clients")] == [0, 1]
    assert truth(node, "lock_mhz") == [None, 1410]
    done = run.finish()
    assert [gpu["uuid"] for gpu in done.summary["gpus"]] == truth(node, "uuid")[1:]
    assert "given by UUID" in done.err


def test_N13_a_mig_uuid_resolves_to_its_instance_and_parent(sim):
    node = sim(toml='gpus = "2xh100"\nmig = 2')
    parent = node.state()["gpus"][1]
    instance = parent["mig_uuids"][1]
    done = node.run(cmd="echo $GPUTARE_GPUS $CUDA_VISIBLE_DEVICES", env={"CUDA_VISIBLE_DEVICES": instance})
    assert (done.code, done.out.split()) == (0, [parent["uuid"], instance])


def test_N14_a_lock_that_power_pulls_down_is_not_clean(sim):
    done = run_for_a_while(sim("h200"), "--lock-clocks", "1830", load=["--heavy"])
    assert (done.code, done.verdict) == (90, "contaminated")
    (finding,) = done.findings("clock-off-lock")
    assert re.search(r"16\d\d.* below the 1830 MHz lock, for \d+% .*power limit", finding["message"])
    assert 1400 <= int(re.search(r"such as --lock-clocks (\d+)", done.err)[1]) <= 1605


def test_N14_the_same_load_holds_a_lower_lock(sim):
    done = run_for_a_while(sim("h200"), "--lock-clocks", "1500", load=["--heavy"])
    assert (done.code, done.verdict) == (0, "clean")
    assert not done.findings("lock-unverified")


def test_N15_a_sag_in_mid_run_is_reported_with_its_cause(sim):
    node = sim("b200")
    run = node.start(cmd=f"{SIM} work --hold; {SIM} work --heavy --seconds 1.5")
    await_busy_seconds(run, 0.3)
    done = run.finish()
    assert done.verdict == "clean"
    assert re.search(r"power limit.*fell from 1965 to 15\d\d MHz", messages(done.findings("power-capped")))


def test_N16_a_trace_of_power_capping_and_a_counter_reset_raise_no_alarm(sim):
    node = sim("h100")
    node.inject("power-cap", "counters_only=true", "share=0.01%")
    run = node.start(cmd=hold())
    await_busy_seconds(run, 0.5)
    node.inject("counter-reset")
    await_busy_seconds(run, LONG_ENOUGH)
    done = run.finish()
    counter = [sample["power_capped_seconds"] for sample in run.events("sample")]
    assert counter[0] < max(counter) and counter[-1] < counter[0]
    assert done.verdict == "clean"
    assert not done.findings("power-capped") + done.findings("throttled")


def test_N17_a_low_lock_that_holds_is_clean(sim):
    done = run_for_a_while(sim("h100"), "--lock-clocks", "1200")
    assert (done.verdict, done.summary["gpus"][0]["clock_median_mhz"]) == ("clean", 1200)
    assert not done.findings("lock-unverified")


def test_N17_a_statistic_without_samples_is_missing(sim):
    node = sim("h100")
    node.inject("fail", "call=nvmlDeviceGetClockInfo", "code=3")
    done = node.run(cmd=work())
    assert done.summary["gpus"][0]["clock_median_mhz"] is None
    assert not re.search(r"\bnan\b|\b0 MHz", done.err, re.IGNORECASE)


@pytest.mark.parametrize(("script", "code"), [("exit 3", 3), ("kill -SEGV $$", -signal.SIGSEGV)])
def test_N18_a_failing_benchmark_leaves_no_lock_and_keeps_its_status(sim, script, code):
    node = sim("h100")
    done = node.run("--lock-clocks", "1410", cmd=f"ulimit -c 0; {script}")
    assert (done.code, done.summary["outcome"]) == (code, "command-failed")
    assert [change["value"] for change in node.state()["changes"]] == [1410, None]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_N18_a_signal_to_gputare_leaves_no_lock(sim, ending):
    node = sim("h100")
    run = node.start("--lock-clocks", "1410", cmd=["cat"])
    run.await_event("command-started")
    assert truth(node, "lock_mhz") == [1410]
    run.process.send_signal(ending)
    assert run.process.wait() == -ending
    eventually(lambda: truth(node, "lock_mhz") == [None] and not journal(node), "the lock is released")


def test_N18_the_journal_is_written_before_the_lock(sim):
    node = sim("h100")
    node.inject("hang", "call=nvmlDeviceSetGpuLockedClocks")
    run = node.start("--lock-clocks", "1410", cmd=["true"])
    eventually(lambda: node.state()["calls"].get("nvmlDeviceSetGpuLockedClocks"), "the lock is begun")
    (entry,) = journal(node)
    assert truth(node, "uuid")[0] in entry.read_text()
    node.inject("end")
    assert run.finish().code == 0


@pytest.mark.parametrize("code", [999, 15])
def test_N21_a_lost_gpu_keeps_its_place_and_stops_only_runs_that_need_it(sim, code):
    node = sim("4xh100")
    uuids = truth(node, "uuid")
    node.inject("lost", "gpu=2", f"code={code}")
    gpus = status(node)
    assert [(gpu["index"], gpu["error"] is None) for gpu in gpus] == [
        (0, True),
        (1, True),
        (2, False),
        (3, True),
    ]
    assert (gpus[2]["memory_used_bytes"], gpus[3]["uuid"]) == (None, uuids[3])

    healthy = node.run("-g", "3", cmd=work())
    assert (healthy.code, [gpu["uuid"] for gpu in healthy.summary["gpus"]]) == (0, uuids[3:])
    needy = node.run("-g", "1-2", cmd="echo started")
    assert (needy.code, needy.out) == (125, "")
    assert re.search(r"GPU 2.*lost", needy.err)


@pytest.mark.parametrize("command", [["status"], ["wait"], ["run", "--", "echo", "started"]])
def test_N22_an_init_that_never_returns_is_named(sim, command):
    node = sim(toml='gpus = "h200"\ndriver = "570.148.08"')
    node.inject("hang", "call=nvmlInit_v2")
    done = node.gputare(command[0], "--driver-start-timeout", "0.5s", *command[1:])
    assert (done.code, done.out) == (125, "")
    assert "nvmlInit_v2" in done.err


def test_N22_a_hang_in_mid_run_is_a_gap_and_its_lock_stays_in_the_journal(sim):
    node = sim("h200")
    run = node.start("--lock-clocks", "1410", "--driver-timeout", "2s", cmd=["cat"])
    await_samples(run, 1)
    node.inject("hang", "call=nvmlDevice*")
    assert re.search(r"nvmlDevice\w+", run.await_event("trouble")["message"])
    done = run.finish()
    assert (done.code, done.verdict) == (93, "inconclusive")
    assert done.findings("telemetry-gap")
    assert f"nvidia-smi -i {truth(node, 'uuid')[0]} -rgc" in done.err
    assert journal(node) and truth(node, "lock_mhz") == [1410]

    node.inject("end")
    assert node.run(cmd=["true"]).code == 0
    assert (journal(node), truth(node, "lock_mhz")) == ([], [None])


@pytest.mark.parametrize("command", [["status"], ["wait"], ["run", "--", "echo", "started"]])
def test_N23_an_upgraded_library_asks_for_a_reboot(sim, command):
    done = sim(toml='gpus = "h100"\ninit_error = 18').gputare(*command)
    assert (done.code, done.out) == (125, "")
    assert re.search(r"library and .*kernel module differ.*reboot.*reload", done.err, re.DOTALL)
    assert "no GPU" not in done.err


def test_N24_the_sampler_and_the_restorer_each_start_the_driver(sim):
    node = sim("2xh100")
    done = node.run("-g", "1", "--lock-clocks", "1410", cmd=work())
    state = node.state()
    assert (done.verdict, state["calls"]["nvmlInit_v2"]) == ("clean", 2)
    assert [(change["gpu"], change["value"]) for change in state["changes"]] == [(1, 1410), (1, None)]


@pytest.mark.parametrize(("xid", "verdict"), [(31, "clean"), (48, "contaminated")])
def test_N25_an_xid_counts_only_in_its_own_run_and_only_against_the_device(sim, xid, verdict):
    node = sim(toml='gpus = "h100"\ndriver = "550.127.08"')
    done = node.run(cmd=[SIM, "inject", "xid", f"code={xid}"])
    assert (done.verdict, bool(done.findings("device-error"))) == (verdict, verdict != "clean")
    assert f"Xid {xid}" in done.err
    following = node.run(cmd=work())
    assert following.verdict == "clean"
    assert "Xid" not in following.err


def test_N26_lists_are_read_less_often_than_counters_and_their_cost_is_recorded(sim):
    node = sim(toml='gpus = "rtx4080"\nquirks = ["call-costs"]')
    run = node.start("--no-wait", "--interval", "25ms", cmd=["cat"])
    await_samples(run, 40)
    done = run.finish()
    calls = node.state()["calls"]
    lists = calls["nvmlDeviceGetGraphicsRunningProcesses_v3"]
    # Two a second, and a look before and after the command.
    assert lists <= 2 * done.summary["duration_seconds"] + 4
    assert lists < calls["nvmlDeviceGetUtilizationRates"]
    assert not {"nvmlDeviceGetProcessUtilization", "nvmlDeviceGetPcieThroughput"} & calls.keys()
    listed = [sample for sample in run.events("sample") if "process_count" in sample]
    assert min(sample["driver_seconds"] for sample in listed) >= 3 * 0.0045
    assert done.summary["driver_seconds"] >= 3 * 0.0045


def test_N26_ticks_missed_in_a_slow_call_are_not_made_up(sim):
    node = sim("h100")
    run = node.start("--interval", "25ms", cmd=["cat"])
    run.await_event("command-started")
    node.inject("slow", "call=nvmlDeviceGetUtilizationRates", "delay=400ms")
    await_samples(run, 1, lambda sample: sample["driver_seconds"] >= 0.4)
    node.inject("end")
    await_samples(run, 12)
    times = [sample["time_us"] for sample in run.events("sample")]
    assert min(later - earlier for earlier, later in zip(times, times[5:], strict=False)) >= 3 * 25_000


def test_N27_a_run_shorter_than_the_counters_step_has_no_energy(sim):
    done = sim(toml='gpus = "h100"\nenergy_step = "1h"').run(cmd=["true"])
    assert len({event["energy_joules"] for event in done.events if event["event"] == "sample"}) == 1
    assert done.summary["energy_joules"] is None
    assert "too short to measure" in done.err


def test_N27_energy_names_its_method_and_flags_a_counter_that_disagrees(sim):
    node = sim("2xh100")
    node.inject("energy-drift", "gpu=1", "share=57%")
    run = node.start("-g", "all", cmd=hold("--gpus", "all"))
    await_busy_seconds(run, LONG_ENOUGH)
    done = run.finish()
    sound, drifting = done.summary["gpus"]
    assert (sound["energy_method"], sound["energy_remark"]) == ("counter", None)
    assert drifting["energy_method"] == "integrated-power"
    assert drifting["energy_joules"] == pytest.approx(sound["energy_joules"], rel=0.2)
    assert "counter disagrees" in done.err
