"""The Python package: `watch`, its phases, and the commands that answer a question."""

import json
import signal

import pytest
from harness import PATIENCE, eventually, read_until
from holding import locks, tickets
from pythons import newest_python, printed, script, with_package, write

TORCH = """
import types
synchronized = []
started = False
cuda = types.SimpleNamespace(
    is_initialized=lambda: started, device_count=lambda: 3, synchronize=synchronized.append
)
_C = types.SimpleNamespace(_cuda_hasPrimaryContext=lambda device: device == 1)
"""


@pytest.fixture
def node(sim):
    return with_package(sim("2xh100"))


def phases_of(summary):
    return [(each["name"], each["verdict"], each["attempts"]) for each in summary["phases"]]


def paused(node, text):
    process = node.spawn(*script(node, text))
    read_until(process.stdout, "up\n")
    return process


def test_a_block_is_gated_locked_judged_and_restored(node):
    seen = printed(
        node,
        """
        before = dict(os.environ)
        with gputare.watch(gpus=1, lock_clocks=1410, summary="out.json") as run:
            with run.phase("gemm") as gemm:
                work(0.4)
            early = gemm.verdict
            best = run.measure("attention", lambda: 1.25, unit="ms")
        (gpu,) = run.summary.gpus
        print(json.dumps([early, best, run.verdict, len(run.findings), run.energy_joules > 0, gpu.index,
                          gpu.lock_mhz, run.summary.metrics, before == dict(os.environ)]))
        """,
    )
    assert seen == ["clean", 1.25, "clean", 0, True, 1, 1410, {"attention": 1.25}, True]
    assert locks(node) == [None, None]
    summary = json.loads((node.folder / "out.json").read_text())
    assert phases_of(summary) == [("gemm", "clean", 1), ("attention", "clean", 1)]
    assert summary["metric_details"][0]["unit"] == "ms"


def test_it_watches_the_gpus_that_the_process_sees_and_its_own_context_is_no_obstacle(node):
    text = """
        make_context()
        assert [each.pid for each in gputare.who().gpus[1].processes] == [os.getpid()]
        with gputare.watch(wait_timeout=0) as run:
            look()
        print(json.dumps([run.verdict, [gpu.index for gpu in run.summary.gpus]]))
        """
    assert printed(node, text, env={"CUDA_VISIBLE_DEVICES": "1"}) == ["clean", [1]]


def test_a_process_that_works_on_another_gpu_than_the_watched_one_is_not_called_clean(node):
    text = """
        make_context(0)
        with gputare.watch(gpus=1) as run:
            while run.verdict == "clean":
                look()
        print(json.dumps([run.verdict, run.findings[0].rule, run.findings[0].next_step]))
        """
    verdict, rule, next_step = printed(node, text)
    assert (verdict, rule) == ("inconclusive", "unwatched-gpu") and "before its first use" in next_step


@pytest.mark.parametrize("when", ["at once", "later", "after the run"])
def test_each_use_of_a_phase_has_its_own_verdict_whenever_it_is_asked_for(node, when):
    text = f"""
        when, uses, verdicts = {when!r}, [], []
        with gputare.watch() as run:
            for name, action in [("a", work), ("a", visit), ("b", work), ("c", visit), ("a", work)]:
                with run.phase(name) as phase:
                    action()
                look()
                uses.append(phase)
                if when == "at once":
                    phase.verdict
            if when == "later":
                [each.verdict for each in uses]
        print(json.dumps([[each.verdict[:5] for each in uses], uses[1].findings[0].rule, run.verdict]))
        """
    verdicts = ["clean", "conta", "clean", "conta", "clean"]
    assert printed(node, text) == [verdicts, "foreign-process", "contaminated"]


def test_a_run_that_is_not_clean_says_so_and_raises_nothing(node):
    done = node.call(*script(node, "with gputare.watch() as run, run.phase('a'):\n    visit()"))
    assert done.code == 0
    assert (
        done.err.startswith("gputare: contaminated; do not trust the figures of a\n  foreign-process: ")
        and "next: " in done.err
    )


def test_measure_repeats_until_clean_and_only_the_last_attempt_counts(node):
    value, so_far, summary = printed(
        node,
        """
        with gputare.watch() as run:
            value = run.measure("gemm", lambda: attempt("gemm", visits=2), retries=2)
            so_far = run.verdict
        print(json.dumps([value, so_far, run.summary.raw]))
        """,
    )
    assert (value, so_far, summary["verdict"], summary["metrics"]) == (3, "clean", "clean", {"gemm": 3})
    assert phases_of(summary) == [("gemm", "clean", 3)]
    assert {each["effect"] for each in summary["findings"] if each["rule"] == "foreign-process"} == {"note"}
    assert node.gputare("report", "--json", summary["record"]).json == summary


