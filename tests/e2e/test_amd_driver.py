"""What the AMD driver makes of odd, broken and changing files."""

import shutil

import pytest
from amd_tree import Tree, live, write
from trial import Trial, is_busy

GIB = 2**30


@pytest.fixture
def tree(host):
    return Tree(host.folder / "host")


def status(host, tree):
    return host.gputare("status", "--json", *tree.flags).json["gpus"]


def holders(host, tree):
    (gpu,) = host.gputare("who", "--json", *tree.flags).json["gpus"]
    return {process["pid"]: process["memory_bytes"] for process in gpu["processes"]}


def look_once(host, tree):
    return host.gputare("wait", "--timeout", "0", *tree.flags)


@pytest.mark.parametrize("text", ["", "12 MB", "-1", "0x10", "9" * 30, Tree.TOTAL + 1, b"\xff\x00\x1b[2J"])
def test_garbled_memory_is_missing_and_blocks_the_gate(host, tree, text):
    write(tree.device, mem_info_vram_used=text)
    assert status(host, tree)[0]["memory_used_bytes"] is None
    done = look_once(host, tree)
    assert done.code == 75 and "garbled" in done.err


@pytest.mark.parametrize("names", [["used"], ["total"], ["used", "total"]])
def test_an_instinct_without_its_memory_files_is_not_ready(host, tree, names):
    assert look_once(host, tree).code == 0
    for name in names:
        (tree.device / f"mem_info_vram_{name}").unlink()
    assert look_once(host, tree).code == 75


def test_an_mi300a_has_no_memory_files_and_is_judged_by_its_processes(host):
    tree = Tree(host.folder / "host", device_id="74A0")
    for name in ("used", "total"):
        (tree.device / f"mem_info_vram_{name}").unlink()
    assert look_once(host, tree).code == 0
    tree.add_kfd_process(4100, GIB)
    assert look_once(host, tree).code == 75


@pytest.mark.parametrize(
    ("file", "text", "key"),
    [
        ("gpu_busy_percent", "65535", "busy_ratio"),
        ("hwmon/hwmon3/freq1_input", "fast", "clock_mhz"),
        ("hwmon/hwmon3/power1_input", "", "power_watts"),
        ("hwmon/hwmon3/temp2_input", "511000", "temperature_celsius"),
    ],
)
def test_a_garbled_sensor_is_missing_and_spares_the_others(host, tree, file, text, key):
    (before,) = status(host, tree)
    (tree.device / file).write_text(text)
    (after,) = status(host, tree)
    assert {name for name in before if before[name] != after[name]} - {"driver_seconds"} == {key, "missing"}
    assert (after[key], after["missing"][key]) == (None, "garbled")


@pytest.mark.parametrize("file", ["gpu_metrics", "gpu_busy_percent"])
def test_a_run_with_a_garbled_needed_file_is_inconclusive(host, tree, file):
    write(tree.device, **{file: "not what the driver writes"})
    run = host.run("--no-wait", *tree.flags, cmd=["sleep", "0.5"])
    assert (run.code, run.verdict) == (91, "inconclusive"), run.err
    assert "made no sense" in run.findings("telemetry-gap")[0]["message"]


@pytest.mark.parametrize(
    "file", [f"proc/4100/vram_{Tree.GPU_ID}", "topology/nodes/1/gpu_id", "topology/nodes/1/properties"]
)
def test_a_garbled_kfd_file_is_not_an_empty_process_list(host, tree, file):
    tree.add_kfd_process(4100, 0)
    assert look_once(host, tree).code == 0
    (tree.kfd / file).write_text("?\n")
    assert look_once(host, tree).code == 75


def test_a_card_with_a_garbled_uevent_keeps_its_place(host, tree):
    shutil.copytree(tree.device, tree.root / "sys/class/drm/card2/device")
    write(tree.root / "sys/class/drm/card2/device", uevent="?")
    errors = [gpu["error"] for gpu in status(host, tree)]
    assert len(errors) == 2 and errors.count(None) == 1
    assert "card2/device/uevent" in str(errors)
    assert look_once(host, tree).code == 125


