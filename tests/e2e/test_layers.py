"""A group of src/ includes only from those above it, as docs/internals/architecture.md lists them."""

import graphlib
import re

import pytest
from harness import ROOT

MAY_INCLUDE_DRIVER = {"node/driver", "node/agent", "node/keeper", "node/load"}
# Files are all that judging may touch of the operating system.
JUDGE_MAY_INCLUDE = {"base/os/files.hpp", "base/os/unique_fd.hpp", "base/os/scratch_file.hpp"}


def documented_groups():
    page = (ROOT / "docs/internals/architecture.md").read_text()
    return re.findall(r"^\| \[`(\w+)`\]", page, re.MULTILINE)


def includes(top):
    for source in sorted((ROOT / top).rglob("*.[ch]pp")):
        for included in re.findall(r'^\s*#\s*include "([^"]+)"', source.read_text(), re.MULTILINE):
            yield str(source.relative_to(ROOT / top)), included


def group_of(path):
    return path.split("/")[0]


def folder_of(path):
    return "/".join(path.split("/")[:-1][:2])


def is_a_breach(source, included):
    groups = documented_groups()
    if groups.index(group_of(included)) > groups.index(group_of(source)):
        return True
    if group_of(source) == "judge" and folder_of(included) == "base/os":
        return included not in JUDGE_MAY_INCLUDE
    return folder_of(included) == "node/driver" and folder_of(source) not in MAY_INCLUDE_DRIVER


def check_for_cycles(edges):
    """The files at the top of a group serve its folders and use them, so they are left out."""
    uses = {}
    for folder, used in {(folder_of(source), folder_of(included)) for source, included in edges}:
        if folder != used and "/" in folder and "/" in used:
            uses.setdefault(folder, set()).add(used)
    return list(graphlib.TopologicalSorter(uses).static_order())


def test_every_group_has_a_row_and_an_overview():
    folders = [path for path in (ROOT / "src").iterdir() if path.is_dir()]
    assert sorted(documented_groups()) == sorted(path.name for path in folders)
    assert [path.name for path in folders if not (path / "README.md").exists()] == []


def test_no_file_includes_what_its_layer_may_not_know():
    edges = list(includes("src"))
    assert ("node/agent", "node/driver") in {(folder_of(a), folder_of(b)) for a, b in edges}
    assert [edge for edge in edges if is_a_breach(*edge)] == []


def test_no_two_folders_include_each_other():
    assert "judge/verdict" in check_for_cycles(includes("src"))


def test_a_breach_would_be_seen():
    assert is_a_breach("base/text.cpp", "record/model/event.hpp")
    assert is_a_breach("judge/gate/gate.cpp", "node/process/procfs.hpp")
    assert is_a_breach("judge/gate/gate.cpp", "base/os/child_process.hpp")
    assert is_a_breach("session/run.cpp", "node/driver/driver.hpp")
    assert not is_a_breach("cli/main.cpp", "base/text.hpp")
    with pytest.raises(graphlib.CycleError):
        check_for_cycles([("node/a/x.cpp", "node/b/y.hpp"), ("node/b/y.cpp", "node/a/x.hpp")])


def test_the_simulator_shares_no_driver_code():
    own = {path.name for path in (ROOT / "sim").iterdir()} | {"sim"}
    assert {group_of(included) for _, included in includes("sim")} - own == {"base"}
