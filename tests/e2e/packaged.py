"""What the tests of the packages share: where they are, and the jobs that each must do."""

import os
import platform
import re
import zipfile
from pathlib import Path

import pytest
from harness import BIN, tool
from trial import PATIENT

HOST_MACHINE = platform.machine()
BARE = {"PATH": "/usr/bin:/bin", "LD_LIBRARY_PATH": ""}

# Waits for a drain, locks, runs, restores, judges; then the report's page, and a monitor's metrics.
MAIN_JOB = """set -e
gputare-sim h100-draining -- gputare run --gpus 0 --lock-clocks 1410 -- gputare-sim work --seconds 0.5
gputare-sim h100-intruder -- gputare run --gpus 0 -- gputare-sim work --seconds 1.5 || echo "exit $?"
gputare report --html page.html || true
gputare-sim 2xmi300x -- gputare check --expect-gpus 2
gputare-sim 1xh100 -- gputare monitor --once | grep '^gputare_gpu_up.* 1$'
gputare-sim 1xh100 -- gputare load fp32 -d 50ms
command -v gputare
"""


def assert_main_job(host, done, program):
    assert done.code == 0, done.out + done.err
    assert done.err.index("gputare: clean") < done.err.index("gputare: contaminated")
    assert "1410 MHz (locked)" in done.err and "exit 90" in done.out and f"\n{program}\n" in done.out
    assert "Dygraph" in (host.folder / "page.html").read_text()


# The same from Python, which is given the simulator's path since that is not on PATH either.
PYTHON_JOB = """
import subprocess, sys
import gputare, gputare._program

with gputare.watch(gpus=0, lock_clocks=1410) as run:
    with run.phase("work") as work:
        subprocess.run([sys.argv[1], "work", "--seconds", "1.5"], stdout=sys.stderr, check=True)
print(work.verdict, run.verdict, gputare._program.find_program())
"""


def assert_python_job(host, python, folder, env=None, under=()):
    """The programs are in `folder`. The gputare on PATH and in GPUTARE_BIN must not be taken."""
    (host.folder / "patient.toml").write_text(PATIENT)
    env = {"GPUTARE_BIN": str(BIN), "GPUTARE_CONFIG": "patient.toml", "PYTHONPATH": ""} | (env or {})
    sim = folder / "gputare-sim"
    for scenario, verdict in {"1xh100": "clean", "h100-intruder": "contaminated"}.items():
        done = host.call(*under, sim, scenario, "--", python, "-c", PYTHON_JOB, sim, env=env)
        assert done.out == f"{verdict} {verdict} {folder / 'gputare'}\n", done.err


def package(ending, machine=HOST_MACHINE):
    folder = os.environ.get("GPUTARE_PACKAGES")
    if not folder:
        pytest.skip("GPUTARE_PACKAGES does not name the folder that scripts/package fills")
    name = {"x86_64": "amd64", "aarch64": "arm64"}[machine] if ending == ".deb" else machine
    (found,) = Path(folder).resolve().glob(f"*{name}{ending}")
    return found


def elf_files(folder):
    return [file for file in folder.rglob("*") if file.is_file() and file.read_bytes().startswith(b"\x7fELF")]


def assert_only_glibc_2_28(host, prefix):
    glibc = r"lib(c|m|dl|rt|util|pthread)\.so\.\d|ld-linux.*"
    programs = elf_files(prefix)
    assert "gputare" in [program.name for program in programs]
    for program in programs:
        headers = host.call("readelf", "--dynamic", "--version-info", program).out
        needed = re.findall(r"NEEDED.*\[(.*)]", headers)
        others = [name for name in needed if not re.fullmatch(glibc, name)]
        assert others == (["libmicrohttpd.so.12"] if program.name == "gputare-monitor" else []), program
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28, program
        assert not re.search("RPATH|RUNPATH", headers), program


def flags_under_test():
    """CMake's arguments for a build like the one under test, so that ccache has most of it."""
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    kept = re.findall(r"^(?:CMAKE_BUILD_TYPE|CMAKE_CXX_FLAGS_DEBUG|GPUTARE_WERROR):.*", cache, re.MULTILINE)
    return [f"-D{setting}" for setting in kept]


def pip_building_offline(folder):
    """The variables with which pip builds in isolation as ever, but with conda-forge's build backend."""
    installed = tool("GPUTARE_WHEEL_TOOLS", "lib/python*/site-packages")
    (folder / "backend").mkdir()
    for name in (
        "scikit_build_core",
        "packaging",
        "pathspec",
        "exceptiongroup",
        "tomli",
        "typing_extensions",
    ):
        (metadata,) = installed.glob(f"{name}-*.dist-info")
        with zipfile.ZipFile(folder / "backend" / f"{metadata.stem}-py3-none-any.whl", "w") as wheel:
            for file in [*metadata.iterdir(), *installed.glob(f"{name}/**/*"), *installed.glob(f"{name}.py")]:
                wheel.write(file, file.relative_to(installed))
    return {
        "PIP_NO_INDEX": "1",
        "PIP_NO_CACHE_DIR": "1",
        "PIP_FIND_LINKS": str(folder / "backend"),
        "TMPDIR": str(folder),
        "SKBUILD_CMAKE_ARGS": ";".join(flags_under_test()),
        # These three keep the temporary folder and the name of Python's compiler out of ccache's keys.
        "SKBUILD_BUILD_DIR": "build/wheel",
        "CCACHE_BASEDIR": str(folder),
        "CXX": "c++",
    }
