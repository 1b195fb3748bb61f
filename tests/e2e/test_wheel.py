"""gputare installed outside the checkout by pip or conda: from the wheel, a git URL, and the recipe."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from harness import BIN, ROOT, slow, tool
from packaged import (
    BARE,
    HOST_MACHINE,
    MAIN_JOB,
    assert_main_job,
    assert_only_glibc_2_28,
    assert_python_job,
    package,
    pip_building_offline,
)

VERSION = re.search(r'version = "(.*)"', (ROOT / "src/base/version.hpp").read_text())[1]


@pytest.fixture
def python():
    """The oldest that the package supports."""
    return tool("GPUTARE_OLD_PYTHON", "bin/python3.9")


def pip_install(host, python, *words, env=None):
    done = host.call(python, "-m", "pip", "install", "--no-index", *words, package(".whl"), env=env)
    assert done.code == 0, done.err


def new_venv(host, python, name="venv"):
    assert host.call(python, "-m", "venv", name).code == 0
    return host.folder / name / "bin"


def assert_both_jobs(host, folder):
    done = host.call("sh", "-c", MAIN_JOB, env=BARE | {"PATH": f"{folder}:{BARE['PATH']}"})
    assert_main_job(host, done, folder / "gputare")
    assert_python_job(host, folder / "python", folder)


def test_the_wheel_works_in_a_venv_and_goes_whole(host, python):
    folder = new_venv(host, python, "a venv")
    before = set(folder.parent.rglob("*gputare*"))
    pip_install(host, folder / "python")
    assert_both_jobs(host, folder)
    assert host.call(folder / "python", "-m", "pip", "uninstall", "--yes", "gputare").code == 0
    assert set(folder.parent.rglob("*gputare*")) == before


@pytest.mark.parametrize("layout", ["--user", "--prefix", "--target"])
def test_the_package_finds_its_own_program(host, python, layout):
    place = host.folder / "place"
    env = {
        "--user": {"PYTHONUSERBASE": str(place)},
        "--prefix": {"PYTHONPATH": f"{place}/lib/python3.9/site-packages"},
        "--target": {"PYTHONPATH": str(place)},
    }[layout]
    pip_install(host, python, layout if layout == "--user" else f"{layout}={place}", env=env)
    assert_python_job(host, python, place / "bin", env)


def test_pytest_loads_the_plugin_of_the_wheel(host):
    pip_install(host, sys.executable, "--target", "place")
    (host.folder / "test_gemm.py").write_text(
        "import os\ndef test_gemm(): assert os.system(os.environ['WORK']) == 0"
    )
    sim = host.folder / "place/bin/gputare-sim"
    env = BARE | {"PYTHONPATH": "place", "WORK": f"{sim} work --seconds 1.5"}
    words = [sys.executable, "-m", "pytest", "--gputare", "--gputare-retries", "0"]
    done = host.call(sim, "h100-intruder", "--", *words, env=env)
    assert done.code == 90 and f"gputare-{VERSION}" in done.out, done.out + done.err


def test_a_checkout_takes_the_program_that_it_is_pointed_to(host):
    def found(**env):
        code = "from gputare._program import find_program; print(find_program())"
        return host.call(sys.executable, "-c", code, env={"PYTHONPATH": str(ROOT / "python")} | env)

    if shutil.which("gputare", path=Path(sys.executable).parent):
        pytest.skip("a gputare is installed beside this Python")
    (host.folder / "gputare").touch(0o755)
    assert found(GPUTARE_BIN=".").out == f"{host.folder}/gputare\n"
    assert found().out == found(GPUTARE_BIN="").out == f"{BIN}/gputare\n"
    assert re.search(r"FileNotFoundError: .*\n  next: install", found(PATH="/nowhere").err)


@pytest.mark.parametrize("machine", [HOST_MACHINE, pytest.param("aarch64", marks=slow, id="arm")])
def test_the_wheel_is_what_its_name_says(host, machine):
    wheel = package(".whl", machine)
    assert wheel.name == f"gputare-{VERSION}-py3-none-manylinux_2_28_{machine}.whl"
    audit = host.call(tool("GPUTARE_WHEEL_TOOLS", "bin/auditwheel"), "show", wheel)
    assert int(re.search(rf'tag:\s+"manylinux_2_(\d+)_{machine}"', audit.out)[1]) <= 28

    zipfile.ZipFile(wheel).extractall(host.folder)
    metadata = (host.folder / f"gputare-{VERSION}.dist-info/METADATA").read_text()
    assert "Requires-Python: >=3.9" in metadata and "Requires-Dist" not in metadata
    modules = {file.name for file in (ROOT / "python/gputare").glob("*.py")}
    assert {file.name for file in (host.folder / "gputare").iterdir()} >= {*modules, "py.typed"}
    assert_only_glibc_2_28(host, host.folder)


def test_a_build_names_every_library_that_it_lacks(host):
    hidden = ["-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON", "-DCMAKE_IGNORE_PATH=/usr/include;/include"]
    done = host.call("cmake", "-S", ROOT, "-B", "build", *hidden)
    said = " ".join(done.err.split())
    assert done.code != 0 and "these libraries are missing: fmt, Boost.Math, PCRE2" in said
    assert "apt install libfmt-dev libboost-math-dev libpcre2-dev" in said


@slow
def test_pip_builds_a_git_url(host, python):
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git repository")
    folder = new_venv(host, python)
    commit = host.call("git", "-C", ROOT, "rev-parse", "HEAD").out.strip()
    words = [folder / "python", "-m", "pip", "install", f"git+file://{ROOT}@{commit}"]
    subprocess.run(words, env=os.environ | pip_building_offline(host.folder), check=True, timeout=3600)
    assert_both_jobs(host, folder)
    assert f"(commit {commit[:12]})" in host.call(folder / "gputare", "--version").out


def test_the_conda_recipe_has_the_programs_version():
    assert f"\n  version: {VERSION}\n" in (ROOT / "packaging/conda/recipe.yaml").read_text()


@slow
def test_the_conda_recipe_builds_a_package_for_every_python(host):
    builder = tool("GPUTARE_RATTLER", "bin/rattler-build")
    # Unoptimised, and in the caller's environment and a folder of a fixed name, so that ccache can help.
    flags = "-DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0 -DGPUTARE_STATIC_CXX=ON"
    channel = ROOT / "build/conda"
    shutil.rmtree(channel, ignore_errors=True)
    words = [builder, "build", "--recipe", "packaging/conda", "-c", "conda-forge", "--output-dir", channel]
    words += ["--env-isolation", "none", "--no-build-id"]
    env = os.environ | {"GPUTARE_CMAKE_ARGS": flags, "PATH": f"{os.environ['PATH']}:{builder.parent}"}
    subprocess.run(words, cwd=ROOT, env=env, check=True, timeout=3600)
    for version in ("3.9", "3.13"):
        prefix = host.folder / version
        words = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels"]
        words += ["-c", channel, "-c", "conda-forge", "gputare", f"python={version}"]
        subprocess.run(words, check=True, timeout=600)
        assert_both_jobs(host, prefix / "bin")
