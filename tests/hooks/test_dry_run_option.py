"""--gpu-dry-run without its libraries. tests/checks/test_dry_run.py runs it with them."""

import pytest


def test_it_says_what_to_install(pytester):
    missing = "raise ImportError('not here')"
    pytester.makepyfile(torch=missing, triton=missing)
    result = pytester.runpytest_subprocess("--gpu-dry-run")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--gpu-dry-run needs Triton, and torch*: not here"])


@pytest.mark.triton
def test_a_triton_op_on_the_emulator_names_it(pytester):
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("Triton would find this machine's GPU")
    pytest.importorskip("triton")
    pytester.makepyfile("""
        import torch, triton

        @triton.jit
        def kernel(x):
            pass

        def test_op(gpu_check):
            gpu_check.limits(lambda x: kernel[(1,)](x), torch.ones(4))
    """)
    result = pytester.runpytest_subprocess("--gpu-emulate=sm_90")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["Triton has found no GPU *; add --gpu-dry-run, *"])
