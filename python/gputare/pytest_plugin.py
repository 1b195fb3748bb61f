"""`pytest --gputare`: its options. pytest loads this module in every session, so it does nothing else."""

from __future__ import annotations

import shlex

import pytest

from gputare.run import DEFAULT_RETRY_WAIT


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gputare", "judging GPU benchmarks with gputare")
    group.addoption(
        "--gputare",
        action="store_true",
        help="Wait for empty GPUs, and give each test a verdict. Exit 90 or 91 if one is not clean.",
    )
    group.addoption(
        "--gputare-retries", type=int, default=2, metavar="N", help="Repeat a spoiled test up to N times (2)."
    )
    group.addoption(
        "--gputare-retry-wait",
        type=float,
        default=DEFAULT_RETRY_WAIT,
        metavar="SECONDS",
        help=f"Before a repeat, give other processes this long to leave the GPUs ({DEFAULT_RETRY_WAIT:g}).",
    )
    group.addoption("--gputare-lock-clocks", metavar="MHZ|base|max", help="Lock the GPUs' clock.")
    group.addoption(
        "--gputare-flags",
        action="append",
        default=[],
        metavar="FLAGS",
        help="More flags of gputare start, as in --gputare-flags='--gpus 0 --html run.html'.",
    )


def _flags_of(config: pytest.Config) -> list[str]:
    try:
        flags = [word for text in config.getoption("gputare_flags") for word in shlex.split(text)]
    except ValueError as error:
        raise pytest.UsageError(f"--gputare-flags cannot be split into words: {error}") from None
    clock = config.getoption("gputare_lock_clocks")
    return [*flags, *([f"--lock-clocks={clock}"] if clock else [])]


def pytest_configure(config: pytest.Config) -> None:
    only_lists = ("collectonly", "setupplan", "showfixtures", "show_fixtures_per_test", "help", "markers")
    if not config.getoption("gputare") or any(config.getoption(name, False) for name in only_lists):
        return
    if config.getoption("dist", "no") != "no" and config.getoption("tx", None):
        raise pytest.UsageError(
            "--gputare cannot be used with pytest-xdist's workers, since tests that run at once disturb each "
            "other on a GPU. Add -n 0."
        )
    if config.getoption("gputare_retries") < 0:
        raise pytest.UsageError("--gputare-retries cannot be negative")

    from gputare._pytest_session import JudgedSession

    config.pluginmanager.register(JudgedSession(config, _flags_of(config)), "gputare-session")
