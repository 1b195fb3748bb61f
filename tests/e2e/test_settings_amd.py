"""Every setting of each AMD family, against a simulated driver that enforces its write protocol."""

import re
import shutil

import pytest
from harness import SIM, shared
from nvidia_steps import messages, truth, work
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

OVERDRIVE = "overdrive = true"
UP_TO_LINUX_6_9 = "old_clock_table = true"


def ceiling(clock):
    return {"level": "perf_determinism", "lock_mhz": clock, "lock_min_mhz": 500}


def pinned(clock):
    return {"level": "manual", "lock_mhz": clock, "lock_min_mhz": clock}


def write(node, file, *lines):
    path = f"{node.env['GPUTARE_SYSFS']}/class/drm/card{node.state()['gpus'][0]['card']}/device/{file}"
    for line in lines:
        with open(path, "w") as control:
            control.write(line)


@pytest.mark.parametrize(
    ("model", "more", "flags", "changed"),
    [
        ("mi300x", "", "-lgc max", ceiling(2100)),
        ("mi300x", UP_TO_LINUX_6_9, "-lgc 1400", ceiling(1400)),
        ("mi250", UP_TO_LINUX_6_9, "--gpus all -lgc max", ceiling(1700)),
        ("mi300x", "", "--power-limit 500", {"power_limit_watts": 500}),
        ("mi355x", "", "-lgc 1800 --power-limit 999.6", ceiling(1800) | {"power_limit_watts": 1000}),
        ("mi250", "", "--gpus all -lgc 1400 --power-limit 400", ceiling(1400) | {"power_limit_watts": 400}),
        ("rx6900xt", OVERDRIVE, "-lgc 2000", pinned(2000)),
        ("rx7900xtx", OVERDRIVE, "-lgc 2000 -lmc 800", pinned(2000) | {"memory_lock_mhz": 772}),
        ("rx7900xtx", OVERDRIVE, "-lgc max", {"level": "profile_peak"}),
        (
            "rx6900xt",
            "",
            "-lgc base --power-limit 250",
            {"level": "profile_standard", "power_limit_watts": 250},
        ),
        ("rx9070", OVERDRIVE, "-lgc max", {"level": "profile_peak"}),
        ("rx9070", "", "-lmc 1124", {"level": "manual", "memory_lock_mhz": 1124}),
    ],
)
def test_a_setting_lasts_as_long_as_cmd(sim, model, more, flags, changed):
    assert_made_and_restored(start_node(sim, f"2x{model}", more), flags, changed)


@pytest.mark.parametrize(
    ("model", "more", "flags", "words"),
    [
        ("mi300x", "", "-lgc base", "no base clock"),
        ("mi300x", "", "-lmc 1300", "no floor"),
        ("mi300x", "", "--vboost 1", "NVIDIA"),
        ("mi300x", "", "-lgc 1400 --power-limit 751", "1 to 750 W"),
        ("2xmi250", "", "--gpus 1 --power-limit 400", "second die"),
        ("rx7900xtx", "", "--power-limit 200", "272 to 350 W"),
        ("rx6900xt", "", "-lgc 2000", "ppfeaturemask"),
        ("rx6900xt", OVERDRIVE, "-lgc 400", "500 to 3000 MHz"),
        ("rx6900xt", OVERDRIVE, "-lgc 2800", "overclock"),
        ("rx9070", OVERDRIVE, "-lgc 2000", "base or max"),
        ("rx9070", "", "-lmc 2000", "96 to 1259 MHz"),
        ("rx9070", "", "-lgc max -lmc 1124", "fixes the memory clock too"),
    ],
)
def test_what_a_gpu_cannot_take_is_refused_before_any_change(sim, model, more, flags, words):
    node = start_node(sim, model, more)
    assert_refused(node, flags, words)
    assert node.state()["changes"] == []


