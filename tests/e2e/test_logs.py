"""`gputare report` on the vendors' logs: each format, logs as people save them, and the flags."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime

import pytest
from harness import GPUTARE, shared

START = datetime(2026, 8, 3, 20, 44, 30, tzinfo=UTC).timestamp()
HEADER = (
    "timestamp, index, utilization.gpu [%], clocks.current.sm [MHz], temperature.gpu, "
    "memory.used [MiB], power.draw [W]"
)
COLUMNS = "timestamp,index,utilization.gpu,clocks.sm,temperature.gpu,memory.used,power.draw"


def stamp(seconds, form="%Y/%m/%d %H:%M:%S.%f"):
    return datetime.fromtimestamp(START + seconds, UTC).strftime(form).removesuffix("000")


def row(at, gpu=0, time=stamp):
    return f"{time(at)}, {gpu}, 100 %, 1410 MHz, {60 + 10 * gpu}, 2048 MiB, {200 + 100 * gpu}.00 W"


def lines(*all_lines):
    return "".join(f"{line}\n" for line in all_lines)


ROWS = [row(at) for at in range(21)]
CLEAN = lines(HEADER, *ROWS)
TWO_GPUS = lines(HEADER, *(row(at + gpu / 100, gpu) for at in range(21) for gpu in (0, 1)))


@pytest.fixture
def report(host):
    """report(text or bytes, flags...) saves a log as gpu.log and reports it."""

    def call(log, *flags):
        (host.folder / "gpu.log").write_bytes(log if isinstance(log, bytes) else log.encode())
        return host.gputare("report", "gpu.log", *flags, env={"TZ": "UTC"})

    return call


@pytest.fixture
def judge(report):
    def call(log, *flags):
        done = report(log, "--json", *flags)
        assert done.code != 125, done.out + done.err
        return done.json

    return call


def rules(summary):
    return {finding["rule"]: finding["effect"] for finding in summary["findings"]}


def said(summary):
    return "\n".join(f"{each['message']}: {each['next_step']}" for each in summary["findings"])


def figures(summary):
    keys = ("index", "sample_count", "clock_median_mhz", "busy_mean_ratio", "temperature_peak_celsius")
    return [tuple(gpu[key] for key in keys) for gpu in summary["gpus"]]


@pytest.mark.threads
def test_every_row_is_a_sample_and_the_headline_says_what_was_not_seen(report, judge):
    summary = judge(CLEAN)
    assert figures(summary) == [(0, 21, 1410, 1, 60)]
    assert (summary["duration_seconds"], summary["energy_joules"]) == (20, 4000)
    assert summary["gpus"][0]["memory_peak_bytes"] == 2 << 30
    assert rules(summary) == {"not-logged": "inconclusive"}
    assert summary["log"]["lacks"] == ["processes", "throttle reasons"]
    assert "nvidia-smi --query-gpu=" in said(summary) and "--query-compute-apps" in said(summary)
    done = report(CLEAN)
    assert done.code == summary["exit_code"] != 0
    assert done.out.splitlines()[0] == (
        "gputare: inconclusive: no disturbance was seen in the log's clock, utilization, power, "
        "temperature and memory, but it lacks processes and throttle reasons"
    )
    assert judge(CLEAN, "--rule", "not-logged=note")["verdict"] == "clean"


def test_the_advised_line_logs_all_but_the_processes(judge):
    fields = said(judge(CLEAN)).split("--query-gpu=")[1].split()[0]
    cells = "0, H100, 100, 1980, 1980, 0x0000000000000000, 600.00, 700.00, 60, 2048"
    summary = judge(lines(fields, *(f"{stamp(at / 5)}, {cells}" for at in range(30))))
    assert summary["log"]["lacks"] == ["processes"]
    assert "--query-gpu" not in said(summary)


def without_units(text):
    for unit in (" %", " MHz", " MiB", " W"):
        text = text.replace(unit, "")
    return text


SAVED = {
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, cut in a character": (CLEAN + "2026").encode("utf-16")[:-1],
    "a title": lines("GPU power, run 7", "# power", "") + CLEAN,
    "a footer": CLEAN + "Terminated\n",
    "blank lines": CLEAN.replace("\n", "\n\n"),
    "a repeated header": lines(*(line for each in ROWS for line in (HEADER, each))),
    "no last newline": CLEAN[:-1],
    "cut in a cell": CLEAN + row(21)[:30],
    "cut in the last number": CLEAN + row(21)[:-6],
    "no units": without_units(CLEAN),
    "no units, cut in the last number": without_units(CLEAN + row(21))[:-4],
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".00 W", ",00 W"),
    "no-break spaces": CLEAN.replace(" W", "\u00a0W"),
    "tabs": CLEAN.replace(", ", "\t"),
    "quotes": lines(*('"' + line.replace(", ", '","') + '"' for line in CLEAN.splitlines())),
    "extra columns": lines(f"pod,{HEADER}, fan.speed [%]", *(f"a,{each}, [N/A]" for each in ROWS)),
    "a column of [N/A]": lines(f"{HEADER}, power.limit [W]", *(f"{each}, [N/A]" for each in ROWS)),
    "no index": CLEAN.replace(" index,", "").replace(", 0,", ","),
    "typed by hand": without_units(
        lines("ts,GPU,gpu_util_pct,sm_clock_mhz,Temp (C),mem_used,power_w", *ROWS)
    ),
    "ISO": lines(HEADER, *(row(at + 7200, time=lambda t: stamp(t, "%FT%T+02:00")) for at in range(21))),
    "date -Ins": lines(
        HEADER, *(row(at, time=lambda t: stamp(t, "%FT%T,000000000+00:00")) for at in range(21))
    ),
    "Unix": lines(HEADER, *(row(at, time=lambda t: int(START + t)) for at in range(21))),
    "Unix in ms": lines(HEADER, *(row(at, time=lambda t: int(START + t) * 1000) for at in range(21))),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_log_as_people_save_it_gives_the_same_result(judge, how):
    assert judge(SAVED[how]) == judge(CLEAN)


def test_columns_name_those_of_a_file_without_a_header(judge):
    assert judge(lines("a title", *ROWS), "--columns", COLUMNS) == judge(CLEAN)
    assert judge(CLEAN, "--columns", COLUMNS) == judge(CLEAN)
    assert judge(lines(*ROWS), "--columns", COLUMNS.replace("power.draw", "-"))["energy_joules"] is None


NO_INDEX = TWO_GPUS.replace(" index,", "").replace(", 0,", ",").replace(", 1,", ",")


@pytest.mark.parametrize(
    ("log", "flags", "words"),
    [
        (lines(*ROWS), [], "--columns"),
        (lines(*ROWS), ["--columns", "timestamp,power.draw"], "line 1 has 7 columns, and --columns names 2"),
        (lines(*ROWS), ["--columns", COLUMNS.replace("power.draw", "power.drw")], "no field 'power.drw'"),
        (
            lines(*ROWS),
            ["--columns", "timestamp,index,utilization.gpu,power.draw,temperature.gpu,memory.used,-"],
            "'1410 MHz' is no value of power.draw",
        ),
        (NO_INDEX, [], "2 GPUs in turn, and it has no index"),
        (lines(*(line.split(", ", 1)[1] for line in NO_INDEX.splitlines())), [], "2 GPUs in turn"),
        (TWO_GPUS.replace(", 1,", ", 0,"), [], "share one index"),
        (CLEAN.replace("2026/08/03", "03/08/2026"), [], "line 2: '03/08/2026 20:44:30.000' is not a time"),
        (lines(HEADER, *reversed(ROWS)), [], "not in order of time"),
        (CLEAN + CLEAN.replace("2026/08/03", "03/08/2026"), [], "line 24: '03/08/2026"),
        (CLEAN.replace(",", ";").replace("1410", "1.410"), [], "'1.410 MHz' is no value"),
        (lines(HEADER), [], "no rows"),
        (gzip.compress(CLEAN.encode()), [], "zcat FILE | gputare report -"),
        ("pid, used_gpu_memory [MiB]\n4100, 332 MiB\n", [], "it lists processes"),
        (CLEAN, ["--gpus", "3"], "there are readings of GPU 0"),
        (CLEAN, ["--from", "soon"], "'soon' is not a time"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_is_ambiguous_is_refused_with_its_cause(report, log, flags, words):
    done = report(log, *flags)
    assert done.code == 125 and words in done.err, done.err


@pytest.mark.parametrize("identity", ["uuid", "pci.bus_id"])
def test_gpus_are_told_apart_without_an_index(judge, identity):
    names = ["GPU-aa11", "GPU-bb22"] if identity == "uuid" else ["00000000:0A:00.0", "00000000:11:00.0"]
    log = (
        TWO_GPUS.replace("index", identity)
        .replace(", 0,", f", {names[0]},")
        .replace(", 1,", f", {names[1]},")
    )
    assert figures(judge(log)) == [(0, 21, 1410, 1, 60), (1, 21, 1410, 1, 70)]
    assert figures(judge(log, "--gpus", names[1])) == [(1, 21, 1410, 1, 70)]


def test_a_gpu_whose_rows_come_after_all_of_anothers_is_judged_too(judge):
    log = lines(HEADER, *(row(at, gpu) for gpu in (0, 1) for at in range(8000)))
    summary = judge(log)
    assert [gpu["sample_count"] for gpu in summary["gpus"]] == [8000, 8000]
    assert summary["energy_joules"] == 500 * 7999 and rules(summary) == {"not-logged": "inconclusive"}


DMON = lines(
    "# gpu    pwr  gtemp  mtemp     sm    mem   mclk   pclk  pviol  tviol     fb",
    "# Idx      W      C      C      %      %    MHz    MHz      %   bool     MB",
    *["    0    300     61      -    100     40   1215   1410      0      0   2048"] * 11,
)


def test_a_log_without_times_takes_the_interval_and_says_so(judge):
    summary = judge(DMON + DMON)
    assert figures(summary) == [(0, 22, 1410, 1, 61)]
    assert (summary["duration_seconds"], summary["energy_joules"]) == (21, 6300)
    assert "no times" in said(summary) and "--interval" in said(summary)
    assert judge(DMON, "--interval", "5s")["energy_joules"] == 15000


def test_dmon_gives_its_times_and_its_two_reasons(judge):
    header = "#Date       Time        gpu    pwr     sm   pclk  pviol  tviol"

    def dmon(pviol, tviol):
        times = [stamp(at * 2, " %Y%m%d   %H:%M:%S") for at in range(11)]
        return judge(lines(header, *(f"{time}  0  300  100  1410  {pviol}  {tviol}" for time in times)))

    assert dmon(0, 0)["duration_seconds"] == 20
    assert dmon(0, 0)["log"]["lacks"] == ["processes", "some throttle reasons"]
    assert rules(dmon(87, 0))["power-capped"] == "note"
    assert rules(dmon(0, 1))["throttled"] == "contaminated"


@pytest.mark.parametrize(("header", "units"), [("#Entity", "ID"), ("# Entity", "      Id")])
def test_dcgmi_gives_its_counters_and_its_application_clock_is_no_clock(judge, header, units):
    def dcgmi(clock, heat_ns=0):
        rows = [
            f"GPU {gpu}  100  300.5  {at * 30050}  1410  {at * heat_ns}  0.5  91"
            for at in range(21)
            for gpu in (1, 0)
        ]
        return lines(f"{header}  GPUTL  POWER  TOTEC  {clock}  TVIOL  SMACT  TMPTR", f"{units}  W  mJ", *rows)

    summary = judge(dcgmi("SACLK"))
    assert figures(summary) == [(0, 21, None, 1, 91), (1, 21, None, 1, 91)]
    assert (summary["energy_joules"], summary["energy_method"]) == (1202, "counter")
    assert "--interval 100ms" in summary["energy_remark"]
    summary = judge(dcgmi("SMCLK", heat_ns=50_000_000), "--interval", "100ms")
    assert figures(summary)[0] == (0, 21, 1410, 1, 91) and summary["energy_remark"] is None
    assert "thermal" in said(summary) and "1.00 s" in said(summary)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        (
            "gfx_activity,umc_activity,vcn_activity,socket_power,gfx_0_clk,gfx_0_max_clk,edge,hotspot,mem,used_vram",
            '100,40,"[0, 0]",700,2100,2100,N/A,75,50,2048',
        ),
        (
            "xcp,power_usage,max_power,hotspot_temperature,memory_temperature,gfx_clk,gfx,mem,vram_used,vram_total",
            "0,700,750,75,50,2100,100,40,2.0,192.0",
        ),
        ("power_usage,hotspot_temperature,gfx,gfx_clock,vram_used,vram_total", "700,75,100,2100,2048,196592"),
    ],
    ids=["metric", "monitor", "older monitor"],
)
def test_amd_smi(judge, header, cells):
    ticks = (f"timestamp,gpu,{header}\r\n{int(START) + at},3,{cells}\r\n" for at in range(11))
    summary = judge(lines("'CTRL' + 'C' to stop watching output:", *ticks))
    assert figures(summary) == [(3, 11, 2100, 1, 75)] and summary["energy_joules"] == 7000
    assert (summary["gpus"][0]["vendor"], summary["gpus"][0]["memory_peak_bytes"]) == ("amd", 2 << 30)
    assert "amd-smi" in said(summary) and "nvidia-smi" not in said(summary)


def with_column(name, value_at, rows=ROWS):
    return lines(f"{HEADER}, {name}", *(f"{each}, {value_at(at)}" for at, each in enumerate(rows)))


@pytest.mark.parametrize("family", ["clocks_throttle_reasons", "clocks_event_reasons"])
@pytest.mark.parametrize(
    ("field", "off", "on"),
    [("active", "0x0000000000000000", "0x0000000000000040"), ("hw_thermal_slowdown", "Not Active", "Active")],
)
def test_reasons_are_read_under_both_names_and_in_both_forms(judge, family, field, off, on):
    assert rules(judge(with_column(f"{family}.{field}", lambda at: off))) == {"not-logged": "inconclusive"}
    hot = judge(with_column(f"{family}.{field}", lambda at: on if 8 <= at < 12 else off))
    assert rules(hot) == {"throttled": "contaminated", "not-logged": "inconclusive"}


def test_a_power_limit_that_changes_contaminates_only_under_work(judge):
    def effect(value_at, rows=ROWS):
        return rules(judge(with_column("power.limit [W]", value_at, rows)))["setting-changed"]

    resting = [each.replace("100 %", "0 %") if at in (9, 10) else each for at, each in enumerate(ROWS)]
    assert effect(lambda at: 400 if at < 10 else 300) == "contaminated"
    assert effect(lambda at: 400 if at < 10 else 300, resting) == "note"
    assert effect(lambda at: 400 + at % 3) == "note"


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        ([0], 0),
        ([at * 30 for at in range(11)], 300),
        ([at * 0.007 for at in range(1001)], 7),
        ([int(at * 2.3) for at in range(21)], 46),
        ([int(at / 4.5) for at in range(46)], 10),
        ([*range(11), *range(-3589, -3579)], 20),
        ([*range(10), -86400, *range(11, 21)], 20),
    ],
    ids=["one row", "slow", "fast", "uneven", "whole seconds", "summer time ends", "one wrong time"],
)
def test_a_log_is_held_to_its_own_pace(judge, times, seconds):
    summary = judge(lines(HEADER, *map(row, times)))
    assert figures(summary) == [(0, len(times), 1410, 1, 60)]
    assert summary["duration_seconds"] == pytest.approx(seconds, abs=0.002)
    assert summary["energy_joules"] == (pytest.approx(200 * seconds, rel=0.001) if seconds else None)
    assert "telemetry-gap" not in rules(summary)


def test_a_lone_cell_of_na_changes_nothing_and_a_run_of_them_is_a_gap(judge):
    def with_na(*places):
        return judge(
            lines(
                HEADER,
                *(
                    each.replace("1410 MHz", "[N/A]") if at in places else each
                    for at, each in enumerate(ROWS)
                ),
            )
        )

    assert with_na(10, 15) == judge(CLEAN)
    assert rules(with_na(*range(10, 16)))["telemetry-gap"] == "inconclusive"
    assert "run again" not in said(with_na(*range(10, 16)))


def test_times_of_day_go_on_past_midnight(judge):
    log = lines(HEADER, *(row(at, time=lambda t: stamp(t + 11720, "%T")) for at in range(21)))
    assert "23:59:59" in log and "00:00:00" in log
    assert judge(log)["duration_seconds"] == 20


def test_a_pause_is_a_gap_and_a_long_one_leaves_the_energy_unknown(judge):
    short = judge(lines(HEADER, *map(row, [*range(100), *range(110, 201)])))
    assert rules(short)["telemetry-gap"] == "inconclusive"
    assert short["energy_joules"] == 40000 and "interpolated" in short["energy_remark"]
    assert judge(lines(HEADER, *map(row, [*range(100), *range(9000, 9100)])))["energy_joules"] is None


def test_a_line_that_is_no_row_and_a_lost_gpu_are_told(judge):
    summary = judge(lines(HEADER, *ROWS[:5], "Unable to determine the device handle", *ROWS[5:]))
    assert "passed over 1 line" in said(summary) and "line 7" in said(summary)
    assert "passed over 3 lines" in said(judge(lines(*ROWS[:3], HEADER, *ROWS[3:])))
    assert figures(judge(CLEAN.replace(ROWS[4], ROWS[4].replace(", 0,", ", N/A,")))) == [(0, 20, 1410, 1, 60)]
    lost = lines(HEADER, *ROWS, f"{stamp(21)}, 0" + ", [GPU is lost]" * 5)
    assert rules(judge(lost))["device-error"] == "contaminated"


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("5s", "0.25m"),
        ("2026-08-03 20:44:35", "2026/08/03 20:44:45.000"),
        (START + 5, "2026-08-03T22:44:45+02:00"),
    ],
)
def test_from_and_to_take_each_kind_of_time_for_logs_and_records(host, judge, start, end):
    summary = judge(CLEAN, "--from", start, "--to", end)
    assert (summary["duration_seconds"], summary["energy_joules"]) == (10, 2000)
    assert summary["judged_part"] == [{"start_seconds": 5, "end_seconds": 15}]
    judge(CLEAN, "--record", "saved.jsonl")
    again = host.gputare("report", "saved.jsonl", "--json", "--from", start, "--to", end, env={"TZ": "UTC"})
    assert again.json | {"record": "gpu.log"} == summary


def test_a_saved_record_gives_the_same_result(host, judge):
    flags = ["--gpus", "1", "--expect-clocks", "1500", "--rule", "not-logged=note", "--to", "10s"]
    summary = judge(TWO_GPUS, *flags, "--record", "saved.jsonl")
    assert [gpu["index"] for gpu in summary["gpus"]] == [1]
    assert rules(summary) == {"clock-off-lock": "contaminated", "not-logged": "note"}
    assert host.gputare("report", "saved.jsonl", "--json").json == summary


@pytest.mark.parametrize("flag", ["--record", "--csv", "--html", "--markdown", "--junit", "--trace"])
def test_nothing_overwrites_a_log(host, report, flag):
    (host.folder / "other.log").write_text(DMON)
    (host.folder / "link").symlink_to("gpu.log")
    headless = lines(*ROWS)
    for target in ("gpu.log", "link", "other.log"):
        done = report(headless, "--columns", COLUMNS, flag, target)
        assert done.code == 125 and "would overwrite" in done.err
    done = host.call("sh", "-c", f"{GPUTARE} report - --columns {COLUMNS} {flag} gpu.log < gpu.log")
    assert done.code == 125 and "would overwrite" in done.err
    assert (host.folder / "gpu.log").read_text() == headless
    assert (host.folder / "other.log").read_text() == DMON


@pytest.mark.parametrize("operand", ["-", "/dev/stdin", ""])
@pytest.mark.threads
def test_a_pipe_gives_the_same_summary_and_exports(host, judge, operand):
    flags = [
        "--from",
        "5s",
        "--csv",
        "out.csv",
        "--trace",
        "out.json",
        "--html",
        "out.html",
        "--junit",
        "out.xml",
    ]
    wanted = judge(TWO_GPUS, *flags)
    samples = (host.folder / "out.csv").read_text()
    assert [each["power_watts"] for each in csv.DictReader(io.StringIO(samples))] == ["200", "300"] * 21
    piped = f"cat gpu.log | TZ=UTC {GPUTARE} report {operand} --json {' '.join(flags)}"
    assert host.call("sh", "-c", piped).json | {"record": "gpu.log"} == wanted
    assert (host.folder / "out.csv").read_text() == samples
    assert json.loads((host.folder / "out.json").read_text())["traceEvents"]
    assert "it lacks processes" in (host.folder / "out.html").read_text()


def test_logs_and_records_can_be_named_together(host, judge):
    judge(DMON, "--record", "saved.jsonl")
    done = host.call("sh", "-c", f"cat saved.jsonl | {GPUTARE} report gpu.log - saved.jsonl")
    assert done.out.count("gputare: inconclusive") == 3, done.err


def test_each_real_log_has_its_samples_and_energy(host):
    folder = shared("data/telemetry")
    listed = [each for each in csv.DictReader((folder / "index.csv").open()) if each["format"] != "other"]
    assert len(listed) > 50
    for each in listed:
        columns = ["--columns", each["columns"]] if each["columns"] else []
        summary = host.gputare("report", folder / each["file"], "--json", *columns).json
        gpus, text = summary["gpus"], (folder / each["file"]).read_text()
        assert not {"telemetry-gap", "gpu-unused", "unknown-process"} & set(rules(summary)), each["file"]
        rows = sum(line.split()[0] in ("0", "GPU") for line in text.splitlines() if line.strip())
        assert sum(gpu["sample_count"] for gpu in gpus) == int(each["samples"] or rows), each["file"]
        if not each["samples"]:
            continue
        joules = pytest.approx(float(each["joules"]), rel=0.002) if each["joules"] else None
        assert (
            len(gpus),
            summary["duration_seconds"],
            summary["energy_joules"],
            max(gpu["temperature_peak_celsius"] for gpu in gpus),
        ) == (
            int(each["gpus"]),
            pytest.approx(float(each["seconds"]), abs=0.002),
            joules,
            int(each["peak_celsius"]),
        ), each["file"]


def test_the_real_logs_of_odd_shapes(host):
    folder = shared("data/telemetry/odd-shapes")
    eight = host.gputare("report", folder / "nvidia-smi_query-gpu-8xH100.csv", "--json").json
    assert [(gpu["index"], gpu["sample_count"]) for gpu in eight["gpus"]] == [(at, 1) for at in range(8)]
    amd = host.gputare("report", folder / "amd-smi_result.txt", "--json").json
    assert figures(amd) == [(0, 1, None, 0.98, None)]
    done = host.gputare(
        "report", folder / "gpu_stats.csv", "--columns", "timestamp,utilization.gpu,memory.used"
    )
    assert done.code == 125 and "4 GPUs in turn" in done.err
