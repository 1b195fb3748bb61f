"""--html, in a real browser. Each page must also leave the console empty and ask for nothing but itself."""

import json
import re

import pytest
from browser import Browser
from built_records import HOT, Built, during
from harness import eventually, shared, slow
from histories import history, noisy, spoil, summaries_of
from validating import validate

pytestmark = pytest.mark.heavy

HOSTILE = "</script><img src=x onerror=alert(1)><!--'\"&amp;"
CLOCK = '[data-channel="clock"]'
OVERVIEW = ".timelines > .panel"
FIRST_GPU = ".gpus > .panel:first-child"
LABEL_HEIGHTS = """return [...document.querySelectorAll(".chart")].map((chart) =>
  [...chart.querySelectorAll(".dygraph-axis-label-y")].map((label) => label.getBoundingClientRect().y))"""


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.driver.quit()


@pytest.fixture
def show(chromium):
    """show(host, ...) opens its page.html. With arguments, `gputare report` writes that first."""
    opened = []

    def check():
        if opened:
            assert (chromium.console(), chromium.requests()) == ([], [opened.pop().as_uri()])

    def open_page(host, *arguments, **looks):
        check()
        if arguments:
            done = host.gputare("report", *arguments, "--html", "page.html")
            assert not done.err
        page = host.folder / "page.html"
        if "This page has no charts" in page.read_text():
            pytest.skip("gputare was built without dygraphs")
        chromium.open(page, **looks)
        opened.append(page)
        return chromium

    yield open_page
    check()


def label(page, panel, channel):
    page.first(f"{panel} .chart canvas")
    return page.texts(f'{panel} [data-channel="{channel}"] .row-label span')[0]


def view(page):
    return [float(number) for number in re.findall(r"[-\d.]+", page.texts("output")[0].replace("−", "-"))]


def depth(pixels):
    """How far the line's lowest point lies under its highest."""
    return max(y for _, y in pixels) - min(y for _, y in pixels)


def test_a_run_renders_and_its_charts_zoom_together(host, show):
    changes = during("n1", 1, 12, 14, HOT) | during("n1", 1, 3, 5.5, {"power_watts": "failed"})
    changes |= during("n1", 0, 0, 1, {"power_watts": 70})
    figures = [{"name": "tokens", "value": 1234.5, "unit": "tok/s", "better": "higher"}]
    record = Built(seconds=20, changes=changes, marks={1: "warm", 2: "timed"}, figures=figures).write(
        host.folder / "r.jsonl"
    )
    page = show(host, record, "--phase", "timed")
    assert page.texts("h1, h2") == ["Contaminated", "Timelines", "Notes", "Clean phases", "Conditions"]
    assert page.texts(".simulated") and "throttled: GPU 1" in page.texts("main > .callout")[0]
    assert re.search(r"1234.5 tok/s.*18.0 s.*judged: 2.00 s to 20.0 s", page.texts(".figures")[0])
    assert page.texts(".panel summary b") == ["All 2 GPUs", "GPU 1", "GPU 0"]
    assert [label(page, FIRST_GPU, name) for name in ("clock", "power", "temperature", "busy", "memory")] == [
        "705–1410 MHz",
        "350 W",
        "60–91 °C",
        "100%",
        "1.00 GiB",
    ]

    # The failed readings leave a hole in a level line, an eighth of it wide.
    power = page.painted(f'{FIRST_GPU} [data-channel="power"]', "series-1")
    xs = {x for x, _ in power}
    assert depth(power) <= 2 and len(xs) / (max(xs) - min(xs)) == pytest.approx(7 / 8, abs=0.02)

    # The lowest label stands at its own height too, so equal steps lie equally far apart.
    axes = [heights for heights in page.run(LABEL_HEIGHTS) if len(heights) >= 3]
    assert axes and all(a - b == pytest.approx(b - c, abs=0.5) for a, b, c, *_ in axes)

    chart = page.first(f"{OVERVIEW} {CLOCK} .chart")
    page.mouse().move_to_element(chart).move_by_offset(-200, 0).click_and_hold().move_by_offset(
        150, 0
    ).release().perform()
    start, end = eventually(lambda: view(page)[0] > 1 and view(page), "the zoom")
    assert 4 < start < end < 10
    assert label(page, FIRST_GPU, "clock") == "1410 MHz"
    axes = [page.texts(f"{panel} .dygraph-axis-label-x") for panel in (OVERVIEW, FIRST_GPU)]
    assert axes[0] == axes[1] and all(start - 0.1 <= float(tick[:-2]) <= end + 0.1 for tick in axes[0])

    page.first(".finding").click()
    assert view(page) == pytest.approx([11.5, 14.5], abs=0.3)
    page.mouse().move_to_element(chart).perform()
    assert (label(page, FIRST_GPU, "clock"), label(page, OVERVIEW, "clock")) == ("705 MHz", "705–1410 MHz")
    page.mouse().double_click().perform()
    assert view(page) == pytest.approx([0, 20], abs=0.1)

    light = page.run("return getComputedStyle(document.body).backgroundColor")
    page.prefer("dark")
    assert page.run("return getComputedStyle(document.body).backgroundColor") != light
    eventually(lambda: page.run("return darkScheme.matches") and redrawn(page), "the dark colours")

    page = show(host, width=360)
    assert depth(page.painted(f"{OVERVIEW} {CLOCK}", "series-0")) > 30
    assert page.run("return document.documentElement.scrollWidth") == 360