def test_contexts_and_partitions_of_one_process_are_added_up(host, tree):
    tree.add_node(2, 777, partition=1)
    tree.add_kfd_process(4100, 1 * GIB)
    tree.add_kfd_process(4100, 2 * GIB, gpu_id=777)
    tree.add_kfd_process(4100, 4 * GIB, context="context_1")
    tree.add_kfd_process(4200, 8 * GIB, gpu_id=999)
    assert holders(host, tree) == {4100: 7 * GIB}


def test_contexts_beside_a_process_are_its_own_M6(host, tree):
    tree.add_kfd_process(4100, 1 * GIB)
    tree.add_kfd_process("pid:4100-id:1", 39 * GIB)
    tree.add_kfd_process("pid:410-id:2", 2 * GIB)
    tree.add_kfd_process("pid:4200-id:1", 0)
    write(tree.kfd / "proc/pid:4200-id:1/queues/0", gpuid=str(Tree.GPU_ID).encode())
    assert holders(host, tree) == {4100: 40 * GIB, 410: 2 * GIB, 4200: 0}


def test_a_queue_alone_puts_a_process_on_the_gpu(host, tree):
    for pid, gpu_id in ((4100, Tree.GPU_ID), (4200, 999)):
        tree.add_kfd_process(pid, 0)
        write(tree.kfd / f"proc/{pid}/queues/0", gpuid=str(gpu_id).encode())
    assert holders(host, tree) == {4100: 0}


@pytest.mark.parametrize("local_pid", [4100, 17], ids=["on the host", "in a container"])
def test_fdinfo_adds_only_the_clients_that_kfd_does_not_know(host, tree, local_pid):
    tree.use(30 * GIB)
    tree.add_kfd_process(4100, 20 * GIB)
    tree.add_drm_client(local_pid, 19 * GIB, client_id=1, holds_kfd=True)
    tree.add_drm_client(5000, 10 * GIB, client_id=2)
    assert holders(host, tree) == {4100: 20 * GIB, 5000: 10 * GIB}


def test_fdinfo_counts_a_shared_client_once_and_leaves_out_monitors(host, tree):
    tree.remove_kfd()
    tree.use(10 * GIB)
    for pid, descriptor in ((5000, 7), (5000, 8), (5001, 7)):
        tree.add_drm_client(pid, 10 * GIB, client_id=2, descriptor=descriptor)
    tree.add_drm_client(6000, 12 * 1024, client_id=3)
    assert holders(host, tree) == {5000: 10 * GIB}


@pytest.mark.parametrize(("status_text", "code"), [("connected", 0), ("disconnected", 75)])
def test_a_drm_client_is_a_desktop_only_where_a_display_is_connected(host, tree, status_text, code):
    write(tree.root / "sys/class/drm/card1-DP-1", status=status_text, enabled="enabled")
    tree.use(GIB)
    tree.add_drm_client(5000, GIB, client_id=2)
    assert look_once(host, tree).code == code


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ("ue: 2\nce: 9\nde: 0", "clean"),
        ("ue: 3\nce: 0\nde: 0", "contaminated"),
        ("ue: 2\nce: 0\nde: 1", "contaminated"),
    ],
)
def test_only_new_uncorrected_ras_errors_spoil_a_run(host, tree, counts, verdict):
    write(tree.device / "ras", umc_err_count="ue: 2\nce: 0\nde: 0", gfx_err_count="ue: 0\nce: 0")
    write(host.folder, counts=counts)
    run = host.run(*tree.flags, cmd=["mv", "counts", tree.device / "ras/umc_err_count"])
    assert run.verdict == verdict, run.err
    effects = [finding["effect"] for finding in run.findings("device-error")]
    assert effects == ["note" if verdict == "clean" else verdict]


@pytest.mark.parametrize(
    ("device_id", "clock", "reason"),
    [("74A1", "2200", "500 to 2100 MHz"), ("7550", "1400", "no determinism mode")],
)
def test_a_lock_that_cannot_hold_is_refused_before_any_write(host, device_id, clock, reason):
    tree = Tree(host.folder / "host", device_id)
    run = host.run("--lock-clocks", clock, *tree.flags, cmd="touch ran")
    assert run.code == 125 and reason in run.err
    assert (tree.device / "power_dpm_force_performance_level").read_text() == "auto\n"
    assert not (host.folder / "ran").exists()


