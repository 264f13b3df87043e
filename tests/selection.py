"""A plugin that gives this project's tests the markers `slow`, `floors` and `torch`.

A test may also carry any of them itself. tests/conftest.py registers this module.
"""

import inspect
import re
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

TESTS = Path(__file__).parent

# Directories, files and test functions, relative to tests/.
MARKER2PLACES = {
    "slow": [
        "arrays/test_hollow.py::test_a_system_that_cannot_map_skips_and_says_why",
        "checks/test_false_passes.py",
        "checks/test_limits.py::test_a_sound_op_raises_no_alarm_at_any_shape_or_layout",
        "checks/test_probes.py",
        "checks/test_rows.py",
        "checks/test_survey.py",
        "compile",
        "emulator/test_compiler.py",
        "hooks/test_loading.py",
        "hooks/test_summary.py",
        "integration/fake_gpu",
        "integration/isolation",
        "integration/real_hip",
        "integration/side_by_side",
        "integration/test_docs.py",
        "integration/test_install.py",
        "kernels",
        "ledger/test_account.py",
        "mutants",
        "report/test_page.py",
        "report/test_page_of_real_runs.py",
        "writing/test_writing.py",
    ],
    "floors": [
        "arrays/compare/test_assertion.py",
        "arrays/test_hollow.py",
        "checks/test_overwrites.py",
        "cli",
        "hooks",
        "integration/side_by_side/test_endings.py::test_sigterm_names_the_tests_that_hang_in_workers",
        "integration/side_by_side/test_faults.py::test_a_hang_is_ended_and_named_and_its_memory_released",
        "integration/side_by_side/test_faults.py::test_isolation_covers_aborts_and_segfaults",
        "integration/side_by_side/test_faults.py::test_ten_faults_do_not_use_up_a_worker",
        "integration/side_by_side/test_record.py::test_every_kind_of_outcome",
        "integration/side_by_side/test_isolation.py",
        "integration/side_by_side/test_sharing.py::test_those_that_fit_run_together",
    ],
    # These never ask for torch, but check more where it is installed. The rest are found below.
    "torch": ["hooks/test_loading.py", "integration/test_docs.py::test_examples"],
}

# The torch marker stands for all the libraries that only `tox -e torch` installs.
_LIBRARIES = "torch", "jax", "ml_dtypes"
_ASKS_FOR_TORCH = rf"""(importorskip|find_spec)\b.*["']({"|".join(_LIBRARIES)})\b"""
_UNMARKED = (
    "{} looks for torch or JAX, but has no torch marker, so `tox -e torch` would not run it. "
    'Add @pytest.mark.torch, or call pytest.importorskip("torch") in the test or its module.'
)


def pytest_itemcollected(item):
    if not item.path.is_relative_to(TESTS):
        return
    file = item.path.relative_to(TESTS)
    places = {path.as_posix() for path in (file, *file.parents)}
    places.add(f"{file.as_posix()}::{item.originalname}")
    for marker, listed in MARKER2PLACES.items():
        if places.intersection(listed):
            item.add_marker(marker)
    is_named = any(library in item.name for library in _LIBRARIES)
    if is_named or _function_asks(item.function) or _module_asks(item.path):
        item.add_marker("torch")


@cache
def _function_asks(function):
    """True if the function's body or one of its decorators asks for torch."""
    return bool(re.search(_ASKS_FOR_TORCH, inspect.getsource(function)))


@cache
def _module_asks(path):
    """True if the module asks for torch outside its functions and their decorators."""
    # A statement at the top level runs on to the next line that starts with a word or an @.
    statements = re.split(r"^(?=[\w@])", path.read_text(encoding="utf-8"), flags=re.M)
    return any(
        re.search(_ASKS_FOR_TORCH, statement)
        for statement in statements
        if not statement.startswith(("def ", "class ", "@"))
    )


class _MissingTorch:
    """An import finder that finds nothing, and notes a search for torch.

    It goes last in `sys.meta_path`, so it is asked only where torch is not installed. There it sees
    what the source does not show, such as a fixture's `importorskip` or a guarded `import`.
    """

    wanted = False

    def find_spec(self, name, path=None, target=None):
        self.wanted |= name in _LIBRARIES

    @contextmanager
    def watching(self):
        self.wanted = False
        sys.meta_path.append(self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)


_missing_torch = _MissingTorch()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Fail a module that looks for torch on import, unless its own source shows that it does."""
    if not isinstance(collector, pytest.Module) or not collector.path.is_relative_to(TESTS):
        return (yield)
    with _missing_torch.watching():
        report = yield
    if _missing_torch.wanted and not report.failed:
        in_decorator = re.search(f"^@.*{_ASKS_FOR_TORCH}", collector.path.read_text("utf-8"), re.M)
        if not in_decorator and not _module_asks(collector.path):
            report.outcome, report.longrepr = "failed", _UNMARKED.format(collector.nodeid)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    with _missing_torch.watching():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Fail a test that looked for torch and has no torch marker."""
    report = yield
    wanted, _missing_torch.wanted = _missing_torch.wanted, False
    unmarked = item.path.is_relative_to(TESTS) and not item.get_closest_marker("torch")
    if wanted and unmarked and not report.failed:
        report.outcome, report.longrepr = "failed", _UNMARKED.format(item.nodeid)
    return report
