"""Decide before each GPU test whether it runs here, and have its set-up report the decision.

Nothing is decided at collection, as xdist workers may sit on different hardware.
"""

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from ..exceptions import InputError
from . import items, outcomes
from .run import GpuTest, Run, gpu_test_key

if TYPE_CHECKING:
    from ..launch.device import Device


class Guards:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._item: pytest.Item | None = None

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        options = session.config.option
        # A controller needs no GPU of its own for workers that are elsewhere: each checks its own.
        remote = any(not spec.endswith("popen") for spec in getattr(options, "tx", ()))
        worker = hasattr(session.config, "workerinput")
        if not (remote or worker or options.collectonly) and (error := self._missing_gpu()):
            raise pytest.UsageError(error)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        marks, uses_device = items.our_marks(item), items.uses_our_fixtures(item)
        if marks or uses_device or self._run.settings.all_tests:
            self._run.follow_mask()
            item.stash[gpu_test_key] = self._judge(item, marks, uses_device)
        self._item = item
        try:
            return (yield)
        finally:
            self._item = None
            if gpu_test_key in item.stash:
                self._run.machine.claimed = 0

    # Runs after pytest's own skip marks, which are tryfirst, and before any fixture.
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if test := item.stash.get(gpu_test_key, None):
            while test.advice:
                outcomes.advise(item, test.advice.pop())
            _enforce(test)

    def provide_device(self) -> "Device":
        """`get_device()`. A test that calls it becomes a GPU test there and then."""
        __tracebackhide__ = True
        if (item := self._item) is not None:
            from .verdicts import lacks_device

            test = item.stash.get(gpu_test_key, None)
            if test is None or lacks_device(test.demands, self._run.machine):
                test = self._judge(item, items.our_marks(item), uses_device=True)
                item.stash[gpu_test_key] = test
                if not (test.skip or test.error):
                    self._run.claim(item, test)
                _enforce(test)
        return self._run.device

    def _missing_gpu(self) -> str | None:
        if self._run.settings.require and self._run.machine.absence:
            absence = self._run.machine.absence
            return f"--gpu-require: {absence}; check the driver and the visible devices"
        return None

    def _judge(self, item: pytest.Item, marks: list[pytest.Mark], uses_device: bool) -> GpuTest:
        # Imported late, for the sake of runs with no GPU test.
        from .demands import Demands, read_demands
        from .verdicts import expected_failures, find_skip

        try:
            demands = read_demands(marks, items.parameters(item))
        except InputError as error:
            return GpuTest(Demands(), error=f"{item.nodeid}: {error}")
        except pytest.skip.Exception as skipped:  # From a size function, by importorskip perhaps.
            return GpuTest(Demands(), skip=skipped.msg or "skipped by its size function")
        if missing := self._missing_gpu():
            return GpuTest(demands, error=missing)
        machine = self._run.machine
        skip = find_skip(demands, machine, uses_device)
        if vram := demands.vram:
            machine.claimed = (machine.usable_memory() if vram.whole else vram.nbytes) or 0
        if skip is None:
            for rule, reason in expected_failures(demands, machine):
                item.add_marker(pytest.mark.xfail(reason=reason, **rule.xfail_options))
        doubts = [
            f"{rule.marker}: {doubt}" for rule in demands.rules for doubt in rule.query.doubts
        ]
        kind, text = skip or ("other", None)
        return GpuTest(demands, skip=text, skip_kind=kind, advice=doubts)


def _enforce(test: GpuTest) -> None:
    __tracebackhide__ = True
    if test.error:
        pytest.fail(test.error, pytrace=False)
    if test.skip:
        outcomes.skip(test.skip)
