"""--gpu-as, on a GPU that can stand in for an RTX 4090."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.needs_real_gpu,
    pytest.mark.only_hardware("sm_90"),
    pytest.mark.vram("4 GiB"),
    pytest.mark.skipif(
        not all(map(find_spec, ["torch", "triton", "cupy"])), reason="needs torch, Triton, CuPy"
    ),
]


def test_hopper_as_an_rtx_4090(pytester):
    shutil.copytree(Path(__file__).with_name("samples"), pytester.path, dirs_exist_ok=True)
    result = pytester.runpytest_subprocess("--gpu-as=RTX 4090", "as_rtx_4090.py", "on_gpu.py")
    result.stdout.fnmatch_lines(
        [
            "LaunchLimitError: fill was launched with 101,380 bytes of dynamic shared memory",
            "  note on *test_a_note: idle is launched *--gpu-audit=rocm makes it a failure",
        ]
    )
    result.assert_outcomes(passed=11, failed=1)
