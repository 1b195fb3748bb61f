"""Real NVIDIA nodes that look ill and are not, or look well and are not."""

import json

import pytest
from harness import SIM, eventually, in_container
from hooking import epilog, prolog, result
from nvidia_steps import look_once, messages, status, truth, work
from scraping import Page
from trial import GPU_OF, Trial, both_vendors, gist, is_busy, run_to_end

OK, WARNING, CRITICAL = 0, 1, 2
THERMAL_COUNTER = ("thermal", "counters_only=true", "share=30%")


def scrape(node):
    return Page(node.gputare("monitor", "--once", "--lookup-timeout", "0").out)


def effects(run, rule):
    return [finding["effect"] for finding in run.findings(rule)]


@pytest.mark.parametrize(
    ("toml", "events", "effect"),
    [
        ('gpus = "gb200"', [], "note"),
        ('gpus = "gb200"', [("power-cap", "clock=1600")], "note"),
        ('gpus = "h100"', [("hot", "celsius=77")], "note"),
        ('gpus = "h100"', [("hot", "celsius=78")], "contaminated"),
        ('gpus = "h100"', [("slow-clock", "clock=1700")], "contaminated"),
        ('gpus = "h100"', [("thermal", "clock=1980"), ("hot", "celsius=40")], "contaminated"),
        ('gpus = "h100"\nmissing = ["*TemperatureThreshold"]', [("hot", "celsius=73")], "note"),
        ('gpus = "h100"\nmissing = ["*TemperatureThreshold"]', [("hot", "celsius=74")], "contaminated"),
        ('gpus = "h100"\nmissing = ["*Temperature", "*TemperatureV"]', [], "contaminated"),
        ('gpus = "mi300x"', [], "contaminated"),
    ],
)
def test_the_thermal_counter_alone_is_a_note_on_a_cool_gpu_with_a_level_clock(sim, toml, events, effect):
    trial = Trial(sim(toml=toml)).samples(3, is_busy)
    for event in events:
        trial.inject(*event)
    run = trial.samples(2).inject(*THERMAL_COUNTER).samples(4).finish()
    assert effects(run, "throttled") == [effect]
    assert run.verdict == ("clean" if effect == "note" else effect)


def test_no_watcher_calls_a_cool_node_with_a_running_thermal_counter_overheated(sim):
    node = sim("gb200")
    node.inject(*THERMAL_COUNTER)
    assert node.gputare("check").code == OK
    assert result(prolog(node, "--drain-on", "any")) == (0, "ok")
    page = scrape(node)
    assert page.by("gputare_gpu_thermal_seconds_total", "gpu")["0"] > 0
    assert {reason for reason, on in page.by("gputare_gpu_throttled", "reason").items() if on} == {"idle"}


JETSON = 'gpus = "2xh100"\nquirks = ["bare-uuids"]'


def test_a_uuid_with_no_prefix_is_selected_leased_journalled_and_given_to_the_command(sim):
    node = sim(toml=JETSON)
    uuid = truth(node, "uuid")[1]
    assert not uuid.startswith("GPU-") and [gpu["uuid"] for gpu in status(node)][1] == uuid
    for named in (uuid, uuid[:8], "GPU-" + uuid):
        assert [gpu["uuid"] for gpu in status(node, "--gpus", named)] == [uuid]

    trial = Trial(node, "--lock-clocks", "1410", env={"CUDA_VISIBLE_DEVICES": "GPU-" + uuid})
    assert [len(clients) for clients in truth(node, "clients")] == [0, 1]
    gpu = status(node)[1]
    assert gpu["lock"]["clock_mhz"] == 1410 and gpu["lease"]
    assert trial.finish().verdict == "clean" and truth(node, "lock_mhz") == [None, None]

    assert node.gputare("lock", "--gpus", uuid, "--lock-clocks", "1410").code == 0
    assert node.gputare("restore", "--json").json["restored"] == [uuid]
    assert node.gputare("load", "fp32", "--gpus", uuid, "--duration", "0.2s").code == 0
    done = prolog(node, "--jobstats-dir", "jobs", gpus=uuid, numbers=None)
    assert (result(done), done.json["gpus"]) == ((0, "ok"), [uuid])
    assert (node.folder / "jobs" / uuid).exists()


def test_a_command_that_must_be_given_a_bare_uuid_gets_it_with_cudas_prefix(sim):
    node = sim(toml='gpus = "t4,h100"\nquirks = ["bare-uuids"]')
    done = node.run(cmd="echo $CUDA_VISIBLE_DEVICES", env={"CUDA_VISIBLE_DEVICES": "0"})
    assert done.out == f"GPU-{truth(node, 'uuid')[1]}\n"


