"""`pytest --gputare`, with Debian's pytest and plugins and with the newest ones."""

import importlib.util
import json
import shlex
import sys
from xml.etree import ElementTree

import pytest
from holding import locks
from pythons import PRELUDE, newest_python, with_package, write

MODULES = {"benchmark": "pytest_benchmark.plugin", "reruns": "pytest_rerunfailures", "xdist": "xdist.plugin"}
QUICKLY = ["--benchmark-max-time=0.001", "--benchmark-min-rounds=1"]
FILES = ["--junitxml=junit.xml", "--gputare-flags=--summary out.json"]


class Pytest:
    def __init__(self, node, python):
        self.node, self.python = node, python

    def words(self, *arguments, plugins=()):
        for name in plugins:
            if self.python == sys.executable and not importlib.util.find_spec(MODULES[name].split(".")[0]):
                pytest.skip(f"{MODULES[name]} is not installed")
        loaded = [word for name in plugins for word in ("-p", MODULES[name])]
        return [self.python, "-m", "pytest", "-p", "no:cacheprovider", *loaded, *arguments]

    def __call__(self, text, *arguments, plugins=()):
        write(self.node, "test_b.py", text, PRELUDE + "import pytest\n")
        return self.node.call(*self.words(*arguments, plugins=plugins))

    def json(self, name):
        return json.loads((self.node.folder / name).read_text())

    def junit(self):
        """Each test's verdict, attempts, and what JUnit calls its outcome."""
        cases = {}
        for case in ElementTree.parse(self.node.folder / "junit.xml").iter("testcase"):
            own = {each.get("name"): each.get("value") for each in case.iter("property")}
            outcome = [each.tag for each in case if each.tag != "properties"]
            assert case.get("name") not in cases
            cases[case.get("name")] = (own.get("gputare_verdict"), own.get("gputare_attempts"), *outcome)
        return cases


@pytest.fixture
def node(sim):
    node = with_package(sim("h100"))
    node.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return node


@pytest.fixture
def old(node):
    return Pytest(node, sys.executable)


@pytest.fixture(params=["installed", "newest"])
def either(node, request):
    return Pytest(node, sys.executable if request.param == "installed" else newest_python())


def test_without_the_flag_it_does_nothing(old):
    text = "def test_a(): assert 'GPUTARE_MARKS' not in os.environ"
    done = old(text, "--junitxml=junit.xml", "--gputare-lock-clocks=1410")
    assert done.code == 0 and "gputare" not in done.out.replace(str(old.node.folder), "")
    assert old.junit() == {"test_a": (None, None)}
    assert old(text, "--gputare", "--collect-only").code == 0
    assert not (old.node.folder / "gputare-runs").exists()


def test_it_locks_once_and_repeats_a_spoiled_test_with_fresh_fixtures(either):
    text = """
        import unittest
        events = []
        @pytest.fixture(scope="module")
        def model():
            events.append("load")
            visit()
            yield
            events.append("unload")
        @pytest.fixture
        def batch(tmp_path):
            yield []
            events.append("free")
        def test_first(model): work()
        def test_spoiled(model, batch, request):
            request.node.user_properties.append(("own", "1"))
            batch.append(attempt("spoiled", visits=1))
            assert len(batch) == 1
        def test_fails_only_when_disturbed():
            assert attempt("slow", visits=1) > 1
        class TestOld(unittest.TestCase):
            def test_case(self):
                self.assertGreater(attempt("case", visits=1), 1)
        class TestNew:
            def test_method(self):
                assert not vars(self)
                self.number = attempt("method", visits=1)
        def test_last():
            assert events == ["load", "free", "free"]
        """
    done = either(text, "--gputare", "--gputare-lock-clocks", "1410", *FILES)
    assert done.code == 0 and " 6 passed in " in done.out, done.out + done.err
    assert "CLEAN test_b.py::test_spoiled after 2 attempts\n" in done.out
    assert "test_fails_only_when_disturbed after 2 attempts; it failed in 1 of the spoiled ones" in done.out
    assert [attempts for _, attempts in either.junit().values()] == ["1", "2", "2", "2", "2", "1"]
    assert (either.node.folder / "junit.xml").read_text().count('name="own"') == 1
    summary = either.json("out.json")
    assert (summary["verdict"], summary["gpus"][0]["lock_mhz"]) == ("clean", 1410)
    assert [each["attempts"] for each in summary["phases"]] == [1, 2, 2, 2, 2, 1]
    assert list(summary["metrics"]) == [each["name"] for each in summary["phases"]]
    assert locks(either.node) == [None]


