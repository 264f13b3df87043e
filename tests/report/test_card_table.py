from dataclasses import replace

import pytest

from pytest_gpulimits.report.cards import card_table
from pytest_gpulimits.report.record import RunRecord

from .fleet import EMULATED, NOW, result, trial


@pytest.mark.parametrize(
    ("outcome", "probe", "cell"),
    [
        ("passed", "resources", "not checked"),
        ("failed", "resources", "failed"),
        ("passed", "axes", "passed"),
    ],
)
def test_a_card_for_which_a_kernel_was_not_compiled_is_no_pass(outcome, probe, cell):
    fits = trial("passed", probe="resources", op="f")
    unchecked = trial("not checked", probe=probe, op="f")
    tests = [
        result("t", machine=0, trials=[fits], uses_gpu_check=True),
        result("t", outcome, machine=1, trials=[fits, unchecked], uses_gpu_check=True),
    ]
    machines = [EMULATED, replace(EMULATED, name="8060S", arch="gfx1151")]
    head, row = card_table(RunRecord(NOW, True, machines, tests))
    assert row[head.index("MI300X") :].startswith("passed ")
    assert row[head.index("8060S") :].startswith(f"{cell} ")