@pytest.mark.parametrize("fault", [["fail", "code=EINVAL"], ["ignore"]], ids=lambda fault: fault[0])
@pytest.mark.parametrize("file", ["power1_cap", "power_dpm_force_performance_level", "pp_od_clk_voltage"])
@pytest.mark.parametrize("model", ["mi300x", "rx6900xt"])
def test_a_write_that_fails_on_the_second_gpu_takes_all_back(sim, model, file, fault):
    node = start_node(sim, f"2x{model}", OVERDRIVE)
    node.inject(*fault, "gpu=1", f"file={file}", "on=write")
    assert_refused(node, "--gpus 0,1 -lgc 1400 --power-limit 250", "GPU 1")
    assert any(change["gpu"] == 0 for change in node.state()["changes"])


@pytest.mark.parametrize("clock", [600, 2200])
@pytest.mark.parametrize("level", ["auto", "manual", "profile_peak"])
def test_a_radeons_own_limits_and_level_are_replayed(sim, level, clock):
    node = start_node(sim, "rx6900xt", OVERDRIVE)
    write(node, "pp_od_clk_voltage", "s 0 1000", "s 1 1800", "c")
    write(node, "power_dpm_force_performance_level", level)
    assert_made_and_restored(node, f"-lgc {clock} -lmc 673", pinned(clock) | {"memory_lock_mhz": 673})


def test_an_instincts_manual_range_and_cap_are_replayed(sim):
    node = start_node(sim, "mi300x")
    node.inject("set", "level=manual", "power_limit=600")
    write(node, "pp_od_clk_voltage", "s 0 900", "s 1 1700", "c")
    assert_made_and_restored(node, "-lgc 1400 --power-limit 450", ceiling(1400) | {"power_limit_watts": 450})


@pytest.mark.parametrize(
    ("model", "theirs", "left"),
    [
        ("mi300x", "lock=1100", ceiling(1100)),
        ("mi300x", "level=manual", {"level": "manual"}),
        ("rx6900xt", "level=low", {"level": "low"}),
    ],
)
def test_what_somebody_else_has_set_since_is_left(sim, model, theirs, left):
    node = start_node(sim, model, OVERDRIVE)
    (before,) = settings(node)
    running = hold(node, "-lgc 1400 --power-limit 250")
    node.inject("set", theirs, "power_limit=275")
    assert running.finish().findings("setting-changed")
    assert (settings(node), journal(node)) == ([before | left | {"power_limit_watts": 275}], [])


@pytest.mark.parametrize("corrupt", [False, True], ids=["entry", "corrupt-entry"])
@pytest.mark.parametrize(
    ("model", "flags"),
    [("2xmi250", "--gpus all -lgc 1400"), ("rx7900xtx", "-lgc 1400 -lmc 456"), ("rx9070", "-lgc base")],
)
def test_another_process_restores_from_the_journal(sim, model, flags, corrupt):
    node = start_node(sim, model, OVERDRIVE)
    before = settings(node)
    abandon(node, f"{flags} --power-limit {200 if model == 'rx9070' else 280}")
    for entry in journal(node) if corrupt else []:
        entry.write_text("{")
    assert (node.gputare("restore").code, settings(node), journal(node)) == (0, before, [])


def test_the_baseline_stands_in_only_for_values_that_are_lost(sim):
    node = start_node(sim, "mi300x")
    config = baseline(node, "lock-clocks = 1900\npower-limit = 700")
    assert_made_and_restored(node, f"{config} -lgc 1400", ceiling(1400))
    abandon(node, "-lgc 1400")
    journal(node)[0].write_text("")
    assert node.gputare("restore", *config.split()).code == 0
    assert (truth(node, "lock_mhz"), truth(node, "power_limit_watts")) == ([1900], [700])


def test_a_failed_restore_goes_on_and_prints_a_command_that_mends_it(sim):
    node = start_node(sim, "rx6900xt", OVERDRIVE)
    before = settings(node)
    running = hold(node, "-lgc 1400 --power-limit 250")
    node.inject("fail", "file=pp_od_clk_voltage", "on=write")
    done = running.finish()
    assert (done.code, settings(node)) == (93, [before[0] | pinned(1400) | {"level": "auto"}])
    node.inject("end")
    mend = " && ".join(re.findall(r"echo (?:'[^']*'|\w+) \| sudo tee [\w/.:-]+", done.err))
    assert node.call("sh", "-c", mend.replace("sudo ", "")).code == 0
    assert settings(node) == before