def test_a_repeat_does_not_excuse_a_visitor_who_was_there_before_the_attempt(node):
    text = """
        def benchmark():
            leave()
            return 1
        with gputare.watch() as run:
            arrive()
            work(0.2)
            run.measure("gemm", benchmark)
        print(json.dumps(run.summary.raw))
        """
    summary = printed(node, text)
    assert (summary["verdict"], phases_of(summary)) == ("contaminated", [("gemm", "clean", 2)])


def test_a_repeat_waits_until_the_visitor_has_gone(node):
    text = """
        def benchmark():
            if attempt("gemm") == 1:
                arrive()
        with gputare.watch() as run:
            run.measure("gemm", benchmark, retries=1, retry_wait=60)
        print(json.dumps(run.summary.raw))
        """
    process = node.spawn(*script(node, text))
    assert "held by pid" in read_until(process.stderr, "(python")
    node.inject("end")
    summary = json.loads(process.communicate(timeout=PATIENCE)[0])
    assert (summary["verdict"], phases_of(summary)) == ("clean", [("gemm", "clean", 2)])
    assert summary["metric_details"][0]["unit"] == "s"


def test_measure_raises_if_no_attempt_was_clean_and_waits_in_vain_only_once(node):
    text = """
        with gputare.watch() as run:
            arrive()
            try:
                run.measure("gemm", lambda: attempt("gemm"), retries=2, retry_wait=0.1)
            except gputare.NotCleanError as error:
                print(json.dumps([error.value, error.verdict, error.exit_code, str(error)]))
        """
    done = node.call(*script(node, text))
    value, verdict, code, message = done.json
    assert (value, verdict, code) == (3, "contaminated", 90)
    assert (
        message.startswith("gemm was contaminated after 3 attempts: foreign-process: ")
        and "next: " in message
    )
    assert done.err.count("waiting up to") == 1 and "not ready" not in done.err


def test_phases_nest_and_a_repeat_replaces_all_that_was_inside_the_last_attempt(node):
    seen, summary = printed(
        node,
        """
        def step():
            if not attempts:
                with run.phase("compile"):
                    run.metric("stale", 999)
            for _ in range(2):
                with run.phase("layer"):
                    attempt("layer", visits=1)
        with gputare.watch(phase="model") as run:
            with run.phase("model") as model:
                run.measure("step", step)
            with run.phase("outer") as outer, run.phase("inner"):
                visit()
            seen = [model.verdict, outer.verdict]
        print(json.dumps([seen, run.summary.raw]))
        """,
    )
    assert (seen, summary["verdict"], list(summary["metrics"])) == (
        ["clean", "contaminated"],
        "clean",
        ["model/step"],
    )
    assert phases_of(summary) == [
        ("model", "clean", 1),
        ("model/step", "clean", 2),
        ("model/step/layer", "clean", 2),
        ("outer", "contaminated", 1),
        ("outer/inner", "contaminated", 1),
    ]
    assert [len(each["stretches"]) for each in summary["phases"][:3]] == [1, 1, 2]


OTHERS = {
    "a forked child": "if os.fork() == 0: sys.exit()\n    os.wait()",
    "a spawned child": "subprocess.run([sys.executable, 'child.py'], check=True)",
    "a thread": "t = threading.Thread(target=run.measure, args=('other', look)); t.start(); t.join()",
}


@pytest.mark.parametrize("other", OTHERS)
def test_nobody_else_ends_a_phase(node, other):
    write(node, "child.py", "with gputare.watch() as run: run.measure('other', look)")
    text = f"""import threading
with gputare.watch(phase="k") as run, run.phase("k"):
    {OTHERS[other]}
    visit()
print(json.dumps(run.summary.raw))"""
    summary = printed(node, text)
    assert summary["verdict"] == "contaminated"
    assert phases_of(summary) == [("k", "contaminated", 1), *[("other", "clean", 1)] * ("fork" not in other)]


def test_no_figure_replaces_another_and_none_outlives_its_spoiled_attempt(node):
    text = """
        with gputare.watch() as run:
            for value in (1, 2):
                run.measure("gemm", lambda: value)
            try:
                run.measure("fails", lambda: 1 / (2 - attempt("fails", visits=1)))
            except ZeroDivisionError:
                pass
        print(json.dumps(run.summary.metrics))
        """
    assert printed(node, text) == {"gemm": 1, "gemm #2": 2}


