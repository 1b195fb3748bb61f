"""Hosts that show less than the whole truth."""

import pytest
from harness import shared


def test_amd_gpus_without_a_render_device_are_not_numbered(host):
    assert host.call(shared("lab/fake-amd-node"), "node").code == 0
    dev = host.folder / "node/dev"
    (dev / "dri").mkdir(parents=True)
    for name in ("kfd", "dri/renderD160", "dri/renderD168"):  # GPUs 5 and 4; KFD has 4 first
        (dev / name).touch()
    uuids = [gpu["uuid"] for gpu in host.gputare("status", "--json", "--sysfs", "node/sys").json["gpus"]]
    show = 'printf "%s" "$GPUTARE_GPUS/$HIP_VISIBLE_DEVICES"'
    assert host.run("--sysfs", "node/sys", cmd=show).out == f"{uuids[4]},{uuids[5]}/"
    assert host.run("--sysfs", "node/sys", "--gpus", "5", cmd=show).out == f"{uuids[5]}/1"


@pytest.mark.parametrize(
    "fault", [["call=nvmlDeviceRegisterEvents"], ["call=*SupportedEventTypes", "code=3"]], ids=str
)
def test_a_driver_that_announces_no_faults_earns_a_note(sim, fault):
    node = sim("1xh100")
    assert "Xid" not in node.run(cmd=["true"]).err
    node.inject("fail", *fault)
    assert any("Xid" in note["message"] for note in node.run(cmd=["true"]).findings("unsupported"))


def test_an_error_count_that_fails_earns_a_note(sim):
    done = sim("1xmi300x").run(cmd="gputare-sim inject garbage 'file=ras/*' text=junk")
    assert any("uncorrectable" in note["message"] for note in done.findings("unsupported"))


def test_busy_firmware_is_no_reset(sim):
    node = sim("1xmi300x")
    node.require_live_files()
    done = node.run(cmd="gputare-sim inject fail file=freq2_input code=EBUSY")
    assert any(event.get("memory_clock_mhz") == "failed" for event in done.events)
    assert not done.findings("device-error")
