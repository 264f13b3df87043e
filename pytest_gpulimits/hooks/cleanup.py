"""Get back the memory that a test has left in tracebacks, reference cycles and pools."""

import gc
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pytest

from . import reprs
from .run import Run, gpu_test_key

# Emptying a pool costs the next test a fresh allocation, so a little may stay. It counts as kept.
IDLE_BYTES = 2**25


class Cleanup:
    def __init__(self, run: Run, config: pytest.Config) -> None:
        self._run = run
        self._config = config
        self._errors: list[BaseException] = []

    @contextmanager
    def around(self, item: pytest.Item) -> Iterator[None]:
        run = self._run
        if run.relaying:
            yield
            return
        in_use = _in_use() if gpu_test_key in item.stash else 0
        yield
        if run.fault:
            self._drop_errors()
            run.abandon_device(item.session)
        elif gpu_test_key in item.stash:
            # A full collection is slow with torch loaded, so it needs a reason.
            if self._drop_errors() or _in_use() > in_use:
                gc.collect()
            empty_pools()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if gpu_test_key in item.stash:
            reprs.install(self._config)
            if self._drop_errors():  # This is a rerun.
                gc.collect()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if (
            not call.excinfo
            or gpu_test_key not in item.stash
            or self._config.getoption("usepdb", False)
        ):
            return
        if call.when != "setup" or not call.excinfo.errisinstance(pytest.skip.Exception):
            self._errors.append(call.excinfo.value)

    def _drop_errors(self) -> bool:
        """Clear the variables in every frame that the errors, and those chained to them, hold."""
        errors, self._errors = self._errors, []
        seen = set()
        while errors:
            error = errors.pop()
            if id(error) not in seen:
                seen.add(id(error))
                traceback.clear_frames(error.__traceback__)
                chained = error.__cause__, error.__context__, *getattr(error, "exceptions", ())
                errors += [each for each in chained if isinstance(each, BaseException)]
        if seen:
            for name in ("last_type", "last_value", "last_traceback", "last_exc"):
                vars(sys).pop(name, None)
        return bool(seen)


def _in_use() -> int:
    from ..hardware.pools import pools

    with suppress(Exception):  # After a fault, or from a stand-in for the library.
        return sum(pool.in_use for pool in pools())
    return 0


def empty_pools() -> None:
    from ..hardware.pools import pools

    with suppress(Exception):
        for pool in pools():
            if pool.empty and pool.total - pool.in_use > IDLE_BYTES:
                pool.empty()
