"""Every setting of an NVIDIA GPU: made, refused and put back, by the driver and by sudo nvidia-smi."""

import os
import shutil

import pytest
from harness import ROOT, SIM
from nvidia_steps import await_busy_seconds, messages, truth, work
from settings_steps import (
    abandon,
    assert_made_and_restored,
    assert_refused,
    baseline,
    hold,
    journal,
    settings,
    start_node,
)

ALL = "--lock-clocks 1500 --lock-memory-clocks 3996 --power-limit 600 --vboost 2"
ALL_MADE = {
    "lock_mhz": 1500,
    "lock_min_mhz": 1500,
    "memory_lock_mhz": 3996,
    "power_limit_watts": 600,
    "vboost": 2,
}
SETTERS = [
    "nvmlDeviceSetPowerManagementLimit",
    "nvmlPrivateSetVboost",
    "nvmlDeviceSetMemoryLockedClocks",
    "nvmlDeviceSetGpuLockedClocks",
]


def locked_at(clock):
    return {"lock_mhz": clock, "lock_min_mhz": clock}


@pytest.mark.parametrize(
    ("model", "flags", "changed"),
    [
        ("h100", "--lock-clocks base", locked_at(1485)),
        ("h100", "--lock-clocks max", locked_at(1980)),
        ("gb10", "--lock-clocks max", locked_at(3000)),
        ("h100", "--power-limit 350", {"power_limit_watts": 350}),
        ("rtx4080", "--power-limit 400", {"power_limit_watts": 400}),
        ("h100", "--vboost 4", {"vboost": 4}),
        ("rtx4080", "-lmc 5000", {"memory_lock_mhz": 5001}),
        ("rtx4080", "-lmc 405 -lgc max", {"memory_lock_mhz": 405} | locked_at(645)),
        ("b200", ALL, ALL_MADE),
    ],
)
def test_a_setting_lasts_as_long_as_cmd(sim, model, flags, changed):
    assert_made_and_restored(start_node(sim, f"2x{model}"), flags, changed)


@pytest.mark.parametrize(
    ("gpus", "flags", "words"),
    [
        ("h100", "--power-limit 701", "200 to 700 W"),
        ("h100", "--power-limit 199", "200 to 700 W"),
        ("gb10", "--power-limit 100", "no power limit"),
        ("h100", "--vboost 5", "0 to 4"),
        ("a100", "--vboost 1", "cannot set vboost"),
        ("h100", "-lmc 2619", "Hopper"),
        ("t4", "-lmc 5001", "older than Ampere"),
        ("gb10", "-lmc 1000", "no memory clock"),
        ("b200", "-lmc 3000", "only memory clock, 3996 MHz"),
        ("rtx4080", "-lmc 12000", "405 to 11501 MHz"),
        ("rtx4080", "-lmc 405 -lgc 1500", "210 to 645 MHz at a memory clock of 405 MHz"),
        ("h100,a100", "--gpus all -lgc 1200 --power-limit 500", "100 to 400 W"),
    ],
)
def test_what_a_gpu_cannot_take_is_refused_before_any_change(sim, gpus, flags, words):
    node = start_node(sim, gpus)
    assert_refused(node, flags, words)
    assert node.state()["changes"] == []


@pytest.mark.parametrize("code", [3, 999])
@pytest.mark.parametrize("setter", SETTERS)
def test_a_setting_that_fails_on_the_second_gpu_takes_all_back(sim, setter, code):
    node = start_node(sim, "2xb200")
    node.inject("fail", "gpu=1", f"call={setter}", f"code={code}")
    assert_refused(node, ALL, "GPU 1")
    assert any(change["gpu"] == 0 for change in node.state()["changes"])


def test_a_partly_refused_lock_leaves_an_earlier_clock_lock_alone(sim):
    node = start_node(sim, "h100")
    node.inject("set", "lock=1200")
    node.inject("fail", "call=nvmlPrivateSetVboost", "code=2")
    assert_refused(node, "-lgc 1410 --power-limit 500 --vboost 1", "boost-slider")


