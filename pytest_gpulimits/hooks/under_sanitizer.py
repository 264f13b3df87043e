"""The process that compute-sanitizer starts. It runs one test, and leaves no trace of that.

It has the arguments of the run that asked for it, so that the test is the same. That run is still
going, so each option that would start other processes, or write to that run's files, is undone.
"""

import os
import pickle
import sys
from collections.abc import Generator
from pathlib import Path

import pytest

from ..hardware.native import cupti
from ..launch import current
from ..sanitizer import job
from ..sanitizer.job import SanitizerJob

_Wrapper = Generator[None, object, object]

# By their `dest`. Some belong to other plugins: xdist, pytest-cov and pytest-reportlog.
_UNDONE: dict[str, object] = {
    **dict.fromkeys(("gpu_report", "gpu_audit", "keyword", "markexpr"), ""),
    **dict.fromkeys(("gpu_isolate", "gpu_spread"), "false"),
    **dict.fromkeys(("cacheclear", "lf", "stepwise", "usepdb", "trace", "forked"), False),
    **dict.fromkeys(("xmlpath", "report_log", "debug", "numprocesses"), None),
    "gpu_timeout": "0",
    "log_file": os.devnull,
    "dist": "no",
    "distload": False,
    "tx": [],
    "cov_source": [],
    "capture": "no",
    "tbstyle": "line",
}


def main(request: str) -> None:
    asked: SanitizerJob = pickle.loads(Path(request).read_bytes())
    job.here.append(asked)
    cupti.leave_to_another_tool()
    sys.argv[:] = asked.test.argv
    pytest.main(list(asked.test.args), [_OneTest(asked)])


class _OneTest:
    """The plugin that runs the job's test alone, and ends the process after it."""

    def __init__(self, asked: SanitizerJob) -> None:
        self._job = asked

    def pytest_plugin_registered(self, manager: pytest.PytestPluginManager) -> None:
        """Change the early options before any plugin's `pytest_load_initial_conftests`."""
        config = manager.get_plugin("pytestconfig")
        if early := getattr(config, "known_args_namespace", None):
            vars(early).update(_UNDONE)

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_parse(self) -> Generator[None, pytest.Config, pytest.Config]:
        config = yield
        vars(config.option).update(_UNDONE, basetemp=str(self._job.directory / "tmp"))
        config.args[:] = [self._job.test.file]
        return config

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        wanted = self._job.test.nodeid
        # With --dist=loadgroup, xdist adds the name of a test's group to its id.
        items[:] = [e for e in items if wanted == e.nodeid or wanted.startswith(f"{e.nodeid}@")][:1]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> _Wrapper:
        try:
            return (yield)
        except BaseException as error:
            self._end(error)
            raise

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> _Wrapper:
        current.check_log().journals.update(self._job.journals)
        try:
            yield
        except BaseException as error:
            self._end(error)
        self._end(None)
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        _give_up(f"{self._job.test.nodeid} was not collected")

    def _end(self, error: BaseException | None) -> None:
        """A job for a check has ended the process by now, if the test got as far as that."""
        if self._job.check is None:
            self._job.finish()
        _give_up(f"{type(error).__name__}: {error}" if error else "it does not make the same check")


def _give_up(reason: str) -> None:
    os.write(2, f"\n\n{' '.join(reason.split())[:300]}\n".encode())
    os._exit(1)