def test_inside_an_outer_run_it_joins_that_run(node):
    text = """
        with gputare.watch(lock_clocks=1200) as run:
            with gputare.watch() as inner:
                inner.measure("gemm", lambda: attempt("gemm", visits=1), unit="tok/s")
        print(json.dumps([run.joined, run.verdict, run.summary]))
        """
    run = node.run("--lock-clocks", "1410", cmd=script(node, text))
    assert (run.code, run.json) == (0, [True, "clean", None]), run.err
    assert "whose flags hold in place of --lock-clocks=1200" in run.err
    assert phases_of(run.summary) == [("gemm", "clean", 2)]
    assert (run.summary["metrics"], run.summary["metric_details"][0]["better"]) == ({"gemm": 2}, "higher")
    assert not (node.folder / "gputare-runs").exists()


RAISED = """
    try:
        with gputare.watch({keywords}):
            print("the block ran")
    except gputare.Error as error:
        print(json.dumps([type(error).__name__, error.exit_code, error.message, error.next_step]))
    """


def test_a_gate_that_stays_shut_raises_with_the_message_and_the_next_step(node):
    node.inject("tenant", "gpu=0", "name=trainer")
    kind, code, message, next_step = printed(node, RAISED.format(keywords="gpus=[0], wait_timeout=0"))
    assert (kind, code) == ("NotReadyError", 75)
    assert "held by pid" in message and "trainer" in message and "--ignore" in next_step


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [("lock_clocks=1410", "cannot lock"), ("lock_clock=1410", "--lock-clock"), ("gpus='$(7)'", "$(7)")],
)
def test_a_refused_lock_or_flag_raises(sim, keywords, cause):
    node = with_package(sim(toml='gpus = "h100"\nprivileged = false'))
    kind, code, message, next_step = printed(node, RAISED.format(keywords=keywords))
    assert (kind, code) == ("Error", 125) and cause in message and next_step


def test_a_failed_restore_raises(node):
    text = """
        try:
            with gputare.watch(gpus=0, lock_clocks=1410):
                inject("fail", "call=nvmlDeviceResetGpuLockedClocks")
        except gputare.RestoreError as error:
            print(json.dumps([error.exit_code, error.next_step]))
        """
    code, next_step = printed(node, text)
    assert code == 93 and "restore" in next_step


def test_a_block_that_outlasts_the_time_limit_raises(node):
    text = """
        try:
            with gputare.watch(time_limit=0.1) as run:
                while os.path.exists(os.environ["GPUTARE_MARKS"]):
                    work()
                run.measure("gemm", lambda: attempt("gemm"))
        except gputare.Error as error:
            print(json.dumps([error.exit_code, error.message, run.verdict, attempts["gemm"]]))
        """
    message = "the run reached its time limit, and the rest of the block was not watched"
    assert printed(node, text) == [124, message, "inconclusive", 1]


@pytest.mark.parametrize("ending", ["1 / 0", "os._exit(0)", signal.SIGINT, signal.SIGKILL])
def test_the_settings_come_back_however_the_process_ends(node, ending):
    last = ending if isinstance(ending, str) else "pass"
    text = f"with gputare.watch(gpus=0, lock_clocks=1410) as run, run.phase('a'):\n    pause()\n    {last}"
    process = paused(node, text)
    assert locks(node) == [1410, None]
    if not isinstance(ending, str):
        process.send_signal(ending)
    process.communicate(timeout=PATIENCE)
    eventually(lambda: locks(node) == [None, None] and not tickets(node), "the restore")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_process_that_ends_at_the_gate_leaves_the_queue(node, number):
    node.inject("tenant", "gpu=0")
    process = node.spawn(*script(node, "with gputare.watch(gpus=0): pass"))
    read_until(process.stderr, "waiting for the GPUs")
    assert tickets(node)
    process.send_signal(number)
    eventually(
        lambda: node.gputare("status", "--json").json["gpus"][0]["queue_length"] == 0, "an empty queue"
    )


def test_a_forked_child_does_not_end_its_parents_run(node):
    process = paused(
        node,
        """
        with gputare.watch(gpus=0, lock_clocks=1410) as run:
            if os.fork() == 0:
                with run.phase("child"):
                    look()
                sys.exit()
            assert os.wait()[1] == 0
            pause()
        print(json.dumps(run.summary.raw))
        """,
    )
    assert locks(node) == [1410, None]
    assert phases_of(json.loads(process.communicate(timeout=PATIENCE)[0])) == [("child", "clean", 1)]