def test_a_jetson_that_has_no_pci_address_and_few_readings_is_watched(sim):
    lacks = [
        "*PciInfo*",
        "*MemoryInfo*",
        "*MinorNumber",
        "*Power*",
        "*FieldValues",
        "*Reasons",
        "*Violation*",
    ]
    node = sim(toml=f'gpus = "gb10"\nquirks = ["bare-uuids"]\nmissing = {json.dumps(lacks)}')
    assert run_to_end(node, cmd=work(seconds=0.5)).verdict == "clean"
    assert node.gputare("check").code == OK


def test_pages_that_a_grace_host_has_kept_are_no_tenant(sim):
    node = sim("gb200")
    node.inject("leftover", "memory=60GiB")
    done = look_once(node)
    assert done.code == 0 and "the host has kept those pages" in str(done.json["notes"])
    assert gist(run_to_end(node, cmd=work(seconds=0.7)))[0] == "clean"
    assert node.gputare("check", "--expect-empty").code == OK
    for hook in (prolog, epilog):
        assert result(hook(node, "--drain-on", "any")) == (0, "ok")
    assert scrape(node).by("gputare_gpu_shares_host_memory", "gpu") == {"0": 1}


def test_pages_that_it_keeps_of_the_commands_own_first_process_are_no_tenant(sim):
    step = f"{SIM} work --memory 8GiB --seconds"
    run = run_to_end(sim(toml='gpus = "gb200"\ndrain_rate = "1MiB"'), cmd=f"{step} 1; {step} 4.5")
    assert run.verdict == "clean", run.err


def test_a_grace_gpu_is_still_held_to_a_given_limit_and_by_whatever_may_be_a_tenant(sim):
    node = sim("gb200")
    node.inject("leftover", "memory=60GiB")
    assert look_once(node, "--max-memory", "1GiB").code == 75
    assert node.gputare("check", "--expect-empty", "--max-memory", "1GiB").code == CRITICAL
    node.inject("tenant", "hidden=true")
    eventually(lambda: "% busy" in messages(look_once(node).json["blockers"]), "its work blocks the gate")
    node.inject("end", "id=tenant")
    assert "drop_caches" in messages(look_once(node, under=in_container()).json["blockers"])


def test_M1_the_power_limit_in_force_is_named_everywhere(sim):
    node = sim("h100")
    node.inject("enforced-limit", "watts=500")
    lower = "enforced power limit is 500 W, below the 700 W"
    trial = Trial(node).samples(10, is_busy)
    checked = node.gputare("check")
    assert checked.code == WARNING and lower in checked.out and "gpu0_watts=500;;;0;500" in checked.out
    run = trial.finish()
    assert gist(run) == ("clean", {"power-capped", "unusual-setting"})
    assert "the 500 W power limit" in messages(run.findings("power-capped"))
    assert lower in messages(run.findings("unusual-setting"))

    assert lower in node.gputare("status").out and lower in node.gputare("doctor", "--json").out
    assert scrape(node).by("gputare_gpu_power_limit_watts", "gpu") == {"0": 500}
    (node.folder / "site.toml").write_text("[baseline]\npower-limit = 500\n")
    assert node.gputare("check", "--config", "site.toml").code == OK


def test_M1_our_own_limit_is_not_taken_for_a_bmcs_nor_hides_a_lower_one(sim):
    node = sim("h100")
    assert gist(Trial(node, "--power-limit", "600").samples(10, is_busy).finish()) == (
        "clean",
        {"power-capped"},
    )
    node.inject("enforced-limit", "watts=500")
    run = Trial(node, "--power-limit", "600").finish()
    assert "500 W, below the 600 W" in messages(run.findings("unusual-setting"))


@pytest.mark.parametrize(
    ("model", "watts", "effect"),
    [("h100", 500, "contaminated"), ("h100", 690, "note"), ("gb200", 700, "note")],
)
def test_M1_a_limit_that_falls_during_a_run_contaminates_it_if_it_bites(sim, model, watts, effect):
    trial = Trial(sim(model)).inject("enforced-limit", f"watts={watts}").samples(12, is_busy)
    run = trial.finish()
    assert effects(run, "setting-changed") == [effect]
    assert f"to {watts} W" in messages(run.findings("setting-changed"))


@both_vendors
def test_M8_a_stream_of_corrected_errors_contaminates_and_a_few_are_a_note(sim, vendor):
    node = sim(GPU_OF[vendor])
    node.inject("ecc-error", "corrected=true", "count=1000000")
    assert gist(Trial(node).finish()) == ("clean", set())
    run = Trial(node).inject("ecc-error", "corrected=true", "count=3").samples(2).finish()
    assert (run.verdict, messages(run.findings("device-error"))) == ("clean", "3 corrected memory errors")
    run = Trial(node).inject("failing-memory", "rate=17657").samples(3).finish()
    assert gist(run) == ("contaminated", {"device-error"})
    assert "its memory is failing" in messages(run.findings("device-error"))