def redrawn(page):
    page.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
    return page.painted(f"{OVERVIEW} {CLOCK}", "series-0")


def test_names_stay_text_and_the_policy_forbids_the_rest(host, show):
    built = Built(
        nodes=(HOSTILE, "n2"), marks={1: HOSTILE}, model=HOSTILE, changes=during(HOSTILE, 0, 2, 6, HOT)
    )
    built.header = {"command": [HOSTILE], "directory": HOSTILE}
    built.figures = [{"name": HOSTILE, "value": 1, "unit": HOSTILE, "better": "lower"}]
    page = show(
        host, built.write(host.folder / "a<b>.jsonl"), Built().write(host.folder / "clean.jsonl"), height=2400
    )
    assert page.texts("h1") == ["Trouble in 1 of 2 runs"] and len(page.all(".timelines .toolbar")) == 2
    assert page.texts(f"{FIRST_GPU} summary b")[0] == f"{HOSTILE} GPU 0"
    assert label(page, FIRST_GPU, "clock") == "705–1410 MHz"
    assert HOSTILE in page.texts("td") and HOSTILE in page.texts("dt") and not page.all("img")

    page.run(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))"
    )
    assert page.run("return window.ran") is None
    assert "Content Security Policy" in eventually(page.console, "the refusal")[0]
    assert "default-src 'none'" in page.first("meta[http-equiv]").get_attribute("content")


def test_one_dip_shows_among_1024_gpus(host, show):
    nodes = tuple(f"n{number}" for number in range(1, 129))
    changes = {("n40", 3, 11): {"clock_mhz": 900}} | during("n99", 5, 0.5, 1.5, HOT | {"clock_mhz": 1410})
    record = Built(seconds=2, gpus=8, nodes=nodes, window=20, changes=changes).write(host.folder / "r.jsonl")
    page = show(host, record)
    assert label(page, OVERVIEW, "clock") == "900–1410 MHz"
    assert depth(page.painted(f"{OVERVIEW} {CLOCK}", "series-0")) > 30
    assert page.texts(".panel summary b")[:4] == ["All 1024 GPUs", "n99 GPU 5", "n1 GPU 0", "n1 GPU 1"]
    assert len(page.all(".panel")) == 17 and len(page.all(".chart canvas")) <= 20

    page.first("input").send_keys("n40 gpu 3")
    page.first(f"{FIRST_GPU} summary").click()
    assert label(page, FIRST_GPU, "clock") == "900–1410 MHz"


