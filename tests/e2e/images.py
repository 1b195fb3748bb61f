"""A small Debian made of this host's own files, which stands in for an image that would be pulled."""

import re
import subprocess
import tarfile
from io import BytesIO
from pathlib import Path

LEFT_OUT = ("/usr/share/doc", "/usr/share/man", "/usr/share/locale", "/usr/share/info", "/usr/share/zoneinfo")
MERGED = ("bin", "sbin", "lib", "lib64")


def installed_packages():
    """Each package's paragraph of dpkg's database, by its name and by those that it provides."""
    packages = {}
    for paragraph in Path("/var/lib/dpkg/status").read_text().split("\n\n"):
        fields = dict(re.findall(r"^([\w-]+): (.*)", paragraph, re.MULTILINE))
        if fields.get("Status") == "install ok installed":
            packages[fields["Package"]] = fields | {"paragraph": paragraph}
            for provided in re.findall(r"(?:^|, )([^ ,]+)", fields.get("Provides", "")):
                packages.setdefault(provided, packages[fields["Package"]])
    return packages


def with_dependencies(names):
    packages, found = installed_packages(), {}
    wanted = [*names, *(name for name, fields in packages.items() if fields.get("Essential") == "yes")]
    while wanted:
        fields = packages[wanted.pop()]
        if fields["Package"] in found:
            continue
        found[fields["Package"]] = fields
        for choice in filter(
            None, f"{fields.get('Pre-Depends', '')}, {fields.get('Depends', '')}".split(", ")
        ):
            options = (re.split("[ :]", option)[0] for option in choice.split(" | "))
            wanted.append(next(option for option in options if option in packages))
    return found


def write_base(archive, *names):
    """Writes a tar file with Debian's essential packages, these, and all that they depend on."""
    packages = with_dependencies(names)
    listed = subprocess.run(
        ["dpkg-query", "-L", *packages], capture_output=True, text=True, check=True
    ).stdout
    paths = {
        Path(line) for line in listed.splitlines() if line.startswith("/") and not line.startswith(LEFT_OUT)
    }
    paths |= {Path("/", name) for name in MERGED} | {Path("/etc/alternatives/awk"), Path("/usr/bin/awk")}
    paths |= {file for name in packages for file in Path("/var/lib/dpkg/info").glob(f"{name}[.:]*")}
    paths.add(Path("/var/lib/dpkg/info/format"))
    made = {
        "var/lib/dpkg/status": "".join(fields["paragraph"] + "\n\n" for fields in packages.values()),
        "etc/passwd": Path("/usr/share/base-passwd/passwd.master").read_text(),
        "etc/group": Path("/usr/share/base-passwd/group.master").read_text(),
    }
    with tarfile.open(archive, "w") as tar:
        for path in sorted({path.parent.resolve() / path.name for path in paths}):
            if path.name and (path.exists() or path.is_symlink()):
                tar.add(path, recursive=False)
        for name, text in made.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            tar.addfile(entry, BytesIO(text.encode()))