@pytest.mark.parametrize(
    ("setter", "flags", "words"),
    [(SETTERS[0], "--power-limit 500", "reads back as 700 W"), (SETTERS[1], "--vboost 1", "reads back as 0")],
)
def test_a_setting_that_does_not_take_is_refused(sim, setter, flags, words):
    node = start_node(sim, "h100")
    node.inject("ignore", f"call={setter}")
    assert_refused(node, flags, words)


def test_saved_values_come_back_and_not_the_defaults(sim):
    node = start_node(sim, "h100")
    node.inject("set", "power_limit=512.5", "vboost=3")
    assert_made_and_restored(node, "--power-limit 300 --vboost 0", {"power_limit_watts": 300, "vboost": 0})


def test_vboost_is_set_on_the_chosen_gpu_alone(sim):
    done = start_node(sim, "2xh100").run("--gpus", "1", "--vboost", "1", cmd=[SIM, "state"])
    assert [gpu["vboost"] for gpu in done.json["gpus"]] == [0, 1]


def test_vboost_is_refused_where_the_tool_would_change_every_gpu(sim):
    node = start_node(sim, "2xh100", 'quirks = ["node-wide-vboost"]')
    assert_refused(node, "--gpus 1 --vboost 1", "one GPU")


def test_only_vboost_needs_nvidia_smi(sim):
    node = start_node(sim, "h100")
    nowhere = {"PATH": str(node.folder)}
    assert_refused(node, "--vboost 1", "nvidia-smi, which is not on PATH", env=nowhere)
    assert node.run("--power-limit", "300", cmd=[SIM, "state"], env=nowhere).code == 0


def test_a_restore_goes_on_after_a_failure_and_names_each(sim):
    node = start_node(sim, "b200")
    before = settings(node)
    running = hold(node, ALL)
    node.inject("fail", "call=nvmlDeviceResetGpuLockedClocks")
    node.inject("fail", "call=nvmlPrivateSetVboost")
    done = running.finish()
    assert (done.code, settings(node)) == (93, [before[0] | locked_at(1500) | {"vboost": 2}])
    assert "nvmlDeviceResetGpuLockedClocks" in done.err and "-rgc" in done.err and "--vboost 0" in done.err
    node.inject("end")
    assert (node.gputare("restore").code, settings(node), journal(node)) == (0, before, [])


def test_another_process_restores_every_setting_from_the_journal(sim):
    node = start_node(sim, "b200")
    node.inject("set", "power_limit=900", "vboost=1")
    before = settings(node)
    abandon(node, ALL)
    assert (node.gputare("restore").code, settings(node), journal(node)) == (0, before, [])


@pytest.mark.parametrize(("model", "flags"), [("b200", ALL), ("h100", "-lgc 1410"), ("gb10", "-lgc 1410")])
def test_a_corrupt_entry_resets_whatever_the_gpu_has(sim, model, flags):
    node = start_node(sim, model)
    before = settings(node)
    abandon(node, flags)
    journal(node)[0].write_text("{")
    assert (node.gputare("restore").code, settings(node), journal(node)) == (0, before, [])


def test_locked_clocks_go_back_to_the_baseline_and_the_rest_to_what_was_saved(sim):
    node = start_node(sim, "rtx4080")
    config = baseline(node, "lock-clocks = 1800\nlock-memory-clocks = 5001\npower-limit = 200")
    assert hold(node, f"{config} -lgc 1200 -lmc 810 --power-limit 300").finish().code == 0
    (gpu,) = settings(node)
    assert (gpu["lock_mhz"], gpu["memory_lock_mhz"], gpu["power_limit_watts"]) == (1800, 5001, 320)


def test_the_baseline_stands_in_for_values_that_are_lost(sim):
    node = start_node(sim, "h100")
    config = baseline(node, 'lock-clocks = "max"\npower-limit = 650\nvboost = 1')
    abandon(node, "--power-limit 300")
    journal(node)[0].write_text("")
    assert node.gputare("restore", *config.split()).code == 0
    (gpu,) = settings(node)
    assert (gpu["lock_mhz"], gpu["power_limit_watts"], gpu["vboost"]) == (1980, 650, 1)


