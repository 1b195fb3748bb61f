"""The aarch64 packages, under qemu-user and on glibc 2.28."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Done, require, slow, tool
from packaged import (
    BARE,
    MAIN_JOB,
    assert_main_job,
    assert_only_glibc_2_28,
    assert_python_job,
    elf_files,
    package,
)
from trial import PATIENT

pytestmark = slow


@pytest.fixture
def qemu(host):
    """The words that run an aarch64 program, and whatever that starts."""
    emulator = shutil.which(require("qemu-aarch64", "qemu-user"))
    sysroot = tool("GPUTARE_ARM_TOOLCHAIN", "aarch64-conda-linux-gnu/sysroot")
    library = host.folder / "exec_in_qemu.so"
    paths = [
        f'-D{name}="{path}"' for name, path in {"QEMU": emulator, "SYSROOT": sysroot, "SELF": library}.items()
    ]
    compiler = tool("GPUTARE_ARM_TOOLCHAIN", "bin/aarch64-conda-linux-gnu-gcc")
    source = Path(__file__).with_name("exec_in_qemu.c")
    subprocess.run([compiler, "-shared", "-fPIC", *paths, source, "-ldl", "-o", library], check=True)
    return [emulator, "-L", str(sysroot), "-E", f"LD_PRELOAD={library}"]


def assert_main_job_under(qemu, host, folder):
    # The shell is this host's, and cannot start the programs itself.
    starters = host.folder / "starters"
    starters.mkdir()
    for name in ("gputare", "gputare-sim"):
        (starters / name).touch(0o755)
        (starters / name).write_text(f'#!/bin/sh\nexec {shlex.join([*qemu, str(folder / name)])} "$@"\n')
    (host.folder / "patient.toml").write_text(PATIENT)
    env = BARE | {"PATH": f"{starters}:{BARE['PATH']}", "GPUTARE_CONFIG": "patient.toml"}
    process = host.spawn("sh", "-c", MAIN_JOB, env=env)
    out, err = process.communicate(timeout=600)
    assert_main_job(host, Done(process.returncode, out, err), starters / "gputare")


def test_pip_installs_the_wheel_and_it_works(host, qemu):
    python = tool("GPUTARE_ARM_PYTHON", "bin/python")
    words = [python, "-m", "pip", "install", "--no-index", "--target", "place", package(".whl", "aarch64")]
    subprocess.run([*qemu, *words], cwd=host.folder, check=True, timeout=600)
    assert_main_job_under(qemu, host, host.folder / "place/bin")
    assert_python_job(host, python, host.folder / "place/bin", {"PYTHONPATH": "place"}, under=qemu)


def test_the_tarball_works_with_any_size_of_page(host, qemu):
    assert (
        host.call(
            "tar", "-xf", package(".tar.gz", "aarch64"), "--strip-components=1", "--one-top-level=prefix"
        ).code
        == 0
    )
    prefix = host.folder / "prefix"
    assert_only_glibc_2_28(host, prefix)
    # NVIDIA's kernels for Grace have pages of 64 KiB.
    for program in elf_files(prefix):
        segments = host.call("readelf", "--program-headers", "--wide", program).out
        assert set(re.findall(r"LOAD .* (\S+)", segments)) == {"0x10000"}, program
    assert (prefix / "share/man/man1/gputare-run.1").exists() and (prefix / "bin/gputare-monitor").exists()
    assert_main_job_under(qemu, host, prefix / "bin")


def test_the_debs_files_work(host, qemu):
    deb = package(".deb", "aarch64")
    assert host.call("dpkg-deb", "--field", deb, "Architecture").out == "arm64\n"
    assert host.call("dpkg-deb", "--extract", deb, "root").code == 0
    assert_main_job_under(qemu, host, host.folder / "root/usr/bin")
