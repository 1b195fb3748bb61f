"""A folder of src/ includes only from the rows above its own in docs/internals/architecture.md."""

import re

from harness import ROOT

MAY_INCLUDE_DRIVER = {"driver", "agent", "keeper", "load"}


def documented_rows():
    page = (ROOT / "docs/internals/architecture.md").read_text()
    table = page.split("| Folders in `src/` |")[1].split("\n\n")[0]
    cells = [line.split("|")[1] for line in table.splitlines()[2:]]
    return {folder: row for row, cell in enumerate(cells) for folder in re.findall(r"`(\w+)`", cell)}


def includes(top):
    for source in sorted((ROOT / top).rglob("*.[ch]pp")):
        for included in re.findall(r'^\s*#\s*include "([^"]+)"', source.read_text(), re.MULTILINE):
            yield source.relative_to(ROOT / top), included.split("/")[0]


def breaches(edges, rows):
    return [
        (folder, used)
        for folder, used in edges
        if used != folder
        and (rows[used] >= rows[folder] or (used == "driver" and folder not in MAY_INCLUDE_DRIVER))
    ]


def test_every_folder_has_a_row():
    assert set(documented_rows()) == {path.name for path in (ROOT / "src").iterdir() if path.is_dir()}


def test_no_folder_reaches_down_or_sideways():
    edges = {(source.parts[0], used) for source, used in includes("src")}
    assert ("agent", "driver") in edges
    assert breaches(edges, documented_rows()) == []


def test_a_breach_would_be_seen():
    wrong = [("base", "model"), ("gate", "verdict"), ("run", "driver")]
    assert breaches([*wrong, ("cli", "base")], documented_rows()) == wrong


def test_the_simulator_shares_no_driver_code():
    own = {path.name for path in (ROOT / "sim").iterdir()} | {"sim"}
    assert {used for _, used in includes("sim")} - own <= {"base", "os"}
