"""The test that pytest runs for one case, with one of its wheels first on the path."""

import os

import pytest

from pytest_gpulimits import Checks

from .case import load_case

CASE_VARIABLE = "RECALL_CASE"


@pytest.mark.filterwarnings("ignore")
def test_case(gpu_check: Checks) -> None:
    case = load_case(os.environ[CASE_VARIABLE])
    op, args, reference = case.example()
    if case.needs_reference:
        gpu_check.limits(op, *args, only=case.probe, reference=reference)
    else:
        gpu_check.limits(op, *args, only=case.probe)
