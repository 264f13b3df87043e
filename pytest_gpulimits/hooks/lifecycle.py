"""The steps of a GPU test, in the order that they run.

`_begin`, `_admit`, `_report` and `_end` list the steps, and say why each comes where it does. The
steps themselves are plain functions in runtest/ and reporting/. They are imported inside those
four methods, so that a project with no GPU test never loads them.
"""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import pytest

from ..launch.current import CheckLog, Invocation, Rerun
from . import compat
from .isolation.origin import invocation_of
from .isolation.recording import Recorder, obstacle
from .skipping import marks
from .state import RunState

if TYPE_CHECKING:
    from ..launch.device import Device
    from .runtest.running import GpuTest

_Reporting = Generator[None, pytest.TestReport, pytest.TestReport]


class Lifecycle:
    """The plugin that takes each GPU test through its steps, and lets other tests pass.

    _item: the test that is running, of either kind.
    _test: its record, if it is a GPU test.
    _wide_fixtures: the fixtures wider than a function that are being set up now.
    _device_fixtures: those that called `get_device()`. Every test that uses one is a GPU test.
    """

    def __init__(self, run: RunState, recorder: Recorder) -> None:
        self._run, self._recorder = run, recorder
        self._item: pytest.Item | None = None
        self._test: GpuTest | None = None
        self._wide_fixtures: list[object] = []
        self._device_fixtures: set[object] = set()

    def _begin(self, item: pytest.Item, *, uses_device: bool, late: bool = False) -> "GpuTest":
        """Decide whether the test runs, and reserve its memory.

        This comes before set-up, so that no timeout and no JUnit time includes the wait.

        `late`, here and in `_admit`, means that the test is already running: it has no marker, and
        has just called `get_device()`.
        """
        from .runtest import (
            device_errors,
            free_memory,
            jax_pool,
            measure_memory,
            reserve_memory,
            skips,
        )
        from .runtest.running import GpuTest

        run = self._run
        # Not at collection: xdist's workers may sit on different hardware.
        test = self._test = GpuTest(item, skips.decide(run, item, uses_device=uses_device))
        if attempt := self._recorder.attempt:  # An earlier process began this test.
            test.advice += attempt.advice
            if attempt.death:  # It is only reported here: see isolation/resuming.py.
                device_errors.note_death(test, attempt.death.cause)
                return test
        # Before any other call into the runtime, so that this test is not blamed for old errors.
        device_errors.clear_stale_errors(run, test)
        # Before the claim, which the new process makes for itself.
        self._recorder.hand_over_if_needed(test, late=late)
        if not (test.skip or test.decision.error or run.fault or compat.pytest_will_skip(item)):
            reserve_memory.claim(run, test)
        # After the claim, which empties the pools.
        free_memory.note_pools(run, test)
        jax_pool.prepare(run, test)
        measure_memory.start(test)
        return test

    def _admit(self, test: "GpuTest", *, late: bool = False) -> None:
        """Skip or fail a test that must not run, or else start to time and watch it.

        This comes after pytest's own skip marks and before any fixture, and again on a rerun.
        """
        __tracebackhide__ = True
        from .runtest import audit, checks, device_errors, free_memory, reprs, skips

        free_memory.drop_exceptions(test)  # Those of the attempt before, if this is a rerun.
        checks.start_log(self._run, test)
        skips.enforce(test)
        device_errors.require_usable_gpu(self._run)
        self._recorder.restart_clock()
        reprs.install(self._run.config)
        audit.start(self._run, test, late=late)
        if self._run.settings.fence or test.requirements.fence:
            from .runtest import fence  # Imports NumPy.

            fence.start(self._run, test)

    def _report(self, test: "GpuTest", call: pytest.CallInfo[None]) -> _Reporting:
        """Check the device as a report is made, and amend the report. Subtests have one too."""
        from . import outcomes
        from .runtest import audit, checks, device_errors, failures, free_memory, measure_memory

        run = self._run
        # Before the report, because printing an array in a traceback calls the runtime.
        fault = device_errors.check(run, test)
        self._recorder.raise_if_asked()  # An attempt that is to be run again has no report.
        stray = None
        if test.fencing:
            from .runtest import fence

            stray = fence.check(run, test.fencing, call, fault)  # This may ask for a rerun too.
        # Before the report too, so that xfail marks apply to what the audit raises.
        findings = audit.raise_findings(run, test, call)
        report = yield
        checks.expect_known_findings(run, test, call, report)
        # After every other plugin has had its say, so that no xfail mark can hide these.
        audit.show_findings(findings, call, report)
        failures.restate(run, test, call, report)
        device_errors.blame(test, None if stray else fault, call, report)
        if test.fencing:
            fence.blame(test, stray, call, report)
        free_memory.note_exception(test, call)
        if not run.fault:
            measure_memory.after_phase(test, report)
        if call.when == "teardown":  # Not sooner: a `recwarn` fixture would swallow the warnings.
            device_errors.advise_of_last_errors(test)
            outcomes.show_advice(test.item, test.advice)
        return report

    def _end(self, test: "GpuTest") -> None:
        """Free the test's memory and release its claim after teardown, however it ended."""
        from .runtest import free_memory, reserve_memory

        try:
            test.cleanups.close()
            free_memory.free(self._run, test)
        finally:
            # Last, so that the next test finds the memory free.
            reserve_memory.release(self._run, test)

    def provide_device(self) -> "Device":
        """Return the device for `get_device()`, and make the running test a GPU test."""
        __tracebackhide__ = True
        item, test = self._item, self._test
        if item is not None:
            self._device_fixtures.update(self._wide_fixtures)
            if test is None:
                self._admit(self._begin(item, uses_device=True, late=True), late=True)
            elif self._run.machine.absence and not test.requirements.emulate_without_gpu:
                from .runtest import skips

                # Its markers asked for no device, so it was let in. Decide again now that it has.
                test.decision = skips.decide(self._run, item, uses_device=True)
                skips.enforce(test)
        return self._run.device

    def claimed_vram(self) -> int:
        return (self._test and self._test.claimed) or 0

    def check_log(self) -> CheckLog | None:
        return self._test.check_log if self._test else None

    def reservable(self) -> int:
        from .runtest import reserve_memory

        return reserve_memory.ceiling(self._run, self._test)

    @contextmanager
    def reserving(self, nbytes: int) -> Iterator[bool]:
        from .reporting import reservations
        from .runtest import reserve_memory

        claim = reserve_memory.claiming_more(self._run, self._test, nbytes)
        with ExitStack() as stack:
            with self._recorder.clock_paused():  # --gpu-timeout counts no wait for memory.
                granted = stack.enter_context(reservations.noting(self._test, nbytes, claim))
            yield granted

    def timeout(self) -> float | None:
        return self._run.settings.timeout or None

    def invocation(self) -> Invocation | None:
        return invocation_of(self._item) if self._item and not obstacle(self._run.role) else None

    def previous_attempt(self) -> Rerun | None:
        attempt = self._recorder.attempt
        return attempt.rerun if attempt and attempt.rerun != Rerun(None, None) else None

    def rerun_in_new_process(self, note: object) -> None:
        if self._test:
            self._recorder.rerun_in_new_process(note)

    def rerun_if_killed(self, note: object) -> None:
        if self._test:
            self._recorder.rerun_if_killed(note)

    def pytest_sessionstart(self) -> None:
        run, options = self._run, self._run.config.option
        # A controller needs no GPU of its own if its workers are elsewhere: each checks its own.
        remote = any(not spec.endswith("popen") for spec in getattr(options, "tx", ()))
        if not (remote or run.role.worker or options.collectonly) and (error := run.missing_gpu()):
            raise pytest.UsageError(error)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._item = item
        try:
            uses_device = marks.uses_device(item, self._device_fixtures)
            attempt = self._recorder.attempt
            settings = self._run.settings
            known = settings.all_tests or settings.fence or (attempt and attempt.is_gpu_test)
            if uses_device or known or marks.has_gpu_marker(item):
                self._begin(item, uses_device=uses_device)
            return (yield)
        finally:
            test, self._item, self._test = self._test, None, None
            if test:
                self._end(test)
            elif self._run.keeps_memory:
                from .runtest import reserve_memory

                reserve_memory.update_kept(self._run)

    def pytest_runtest_setup(self) -> None:
        if self._test:
            self._admit(self._test)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[object]", request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            return (yield)
        self._wide_fixtures.append(fixturedef)
        try:
            return (yield)
        except BaseException:
            if (test := self._test) and (test.skip or test.decision.error):
                # pytest would raise this test's skip again for every test that uses the fixture.
                test.item.addfinalizer(lambda: compat.forget_fixture_result(fixturedef, request))
            raise
        finally:
            self._wide_fixtures.pop()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> _Reporting:
        if self._test is None:
            return (yield)
        return (yield from self._report(self._test, call))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Add the test's facts. Not sooner: pytest-rerunfailures changes a report once made."""
        if self._test:
            from .reporting import annotate

            annotate.add_facts(self._run, self._test, report)
