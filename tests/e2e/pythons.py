"""Runs Python benchmarks and pytest sessions that use the package, on a simulated node."""

import os
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
from harness import BIN, ROOT
from trial import PATIENT

PRELUDE = "import json, os, sys\nimport gputare\nfrom stand_ins import *\n"


def with_package(node):
    """Lets the node's commands import the package of this checkout, and the stand-ins."""
    shutil.copy(Path(__file__).with_name("python_stand_ins.py"), node.folder / "stand_ins.py")
    (node.folder / "config.toml").write_text(PATIENT)
    node.env = {name: value for name, value in node.env.items() if not name.startswith(("PYTEST", "PYTHON"))}
    node.env |= {
        "GPUTARE_CONFIG": str(node.folder / "config.toml"),
        "GPUTARE_BIN": str(BIN),
        "PYTHONPATH": f"{ROOT / 'python'}:{node.folder}",
        "PYTHONPYCACHEPREFIX": str(BIN.parent / "pycache"),
        "PYTEST_PLUGINS": "gputare.pytest_plugin",
    }
    return node


def write(node, name, text, prelude=PRELUDE):
    path = node.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(prelude + textwrap.dedent(text))


def script(node, text):
    """The words that run a script."""
    write(node, "bench.py", text)
    return [sys.executable, "bench.py"]


def printed(node, text, **options):
    """What a script has printed as JSON. It must succeed."""
    done = node.call(*script(node, text), **options)
    assert done.code == 0, done.out + done.err
    return done.json


def newest_python():
    prefix = os.environ.get("GPUTARE_NEWEST_PYTEST")
    if not prefix:
        pytest.skip("GPUTARE_NEWEST_PYTEST is not set; scripts/test installs that pytest with micromamba")
    return str(Path(prefix) / "bin/python3")
