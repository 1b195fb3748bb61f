"""`gputare monitor`: what its pages say, and what it does when things go wrong."""

import http.client
import os
import re
import shutil
import signal
import socket
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import capped
import pytest
from harness import GPUTARE, PATIENCE, ROOT, children, eventually, is_alive, read_until
from holding import hold
from hooking import epilog, prolog
from scraping import Monitor, Page, fetch, promtool
from test_who import ID, SCOPE, UID, Fixture

GIB = 2**30
JOB = "gputare_gpu_job_info"
# People's dashboards and alerts hold these. A name may be added here, and none may go.
PROMISED = (ROOT / "tests/samples/metric-names.txt").read_text().split()


def in_job(job):
    return f"{SCOPE}/job_{job}/step_0/user/task_0"


def once(host, *flags, **options):
    done = host.gputare("monitor", "--once", *flags, **options)
    assert done.code == 0, done.err
    return Page(done.out)


def test_every_promised_name_is_served_and_documented_and_promtool_accepts_them(sim):
    made_up = Fixture(sim("2xh100"))
    made_up.holder(100, in_job(7))
    made_up.holder(101, f"0::/kubepods/pod{UID}/{ID}")
    flags = ["--procfs", made_up.root / "proc", "--profiling", "--lookup-timeout", "0"]
    monitor = Monitor(made_up.node, *flags, "--dcgm-names")
    monitor.page_with("gputare_gpu_up", "gpu", {"0": 1, "1": 1})
    made_up.node.inject("xid", "code=79", "gpu=1")
    page = monitor.page_with("gputare_gpu_xid_errors_total", "gpu xid cause", {("1", "79", "gpu"): 1})
    assert page.by("DCGM_FI_DEV_XID_ERRORS", "gpu") == {"0": 0, "1": 79}
    late = {"gputare_gpu_sm_active_ratio", "gputare_gpu_remap_failed"}
    served = set(monitor.page_where(lambda page: late <= set(page.series), "counters and health").series)
    # An H100 remaps rows, and an Instinct retires pages.
    instinct = sim("mi300x")
    hold(instinct)
    assert sorted(served | set(once(instinct).series)) == PROMISED

    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/monitor.md").read_text()))
    short = {re.sub("^(gputare_gpu_|DCGM_FI_(DEV|PROF)_)", "", name) for name in PROMISED}
    assert short - documented == set()
    own = "".join(
        line for line in page.text.splitlines(keepends=True) if not re.match("(# .... )?DCGM_", line)
    )
    assert promtool("check", "metrics", text=own) == (0, "")
    # dcgm-exporter's own spellings break promtool's conventions (3), though not its grammar (1).
    assert promtool("check", "metrics", text=page.text)[0] == 3