def test_a_test_that_stays_spoiled_is_no_failure_and_gives_90(either):
    text = """
        def test_good(): pass
        def test_spoiled(): visit()
        def test_skipped(): pytest.skip("no")
        """
    done = either(text, "--gputare", "--gputare-retries=1", *FILES)
    assert done.code == 90, done.out + done.err
    assert "test_b.py .Cs" in done.out and " 1 passed, 1 skipped, 1 contaminated in " in done.out
    assert "CONTAMINATED test_b.py::test_spoiled after 2 attempts\n  foreign-process: " in done.out
    assert either.junit()["test_spoiled"] == ("contaminated", "2")


@pytest.mark.parametrize(
    ("text", "flags", "code"),
    [
        ("def test_a(): visit()\ndef test_b(): assert False", "", 1),
        ("def test_a(): visit(); assert False", "", 1),
        ("def test_a(): visit()", "--rule foreign-process=inconclusive", 91),
        ("def test_a(): visit()", "--fail-on never", 0),
        ("@pytest.mark.skip\ndef test_a(): pass", "", 0),
        ("def test_a(): visit(); pytest.skip()\ndef test_b(): look()", "", 0),
        ("def test_a():\n with gputare.watch() as run: run.measure('m', visit, retries=0)", "", 90),
        ("def test_a():\n with gputare.watch() as run, run.phase('inner'): visit()", "", 90),
        ("", "", 5),
    ],
)
def test_the_exit_code(old, text, flags, code):
    done = old(text, "--gputare", "--gputare-retries=0", f"--gputare-flags={flags}")
    assert done.code == code, done.out + done.err


def test_a_gate_that_stays_shut_gives_75_and_runs_no_test(either):
    either.node.inject("tenant", "name=trainer")
    done = either("def test_a(): open('ran', 'w')", "--gputare", "--gputare-flags=--wait-timeout 0")
    assert done.code == 75 and "trainer" in done.out + done.err and "next: " in done.out + done.err
    assert not (either.node.folder / "ran").exists()


def test_a_fixture_that_fails_in_a_repeat_fails_the_test(either):
    text = """
        @pytest.fixture
        def once():
            assert attempt("fixture") == 1, "used up"
        def test_a(once): visit()
        def test_b(): pass
        """
    done = either(text, "--gputare")
    assert done.code == 1 and "used up" in done.out and " 1 failed, 1 passed in " in done.out, done.out


def test_pytest_benchmark_keeps_only_the_last_attempt_and_has_its_verdict(either):
    text = """
        @pytest.mark.parametrize("visits", [0, 1, 9])
        def test_gemm(benchmark, visits):
            benchmark.extra_info["attempt"] = attempt(visits, visits)
            benchmark(sum, range(100))
        def test_plain(): pass
        """
    flags = ["--gputare", "--gputare-retries=1", "--benchmark-json=b.json", *QUICKLY, *FILES]
    done = either(text, *flags, plugins=["benchmark"])
    assert done.code == 90, done.out + done.err
    assert "benchmark: 3 tests" in done.out
    benchmarks = either.json("b.json")["benchmarks"]
    infos = [each["extra_info"] for each in benchmarks]
    assert [(each["attempt"], each["gputare_attempts"], each["gputare_verdict"]) for each in infos] == [
        (1, 1, "clean"),
        (2, 2, "clean"),
        (2, 2, "contaminated"),
    ]
    medians = {each["fullname"]: each["stats"]["median"] for each in benchmarks}
    assert either.json("out.json")["metrics"] == pytest.approx(medians)


def test_a_verdict_that_turns_graver_later_is_corrected_everywhere(either):
    text = """
        def test_a(benchmark): benchmark(int)
        @pytest.fixture
        def errors():
            inject("ecc-error")
        @pytest.mark.skip
        def test_b(): pass
        def test_c(errors): pass
        """
    flags = ["--gputare", "--gputare-retries=0", "--benchmark-json=b.json", *QUICKLY, *FILES]
    done = either(text, *flags, plugins=["benchmark"])
    assert done.code == 90, done.out + done.err
    assert "CONTAMINATED test_b.py::test_a; that showed only later" in done.out
    assert " 1 skipped, 2 contaminated in " in done.out
    assert either.junit()["test_a"] == ("contaminated", "1")
    assert either.json("b.json")["benchmarks"][0]["extra_info"]["gputare_verdict"] == "contaminated"