def test_a_lock_on_plain_files_sets_the_level_and_puts_it_back(host, tree):
    level = tree.device / "power_dpm_force_performance_level"
    for _ in range(2):
        run = host.run("--lock-clocks", "1400", *tree.flags, cmd=["cat", level])
        assert (run.code, run.out, level.read_text()) == (0, "perf_determinism\n", "auto\n"), run.err


def test_someone_elses_ceiling_is_put_back_and_not_cleared(sim):
    node = live(sim("mi300x"))
    node.inject("set", "lock=1200")
    assert node.run("--lock-clocks", "1700", cmd=["true"]).code == 0
    state = node.state()
    assert 1700 in [change["value"] for change in state["changes"]]
    assert (state["gpus"][0]["level"], state["gpus"][0]["lock_mhz"]) == ("perf_determinism", 1200)


@pytest.mark.parametrize(
    ("fault", "words"),
    [(["ignore"], "reads back as 2100 MHz"), (["fail", "on=write", "code=EINVAL"], "s 1 1400")],
)
def test_a_ceiling_that_does_not_take_is_an_error_and_is_undone(sim, fault, words):
    node = live(sim("mi300x"))
    node.inject(*fault, "file=pp_od_clk_voltage")
    run = node.run("--lock-clocks", "1400", cmd="touch ran")
    assert run.code == 125 and words in run.err
    assert node.state()["gpus"][0]["level"] == "auto" and not (node.folder / "ran").exists()


def test_a_gpu_that_the_device_cgroup_denies_is_not_taken_for_free(sim):
    node = live(sim("2xmi300x"))
    node.inject("fail", "gpu=1", "file=properties", "code=EPERM")
    assert node.gputare("wait", "--timeout", "0").code == 0
    assert node.gputare("wait", "--timeout", "0", "--gpus", "1").code != 0


@pytest.mark.threads
def test_a_file_that_hangs_is_named(sim):
    node = live(sim("mi300x"))
    node.inject("hang", "file=gpu_busy_percent")
    done = node.gputare("status", "--driver-timeout", "2s")
    assert done.code == 125 and "gpu_busy_percent" in done.out + done.err


def test_a_file_that_is_replaced_during_a_run_is_followed(host, tree):
    running = host.start("--no-wait", *tree.flags, cmd=["cat"])
    running.await_event("command-started")
    write(tree.hwmon, temp2_input=61_000)
    running.await_event("sample", lambda sample: sample["temperature_celsius"] == 61)
    (tree.hwmon / "temp2_input").unlink()
    running.await_event("sample", lambda sample: sample["temperature_celsius"] == "failed")
    running.finish()


def test_files_that_stay_open_leave_room_under_a_low_limit(sim):
    node = sim(toml='gpus = "8xmi300x"\nsysfs = "files"')
    run = node.run(cmd=["gputare-sim", "work", "--gpus", "all", "--seconds", "1"], under=["prlimit", "-n64"])
    assert (run.code, run.verdict) == (0, "clean"), run.err


@pytest.mark.parametrize(("scenario", "is_read"), [("mi300x", True), ("rx9070", False)])
def test_an_instinct_needs_no_file_for_its_memory_traffic(sim, scenario, is_read):
    trial = Trial(live(sim(scenario))).inject("fail", "file=mem_busy_percent").samples(8, is_busy)
    traffic = trial.running.events("sample")[-1]["memory_busy_ratio"]
    trial.finish()
    assert traffic > 0 if is_read else traffic == "failed"


def test_a_card_that_has_worked_is_left_alone_once_it_sleeps(host, tree):
    write(tree.device / "power", runtime_status="active")
    write(tree.device, gpu_busy_percent=90)
    running = host.start("--no-wait", *tree.flags, cmd=["cat"])
    running.await_event("sample", is_busy)
    write(tree.device, gpu_busy_percent=0)
    write(tree.device / "power", runtime_status="suspended")
    running.await_event("sample", lambda sample: sample["busy_ratio"] == "asleep")
    running.finish()