def test_a_baseline_that_the_gpu_refuses_stops_a_lock_and_keeps_none_in_place(sim):
    node = start_node(sim, "a100")
    config = baseline(node, "lock-clocks = 1980").split()
    done = node.run(*config, "-lgc", "1200", cmd=["true"])
    assert (done.code, node.state()["changes"]) == (125, []) and "[baseline]" in done.err
    assert node.gputare("lock", "-lgc", "1200").code == 0
    done = node.gputare("restore", *config)
    assert (done.code, truth(node, "lock_mhz")) == (93, [None])
    assert "baseline of 1980 MHz" in done.err and "210 to 1410 MHz" in done.err


def test_a_standing_lock_turns_persistence_on_first_and_off_last(sim):
    node = start_node(sim, "h100", "persistence = false")
    before = settings(node)
    assert node.gputare("lock", "-lgc", "1410", "--power-limit", "500").code == 0
    assert settings(node) == [before[0] | locked_at(1410) | {"power_limit_watts": 500, "persistence": True}]
    assert (node.gputare("restore").code, settings(node)) == (0, before)
    order = [change["setting"] for change in node.state()["changes"]]
    assert order == ["persistence", "power_limit", "lock", "lock", "power_limit", "persistence"]


def test_N19_persistence_mode_is_read_back(sim):
    node = start_node(sim, "h100", "persistence = false")
    node.inject("ignore", "call=nvmlDeviceSetPersistenceMode")
    done = node.gputare("lock", "--power-limit", "500")
    assert (done.code, node.state()["changes"], journal(node)) == (125, [], [])
    assert "persistence mode was set to on, but reads back as off" in done.err


def test_N19_a_limit_that_somebody_raises_in_mid_run_is_a_finding_and_stays(sim):
    node = start_node(sim, "h100", "persistence = false")
    running = hold(node, "--power-limit 400 --vboost 1")
    node.inject("tenant", "monitor=true")
    node.inject("set", "power_limit=550", "vboost=3")
    done = running.finish()
    assert done.verdict == "contaminated"
    assert "power-limit changed from 400 W to 550 W" in messages(done.findings("setting-changed"))
    assert (truth(node, "power_limit_watts"), truth(node, "vboost"), journal(node)) == ([550], [3], [])


def test_N19_a_limit_that_reverted_under_a_standing_lock_is_a_finding(sim):
    node = start_node(sim, "h100")
    assert node.gputare("lock", "--power-limit", "400").code == 0
    node.inject("set", "power_limit=700")
    assert "set to 400 W, but was 700 W" in messages(node.run(cmd=work()).findings("setting-changed"))


@pytest.mark.skipif(os.geteuid() != 0, reason="the report is about root")
@pytest.mark.parametrize("flags", ["--power-limit 300", "-lgc 1410", "--vboost 1"])
def test_N20_root_without_the_capability_is_told_so(sim, flags):
    node = start_node(sim, "h100", "privileged = false")
    done = assert_refused(node, flags, "CAP_SYS_ADMIN")
    assert "with sudo" not in done.err
    assert not [event for event in done.events if event["event"] == "locked" and event["locks"]]


def test_N20_it_runs_unlocked_only_if_allowed_and_says_so(sim):
    node = start_node(sim, "h100", "privileged = false")
    done = node.run("--power-limit", "300", "--lock-optional", cmd=work())
    assert (done.code, done.summary["gpus"][0]["settings"], journal(node)) == (0, None, [])
    assert "unlocked" in done.err


def test_N20_a_user_in_a_container_is_told_of_the_capability(shared_sim):
    node = shared_sim('gpus = "h100"\nprivileged = "root"')
    without_it = ["setpriv", "--bounding-set=-sys_admin", *node.user1.become[1:]]
    done = node.gputare("run", "--record=/dev/null", "-lgc", "1410", "--", "true", under=without_it)
    assert done.code == 125 and "CAP_SYS_ADMIN" in done.err


def run_busy(node, flags, then=None):
    running = node.start("--rule=host-busy=off", *flags.split(), cmd=[SIM, "work", "--hold"])
    await_busy_seconds(running, 0.6)
    if then:
        node.inject(*then)
        await_busy_seconds(running, 3)
    return running.finish()