@pytest.mark.parametrize("model", ["h100", "mi250"])
@pytest.mark.threads
def test_figures_are_the_drivers_in_both_sets_of_units(sim, model):
    node = sim(f"2x{model}")
    node.inject("leftover", "gpu=1", "memory=3GiB")
    truth = node.state()["gpus"][1]
    page = once(node, "--dcgm-names", env={"CUDA_VISIBLE_DEVICES": "0"})
    assert page.by("gputare_gpu_memory_used_bytes", "uuid")[truth["uuid"]] == truth["memory_used_bytes"]
    assert page.by("DCGM_FI_DEV_FB_USED", "UUID")[truth["uuid"]] == round(truth["memory_used_bytes"] / 2**20)
    assert page.by("gputare_gpu_clock_hertz", "gpu")["1"] == truth["clock_mhz"] * 1e6
    assert page.by("DCGM_FI_DEV_SM_CLOCK", "gpu")["1"] == truth["clock_mhz"]
    parts = sum(page.by(f"DCGM_FI_DEV_FB_{part}", "gpu").get("1", 0) for part in ("USED", "FREE", "RESERVED"))
    assert parts == pytest.approx(truth["memory_total_bytes"] / 2**20, abs=2)
    joules = page.by("gputare_gpu_energy_joules_total", "gpu")
    assert page.by("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "gpu")["0"] == round(joules["0"] * 1000)
    made = page.value("gputare_refresh_timestamp_seconds")
    assert made == pytest.approx((node.folder.stat().st_mtime), abs=10 * PATIENCE)
    # The first die of an MI250 reports the board's power, so the second has none.
    for name in ("gputare_gpu_power_watts", "gputare_gpu_energy_joules_total", "DCGM_FI_DEV_POWER_USAGE"):
        assert set(page.by(name, "gpu")) == ({"0"} if model == "mi250" else {"0", "1"})
    assert set(once(node, "--gpus", "1").by("gputare_gpu_up", "gpu")) == {"1"}


def test_all_who_share_a_gpu_are_shown_and_it_is_counted_once_whatever_their_names(sim):
    made_up = Fixture(sim("2xh100"))
    name = b'a"} 1\nevil{x="\\ \x1b\xff' + "é".encode() * 300
    made_up.holder(100, in_job(7), SLURM_JOB_ID="7", SLURM_JOB_NAME=name, SLURM_JOB_USER="ana")
    made_up.holder(101, in_job(7), memory="2GiB")
    made_up.holder(
        102, in_job(8), memory="4GiB", SLURM_JOB_ID="8", SLURM_JOB_NAME="eval", SLURM_JOB_USER="bo"
    )
    (made_up.root / f"var/log/pods/ml_llama-0_{UID}").mkdir(parents=True)
    made_up.holder(103, f"0::/kubepods/pod{UID}/{ID}", gpu=1, memory="8GiB")
    page = Page(made_up.gputare("monitor", "--once", "--dcgm-names").out)

    memory = page.by("gputare_gpu_job_memory_bytes", "gpu", "job_id", "username")
    assert memory == {("0", "7", "ana"): 3 * GIB, ("0", "8", "bo"): 4 * GIB}
    assert page.by("gputare_gpu_job_processes", "job_id") == {"7": 2, "8": 1}
    assert page.by("gputare_gpu_job_share_ratio", "job_id") == {"7": 0.5, "8": 0.5}
    assert page.by("gputare_gpu_user_memory_bytes", "gpu") == {"0": 7 * GIB, "1": 8 * GIB}
    pods = page.by("gputare_gpu_container_memory_bytes", "gpu", "namespace", "pod", "container_id")
    assert pods == {("1", "ml", "llama-0", ID): 8 * GIB}
    power = page.by("DCGM_FI_DEV_POWER_USAGE", "gpu", "hpc_job", "username", "pod")
    assert set(power) == {("0", "7,8", "ana,bo", None), ("1", None, None, "llama-0")}

    shown = next(labels["job_name"] for labels, _ in page.series[JOB] if labels["job_id"] == "7")
    assert re.fullmatch(re.escape('a"} 1\nevil{x="\\ \\x1b\ufffd') + "é{100,128}", shown)
    assert "evil" not in page.series and promtool("check", "metrics", text=page.text)[0] == 3


@pytest.mark.threads
def test_an_idle_gpu_keeps_its_job_until_the_epilog_or_until_slurm_says_that_it_is_over(sim):
    made_up = Fixture(node := sim("2xh100"))
    ended = node.folder / "ended"
    made_up.program("squeue", f'[[ -e {ended} ]] && echo "42 COMPLETED" || echo "42 RUNNING"')
    monitor = Monitor(node, "--procfs", made_up.root / "proc", env={"PATH": f"{made_up.root}/bin:/usr/bin"})
    assert node.run("--wait-timeout", "0", cmd=["true"]).verdict == "clean", "the monitor counts as a user"

    assert prolog(node, gpus="1").code == prolog(node, job="43", gpus="0").code == 0
    both = {("1", "42", "ana", "gpu"): 1, ("0", "43", "ana", "gpu"): 1}
    page = monitor.page_with("gputare_gpu_job_allocated", "gpu job_id username partition", both)
    assert page.by("gputare_gpu_job_processes", "job_id") == {"42": 0, "43": 0}
    assert epilog(node, job="43").code == 0
    monitor.page_with(JOB, "job_id", {"42": 1})
    ended.touch()
    monitor.page_with(JOB, "job_id", {})

    # The next prolog on that GPU clears a note of an earlier boot, and keeps what may be an idle salloc's.
    (file,) = Path(node.env["GPUTARE_STATE_DIR"]).glob("journal-*/jobs/*")
    text = file.read_text()
    file.with_name("40").write_text(re.sub("boot_id=.*", "boot_id=earlier", text))
    earlier = max(0, time.clock_gettime(time.CLOCK_BOOTTIME) - 3600)
    file.write_text(re.sub(r"written_us=\d+", f"written_us={earlier * 1e6:.0f}", text))
    assert "40" not in once(node, "--lookup-timeout", "0").by(JOB, "job_id")
    assert prolog(node, job="44", gpus="1").code == 0
    assert sorted(each.name for each in file.parent.iterdir()) == ["42", "44"]


def test_no_user_can_forge_a_job_and_any_can_read_roots(shared_sim):
    node = shared_sim('gpus = "2xh100"')
    state = node.env["GPUTARE_STATE_DIR"]
    assert prolog(node.user1, job="66").code == 0
    assert node.user1.call("cp", "-r", f"{state}/journal-{node.user1.uid}", f"{state}/journal-0").code == 0
    assert Path(state, "journal-0/jobs/66").exists()
    assert once(node, "--lookup-timeout", "0").by(JOB, "job_id") == {}
    assert prolog(node, job="42").code == 0
    assert once(node.user2, "--lookup-timeout", "0").by(JOB, "job_id") == {"42": 1}

    server = children(Monitor(node).process.pid)["gputare-monitor"]
    status = Path(f"/proc/{server}/status").read_text()
    assert re.search(r"Uid:\t65534\t", status) and re.search(r"CapPrm:\t0+\n", status)


@pytest.mark.lengthy
@pytest.mark.threads
def test_it_serves_what_it_can_through_a_failed_reading_a_hang_a_dead_agent_and_a_lost_gpu(sim):
    node = sim("2xh100")
    monitor = Monitor(node, "--driver-timeout", "1s", "--dcgm-names")
    log = monitor.process.stderr

    def await_up(*values):
        return monitor.page_with("gputare_gpu_up", "gpu", dict(zip("01", values, strict=True)))

    await_up(1, 1)
    node.inject("fail", "gpu=0", "call=nvmlDeviceGetTemperature*")
    monitor.page_where(lambda page: set(page.by("gputare_gpu_temperature_celsius", "gpu")) == {"1"}, "a gap")

    node.inject("hang", "gpu=0", "call=nvmlDeviceGetMemoryInfo*")
    page = await_up(0, 1)
    assert page.by("gputare_gpu_stale", "gpu") == {"0": 1, "1": 0}
    assert set(page.by("gputare_gpu_power_watts", "gpu")) == {"1"}
    read_until(log, "on GPU 0 (0000:18:00.0) has not returned")
    node.inject("end")
    await_up(1, 1)

    os.kill(children(monitor.process.pid)["gputare-agent"], signal.SIGKILL)
    killed = monitor.page_where(lambda page: page.value("gputare_agent_restarts_total") == 1, "a new agent")
    then = killed.value("gputare_refresh_timestamp_seconds")
    monitor.page_where(
        lambda page: min(page.by("gputare_gpu_sample_timestamp_seconds", "gpu").values()) > then, "samples"
    )

    node.inject("lost", "gpu=1")
    assert set(await_up(1, 0).by("gputare_gpu_power_watts", "gpu")) == {"0"}
    page = monitor.page_with("DCGM_FI_DEV_XID_ERRORS", "gpu", {"0": 0, "1": 79})
    assert set(page.by("DCGM_FI_DEV_POWER_USAGE", "gpu")) == {"0"}
    read_until(log, "cannot read GPU 1")
    opened = node.state()["calls"]["nvmlInit_v2"]
    eventually(lambda: node.state()["calls"]["nvmlInit_v2"] > opened, "another try")
    node.inject("end")
    assert set(await_up(1, 1).by("gputare_gpu_info", "uuid")) == {gpu["uuid"] for gpu in node.state()["gpus"]}

    helpers = children(monitor.process.pid)
    assert sorted(helpers) == ["gputare-agent", "gputare-monitor"]
    monitor.process.terminate()
    assert monitor.process.wait(PATIENCE) == 0
    eventually(lambda: not any(map(is_alive, helpers.values())), "the end of its helpers")


def test_a_driver_that_hangs_or_is_broken_from_the_start_is_told_and_the_monitor_stays(sim):
    node = sim("h100")
    node.inject("hang", "call=nvmlInit*")
    monitor = Monitor(node, "--driver-start-timeout", "1500ms")
    assert monitor.page().by("gputare_gpu_up", "gpu") == {}
    monitor.page_with("gputare_driver_up", "vendor", {"nvidia": 0})
    node.inject("end")
    monitor.page_with("gputare_gpu_up", "gpu", {"0": 1})


def test_a_gpu_that_is_stuck_or_dead_is_down_and_takes_no_other_along(sim):
    node = sim("4xmi300x")
    node.require_live_files()
    node.inject("hang", "gpu=0", "file=mem_info_vram_total", "unkillable=true", "id=stuck")
    monitor = Monitor(node, "--driver-timeout", "1s")
    monitor.page_with("gputare_gpu_up", "gpu", {"0": 0, "1": 1, "2": 1, "3": 1})
    agent = children(monitor.process.pid)["gputare-agent"]
    node.inject("fail", "gpu=1", "file=*", "code=EIO")
    node.inject("suspend", "gpu=2")
    then = monitor.page().value("gputare_refresh_timestamp_seconds")
    read_until(monitor.process.stderr, "it gives none of its")

    def is_past_a_reopening(page):
        return page.by("gputare_gpu_sample_timestamp_seconds", "gpu")["3"] > then + 3

    page = monitor.page_where(is_past_a_reopening, "30 refreshes")
    assert page.by("gputare_gpu_up", "gpu") == {"0": 0, "1": 0, "2": 1, "3": 1}
    assert children(monitor.process.pid)["gputare-agent"] == agent
    node.inject("end")
    monitor.page_with("gputare_gpu_up", "gpu", dict.fromkeys("0123", 1))


def test_what_it_cannot_know_is_left_out(sim):
    node = sim("h100")
    node.inject("fail", "call=nvmlDeviceRegisterEvents")
    done = node.gputare("monitor", "--once", "--dcgm-names")
    assert "an Xid would go unseen" in done.err
    assert {"DCGM_FI_DEV_XID_ERRORS", "DCGM_FI_DEV_GPU_TEMP"} & set(Page(done.out).series) == {
        "DCGM_FI_DEV_GPU_TEMP"
    }

    monitor = Monitor(node)
    monitor.page_where(lambda page: "gputare_gpu_unlisted_memory_bytes" in page.series, "a process list")
    node.inject("fail", "call=nvmlDeviceGetCompute*")
    page = monitor.page_with("gputare_gpu_processes", "gpu", {})
    assert "gputare_gpu_unlisted_memory_bytes" not in page.series and "gputare_gpu_power_watts" in page.series


def ask(port, method, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request(method, path)
    answer = connection.getresponse()
    connection.close()
    return answer


def test_idle_slow_and_many_scrapers_keep_nobody_out_and_an_old_page_is_refused(sim):
    monitor = Monitor(sim("h100"), "--driver-timeout", "1s", under=capped.where_possible())
    assert (
        ask(monitor.port, "GET", "/metrics").getheader("Content-Type").startswith("text/plain; version=0.0.4")
    )
    requests = [("HEAD", "/metrics"), ("GET", "/"), ("GET", "/other"), ("POST", "/metrics")]
    assert [ask(monitor.port, *request).status for request in requests] == [200, 200, 404, 405]

    with ExitStack() as open_sockets, ThreadPoolExecutor(32) as pool:
        for start in [b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\n\r\n", b"\x00\xff\r\n\r\n"] * 100:
            open_sockets.enter_context(socket.create_connection(("127.0.0.1", monitor.port))).sendall(start)
        assert "gputare_build_info" in fetch(monitor.url)
        assert len(os.listdir(f"/proc/{children(monitor.process.pid)['gputare-monitor']}/fd")) < 140
        open_sockets.close()
        assert all("gputare_build_info" in page for page in pool.map(fetch, [monitor.url] * 100))

    monitor.process.send_signal(signal.SIGSTOP)
    eventually(lambda: ask(monitor.port, "GET", "/metrics").status == 503, "a refusal")
    monitor.process.send_signal(signal.SIGCONT)
    eventually(lambda: ask(monitor.port, "GET", "/metrics").status == 200, "a new page")
    os.kill(children(monitor.process.pid)["gputare-monitor"], signal.SIGKILL)
    assert monitor.process.wait(PATIENCE) == 125
    assert "gputare-monitor was ended by signal 9" in monitor.process.stderr.read()


def test_one_file_keeps_a_text_file_and_marks_it_stale_when_it_ends(sim):
    node = sim("h100")
    alone = shutil.copy(GPUTARE, node.folder)
    refused = node.call(alone, "monitor", "--listen", ":0", env={"PATH": str(node.folder)})
    assert refused.code == 125 and "needs the program gputare-monitor" in refused.err

    file = node.folder / "textfiles/gpu.prom"
    monitor = node.spawn(alone, "monitor", "--textfile", file, "--refresh", "100ms", umask=0o077)
    eventually(lambda: file.exists() and "gputare_gpu_power_watts" in file.read_text(), "readings")
    assert stat.S_IMODE(file.stat().st_mode) == 0o644 and list(children(monitor.pid)) == ["gputare-agent"]
    monitor.terminate()
    assert monitor.wait(PATIENCE) == 0 and list(file.parent.iterdir()) == [file]
    page = Page(file.read_text())
    assert page.by("gputare_gpu_stale", "gpu") == {"0": 1} and "gputare_gpu_power_watts" not in page.series


def test_what_it_cannot_do_stops_it_with_the_cause(sim):
    node = sim("h100")
    taken = f"127.0.0.1:{Monitor(node).port}"
    for flags, cause in [
        (["--listen", taken], f"cannot listen on {taken}: Address already in use"),
        (["--listen", "70000"], "is not an address with a port"),
        (["--listen", "::1"], "[::1]:9400"),
        (["--listen", ":0", "--once"], "no time for a scrape"),
        (["--listen", ":0", "--gpus", "5"], "5"),
        (["--once", "--refresh", "1ms"], "too short"),
        (["--textfile", "/dev/null/gpu.prom"], "cannot write /dev/null/gpu.prom"),
    ]:
        done = node.gputare("monitor", *flags)
        assert (done.code, done.out) == (125, "") and cause in done.err and "next:" in done.err
    assert "no GPU was found" in sim("0xh100").gputare("monitor", "--listen", ":0").err
