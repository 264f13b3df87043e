"""Skip, fail or warn in a test's own name, with no location that points into the plugin."""

import os
import shlex

import pytest

from .. import exceptions


class CannotRun(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """The test cannot be run as it is written, or in this process. No xfail mark hides this."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, pytrace=False)


def _location(item: pytest.Item) -> tuple[str, int]:
    path, line, _ = item.reportinfo()
    return str(path), (line or 0) + 1


def make_skipped(report: pytest.TestReport, item: pytest.Item, reason: str) -> None:
    """Turn the report into a skip, whatever an xfail mark had made of it."""
    report.outcome = "skipped"
    report.longrepr = (*_location(item), f"Skipped: {reason}")
    vars(report).pop("wasxfail", None)


def make_failed(report: pytest.TestReport, message: str) -> None:
    """Turn the report into a failure, whatever an xfail mark had made of it."""
    report.outcome = "failed"
    report.longrepr = message
    vars(report).pop("wasxfail", None)


def show_advice(item: pytest.Item, advice: list[str]) -> None:
    """Empty `advice`, issuing each entry as a warning at the test's first line."""
    while advice:
        exceptions.advise(advice.pop(0), *_location(item))


def rerun_advice(item: pytest.Item) -> str:
    """Return a line with the command that runs this test alone."""
    config = item.config
    path = os.path.relpath(item.path, config.invocation_params.dir)
    nodeid = path + "".join(item.nodeid.partition("::")[1:])
    if config.getoption("loadgroup", False) and nodeid.rfind("@") > nodeid.rfind("]"):
        nodeid = nodeid.rpartition("@")[0]  # Before 3.9, xdist appends the test's group to its id.
    flags = [
        f"--{key.replace('_', '-')}={value}"
        for key in ("gpu_emulate", "gpu_as", "gpu_launch_limits", "gpu_audit", "gpu_timeout")
        if (value := config.getoption(key))
    ]
    if config.getoption("gpu_isolate"):
        flags.append("--gpu-isolate")
    if config.getoption("gpu_fence"):
        flags.append("--gpu-fence")
    if config.getoption("gpu_all_tests"):
        flags.append("--gpu-all-tests")
    return f"To run it alone: {shlex.join(['pytest', *flags, nodeid])}"
