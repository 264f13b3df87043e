"""--gpu-fence and the `fence` marker, on the emulator."""

import json
from importlib.util import find_spec

import numpy.testing  # noqa: F401
import pytest

# An in-process run unloads what it imported, so load these once for all runs.
import pytest_gpulimits.frameworks.fencing.numpy
import pytest_gpulimits.hooks.runtest.fence  # noqa: F401
from pytest_gpulimits.hardware.specs.sizes import GIB
from pytest_gpulimits.machine.machine import Machine

EMULATE = "--gpu-emulate=sm_90"
KERNEL = '''
import numpy as np
from pytest_gpulimits import get_device

SOURCE = """
extern "C" __global__ void copy(const float *x, float *y, int reads, int first, int end) {
    int i = (int)threadIdx.x - 2;
    float value = i >= 0 && i < reads ? ((volatile const float *)x)[i] : 0;
    if (i >= first && i < end) y[i] = value;
}
"""

def copy(n, reads=0, first=0, end=0):
    x, y = np.ones(n, "float32"), np.empty(n, "float32")
    get_device().kernel(SOURCE, "copy")(1, 32, (x, y, n + reads, first, n + end))
    return y
'''
IS_FENCED = """
import numpy as np

def is_fenced():
    np.zeros(5000).fill(1)
    return bool(np.isnan(np.empty(5000)).all())
"""


def test_each_kind_of_bug_fails_its_test_and_the_run_goes_on(run):
    source = """
def test_read_past(): copy(8, reads=1)
def test_write_past(): copy(8, end=1)
def test_write_in_the_gap(): copy(7, end=1)
def test_write_before(): copy(8, first=-2)
def test_unwritten(): assert (copy(8, end=-1) == 1).all()
def test_sound(): assert (copy(7) == 1).all()
"""
    result = run(KERNEL + source, EMULATE, "--gpu-fence", "--tb=short")
    result.assert_outcomes(failed=5, passed=1)
    result.stdout.fnmatch_lines(
        [
            "*_ test_read_past _*",
            "E * that is element 8 of argument 1, whose size is 8",
            "*_ test_write_past _*",
            "E * that is element 8 of argument 2, whose size is 8",
            "*_ test_write_in_the_gap _*",
            "    def test_write_in_the_gap(): copy(7, end=1)",
            "E *copy made a write past the end of *28 bytes, at byte offsets 28 to 31",
            "*_ test_write_before _*",
            "E *copy made a write before the start of *32 bytes, at byte offsets -8 to -1",
            "*_ test_unwritten _*",
            "Under the fence, memory that nothing has written reads as NaN*",
            "  fenced * allocations in 6 of 6 tests",
        ]
    )


def test_nothing_hides_an_emulated_kernels_stray_access(run):
    source = """
import contextlib, unittest

@pytest.fixture(params=[7, 8], ids=["pad", "unmapped"])
def stray(request): return lambda: copy(request.param, end=1)

@mark.xfail
def test_xfail(stray): stray()

def test_caught(stray):
    with contextlib.suppress(Exception):
        stray()

def test_skipped(stray):
    with contextlib.suppress(Exception):
        stray()
    pytest.skip()

tried = set()

@mark.flaky(reruns=2)
def test_rerun(stray, request):
    if request.node not in tried:
        tried.add(request.node)
        stray()

class TestExpected(unittest.TestCase):
    @unittest.expectedFailure
    def test_it(self): copy(7, end=1)

def test_a_refused_launch_may_be_caught():
    with pytest.raises(Exception, match="does not compile"):
        get_device().kernel(SOURCE, "missing")
"""
    result = run(KERNEL + source, EMULATE, "--gpu-fence", "-p", "rerunfailures")
    assert result.parseoutcomes() == {"failed": 9, "passed": 1}
    result.stdout.fnmatch_lines(
        [
            "*_ test_caught?pad? _*",
            "copy made a write past the end of *28 bytes, at byte offsets 28 to 31",
            "*_ test_caught?unmapped? _*",
            "  that is element 8 of argument 2, whose size is 8",
        ]
    )