@pytest.mark.parametrize(
    ("family", "user"),
    [
        ([(1, "systemd", 0), (1500, "kwin_wayland", 1)], 1500),
        ([(1, "init", 0), (800, "systemd-logind", 1), (700, "gnome-shell", 1)], 700),
        ([(900, "launcher", 1), (300, "game", 900)], 300),
        ([(900, "python", 1), (300, "python", 900)], 900),
    ],
    ids=["init keeps a copy", "so does logind", "it is handed down", "a forked worker inherits it"],
)
def test_a_shared_client_is_charged_to_its_user_M3(host, tree, family, user):
    tree.use(10 * GIB)
    for pid, name, parent in family:
        tree.add_drm_client(pid, 10 * GIB, client_id=2)
        tree.add_process(pid, name, parent)
    assert holders(host, tree) == {user: 10 * GIB}
    assert f"--ignore pid:{user} " in look_once(host, tree).err


@pytest.mark.parametrize(("pid", "name"), [(1, "python"), (900, "systemd")])
def test_no_advice_allows_an_init_process_and_so_everybody_M3(host, tree, pid, name):
    tree.use(10 * GIB)
    tree.add_drm_client(pid, 10 * GIB, client_id=2)
    tree.add_process(pid, name, 0)
    for done in (look_once(host, tree), host.run("--no-wait", *tree.flags, cmd=["true"])):
        assert done.code in (75, 90) and f"pid {pid} ({name}" in done.err
        assert "--ignore" not in done.err and "--own" not in done.err


@pytest.mark.parametrize("size", ["", "much", "-4 KiB", "4 furlongs", "9" * 30 + " KiB"])
def test_a_client_whose_memory_cannot_be_read_has_an_unknown_size(host, tree, size):
    tree.use(10 * GIB)
    tree.add_drm_client(5000, size, client_id=2)
    assert holders(host, tree) == {5000: None}
    assert "pid 5000 (client, size unknown)" in look_once(host, tree).err


@pytest.mark.parametrize("device_id", ["", "junk", "0000", "FFFF"])
def test_a_device_id_that_cannot_be_read_is_looked_for_elsewhere_and_never_made_up(host, device_id):
    tree = Tree(host.folder / "host", device_id=device_id)
    assert status(host, tree)[0]["name"] == "AMD GPU (unknown model)"
    with (tree.kfd / "topology/nodes/1/properties").open("a") as properties:
        properties.write(f"device_id {0x74A2}\n")
    assert status(host, tree)[0]["name"] == "AMD Instinct MI308X"
    write(tree.device, device="0x74a5")
    assert status(host, tree)[0]["name"] == "AMD Instinct MI325X"


def test_without_sensors_the_clocks_are_the_marked_levels_M10(host):
    tree = Tree(host.folder / "host", device_id="687F")
    write(tree.device, pp_dpm_sclk="0: 852Mhz *\n1: 991Mhz ", pp_dpm_mclk="0: 167Mhz \n1: 945Mhz *")
    assert status(host, tree)[0]["clock_mhz"] == 132
    shutil.rmtree(tree.hwmon)
    (gpu,) = status(host, tree)
    assert (gpu["clock_mhz"], gpu["memory_clock_mhz"]) == (852, 945)


@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_stuck_memory_clock_is_given_against_its_top_M2(sim, from_the_start):
    node = sim("rx7900xtx")
    stick = ("garbage", "file=freq2_input", "text=96000000")
    if from_the_start:
        node.inject(*stick)
    trial = Trial(node).inject(*stick)
    run = trial.samples(14, lambda sample: is_busy(sample) and sample["memory_clock_mhz"] == 96).finish()
    (finding,) = run.findings("slow-clock")
    top = node.gputare("status", "--json").json["gpus"][0]["top_memory_clock_mhz"]
    assert run.verdict == "contaminated" and f"96 MHz, though the top one is {top} MHz" in finding["message"]


def test_a_gpu_with_no_driver_is_named_M9(sim):
    node = sim(toml='gpus = "7xmi300x"\nunclaimed = ["none", "vfio-pci"]')
    run = node.run(cmd=["true"])
    for done in (node.gputare("status"), node.gputare("wait"), run):
        assert done.code == 0 and "the AMD GPU at 0000:f1:00.0 has no driver" in done.err
        assert "f2:00.0" not in done.err
    for drivers in (node.gputare("status", "--json").json["drivers"], run.events[1]["drivers"]):
        assert [address for driver in drivers for address in driver.get("unbound_gpus", [])] == [
            "0000:f1:00.0"
        ]
