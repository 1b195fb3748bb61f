"""Energy where a sensor lies."""

import pytest
from trial import Trial, is_busy


def energy_of(node, factor):
    node.inject("lie", "sensor=power", "way=factor", f"factor={factor}")
    run = Trial(node).samples(12, is_busy).finish()
    return run.summary["gpus"][0]


@pytest.mark.parametrize("factor", [0.003, 0.1, 4])
def test_implausible_power_gives_way_to_the_counter_M5(sim, factor):
    gpu = energy_of(sim("mi300x"), factor)
    assert gpu["energy_method"] == "counter" and gpu["energy_joules"] > 300
    assert "power are implausible" in gpu["energy_remark"]


def test_implausible_power_with_no_counter_is_no_energy_M5(sim):
    gpu = energy_of(sim("rx7900xtx"), 0.003)
    assert gpu["energy_joules"] is None and "implausible" in gpu["energy_remark"]