def test_it_works_beside_pytest_rerunfailures(either):
    text = """
        @pytest.fixture(scope="module")
        def model():
            yield
            open("unloaded", "a").write("x")
        def test_flaky(model, benchmark):
            number = attempt("flaky", visits=1)
            benchmark(int)
            assert number == 3
        def test_spoiled(model): attempt("spoiled", visits=1)
        """
    flags = ["--gputare", "--reruns=2", "--benchmark-json=b.json", *QUICKLY, FILES[1]]
    done = either(text, *flags, plugins=["benchmark", "xdist", "reruns"])
    assert done.code == 0 and " 2 passed, 1 rerun in " in done.out, done.out + done.err
    assert len(either.json("b.json")["benchmarks"]) == 1
    assert [each["attempts"] for each in either.json("out.json")["phases"]] == [3, 2]
    assert (either.node.folder / "unloaded").read_text() == "x"


def test_a_doctest_keeps_its_globals_in_a_repeat(either):
    done = either(
        "def f():\n    '>>> _ = attempt(1, visits=1)'", "--gputare", "--doctest-modules", "test_b.py"
    )
    assert done.code == 0 and "after 2 attempts" in done.out, done.out


def test_pytest_benchmark_blames_no_spoiled_figure_on_the_code(either):
    text = """
        def test_a(benchmark):
            if "VISITED" in os.environ:
                visit()
            benchmark(sum, range(int(os.environ["SIZE"])))
        """
    flags = ["--gputare", "--gputare-retries=0", *QUICKLY]
    either.node.env["SIZE"] = "1"
    assert either(text, *flags, "--benchmark-save=base", plugins=["benchmark"]).code == 0
    flags += ["--benchmark-compare", "--benchmark-compare-fail=median:10%"]
    either.node.env |= {"SIZE": "100000"}
    regressed = either(text, *flags, plugins=["benchmark"])
    assert regressed.code not in (0, 90) and "Performance has regressed" in regressed.out + regressed.err
    either.node.env |= {"VISITED": "1"}
    assert either(text, *flags, plugins=["benchmark"]).code == 90


def test_a_failed_subtest_is_reported_once(node):
    text = """
        def test_a(subtests):
            visit()
            with subtests.test():
                assert False
        """
    done = Pytest(node, newest_python())(text, "--gputare")
    assert done.code == 1 and done.out.count("SUBFAILED") == 1, done.out


def test_under_xdist_it_refuses_clearly(either):
    done = either("def test_a(): pass", "--gputare", "-n2", plugins=["xdist"])
    assert done.code == 4 and "Add -n 0" in done.err
    assert either("def test_a(): pass", "--gputare", "-n0", plugins=["xdist"]).code == 0


def test_a_test_can_measure_inside_the_sessions_run(old):
    text = """
        @pytest.mark.parametrize("size", ["x" * 2000])
        def test_long(size): pass
        def test_a():
            with gputare.watch() as run:
                look()
                run.measure("gemm", lambda: attempt("gemm", visits=1), unit="ms")
        """
    done = old(text, "--gputare", *FILES)
    assert done.code == 0 and old.junit()["test_a"] == ("clean", "1"), done.out
    long, own = old.json("out.json")["metrics"].items()
    assert long[0].startswith("test_b.py::test_long[xxx") and own == ("test_b.py::test_a/gemm", 2)


def test_inside_a_run_the_verdict_is_left_to_that_run(old):
    write(old.node, "test_b.py", "def test_a(): visit()\ndef test_b(): attempt('b', visits=1)")
    run = old.node.run(cmd=old.words("--gputare", "--gputare-retries=1"))
    assert (run.code, run.summary["outcome"]) == (90, "judged"), run.out + run.err
    assert [each["verdict"] for each in run.summary["phases"]] == ["contaminated", "clean"]


@pytest.mark.lengthy
def test_compare_pairs_the_tests_of_two_folders_and_drops_only_a_spoiled_case(old):
    text = """
        def test_gemm():
            with gputare.watch() as run:
                run.measure("ms", lambda: {ms})
        def test_copy():
            if not os.path.exists("visited"):
                open("visited", "w")
                visit()
        """
    for side, ms in {"base": 1, "head": 2}.items():
        write(old.node, f"{side}/test_b.py", text.format(ms=ms))
    commands = [shlex.join(old.words("--gputare", "--gputare-retries=0", side)) for side in ("base", "head")]
    done = old.node.gputare("compare", "--json", "--runs=2", "--warmup=0", "--threshold=90%", *commands)
    assert done.code == 92, done.out + done.err
    rows = {row["metric"]: row for row in done.json["comparisons"]}
    assert (rows["test_b.py::test_gemm/ms"]["ratio"], rows["test_b.py::test_copy"]["runs"]) == (2, 2)
    left_out = [each for run in done.json["runs"] for each in run["left_out_metrics"] if each["reason"]]
    assert "test_b.py::test_copy" in {each["metric"] for each in left_out}, done.json["runs"]
