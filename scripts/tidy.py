#!/usr/bin/env python3
"""Runs clang-tidy on the translation units that have changed since they last passed. scripts/lint calls it.

A unit that passes leaves a stamp. The stamp's name is a hash of all that the result depends on: clang-tidy's
version, arguments and configuration, the compiler's flags, and the text of every file that the unit includes.
The checkout's own path is left out of the hash, so that clones in other folders share the stamps.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / ".clang-tidy"

# One entry of compile_commands.json.
Unit = dict[str, str]


def digest(text: bytes) -> bytes:
    return hashlib.sha256(text.replace(os.fsencode(ROOT), b"")).digest()


@functools.cache
def file_digest(path: Path) -> bytes:
    return digest(os.fsencode(path) + b"\0" + path.read_bytes())


def included_files(unit: Unit) -> list[Path]:
    """The unit's own file and all that it includes. The list is empty if the preprocessor fails."""
    words = shlex.split(unit["command"])
    output = words.index("-o")
    del words[output : output + 2]
    listed = subprocess.run(
        [*words, "-M"], cwd=unit["directory"], capture_output=True, text=True, check=False
    )
    if listed.returncode != 0:
        return []
    _target, *names = shlex.split(listed.stdout.replace("\\\n", " "))
    return [Path(unit["directory"], name) for name in names]


def check(unit: Unit, tidy: list[str], settings: bytes, stamps: Path) -> str:
    """Returns "unchanged", "passed" or "failed"."""
    files = included_files(unit)
    parts = [settings, digest(unit["command"].encode()), *map(file_digest, files)]
    stamp = stamps / hashlib.sha256(b"".join(parts)).hexdigest()
    if files and stamp.exists():
        return "unchanged"
    done = subprocess.run([*tidy, unit["file"]], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(f"{unit['file']}:\n{done.stdout}{done.stderr}", end="", flush=True)
        return "failed"
    stamp.touch()
    return "passed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder with compile_commands.json")
    parser.add_argument("--stamps", type=Path, required=True, help="the folder that keeps the stamps")
    parser.add_argument("--only", default="", metavar="REGEX", help="take only the units whose path matches")
    parser.add_argument("tidy", nargs="+", help="clang-tidy and its arguments, after --")
    arguments = parser.parse_args()

    database = json.loads((arguments.build / "compile_commands.json").read_text())
    units = [unit for unit in database if re.search(arguments.only, unit["file"])]
    if not units:
        parser.error(f"no translation unit matches {arguments.only}")
    tidy = [*arguments.tidy, f"-p={arguments.build}", f"--config-file={CONFIG}", "--quiet"]
    # The later lines of the version name this host's CPU, which changes no result.
    version = subprocess.check_output([tidy[0], "--version"]).partition(b"Host CPU")[0]
    settings = digest(version + shlex.join(tidy).encode()) + file_digest(CONFIG)

    arguments.stamps.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check(unit, tidy, settings, arguments.stamps), units))
    counts = (f"{results.count(result)} {result}" for result in ("unchanged", "passed", "failed"))
    print(f"clang-tidy's translation units: {', '.join(counts)}.")
    sys.exit("failed" in results)


if __name__ == "__main__":
    main()
