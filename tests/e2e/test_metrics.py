"""--metric: a benchmark's own numbers, from its output and from its files."""

import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import termios

from harness import PATIENCE, read_until
from trial import metrics

SPEED = ("--metric", r"speed=regex:speed: (\S+)")


def errors(summary):
    return {each["name"]: each["error"]["message"] for each in summary["metric_details"] if each["error"]}


def test_output_passes_through_unchanged_and_gives_its_last_match(node):
    out = (
        b"speed: 1\n"
        + bytes(range(256)) * 999
        + b"\nspeed: 2\rspeed: \x1b[1;32m1,234.5\x1b[0m\r\nloss nan\nbig 1e30"
    )
    (node.folder / "out").write_bytes(out)
    flags = metrics(
        r"ms=regex:took (\d+?)ms", r"loss=regex:loss (\w+)", "absent=regex:nothing (.)", r"big=regex:big (.*)"
    )
    with (node.folder / "copy").open("wb") as copy:
        run = node.run(
            *SPEED, *flags, "--higher-is-better", "speed", cmd="cat out; echo took 7ms >&2", stdout=copy
        )
    assert (run.code, (node.folder / "copy").read_bytes()) == (0, out)
    assert run.err.startswith("took 7ms\ngputare: clean")
    assert run.summary["metrics"] == {"speed": 1234.5, "ms": 7, "loss": None, "absent": None, "big": 1e30}
    assert [each["better"] for each in run.summary["metric_details"][:2]] == ["higher", "lower"]
    assert "the metric absent is missing" in run.err and "'nan' is not a finite number" in run.err
    assert node.gputare("report", "--json", run.record).json == run.summary


def test_a_terminal_stays_a_terminal_and_lines_come_as_they_are_written(node):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 30, 111, 0, 0))
    script = "import os; print('speed:', os.get_terminal_size(1)[0]); os.write(2, b'next\\n'); os.read(0, 1)"
    running = node.start(*SPEED, cmd=[sys.executable, "-E", "-c", script], stdout=theirs, stderr=theirs)
    assert read_until(ours, "next\r\n").endswith("speed: 111\r\nnext\r\n")
    assert running.finish().summary["metrics"] == {"speed": 111}
    os.close(ours)
    os.close(theirs)


def test_a_reader_that_stalls_holds_up_neither_the_restore_nor_the_metric_and_loses_nothing(node):
    running = node.start(*SPEED, "-lgc", 1410, cmd="head -c 100000 /dev/zero; echo speed: 5")
    assert running.await_event("metrics")["metrics"][0]["value"] == 5
    assert node.state()["gpus"][0]["lock_mhz"] is None
    run = running.finish()
    assert (run.code, run.out) == (0, "\0" * 100000 + "speed: 5\n")


def test_a_reader_that_leaves_ends_the_command_as_it_would_have(node):
    running = node.start(*SPEED, cmd=["yes", "speed: 3"])
    read_until(running.process.stdout, "speed: 3\n")
    running.process.stdout.close()
    assert running.process.wait(PATIENCE) == -signal.SIGPIPE


def test_a_server_that_is_left_behind_keeps_its_output_and_no_lease(node):
    os.mkfifo(node.folder / "go")
    running = node.start(*SPEED, cmd="(cat go; echo speed: 9) & echo speed: 1", stderr=subprocess.DEVNULL)
    assert running.process.wait(PATIENCE) == 0
    assert node.run("--wait-timeout", 0, cmd="true").code == 0
    (node.folder / "go").write_text("")
    run = running.finish()
    assert (run.out, run.summary["metrics"]) == ("speed: 1\nspeed: 9\n", {"speed": 1})


def test_files_give_metrics_and_an_earlier_runs_file_never_does(node):
    cases = [
        {"name": "gemm/8", "run_name": "gemm/8", "real_time": 1.5e-7, "time_unit": "s", "x": float("nan")}
    ]
    (node.folder / "cases").write_text("\ufeff" + json.dumps({"benchmarks": cases}, indent=1), newline="\r\n")
    (node.folder / "stale.json").write_text('{"ms": 1}')
    (node.folder / "lines.json").write_text('{"p99.9": 1}\n')
    os.mkfifo(node.folder / "fifo")
    flags = metrics(
        "json:b.json",
        "tail=json:lines.json:/p99.9",
        "typo=json:lines.json:/p99",
        "stale=json:stale.json:/ms",
        "gone=json:gone.json:/ms",
        "fifo=json:fifo:/ms",
    )
    run = node.run(*flags, cmd="""cp cases b.json; echo '{"p99.9": "2.5", "n": 4}' >>lines.json""")
    assert run.code == 0
    assert {name: value for name, value in run.summary["metrics"].items() if value} == {
        "gemm/8": 1.5e-7,
        "tail": 2.5,
    }
    assert errors(run.summary) == {
        "typo": "/p99 in lines.json: there is no such value",
        "stale": "stale.json: it is older than the run",
        "gone": "gone.json: No such file or directory",
        "fifo": "fifo: it is not a plain file",
    }
    assert "gemm/8: 1.5e-07 s" in run.err and "an object with n, p99.9" in run.err

    os.utime(node.folder / "stale.json", (1e9, 1e9))
    later = metrics("n=json:lines.json:/n", "old=json:stale.json:/ms", "late=regex:(.)")
    report = node.gputare("report", "--json", *later, run.record).json
    assert (report["metrics"]["n"], report["metrics"]["tail"]) == (4, 2.5)
    assert "older" in errors(report)["old"] and "does not keep" in errors(report)["late"]


def test_mistakes_in_the_flags_are_refused_before_the_command_starts(node):
    for flags, said in [
        (["--metric", "ms"], "does not give a name"),
        (["--metric", "ms=regex:(a"], "missing closing parenthesis"),
        (["--metric", "ms=json:out.json:mean"], "does not start with /"),
        (["--window", "json:out.json:/start"], "two times"),
        ([*SPEED, "--higher-is-better", "sped"], "sped names no metric"),
    ]:
        done = node.gputare("run", *flags, "--", "echo", "started")
        assert (done.code, done.out) == (125, "") and said in done.err
    done = node.gputare("start", *SPEED)
    assert done.code == 125 and "does not see" in done.err
