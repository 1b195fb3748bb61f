"""Finds the gputare program."""

from __future__ import annotations

import os
import shutil
from pathlib import Path


def find_program() -> Path:
    found = shutil.which("gputare", path=os.environ.get("GPUTARE_BIN")) or shutil.which("gputare")
    if found is None:
        raise FileNotFoundError("the gputare program is not installed; put it on PATH, or install the wheel")
    return Path(found)
