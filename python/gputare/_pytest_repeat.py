"""Calls a test again, as if for the first time. pytest has no public way to do that."""

from __future__ import annotations

import pytest
from _pytest.doctest import DoctestItem
from _pytest.runner import call_and_report


class Repeater:
    """Make it before the test's first setup."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._properties = list(item.user_properties)
        # A doctest's globals are emptied when it has run.
        self._globals = dict(item.dtest.globs) if isinstance(item, DoctestItem) and item.dtest else {}
        self.is_repeating = False

    def _reset(self) -> None:
        item = self._item
        item.user_properties[:] = self._properties
        item._report_sections.clear()
        if isinstance(item, DoctestItem) and item.dtest:
            item.dtest.globs.update(self._globals)
        if isinstance(item, pytest.Function) and isinstance(item.parent, pytest.Class):
            # pytest then makes a new instance of the class.
            item._obj = None
            vars(item).pop("_instance", None)
        if hasattr(item, "_initrequest"):
            item._initrequest()

    def call_again(self) -> pytest.TestReport:
        """Returns the call's report, or that of a fixture's failure."""
        self.is_repeating = True
        try:
            # With its parent as the next item, only what belongs to the test itself is torn down.
            teardown = call_and_report(self._item, "teardown", log=False, nextitem=self._item.parent)
            self._reset()
            setup = call_and_report(self._item, "setup", log=False)
            if teardown.passed and setup.passed:
                return call_and_report(self._item, "call", log=False)
            return setup if teardown.passed else teardown
        finally:
            self.is_repeating = False
