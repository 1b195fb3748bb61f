"""Those field reports that were filed against health checks, exporters and harnesses, replayed on ours."""

from amd_tree import live
from harness import in_container
from scraping import Page
from test_who import SCOPE, SLUID, Fixture
from trial import Trial, has_list

OK, WARNING, CRITICAL = range(3)


def scrape(node, *flags):
    done = node.gputare("monitor", "--once", "--lookup-timeout", "0", *flags)
    assert done.code == 0, done.err
    return Page(done.out)


def test_N16_N25_check_raises_no_alarm_for_power_capping_or_an_old_xid(sim):
    node = sim("h100")
    node.inject("power-cap", "counters_only=true")
    node.inject("xid", "code=31")
    assert node.gputare("check").code == OK
    assert not any(scrape(node).by("gputare_gpu_xid_errors_total", "xid").values())


def test_N23_an_upgraded_library_is_critical_and_not_an_empty_node(sim):
    done = sim(toml='gpus = "h100"\ninit_error = 18').gputare("check", "--expect-empty")
    assert done.code == CRITICAL and "kernel module differ" in done.out


def test_N5_N10_a_size_that_is_not_known_has_no_series(sim):
    shared = scrape(sim("gb10"))
    assert (
        shared.by("gputare_gpu_up", "gpu") == {"0": 1}
        and "gputare_gpu_memory_used_bytes" not in shared.series
    )
    node = sim(toml='gpus = "rtx4080"\nquirks = ["no-process-memory"]')
    node.inject("tenant", "memory=14360MiB")
    page = scrape(node)
    assert page.by("gputare_gpu_memory_used_bytes", "gpu") == {"0": 14360 << 20}
    sizes = [
        float(line.split()[-1]) for line in page.text.splitlines() if line.split("{")[0].endswith("_bytes")
    ]
    assert max(sizes) < 17 << 30


def test_A8_a_sleeping_card_is_healthy_and_has_no_sensors(sim):
    node = live(sim("rx9070"))
    node.inject("suspend")
    page = scrape(node)
    assert "gputare_gpu_memory_used_bytes" in page.series and "gputare_gpu_power_watts" not in page.series
    done = node.gputare("check")
    assert done.code == OK and "root" not in done.out, done.out


def test_A1_check_finds_memory_that_nobody_owns_and_blames_no_daemon(sim):
    node = sim("mi300x")
    node.inject("leftover", "memory=45GiB")
    node.inject("tenant", "name=exporter", "monitor=true")
    done = node.gputare("check")
    assert done.code == WARNING and "45.3 GiB" in done.out and "exporter" not in done.out


def test_S3_S4_N11_the_exporter_labels_the_gpu_that_each_job_is_on(sim):
    made_up = Fixture(sim("8xh100"))
    given = next(gpu["index"] for gpu in made_up.node.state()["gpus"] if gpu["minor"] == 0)
    made_up.holder(
        100, f"{SCOPE}/{SLUID}/step_0/user/task_0", gpu=given, SLURM_JOB_ID="7", SLURM_JOB_GPUS="0"
    )
    made_up.holder(101, "7:freezer:/slurm_gpu07/uid_1200/job_88/step_0", gpu=0)
    page = scrape(made_up.node, "--procfs", made_up.root / "proc")
    assert set(page.by("gputare_gpu_job_info", "gpu", "job_id")) == {(str(given), "7"), ("0", "88")}


def test_N9_a_host_pid_in_the_utilization_list_is_no_intruder(sim):
    node = sim(toml='gpus = "h100"\ndriver = "560.35.03"')
    trial = Trial(node, work=["--thread", "--type", "both"], under=in_container())
    run = trial.samples(2, has_list).finish()
    assert node.state()["calls"]["nvmlDeviceGetProcessUtilization"] > 0
    assert run.verdict == "clean"
    assert max(len(event["processes"]) for event in run.events if event["event"] == "processes") == 1


def test_N27_a_phase_too_short_for_the_counter_has_no_energy(sim):
    node = sim("h100")
    done = node.run(cmd='printf "brief\\n--end\\n" >>"$GPUTARE_MARKS"; gputare-sim work --seconds 0.5')
    (phase,) = done.summary["phases"]
    assert phase["energy_joules"] is None and "too short" in phase["energy_remark"]
    assert done.summary["energy_joules"] > 0
