"""Runs the real binaries, on a simulated node or on a sysfs tree."""

import itertools
import json
import os
import select
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("GPUTARE_BIN", ROOT / "build/dev/bin")).resolve()
GPUTARE = str(BIN / "gputare")
SIM = str(BIN / "gputare-sim")

# Nothing should take this long. It only keeps a broken test from hanging.
PATIENCE = 60


slow = pytest.mark.skipif(
    not os.environ.get("GPUTARE_SLOW_TESTS"), reason="it takes long; set GPUTARE_SLOW_TESTS=1"
)


def require(program, package=None):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed; Debian's package {package or program} has it")
    return program


def shared(relative):
    """A path in the reference material that is kept beside the checkout."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is not beside this checkout")
    return path


def peer(relative):
    """A file of the other tools that scripts/test installs for comparison."""
    prefix = os.environ.get("GPUTARE_PEERS")
    if not prefix or not (Path(prefix) / relative).exists():
        pytest.skip(f"{relative} is not under GPUTARE_PEERS; scripts/test installs it with micromamba")
    return Path(prefix) / relative


def tool(variable, pattern):
    """A file under the prefix that this variable names."""
    prefix = os.environ.get(variable)
    found = sorted(Path(prefix).glob(pattern)) if prefix else []
    if not found:
        pytest.skip(f"{pattern} is not under {variable}, which scripts/test or scripts/test-packages sets")
    return found[0]


def in_container():
    """The words that run a command in a PID namespace of its own."""
    words = [
        "unshare",
        *([] if os.geteuid() == 0 else ["--map-root-user"]),
        "--pid",
        "--fork",
        "--mount-proc",
    ]
    if subprocess.run([*words, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this user cannot make a PID namespace")
    return [*words, "--kill-child", "env", "-u", "GPUTARE_PROCFS"]


def with_defaults(defaults, flags):
    """`flags`, after each pair of `defaults` whose flag they lack. gputare refuses two values for one."""
    pairs = zip(defaults[::2], defaults[1::2], strict=True)
    return [*(word for pair in pairs if pair[0] not in flags for word in pair), *flags]


def eventually(condition, what):
    """Waits until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.02)
    return value


def read_until(stream, text, at_once=1):
    """Reads a pipe, a terminal or a descriptor until `text` has appeared, and returns what was read.

    It takes `at_once` bytes at a time, so by default all that follows `text` stays in the stream.
    """
    fd = stream if isinstance(stream, int) else stream.fileno()
    seen = b""
    deadline = time.monotonic() + PATIENCE
    while text.encode() not in seen:
        assert select.select([fd], [], [], max(0, deadline - time.monotonic()))[0], f"no {text!r} in {seen!r}"
        more = os.read(fd, at_once)
        assert more, f"the stream ended without {text!r}: {seen!r}"
        seen += more
    return seen.decode(errors="replace")


# It prints its environment, and stays until its input is closed.
SHOW_ENVIRONMENT = ["sh", "-c", "env -0; echo that-is-all; exec cat"]


def read_environment(process):
    """The variables that a process which runs SHOW_ENVIRONMENT has printed."""
    variables = read_until(process.stdout, "\0that-is-all\n", at_once=65536).split("\0")[:-1]
    return dict(variable.split("=", 1) for variable in variables)


def state_of(pid):
    """The letter in /proc/PID/stat, or None if it has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None


def is_alive(pid):
    """A zombie counts while one of its threads is left."""
    try:
        return state_of(pid) not in ("Z", None) or len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return False


def children(pid):
    """A process's children, by name."""
    pids = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {Path(f"/proc/{child}/comm").read_text().strip(): int(child) for child in pids}


def whole_lines(record):
    """The record may still be growing, so its last line may be incomplete."""
    return Path(record).read_text().split("\n")[:-1] if Path(record).exists() else []


def read_events(record):
    return [json.loads(line) for line in whole_lines(record)]


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@dataclass
class Judged(Done):
    summary: dict
    record: Path

    @property
    def verdict(self):
        return self.summary["verdict"]

    @property
    def events(self):
        return read_events(self.record)

    def findings(self, rule):
        return [finding for finding in self.summary["findings"] if finding["rule"] == rule]


class Running:
    """A `gputare run` in the background, with pipes to its three streams."""

    def __init__(self, process, record, summary):
        self.process, self.record, self.summary_file = process, record, summary

    def events(self, kind):
        # Tests ask fifty times a second, so only the lines that can match are parsed.
        events = (json.loads(line) for line in whole_lines(self.record) if f'"{kind}"' in line)
        return [event for event in events if event["event"] == kind]

    def await_event(self, kind, matches=lambda event: True):
        return eventually(lambda: next(filter(matches, self.events(kind)), None), f"a {kind} event")

    def finish(self):
        """Closes CMD's input and waits for the end."""
        out, err = self.process.communicate(timeout=PATIENCE)
        summary = json.loads(self.summary_file.read_text()) if self.summary_file.exists() else None
        return Judged(self.process.returncode, out, err, summary, self.record)


class Host:
    """Somewhere to run commands: an environment, and a scratch folder as the current one."""

    def __init__(self, folder, env):
        self.folder, self.env = folder, env
        self._processes = []
        self.run_numbers = itertools.count(1)

    def spawn(self, *words, env=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [str(word) for word in words],
            env=self.env | (env or {}),
            **({"cwd": self.folder, "text": True, "errors": "replace"} | pipes | options),
        )
        self._processes.append(process)
        return process

    def call(self, *words, env=None, **options):
        process = self.spawn(*words, env=env, **options)
        out, err = process.communicate(timeout=PATIENCE)
        return Done(process.returncode, out, err)

    def gputare(self, *arguments, env=None, under=()):
        return self.call(*under, GPUTARE, *arguments, env=env)

    def start(self, *flags, cmd, env=None, under=(), **options):
        """Starts `gputare run`. A string as `cmd` is a shell script; `under` wraps gputare."""
        number = next(self.run_numbers)
        record, summary = (self.folder / f"run{number}.{ending}" for ending in ("jsonl", "json"))
        command = ["sh", "-c", cmd] if isinstance(cmd, str) else cmd
        flags = with_defaults(["--record", record, "--summary", summary], flags)
        words = [*under, GPUTARE, "run", *flags, "--", *command]
        return Running(self.spawn(*words, env=env, **options), record, summary)

    def run(self, *flags, **options):
        return self.start(*flags, **options).finish()

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                stream.close()


class Node(Host):
    """A simulated node. It lives as long as this object, and commands join it from outside."""

    def __init__(self, folder, env, scenario, simulator=SIM):
        self._simulator = subprocess.Popen(
            [simulator, str(scenario), "--", *SHOW_ENVIRONMENT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
            cwd=folder,
        )
        super().__init__(folder, read_environment(self._simulator))

    def inject(self, *arguments):
        done = self.call(SIM, "inject", *arguments)
        assert done.code == 0, done.err
        return done.out

    def state(self):
        return self.call(SIM, "state").json

    def require_live_files(self):
        if self.state()["sysfs"] == "files":
            pytest.skip("without FUSE, the simulated amdgpu files take no setting, and neither fail nor hang")

    def close(self):
        super().close()
        self._simulator.communicate(timeout=PATIENCE)