def test_sibling_tasks_share_one_page(host, show):
    def task(rank):
        header = {"run_id": f"task{rank}", "sibling_group": "c/7.0", "sibling_count": 2, "sibling_rank": rank}
        built = Built(gpus=1, nodes=(f"n{rank}",), header=header, changes=during("n1", 0, 2, 6, HOT))
        return built.write(host.folder / f"{rank}.jsonl")

    page = show(host, task(0), task(1))
    assert page.texts("h1, .panel summary b") == ["Contaminated", "All 2 GPUs", "n1 GPU 0", "n0 GPU 0"]


def test_a_comparison_plots_its_interval_under_a_hostile_name(host, show):
    def record(value):
        figures = [{"name": HOSTILE, "value": value, "better": "lower"}]
        return Built(seconds=1, gpus=1, header={"run_id": str(value)}, figures=figures).write(
            host.folder / f"{value}.jsonl"
        )

    sides = ["--records", *map(record, (100, 101, 102)), "--against", *map(record, (120, 121, 122))]
    done = host.gputare("compare", *sides, "--html", "page.html")
    assert done.code == 92, done.err
    page = show(host)
    assert page.painted(".plot", "bad")
    assert any(HOSTILE in text for text in page.texts(".dygraph-axis-label-y")) and not page.all("img")


def test_a_validation_plots_its_readings(sim, show):
    node = sim("h100")
    assert validate(node, "-t", "memory", "--html", "page.html").code == 0
    page = show(node)
    assert page.texts("h1") == ["The telemetry is right"] and page.texts("figcaption") == ["memory"]
    assert page.painted(".plot", "strong") and page.painted(".plot", "faint")
    assert [phase["name"] for phase in json.loads(page.texts(".timelines script")[0])["phases"]] == ["memory"]


@slow
@pytest.mark.parametrize(("seconds", "nodes"), [(86_400, 1), (300, 128)])
def test_a_day_or_a_large_job_keeps_one_sample_in_a_page_of_bounded_size(host, show, seconds, nodes):
    names = tuple(f"n{number}" for number in range(nodes))
    changes = {("n0", 5, seconds * 7): {"clock_mhz": 900}}
    built = Built(seconds=seconds, gpus=8, nodes=names, window=300, noisy=True, changes=changes)
    process = host.spawn("gputare", "report", built.write(host.folder / "r.jsonl"), "--html", "page.html")
    assert "900 to 1410 MHz" in process.communicate(timeout=900)[0]
    assert (host.folder / "page.html").stat().st_size < 10e6
    page = show(host)
    assert label(page, OVERVIEW, "clock") == "900–1410 MHz"
    assert depth(page.painted(f"{OVERVIEW} {CLOCK}", "series-0")) > 30
    page.first('[title="Zoom in"]').click()
    page.first('[title="Earlier"]').click()
    assert label(page, OVERVIEW, "clock") == "1410 MHz"


def test_a_history_shows_its_changes_its_left_out_runs_and_names_as_text(show, chromium, host):
    runs = summaries_of(host, **{HOSTILE: noisy((10, 100), (10, 104)), "flat": noisy((20, 100))})
    spoil(runs[4])
    runs[10]["commit"] = HOSTILE
    assert history(host, runs, "--html", "page.html").code == 0
    show(host)
    first = ".history .plot:first-child"
    assert chromium.texts(".history figcaption") == [HOSTILE, "flat"]
    assert eventually(lambda: chromium.painted(first, "doubtful"), "the run that is left out")
    (note,) = chromium.texts(f"{first} .notes .bad")
    assert f"between c9 and {HOSTILE}" in note
    chromium.first(".history input[type=checkbox]").click()
    assert chromium.texts(".history .plot:not([hidden]) figcaption") == [HOSTILE]


def test_the_filter_finds_the_series_of_a_real_history(show, chromium, host):
    host.gputare("history", "--html", "page.html", shared("data/histories/cuda-jl.data.js"))
    show(host)
    assert chromium.texts(".history output") == ["56 of 56 series"]
    chromium.first(".history input[type=search]").send_keys("Reverse inplace")
    shown = ".history .plot:not([hidden])"
    assert sorted(chromium.texts(f"{shown} figcaption")) == [
        "array/reverse/1d_inplace",
        "array/reverse/2d_inplace",
    ]
    assert eventually(lambda: chromium.painted(shown, "series-0"), "the runs")