def test_it_synchronizes_only_the_devices_that_torch_has_started_and_never_imports_it(node):
    write(node, "torch.py", TORCH, prelude="")
    text = """
        with gputare.watch() as run:
            with run.phase("before"):
                assert "torch" not in sys.modules
                import torch
            with run.phase("not started"):
                pass
            seen = [list(torch.synchronized)]
            torch.started = True
            with run.phase("started"):
                seen.append(list(torch.synchronized))
            print(json.dumps([*seen, torch.synchronized]))
        """
    assert printed(node, text) == [[], [1], [1, 1]]


def test_names_stay_text_and_bad_ones_are_refused_before_anything_is_lost(node):
    names = ["a b; $(c)", "größe 😀", "x --end", "*"]
    text = f"""
        refused = []
        with gputare.watch() as run:
            for name in {names!r}:
                run.measure(name, lambda: 2.5)
            for bad in [lambda: run.phase("--end"), lambda: run.phase("a\\nb"), lambda: run.phase(""),
                        lambda: run.phase("x" * 1024), lambda: run.metric("m", 1, unit="a b"),
                        lambda: run.measure("quantiles", lambda: [1.0, 2.0])]:
                try:
                    bad()
                except (ValueError, TypeError) as error:
                    refused.append(type(error).__name__)
            run.metric("nan", float("nan"))
        print(json.dumps([refused, run.summary.metrics]))
        """
    refused, metrics = printed(node, text)
    assert refused == ["ValueError"] * 5 + ["TypeError"]
    assert metrics == dict.fromkeys(names, 2.5) | {"nan": None}


def test_the_commands_give_typed_results(node):
    record = node.run(cmd="gputare-sim work --seconds 0.2").record
    node.inject("tenant", "gpu=1", "name=trainer", "memory=2GiB")
    text = f"""
        from datetime import timedelta
        from pathlib import Path
        (process,) = gputare.who().gpus[1].processes
        gpu = gputare.status().gpus[1]
        ready = gputare.wait(any=1, wait_timeout=timedelta(minutes=1))
        summary = gputare.report(Path({str(record)!r}), rule={{"host-starved": "note"}})
        raised = []
        for call in [lambda: gputare.wait(wait_timeout=0), lambda: gputare.report("-missing")]:
            try:
                call()
            except gputare.Error as error:
                raised.append(error.exit_code)
        print(json.dumps([process.name, gpu.memory_used_bytes >> 30, ready.gpus == [summary.gpus[0].uuid],
                          summary.verdict, raised]))
        """
    assert printed(node, text) == ["trainer", 2, True, "clean", [75, 125]]


def test_every_attribute_of_a_result_is_a_key_of_the_programs_json(node):
    text = """
        import dataclasses
        with gputare.watch() as run, run.phase("a"):
            arrive()
            who, status, ready = gputare.who(), gputare.status(), gputare.wait(gpus=1)
        summary = run.summary
        views = [who, who.gpus[0], who.gpus[0].processes[0], status, status.gpus[0], ready, summary,
                 summary.gpus[0], summary.phases[0], summary.findings[0]]
        print(json.dumps([field.name for view in views for field in dataclasses.fields(view)[1:]
                          if field.name not in view.raw]))
        """
    assert printed(node, text) == []


NOTEBOOK = """
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel()
def cell(code):
    shown = []
    client.execute_interactive(code, output_hook=lambda each: shown.append(each["content"].get("text", "")))
    return "".join(shown)
cell("import gputare; from stand_ins import *; make_context()")
first = cell("with gputare.watch(gpus=0, lock_clocks=1410) as run: visit()")
client.execute("with gputare.watch(gpus=0, lock_clocks=1410): print('up', flush=True); work(600)")
while "up" not in client.get_iopub_msg()["content"].get("text", ""):
    pass
manager.interrupt_kernel()
client.get_shell_msg()
last = cell("with gputare.watch(gpus=0) as run: work()\\nprint(run.verdict, run.summary.gpus[0].lock_mhz)")
manager.shutdown_kernel()
print(json.dumps([first, last]))
"""


def test_in_a_real_notebook_messages_reach_the_cell_and_an_interrupt_restores(node):
    write(node, "notebook.py", NOTEBOOK)
    done = node.call(newest_python(), "notebook.py", env={"HOME": str(node.folder)})
    assert done.code == 0, done.err
    first, last = done.json
    assert first.startswith("gputare: contaminated\n") and last == "clean None\n"