def test_a_sleeping_card_is_refused_with_how_to_wake_it(sim):
    node = start_node(sim, "rx9070")
    node.inject("suspend")
    assert_refused(node, "-lgc max", "power/control")


def test_a_read_only_sys_is_named(sim):
    node = start_node(sim, "mi300x")
    node.inject("fail", "file=power1_cap", "on=write", "code=EROFS")
    assert_refused(node, "--power-limit 500", "Read-only")


def test_a_user_is_told_that_sudo_nvidia_smi_is_no_route(shared_sim):
    node = shared_sim('gpus = "mi300x"\nprivileged = "root"')
    node.require_live_files()
    assert_refused(node, "-lgc 1400", "nvidia-smi does not reach", node.user1)
    assert_made_and_restored(node, "-lgc 1400", ceiling(1400))


def test_a_radeons_base_clock_is_judged_and_named(sim):
    done = start_node(sim, "rx9070").run("--rule=host-busy=off", "-lgc", "base", cmd=work(seconds=0.5))
    assert (done.verdict, done.summary["findings"]) == ("clean", [])
    assert "1285 MHz (locked at base)" in done.err


@pytest.mark.parametrize(
    ("capture", "clock", "words"),
    [
        ("rx6900xt", 3100, "500 to 3000 MHz"),
        ("strixpoint-apu", 3100, "600 to 2900 MHz"),
        ("rx9070", 2000, "no limits in MHz"),
        ("vega56", 1200, "no limits in MHz"),
        ("rx7600s", 1200, "no overdrive"),
    ],
)
def test_real_cards_overdrive_tables_are_told_apart(host, capture, clock, words):
    copy = shutil.copytree(shared(f"data/amd-captures/{capture}/sys"), host.folder / "sys", symlinks=True)
    done = host.run("--sysfs", copy, "--gpus", "0", "--no-wait", "-lgc", clock, cmd=["true"])
    assert done.code == 125 and words in done.err


def test_A10_a_dead_runs_lock_gives_way_to_what_that_run_saved(sim):
    node = start_node(sim, "mi300x")
    node.inject("set", "lock=1900")
    abandon(node, "-lgc 1400")
    done = node.run(cmd=[SIM, "state"])
    assert (done.json["gpus"][0]["lock_mhz"], truth(node, "lock_mhz"), journal(node)) == (1900, [1900], [])


def test_A10_a_lock_that_is_not_ours_is_reported_and_left(sim):
    node = start_node(sim, "mi300x")
    node.inject("set", "lock=1400")
    assert "clock-ceiling is 1400 MHz" in messages(node.run(cmd=work()).findings("unusual-setting"))
    assert (node.gputare("restore").code, truth(node, "lock_mhz")) == (0, [1400])


@pytest.mark.parametrize("script", ["exit 3", "kill -TERM $PPID; exec sleep 60"])
def test_A10_our_own_lock_is_undone_on_failure_and_on_a_signal(sim, script):
    node = start_node(sim, "mi300x")
    before = settings(node)
    assert node.run("-lgc", "1400", cmd=script).code in (3, -15)
    assert 1400 in [change["value"] for change in node.state()["changes"]]
    assert settings(node) == before


def test_an_older_kernels_table_shows_anothers_lock_and_that_is_put_back(sim):
    node = start_node(sim, "mi300x", UP_TO_LINUX_6_9)
    write(node, "power_dpm_force_performance_level", "perf_determinism")
    write(node, "pp_od_clk_voltage", "s 1 1200", "c")
    assert node.gputare("status", "--json").json["gpus"][0]["settings"]["clock-ceiling"] == "1200 MHz"
    assert_made_and_restored(node, "-lgc 1900", ceiling(1900))
