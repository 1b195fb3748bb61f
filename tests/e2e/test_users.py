"""The other users that tests rely on are real, and leave no trace on the host."""

from pathlib import Path

import pytest
from users import GROUP


@pytest.mark.parametrize("model", ["h100", "mi300x"])
def test_a_user_is_on_the_node_without_privilege(shared_sim, model):
    node = shared_sim(f'gpus = "2x{model}"')
    assert node.user1.call("id", "-Gn").out.split() == ["user1", GROUP]
    assert node.outsider.call("id", "-Gn").out.split() == ["outsider"]
    assert "CapEff:\t0000000000000000" in node.user1.call("cat", "/proc/self/status").out
    assert node.user2.run(cmd=["gputare-sim", "work", "--seconds", "0.2"]).verdict == "clean"
    assert "user1:" not in Path("/etc/passwd").read_text()


def test_sudo_obeys_the_given_rules_and_stays_on_the_node(shared_sim):
    node = shared_sim('gpus = "2xh100"')
    node.sudoers("user1 ALL=(root) NOPASSWD: ALL")
    assert node.user1.call("sudo", "-n", "id", "-u").out == "0\n"
    assert len(node.user1.gputare("status", "--json", under=["sudo", "-n"]).json["gpus"]) == 2
    assert node.user2.call("sudo", "-n", "true").code == 1
