"""The one hook that every test passes. The rest are loaded and registered at the first GPU test."""

import sys
from collections.abc import Generator
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from . import items
from .run import Run

if TYPE_CHECKING:
    from ..launch.device import Device
    from .parts import Parts


class Gate:
    def __init__(self, run: Run, config: pytest.Config) -> None:
        self._run, self._config = run, config
        self._item: pytest.Item | None = None
        self._entered: ExitStack | None = None
        self._is_open = bool(run.settings.audit)  # Which must see a test before it is a GPU test.

    @cached_property
    def _parts(self) -> "Parts":
        from .parts import Parts

        self._is_open = True
        return Parts(self._run, self._config)

    def pytest_sessionstart(self) -> None:
        options = self._config.option
        # A controller needs no GPU of its own for workers that are elsewhere: each checks its own.
        remote = any(not spec.endswith("popen") for spec in getattr(options, "tx", ()))
        worker = hasattr(self._config, "workerinput")
        if not (remote or worker or options.collectonly) and (error := self._run.missing_gpu()):
            raise pytest.UsageError(error)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        marks, uses_device = items.our_marks(item), items.uses_our_fixtures(item)
        if (
            marks
            or uses_device
            or items.rule_marks_key in item.stash
            or self._run.settings.all_tests
        ):
            self._parts.guards.judge(item, marks, uses_device)
        self._item = item
        try:
            if self._is_open:
                self._entered = self._parts.enter(item)
            return (yield)
        except BaseException:
            self._leave(*sys.exc_info())
            raise
        finally:
            self._leave(None, None, None)

    def _leave(self, *exception: Any) -> None:
        entered, self._entered, self._item = self._entered, None, None
        if entered is not None:
            entered.__exit__(*exception)

    def provide_device(self) -> "Device":
        """`get_device()`. A test that calls it becomes a GPU test there and then."""
        __tracebackhide__ = True
        if (item := self._item) is not None:
            if self._entered is None:
                self._entered = self._parts.enter(item)
            self._parts.guards.admit_late(item)
        return self._run.device
