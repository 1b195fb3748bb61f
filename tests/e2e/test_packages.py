"""gputare installed outside the checkout: from the .deb, from the tarball, and from a clone."""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from amd_tree import Tree
from harness import ROOT
from packaged import BARE, MAIN_JOB, assert_main_job, assert_only_glibc_2_28, flags_under_test, package
from stand_ins import WALL_CLOCK_JUMPS, shared_library


def as_root_apart(host):
    if os.geteuid() != 0 or host.call("unshare", "--mount", "true").code != 0:
        pytest.skip("it takes root to make a private set of mounts")
    return ["unshare", "--mount", "sh", "-ec"]


@pytest.fixture
def unpacked(host):
    (host.folder / "prefix").mkdir()
    assert host.call("tar", "-xf", package(".tar.gz"), "-C", "prefix", "--strip-components=1").code == 0
    return host.folder / "prefix"


def test_the_deb_installs_works_and_goes(host):
    # dpkg changes only layers that go with this test. They lie on a tmpfs, since /tmp may be an overlay.
    layers = """mkdir layers; mount -t tmpfs tmpfs layers
        for top in usr etc var; do
          mkdir layers/$top layers/$top.work
          folders=lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work
          mount -t overlay overlay -o $folders /$top || exit 77
        done
        [ ! -d /run/systemd/system ] || mount -t tmpfs tmpfs /run/systemd
        PATH=$PATH:/usr/sbin:/sbin dpkg --path-include='*' --install "$0"
    """
    checks = """getent group gputare; stat -c 'state %a %U' /var/tmp/gputare
        grep -h ^ExecStart /usr/lib/systemd/system/gputare*.service
        cd /usr/share; ls man/man1/gputare-run.1 bash-completion/completions/gputare \
          zsh/vendor-completions/_gputare doc/gputare/config.toml gputare/monitoring
        ldd /usr/bin/gputare-monitor
        PATH=$PATH:/usr/sbin:/sbin dpkg --purge gputare; [ ! -e /usr/bin/gputare ]
    """
    done = host.call(*as_root_apart(host), layers + MAIN_JOB + checks, package(".deb"), env=BARE)
    if done.code == 77:
        pytest.skip("this kernel cannot mount an overlay here")
    assert_main_job(host, done, "/usr/bin/gputare")
    assert "state 1777 root" in done.out and "not found" not in done.out
    assert re.findall(r"ExecStart=(\S+ \w+)", done.out) == [
        "/usr/bin/gputare monitor",
        "/usr/bin/gputare daemon",
    ]


def test_the_tarball_works_wherever_it_is_unpacked(host, unpacked):
    done = host.call("sh", "-c", MAIN_JOB, env=BARE | {"PATH": f"{unpacked}/bin:{BARE['PATH']}"})
    assert_main_job(host, done, unpacked / "bin/gputare")
    assert (
        "ExecStart=/usr/local/bin/gputare daemon"
        in (unpacked / "lib/systemd/system/gputare.service").read_text()
    )


def test_the_packages_have_the_notices_of_the_libraries_that_are_compiled_in(unpacked):
    notices = {file.name: file.read_bytes() for file in (unpacked / "share/doc/gputare/licenses").iterdir()}
    assert sorted(notices) == ["libfmt.txt", "libpcre2.txt", "libtomlplusplus.txt", "nlohmann-json3.txt"]
    with zipfile.ZipFile(package(".whl")) as wheel:
        in_wheel = {name.partition(".dist-info/licenses/")[2]: name for name in wheel.namelist()}
        assert {name: wheel.read(in_wheel[name]) for name in notices} == notices


def test_the_tarballs_waits_do_not_count_on_the_wall_clock(host, unpacked):
    # To the kernel, a deadline by a clock that is ahead lies as far off as one before a jump back.
    (host.folder / "jump").symlink_to("86400")
    env = BARE | {
        "PATH": f"{unpacked}/bin:{BARE['PATH']}",
        "LD_PRELOAD": str(shared_library(host.folder, "jump.so", WALL_CLOCK_JUMPS)),
        "JUMP": str(host.folder / "jump"),
    }
    done = host.call("sh", "-c", "gputare-sim 1xh100 -- gputare run -- gputare-sim work --seconds 2", env=env)
    assert done.code == 0 and "gputare: clean" in done.err, done.err


def test_the_tarballs_programs_ask_only_for_glibc_2_28(host, unpacked):
    assert_only_glibc_2_28(host, unpacked)


def test_the_one_file_runs_in_an_image_that_has_nothing_but_glibc_2_28(host, unpacked):
    sysroots = list(Path(os.environ.get("GPUTARE_TOOLCHAIN", "/nowhere")).glob("*/sysroot"))
    if not sysroots:
        pytest.skip("GPUTARE_TOOLCHAIN does not name the prefix with glibc 2.28 that scripts/package makes")
    image = host.folder / "image"
    for folder in ("lib64", "proc", "dev", "tmp"):
        (image / folder).mkdir(parents=True)
    (image / "lib").symlink_to("lib64")
    assert (sysroots[0] / "lib64/libc-2.28.so").exists()
    for library in (
        "ld-linux*",
        "libc.so.6",
        "libm.so.6",
        "libdl.so.2",
        "librt.so.1",
        "libutil.so.1",
        "libpthread.so.0",
    ):
        shutil.copy(next((sysroots[0] / "lib64").glob(library)), image / "lib64")
    shutil.copy(unpacked / "bin/gputare", image)
    Tree(image / "host")
    script = """mount --rbind /proc image/proc; mount --rbind /dev image/dev
        chroot image /gputare run --sysfs /host/sys --state-dir /tmp/state -- /gputare --version"""
    done = host.call(*as_root_apart(host), script)
    assert done.code == 0 and done.out.startswith("gputare 0.") and "gputare: clean" in done.err, done.err


def test_a_clone_builds_installs_and_names_its_commit(host):
    if not os.environ.get("GPUTARE_PACKAGES") or not (ROOT / ".git").exists():
        pytest.skip("it builds everything again from git, so it runs only with the packages' tests")
    script = """git clone --quiet "file://$0" clone; cd clone
        export CCACHE_BASEDIR=$PWD
        cmake -S . -B build/install -G Ninja -DBUILD_TESTING=OFF "$@"
        cmake --build build/install -j"$(nproc)"
        cmake --install build/install --prefix ../prefix; cd ..; rm -rf clone"""
    # With the units of the build under test, so that ccache has most of it.
    words = ["sh", "-ec", script, ROOT, *flags_under_test(), "-DGPUTARE_JOIN_FOLDERS=OFF"]
    # Not in the host's environment, whose locale would be part of ccache's key.
    subprocess.run(words, cwd=host.folder, check=True, timeout=1800)
    program = host.folder / "prefix/bin/gputare"
    assert_main_job(
        host,
        host.call("sh", "-c", MAIN_JOB, env=BARE | {"PATH": f"{program.parent}:{BARE['PATH']}"}),
        program,
    )
    commit = host.call("git", "-C", ROOT, "rev-parse", "--short=12", "HEAD").out.strip()
    assert f"(commit {commit})" in host.call(program, "--version").out
