"""What a newcomer runs first."""

import pytest
from harness import BIN, ROOT


@pytest.mark.lengthy
def test_the_demo_shows_a_clean_run_and_then_a_contaminated_one(host):
    copy = host.folder / "scripts"
    host.call("cp", "-r", ROOT / "scripts", copy)
    done = host.call(copy / "demo", env={"GPUTARE_BIN": str(BIN)})
    assert done.code == 0, done.out
    assert done.out.index("gputare: clean") < done.out.index("gputare: contaminated")


def test_an_install_works_from_anywhere(host):
    assert host.call("cmake", "--install", BIN.parent, "--prefix", "installed").code == 0
    moved = (host.folder / "installed").rename(host.folder / "moved")
    script = 'gputare run -- gputare-sim work --seconds 0.2 && command -v gputare && echo "$LD_LIBRARY_PATH"'
    done = host.call(
        moved / "bin/gputare-sim", "8xh100", "--", "sh", "-c", script, env={"PATH": "/usr/bin:/bin"}
    )
    assert done.code == 0, done.err
    assert str(moved / "bin/gputare") in done.out and str(BIN.parent) not in done.out
