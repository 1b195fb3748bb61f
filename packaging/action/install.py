"""The action's first step: puts gputare on the PATH of the job's later steps."""

from __future__ import annotations

import glob
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from workflow import append, assign, output_as_text, refuse, take_input

SOURCE = Path(__file__).resolve().parents[2]
MACHINE = platform.machine()
DEBIAN_MACHINE = {"x86_64": "amd64", "aarch64": "arm64"}.get(MACHINE, MACHINE)
# The wheel is first, since only it has the Python package.
PACKAGES = [f"gputare-*_{MACHINE}.whl", f"gputare-*-{MACHINE}.tar.gz", f"gputare_*_{DEBIAN_MACHINE}.deb"]


def call(*words: str | Path) -> bool:
    with output_as_text():
        try:
            return subprocess.call(words, stderr=subprocess.STDOUT) == 0
        except OSError as error:
            print(error)
            return False


def pip_install(what: Path, prefix: Path) -> bool:
    # With --target, pip leaves the runner's own Python alone.
    return call(
        sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--target", prefix, what
    )


def find_package(name: str) -> Path:
    """The one package for this processor, of those that a path, a pattern or a folder names."""
    paths = [Path(name)] if os.path.exists(name) else list(map(Path, glob.glob(name)))
    if len(paths) == 1 and paths[0].is_file():
        return paths[0].absolute()
    files = [file for path in paths for file in (path.iterdir() if path.is_dir() else [path])]
    for pattern in PACKAGES:
        found = sorted(file for file in files if file.match(pattern))
        if len(found) > 1:
            refuse(f"{name} has several packages: {', '.join(map(str, found))}\nNext: name one of them")
        if found:
            return found[0].absolute()
    refuse(f"{name} names no package of gputare for {MACHINE}\nNext: give one that scripts/package has built")


def unpack(package: Path) -> Path:
    """Returns the prefix, which goes with the job. It takes no root."""
    prefix = Path(tempfile.mkdtemp(prefix="gputare-", dir=os.environ["RUNNER_TEMP"]))
    if package.suffix == ".whl":
        unpacked = pip_install(package, prefix)
    elif package.name.endswith(".tar.gz"):
        unpacked = call("tar", "-xf", package, "-C", prefix, "--strip-components=1", "--no-same-owner")
    elif package.suffix == ".deb":
        unpacked = call("dpkg-deb", "--extract", package, prefix)
        prefix /= "usr"
    else:
        refuse(f"{package} is not a .whl, .tar.gz or .deb\nNext: give one that scripts/package has built")
    if not unpacked:
        refuse(f"cannot install {package}\nNext: see this step's log")
    return prefix


def source_digest() -> str:
    """The runner's copy of an action is no git repository, and a branch's name stays while it changes."""
    digest = hashlib.sha256()
    for part in ("CMakeLists.txt", "pyproject.toml", "cmake", "packaging", "python", "sim", "src"):
        for file in sorted([SOURCE / part, *(SOURCE / part).rglob("*")]):
            if file.is_file() and file.suffix != ".pyc":
                digest.update(bytes(file.relative_to(SOURCE)) + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:16]


def build() -> Path:
    """Returns the prefix. A build takes minutes, so the runner keeps it for later jobs."""
    prefix = Path(os.environ["RUNNER_TOOL_CACHE"], "gputare", source_digest(), MACHINE)
    if prefix.exists():
        return prefix
    # If this fails, the runner may have the libraries from elsewhere. CMake names those that it lacks.
    script = 'source "$0"; install_packages "${build_packages[@]}"'
    call("bash", "-c", script, SOURCE / "scripts/packages.sh")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=prefix.parent) as unfinished:
        built = Path(unfinished, MACHINE)
        if not pip_install(SOURCE, built):
            refuse("cannot build gputare\nNext: see this step's log, or give a wheel as the input `package`")
        try:
            built.rename(prefix)
        except OSError:
            # Runners that share the cache may build at the same time, and the first one's build serves all.
            if not prefix.exists():
                raise
    return prefix


def main() -> None:
    name = take_input("package")
    if not name and shutil.which("gputare"):
        return
    prefix = unpack(find_package(name)) if name else build()
    if not call(prefix / "bin/gputare", "--version"):
        refuse(f"the gputare of {name or SOURCE} does not run here\nNext: give a package for {MACHINE}")
    append("GITHUB_PATH", str(prefix / "bin"))
    if (prefix / "gputare").is_dir():
        # The package needs no other, so it can serve whichever Python the job uses.
        folders = filter(None, (str(prefix), os.environ.get("PYTHONPATH")))
        assign("GITHUB_ENV", {"PYTHONPATH": os.pathsep.join(folders)})


if __name__ == "__main__":
    main()
