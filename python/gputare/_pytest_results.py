"""Puts a test's verdict into the results of pytest and of pytest-benchmark."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

import pytest
from _pytest.junitxml import bin_xml_escape, xml_key

from gputare.results import Judgement


def _benchmarks(config: pytest.Config) -> list[Any]:
    """pytest-benchmark's results so far, from which it makes its table and its files."""
    return getattr(getattr(config, "_benchmarksession", None), "benchmarks", [])


def _newest_benchmark(item: pytest.Item) -> Any:
    return next((each for each in _benchmarks(item.config)[-1:] if each.fullname == item.nodeid), None)


def forget_benchmark(item: pytest.Item) -> None:
    """pytest-benchmark would keep each attempt, under the same name."""
    if _newest_benchmark(item) is not None:
        _benchmarks(item.config).pop()


def benchmark_median(item: pytest.Item) -> float | None:
    benchmark = _newest_benchmark(item)
    return float(benchmark.stats.median) if benchmark else None


def _verdict_entries(judgement: Judgement) -> dict[str, str]:
    findings = "; ".join(str(finding) for finding in judgement.findings if finding.effect != "note")
    return {"gputare_verdict": judgement.verdict, "gputare_findings": findings}


def _label_report(report: pytest.TestReport, benchmark: Any, entries: Mapping[str, object]) -> None:
    report.gputare_verdict = entries["gputare_verdict"]  # type: ignore[attr-defined]
    if benchmark is not None:
        benchmark.extra_info.update(entries)


def label(item: pytest.Item, report: pytest.TestReport, judgement: Judgement, attempts: int) -> None:
    entries: dict[str, object] = {**_verdict_entries(judgement), "gputare_attempts": attempts}
    _label_report(report, _newest_benchmark(item), entries)
    # pytest-rerunfailures keeps the properties of an earlier run of the test.
    others = [pair for pair in item.user_properties if not pair[0].startswith("gputare_")]
    item.user_properties[:] = report.user_properties[:] = [
        *others,
        *entries.items(),
        ("gputare_test", item.nodeid),
    ]


def relabel(config: pytest.Config, report: pytest.TestReport, judgement: Judgement) -> None:
    """Corrects the verdict of a test that has been reported already."""
    counted_as = config.hook.pytest_report_teststatus(report=report, config=config)
    benchmark = next((each for each in _benchmarks(config) if each.fullname == report.nodeid), None)
    _label_report(report, benchmark, _verdict_entries(judgement))
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    if terminal is not None and report in terminal.stats.get(counted_as[0], []):
        terminal.stats[counted_as[0]].remove(report)
        terminal._add_stats(config.hook.pytest_report_teststatus(report=report, config=config)[0], [report])


def compare_only_clean(config: pytest.Config) -> None:
    """Keeps --benchmark-compare-fail from blaming the code for a spoiled figure, whether new or saved."""

    def is_spoiled(extra_info: Mapping[str, object]) -> bool:
        return extra_info.get("gputare_verdict", "clean") != "clean"

    spoiled = {each.fullname for each in _benchmarks(config) if is_spoiled(each.extra_info)}
    for saved in getattr(getattr(config, "_benchmarksession", None), "compared_mapping", {}).values():
        for name, benchmark in list(saved.items()):
            if name in spoiled or is_spoiled(benchmark.get("extra_info", {})):
                del saved[name]


def amend_junit(config: pytest.Config, corrected: Mapping[str, Judgement]) -> None:
    """pytest fixes a test's XML when the test ends, so a correction goes into the finished file."""
    junit = config.stash.get(xml_key, None)
    if junit is None or not corrected:
        return
    by_name = {bin_xml_escape(node_id): judgement for node_id, judgement in corrected.items()}
    tree = ElementTree.parse(junit.logfile)
    for case in tree.iter("testcase"):
        properties = {each.get("name"): each for each in case.iter("property")}
        test = properties["gputare_test"].get("value") if "gputare_test" in properties else None
        if test in by_name:
            for name, value in _verdict_entries(by_name[test]).items():
                properties[name].set("value", bin_xml_escape(value))
    tree.write(junit.logfile, encoding="utf-8", xml_declaration=True)
