"""Speak about a test in its own name, with nothing that points into the plugin."""

import os
import shlex
from typing import NoReturn

import pytest

from .. import exceptions


def _location(item: pytest.Item) -> tuple[str, int]:
    path, line, _ = item.reportinfo()
    return str(path), (line or 0) + 1


def skip(reason: str) -> NoReturn:
    raise pytest.skip.Exception(reason, _use_item_location=True)


def make_skipped(report: pytest.TestReport, item: pytest.Item, reason: str) -> None:
    report.outcome = "skipped"
    report.longrepr = (*_location(item), f"Skipped: {reason}")
    vars(report).pop("wasxfail", None)


def make_failed(report: pytest.TestReport, message: str) -> None:
    """Fail the report, whatever an xfail mark had made of it."""
    report.outcome = "failed"
    report.longrepr = message
    vars(report).pop("wasxfail", None)


def advise(item: pytest.Item, message: str) -> None:
    exceptions.advise(message, *_location(item))


def rerun_advice(item: pytest.Item) -> str:
    config = item.config
    path = os.path.relpath(item.path, config.invocation_params.dir)
    nodeid = path + "".join(item.nodeid.partition("::")[1:])
    if config.getoption("loadgroup", False) and nodeid.rfind("@") > nodeid.rfind("]"):
        nodeid = nodeid.rpartition("@")[0]  # xdist's, before 3.9.
    flags = [
        f"--{key.replace('_', '-')}={value}"
        for key in ("gpu_emulate", "gpu_launch_limits", "gpu_audit", "gpu_timeout")
        if (value := config.getoption(key))
    ]
    if config.getoption("gpu_isolate"):
        flags.append("--gpu-isolate")
    if config.getoption("gpu_all_tests"):
        flags.append("--gpu-all-tests")
    return f"To run it alone: {shlex.join(['pytest', *flags, nodeid])}"