def test_comparing_what_was_never_written_fails(run):
    source = """
from numpy.testing import *

@mark.parametrize("dtype", ["float32", "float64", "complex64"])
@mark.parametrize("compare", [
    assert_allclose, assert_array_equal, assert_equal, assert_array_almost_equal,
    lambda a, b: np.allclose(a, b, equal_nan=True),
    lambda a, b: np.array_equal(a, b, equal_nan=True),
])
def test_neither(compare, dtype): compare(np.empty(4, dtype), np.empty(4, dtype))

def test_in_part(): assert_allclose(copy(8, end=-2).astype(float), copy(8, end=-2).astype(float))
def test_where_nan_is_expected(): assert_allclose(np.full(1, np.nan), np.empty(1))

@mark.filterwarnings("ignore")
def test_sound():
    nans = np.array([0.0, 1.0]) / 0 * 0
    assert_allclose(nans, [np.nan] * 2), assert_array_equal(nans, -nans)
    assert_array_equal(np.empty(3), np.nan)
    assert_array_equal(np.array(["a"]), np.array(["a"]))
    assert_array_equal(np.ma.masked_all(3), np.ma.masked_all(3))
    assert not np.allclose(np.empty(3), np.empty(3))
    assert {np.allclose: 1}[USUAL]

def test_on_purpose(gpu_arrays):
    with gpu_arrays.poisoning():
        assert_array_equal(np.empty(3), np.full(3, np.nan))

USUAL = np.allclose

@mark.fence(False)
def test_restored(): assert np.allclose is USUAL
"""
    result = run(KERNEL + source, EMULATE, "--gpu-fence", "--tb=short")
    result.assert_outcomes(failed=20, passed=3)
    result.stdout.fnmatch_lines(
        [
            "E * this comparison passes, but nothing has written 2 of the elements of its first *",
            "E * nothing has written 1 of the elements of its second array: *",
        ]
    )


@pytest.mark.slow
def test_a_second_run_tells_unwritten_integers_from_minus_one(pytester):
    source = """
    import numpy as np, pytest

    def ran(name):
        with open("runs", "a") as file:
            print(name, file=file)

    @pytest.mark.parametrize("dtype", ["int8", "float16"])
    def test_unwritten(dtype):
        np.testing.assert_array_equal(np.empty(3, dtype), np.empty(3, dtype))

    def test_written():
        ran("written")
        for value in (-1, -2):  # The bytes of each run's poison.
            np.testing.assert_array_equal(np.full(9, value, "int8"), np.full(9, value, "int8"))

    def test_no_suspect():
        ran("plain")
        np.testing.assert_array_equal(np.arange(-9, 0), np.arange(-9, 0))
        assert np.empty(1, int) == -1
    """
    pytester.makepyfile(source)
    result = pytester.runpytest_subprocess(EMULATE, "--gpu-fence")
    result.assert_outcomes(failed=2, passed=2)
    result.stdout.fnmatch_lines(["E * nothing has written the last elements of its first array*"])
    assert (pytester.path / "runs").read_text().split() == ["written", "written", "plain"]


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
@pytest.mark.slow
def test_comparing_poison_in_torch(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    source = """
    import numpy as np, pytest, torch
    from torch import allclose
    from torch.testing import assert_close
    from pytest_gpulimits.arrays.fence.unwritten import ComparisonChecker

    def unwritten(dtype): return torch.from_numpy(np.empty((4, 16), "uint8")).view(dtype).T

    @pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64])
    @pytest.mark.parametrize("compare", [assert_close, allclose, torch.Tensor.allclose])
    def test_floats(compare, dtype):
        nans = torch.full((3,), torch.nan, dtype=dtype, requires_grad=True)
        compare(nans, nans, equal_nan=True)
        with pytest.raises(AssertionError, match="nothing has written"):
            compare(unwritten(dtype).conj(), unwritten(dtype).conj(), equal_nan=True)

    @pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64, torch.uint8])
    def test_suspects(dtype):
        checker = ComparisonChecker(())
        for each in (torch.ones(3, dtype=dtype), unwritten(dtype)):
            checker.on_match(each, each)
        assert set(checker.suspects) == {2}

    def test_other_tensors():
        eye = torch.eye(2)
        for each in (eye.to_sparse(), eye.to("meta"), eye[:0], eye[0, 0], eye.bool()):
            assert_close(each, each)
        assert allclose(eye, eye + 0.5, atol=0.6) and not allclose(eye, eye + 0.5)

    @pytest.mark.fence(False)
    def test_restored():
        poison = torch.full((4,), -1, dtype=torch.int32).view(torch.float32)
        assert allclose(poison, poison, equal_nan=True)
    """
    pytester.makepyfile(source)
    result = pytester.runpytest_subprocess("-p", "gpulimits", EMULATE, "--gpu-fence")
    result.assert_outcomes(passed=14)


def test_a_write_by_other_code_fails_its_phase_and_no_xfail_mark_hides_it(run):
    source = """
import ctypes, numpy as np

made_at_import = np.ones(5, "uint8")

def overrun(array): ctypes.memset(array.ctypes.data, 0, array.nbytes + 1)

@pytest.fixture
def bad_teardown():
    yield
    overrun(np.ones(3, "uint8"))

@mark.xfail
def test_call(): overrun(made_at_import)
def test_teardown(bad_teardown): pass

@mark.fence(False)
def test_opted_out(): overrun(made_at_import)
def test_not_blamed(): pass
"""
    result = run(source, EMULATE, "--gpu-fence")
    result.assert_outcomes(failed=1, errors=1, passed=3, warnings=1)
    result.stdout.fnmatch_lines(
        [
            "*ERROR at teardown of test_teardown*",
            "a write past the end of an allocation of 3 bytes, at byte offset 3",
            "*_ test_call _*",
            "a write past the end of an allocation of 5 bytes, at byte offset 5",
            "To run it alone: pytest --gpu-emulate=sm_90 --gpu-fence test_it.py::test_call",
            "*code before test_it.py::test_not_blamed, in no fenced test, made a write past*",
        ]
    )


@pytest.mark.parametrize("flag", [False, True])
def test_markers_and_rules_beat_the_option(run, pytester, flag):
    rules = "".join(f'[[rule]]\ntests = "*rule_{on}*"\nfence = {on}\n' for on in ("true", "false"))
    pytester.makefile(".toml", gpulimits=f"version = 2\n{rules}")
    source = f"""
def test_unmarked(): assert is_fenced() == {flag}
@mark.fence
def test_in(): assert is_fenced()
@mark.fence(False)
def test_out(): assert not is_fenced()
def test_rule_true(): assert is_fenced()
def test_rule_false(): assert not is_fenced()
@mark.fence(on=True)
def test_rule_false_and_marker(): assert is_fenced()
"""
    result = run(IS_FENCED + source, EMULATE, "--gpu-report=run.json", *["--gpu-fence"] * flag)
    result.assert_outcomes(passed=6)
    opted_out = "    2 not fenced: it opts out (test_it.py::test_out, test_it.py::test_rule_false)"
    result.stdout.fnmatch_lines(
        ["  fenced * in 4 of 6 tests", opted_out] if flag else ["  fenced * in 3 of 3 tests"]
    )
    (machine,) = json.loads((pytester.path / "run.json").read_text())["machines"]
    assert machine["fenced"] == flag


@pytest.mark.parametrize("marker", ["fence(0)", "fence('no')", "fence(True, on=True)"])
def test_a_bad_marker(run, marker):
    result = run(f"@mark.{marker}\ndef test_it(): pass", EMULATE)
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*: write fence, or fence(False) to opt out"])


def test_with_no_gpu_the_summary_says_that_nothing_was_fenced(run):
    result = run("def test_it(): pass", "--gpu-fence")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["    1 not fenced: there is no GPU (test_it.py::test_it)"])


