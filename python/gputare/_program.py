"""Finds the gputare program."""

from __future__ import annotations

import os
import shutil
import sysconfig
from collections.abc import Iterator
from pathlib import Path


def find_program() -> Path:
    """The program that was installed with this package, even where its folder is not on PATH.

    A source checkout has none, and takes the one in $GPUTARE_BIN, or else on PATH.
    """
    for candidate in _candidates():
        found = shutil.which(candidate)
        if found:
            return Path(found).absolute()
    raise FileNotFoundError(
        f"the gputare program is not installed with {Path(__file__).parent}, and is not on PATH\n"
        "  next: install gputare's wheel again, or set GPUTARE_BIN to the folder of your own build"
    )


def _candidates() -> Iterator[str]:
    # The package's own place tells the layout. sysconfig knows only where this interpreter would install one,
    # and importlib.metadata takes about as long to import as a run takes to start.
    packages = Path(os.path.abspath(__file__)).parents[1]
    yield f"{packages}/bin/gputare"  # pip install --target
    if packages.match("lib*/p*/*-packages"):
        yield f"{packages.parents[2]}/bin/gputare"  # a venv, conda, --user or --prefix
    if os.environ.get("GPUTARE_BIN"):
        yield f"{os.environ['GPUTARE_BIN']}/gputare"
    yield f"{sysconfig.get_path('scripts')}/gputare"  # --editable, which leaves the package in its checkout
    yield "gputare"
