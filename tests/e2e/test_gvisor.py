"""gputare and the simulator in a real gVisor sandbox, with no network and no writing to the host."""

import os
import shlex

import pytest
from harness import BIN, PATIENCE, ROOT, Done, require

# Like a real driver, the simulated one lists the whole sandbox under one PID.
H100 = 'gpus = "h100"\n'
ADVICE_THAT_CANNOT_HELP = ("--pid=host", "--cap-add", "--procfs", "host's PID", "with sudo", "pid:1 ")

# The benchmark holds the GPU until the record shows the intruder beside it.
INTRUSION = """
mkfifo hold said
gputare run --record r.jsonl --summary s.json -- gputare-sim work --hold <hold >said &
exec 3>hold 4<said
read -r holding <&4
intruder=$(gputare-sim inject tenant name=intruder 3>&-)
echo "the intruder is pid $intruder" >&2
until grep -q "driver_pid.:$intruder," r.jsonl; do sleep 0.05; done
gputare wait --timeout 0 >&2
exec 3>&-
wait
gputare who >&2
gputare wait --timeout 0 >&2
cat s.json
"""


@pytest.fixture
def sandbox(host):
    """sandbox(toml, script) runs a shell script on a simulated node in a new sandbox."""
    runsc = [require("runsc"), "--network=none", "--ignore-cgroups", "--root", host.folder / "runsc"]
    enter = [*runsc, *([] if os.geteuid() == 0 else ["--rootless"]), "do", "--cwd", host.folder]
    started = host.call(*enter, "true")
    if started.code != 0:
        pytest.skip(f"gVisor cannot start here: {started.err.strip()[-200:]}")
    if BIN.parent.name.endswith("san"):
        pytest.skip("a sanitizer's shadow memory is too large for gVisor")

    def call(toml, script):
        (host.folder / "node.toml").write_text(toml)
        # The simulator would have gputare take the sandbox's /proc for the host's.
        shell = ["sh", "-c", f"unset GPUTARE_PROCFS\n{script}"]
        process = host.spawn(*enter, "gputare-sim", "node.toml", "--", *shell)
        # Without KVM, gVisor takes far longer than Linux to start a program.
        out, err = process.communicate(timeout=5 * PATIENCE)
        done = Done(process.returncode, out, err)
        said = done.out + done.err
        assert not [words for words in ADVICE_THAT_CANNOT_HELP if words in said], said
        return done

    return call


@pytest.mark.lengthy
def test_the_hardware_check_passes(sandbox):
    flags = ["--seconds", "0.2", "--loads", "fp32", "--validate-flags=-t busy --mode fast -r 0.3"]
    check = shlex.join([f"GPUTARE_BIN={BIN}", str(ROOT / "scripts/hardware-check"), *flags])
    done = sandbox(H100, f"env {check} >&2 && cat gputare-hardware-check.json")
    assert done.code == 0, done.err
    parts = done.json["parts"]
    assert [parts[name]["run"]["verdict"] for name in ("clean_run", "contaminated_run")] == [
        "clean",
        "contaminated",
    ]


@pytest.mark.parametrize("toml", [H100, 'gpus = "mi300x"\nsysfs = "files"\n'], ids=["nvidia", "amd"])
def test_a_second_process_is_a_foreign_one_and_a_second_gputare_takes_its_turn(sandbox, toml):
    done = sandbox(toml, INTRUSION)
    # On a busy host the sandbox stalls, which rightly adds a finding that is only inconclusive.
    (finding,) = (finding for finding in done.json["findings"] if finding["effect"] == "contaminated")
    assert finding["rule"] == "foreign-process"
    assert f"the intruder is {finding['message'].partition(' (')[0]}\n" in done.err
    assert "queued behind a gputare run" in done.err
    assert "(intruder, user root, 1024 MiB)" in done.err


def test_memory_from_outside_the_sandbox_is_not_clean(sandbox):
    benchmark = "gputare-sim inject leftover memory=8GiB; gputare-sim work --seconds 4"
    done = sandbox(H100, f"gputare run -- sh -c '{benchmark}'; echo exit $?; gputare wait --timeout 0")
    assert "exit 91" in done.out and done.code == 75
    assert done.err.count("outside the gVisor sandbox") >= 2


def test_roots_capabilities_are_not_taken_for_the_hosts(sandbox):
    done = sandbox(H100 + "privileged = false\n", "gputare doctor; gputare run --lock-clocks 1410 -- true")
    assert "clocks cannot be locked" in done.out
    assert done.code == 125 and "lock from the host" in done.err


def test_a_lock_that_the_driver_allows_is_made_and_put_back(sandbox):
    done = sandbox(
        H100, "gputare run --lock-clocks 1410 -- gputare-sim work --seconds 0.2 >&2 && gputare-sim state"
    )
    assert [change["value"] for change in done.json["changes"] if change["setting"] == "lock"] == [1410, None]


def test_a_script_finds_its_run_again(sandbox):
    done = sandbox(
        H100,
        "gputare start && gputare mark work && gputare-sim work --seconds 0.2 >&2 && gputare stop --json",
    )
    assert done.code == 0, done.err
    assert [phase["name"] for phase in done.json["phases"]] == ["work"]
