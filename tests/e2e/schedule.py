"""The order in which parallel workers take the tests, and the slice that `scripts/test --quick` runs.

Most tests wait for a simulated GPU, so scripts/test runs several for each core. That works only while the few
tests that compute for seconds run one at a time, and while the tests of one kind do not all start together.
"""

import zlib
from collections import defaultdict

import pytest


def is_heavy(item):
    return item.get_closest_marker("heavy") is not None


def is_lengthy(item):
    return item.get_closest_marker("lengthy") is not None


def mark_quick_slice(items):
    """Marks the first case of each file's first two tests that are short and are not skipped."""
    chosen = defaultdict(set)
    for item in items:
        is_skipped = any(mark.args[0] for mark in item.iter_markers("skipif"))
        if is_heavy(item) or is_lengthy(item) or is_skipped:
            continue
        names = chosen[item.path]
        if len(names) < 2 and item.originalname not in names:
            names.add(item.originalname)
            item.add_marker("quick")


def place(item):
    """Heavy tests keep their order, and lengthy ones start early. A hash mixes the rest, alike every time."""
    if is_heavy(item):
        return 0, 0
    return 1 if is_lengthy(item) else 2, zlib.crc32(item.nodeid.encode())


# The marks must be there before pytest's -m and xdist read them.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    mark_quick_slice(items)
    # xdist's workers have this option under --dist loadgroup, which deals out one test or group at a time.
    if config.getoption("loadgroup", False):
        for item in filter(is_heavy, items):
            item.add_marker(pytest.mark.xdist_group("heavy"))
        items.sort(key=place)
