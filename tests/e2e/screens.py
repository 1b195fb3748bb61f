"""A command on a real pseudo-terminal, whose output an emulator turns into a screen."""

import fcntl
import os
import re
import select
import struct
import termios
import time

import pytest
from harness import PATIENCE

ENTER, LEAVE = b"\x1b[?1049h", b"\x1b[?1049l"
UP, DOWN, RIGHT, LEFT, PAGE_DOWN = "\x1bOA", "\x1bOB", "\x1bOC", "\x1bOD", "\x1b[6~"
# xterm's description has sequences that repeat a character and scroll, which pyte does not know.
TERM = "screen"


def take_terminal():
    fcntl.ioctl(1, termios.TIOCSCTTY, 0)


class Screen:
    """The command is the foreground job of a session of its own."""

    def __init__(self, host, *words, size=(80, 24), env=None, **options):
        pyte = pytest.importorskip("pyte", reason="Debian's package python3-pyte is not installed")
        self.emulator = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self.emulator)
        self.received = b""
        self._ours, self._theirs = os.openpty()
        self.resize(*size)
        self.modes_before = self.modes()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs)
        self.process = host.spawn(
            *words,
            env={"TERM": TERM, "NO_COLOR": "", **(env or {})},
            start_new_session=True,
            preexec_fn=take_terminal,
            **(streams | options),
        )

    def close(self):
        for fd in (self._ours, self._theirs):
            if fd is not None:
                os.close(fd)
        self._ours = self._theirs = None

    def modes(self):
        return termios.tcgetattr(self._ours)

    def resize(self, columns, rows):
        self.emulator.resize(rows, columns)
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def press(self, keys):
        os.write(self._ours, keys.encode())

    def take(self, patience=0.05):
        """Feeds the emulator all that has come, and what comes within `patience` if nothing has."""
        while select.select([self._ours], [], [], patience)[0]:
            more = os.read(self._ours, 65536)
            self.received += more
            self._stream.feed(more)
            patience = 0

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.emulator.display)

    def until(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        seen = None
        while True:
            has_ended = self.process.poll() is not None
            self.take()
            if (has_ended or seen != len(self.received)) and (value := condition()):
                return value
            seen = len(self.received)
            assert not has_ended and time.monotonic() < deadline, f"never shown: {what}\n{self.text}"

    def shows(self, *patterns):
        """Waits until all the patterns match one screen, and returns the first one's match."""

        def match():
            text = self.text
            matches = [re.search(pattern, text, re.MULTILINE) for pattern in patterns]
            return all(matches) and matches[0]

        return self.until(match, patterns)

    def colour_of(self, word):
        row = next(at for at, line in enumerate(self.emulator.display) if word in line)
        return self.emulator.buffer[row][self.emulator.display[row].index(word)].fg

    def finish(self):
        """Waits for the command's end, and returns its exit code."""
        self.until(lambda: self.process.returncode is not None, "the end")
        return self.process.returncode

    def is_as_it_was(self):
        left_the_screen = self.received.count(ENTER) == self.received.count(LEAVE) > 0
        return left_the_screen and not self.emulator.cursor.hidden and self.modes() == self.modes_before


@pytest.fixture
def screen():
    """screen(node, "gputare", "top") starts a command on a terminal of its own."""
    opened = []

    def start(host, *words, **options):
        opened.append(Screen(host, *words, **options))
        return opened[-1]

    yield start
    for each in opened:
        each.close()
