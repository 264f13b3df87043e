"""A compiler's message, moved to the line where the user wrote the kernel."""

import inspect
import textwrap

import pytest

from pytest_gpulimits.diagnostics import relocate
from pytest_gpulimits.sources import short_path

FIRST_LINE = inspect.currentframe().f_lineno + 1
SOURCE = """
    __global__ void k() {
      oops;
    }
"""


@pytest.mark.parametrize("source", [SOURCE, textwrap.dedent(SOURCE)], ids=["as is", "dedented"])
@pytest.mark.parametrize("place", ["kernel.cu:3", "./kernel.cu:3", "kernel.cu(3)"])
def test_each_compiler_s_form_is_moved(source, place):
    assert relocate(f"{place}: error", source) == f"{short_path(__file__)}:{FIRST_LINE + 2}: error"


@pytest.mark.parametrize("message", ["my_kernel.cu:3: error", "src/kernel.cu:3: error"])
def test_another_file_s_lines_stay(message):
    assert relocate(message, SOURCE) == message


@pytest.mark.parametrize("source", [SOURCE.upper(), ""], ids=["computed", "empty"])
def test_a_source_that_is_no_literal_keeps_its_own_lines(source):
    assert relocate("kernel.cu:3: error", source) == "kernel.cu:3: error"


def test_a_compile_error_is_shown_at_the_user_s_line(pytester):
    pytester.makepyfile(
        test_user='''
        SOURCE = """
        extern "C" __global__ void fill(float* y) {
          y[0] = misspelt;
        }
        """

        def test_fill(gpu_device):
            gpu_device.kernel(SOURCE, "fill")
        '''
    )
    result = pytester.runpytest_subprocess("-p", "gpulimits", "--gpu-emulate=gfx942")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["E*fill does not compile:", "E*test_user.py:3:*error:*misspelt*", "test_user.py:8: *Error"]
    )
    result.stdout.no_fnmatch_line("*pytest_gpulimits/*")