def test_the_summary_gives_the_base_clock_and_the_other_settings(sim):
    done = run_busy(start_node(sim, "h100"), "-lgc base --power-limit 650 --vboost 1")
    assert (done.verdict, done.summary["findings"]) == ("clean", [])
    assert "1485 MHz (locked at base)" in done.err and "set: 650 W, vboost 1" in done.err
    assert done.summary["gpus"][0]["settings"] == {
        "clock_mhz": None,
        "named_clock": "base",
        "memory_clock_mhz": None,
        "power_limit_watts": 650,
        "vboost": 1,
        "adopted": False,
    }


def test_a_run_at_its_own_power_limit_is_clean(sim):
    done = run_busy(start_node(sim, "h100"), "-lgc 1830 --power-limit 300")
    assert [finding["rule"] for finding in done.summary["findings"]] == ["power-capped"]


def test_a_memory_lock_that_is_taken_away_contaminates(sim):
    done = run_busy(start_node(sim, "rtx4080"), "-lmc 5001", then=["set", "memory_lock=off"])
    assert "ran at 11251 MHz, above the 5001 MHz memory lock" in messages(done.findings("clock-off-lock"))


@pytest.fixture
def sudo_node(shared_sim):
    node = shared_sim('gpus = "2xb200"\nprivileged = "root"')
    node.smi = shutil.which("nvidia-smi", path=node.env["PATH"])
    return node


@pytest.mark.parametrize(
    "rules",
    [
        "user1 ALL=(root) NOPASSWD: {smi}",
        "Cmnd_Alias GPU = /bin/true, {smi} -i *, {smi} boost-slider *\n%gpu-users ALL=NOPASSWD: GPU",
        "Defaults:user1 !authenticate\nuser1 ALL=(ALL:ALL) ALL",
    ],
    ids=["plain", "alias", "defaults"],
)
def test_sudo_makes_and_restores_every_setting(sudo_node, rules):
    sudo_node.sudoers(rules.format(smi=sudo_node.smi))
    assert_made_and_restored(sudo_node, ALL, ALL_MADE, sudo_node.user1)


def test_sudo_takes_the_narrow_rule_of_the_docs(sudo_node):
    docs = (ROOT / "docs/guides/admin.md").read_text()
    rule = docs.split("```sudoers\n")[1].split("```")[0]
    sudo_node.sudoers(rule.replace("/usr/bin/nvidia-smi", sudo_node.smi).replace("%gputare", "user1"))
    made = ALL_MADE | locked_at(1477)
    assert_made_and_restored(sudo_node, ALL.replace("1500", "base"), made, sudo_node.user1)


@pytest.mark.parametrize(
    "rules",
    [
        "user1 ALL=(root) NOPASSWD: {smi} -i * -lgc *",
        "user1 ALL=(root) NOPASSWD: {smi} -i * -lgc *, PASSWD: {smi} -i * -rgc",
        "user1 ALL=(root) NOPASSWD: {smi}, !{smi} * -rgc",
        "user1 ALL=(root) NOPASSWD: {smi}\nuser1 ALL=(ALL) {smi} * -rgc",
        "user1 ALL=(root) ALL\nuser1 ALL=(root) NOPASSWD: {smi} * -lgc *\nuser1 ALL=(user2) NOPASSWD: {smi}",
    ],
    ids=["absent", "password", "negated", "overridden", "as-another"],
)
def test_sudo_changes_nothing_unless_the_undo_needs_no_password(sudo_node, rules):
    sudo_node.sudoers(rules.format(smi=sudo_node.smi))
    done = assert_refused(sudo_node, "-lgc 1500", "-rgc` without a password", sudo_node.user1)
    assert f"user user1 to run {sudo_node.smi} with NOPASSWD" in done.err
    assert sudo_node.state()["changes"] == []


def test_sudo_nvidia_smi_that_exits_0_for_an_unsupported_setting_is_a_refusal(sudo_node):
    sudo_node.sudoers(f"user1 ALL=(root) NOPASSWD: {sudo_node.smi}")
    sudo_node.inject("fail", "call=nvmlDeviceSetMemoryLockedClocks", "code=3")
    assert_refused(sudo_node, ALL, "cannot set the memory clock", sudo_node.user1)