def test_a_claim_includes_the_memory_of_the_fence(run, install, monkeypatch):
    install("H100")
    monkeypatch.setattr(Machine, "free_memory", lambda self, ordinal: 3 * GIB // 2)
    source = """
@mark.vram("1 GiB")
class TestBoth:
    def test_plain(self): pass
    @mark.fence
    def test_fenced(self): pass
"""
    result = run(source, "--gpu-memory=16GiB", "--gpu-wait=0")
    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.fnmatch_lines(["SKIPPED * busy: needs 2 GiB of VRAM*"])


def test_gpu_check_and_gpu_arrays_work_under_it(run):
    source = """
def test_rows(gpu_check):
    gpu_check.limits(lambda x: 2 * x, np.ones((3, 4)), only=["bounds"])
    assert is_fenced()
    with pytest.raises(AssertionError):
        gpu_check.limits(lambda x: x + x.flags.c_contiguous, np.ones((3, 4)), only=["strides"])
    assert is_fenced()

def test_a_write_after(gpu_check):
    gpu_check.limits(lambda x: 2 * x, np.ones((3, 4)), only=["bounds"])
    copy(7, end=1)

def test_poisoning(gpu_arrays):
    with gpu_arrays.poisoning():
        assert is_fenced()
    assert np.isnan(gpu_arrays.poisoned(3, "float32")).all()
"""
    result = run(KERNEL + IS_FENCED + source, EMULATE, "--gpu-fence")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(
        ["E *copy made a write past *", "    2 fenced in part: gpu_check.limits and rows *"]
    )


def test_without_a_compiler_the_run_fails(pytester, monkeypatch):
    monkeypatch.setenv("CXX", "nope")
    pytester.makepyfile("import pytest\n@pytest.mark.fence\ndef test_it(): pass")
    for options in ([], ["--gpu-fence"]):
        result = pytester.runpytest_subprocess(EMULATE, *options)
        assert result.ret
        assert "the fence needs a C++17 compiler" in result.stdout.str() + result.stderr.str()
