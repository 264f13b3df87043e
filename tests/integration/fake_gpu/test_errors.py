"""The last error and faults, in runtimes that the tests load for themselves."""

import pytest

RUNTIME = """
import ctypes, pytest

class Runtime:
    def __init__(self, name):
        self.library = ctypes.CDLL(name)
        self.prefix = "hip" if "hip" in name else "cuda"

    def __getattr__(self, name):
        return getattr(self.library, self.prefix + name)

    def spoil(self):
        assert self.Malloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(2**50)) == 2
"""

CUDA = ({"cuda_devices": 1}, "libcudart.so.13")
HIP6 = ({"hip_devices": 1, "hip_major": 6}, "libamdhip64.so.7")
HIP7 = ({"hip_devices": 1, "hip_major": 7}, "libamdhip64.so.7")


@pytest.fixture(autouse=True)
def _runtime_module(pytester):
    pytester.makepyfile(runtime=RUNTIME)


@pytest.fixture
def gpu(request, install, pytester):
    settings, library = request.param
    install(**settings)
    pytester.makepyfile(gpu=f"from runtime import Runtime\ngpu = Runtime({library!r})")


def test_every_copy_is_cleared_even_one_loaded_late(install, run):
    install(cuda_devices=1, hip_devices=1)
    source = """
        import pytest
        from runtime import Runtime

        NAMES = ["libcudart.so.13", "libcudart-1a2b3c4d.so.12", "libamdhip64.so.7"]

        @pytest.mark.clear_last_error
        @pytest.mark.parametrize("count", [1, 3])
        def test_spoils(count):
            for name in NAMES[:count]:
                Runtime(name).spoil()

        def test_plain():
            assert [Runtime(name).PeekAtLastError() for name in NAMES] == [0, 0, 0]
    """
    run(source).assert_outcomes(passed=3, warnings=0)
    without = run(source, "-p", "no:gpulimits")
    without.assert_outcomes(passed=2, failed=1)
    without.stdout.fnmatch_lines(["E*assert ?2, 2, 2? == ?0, 0, 0?"])


@pytest.mark.parametrize("gpu", [CUDA, HIP6, HIP7], ids=["cuda", "hip6", "hip7"], indirect=True)
def test_each_phase_is_cleared_and_only_the_unmarked_are_named(gpu, run):
    source = """
        import pytest
        from gpu import gpu

        @pytest.fixture
        def phase(request):
            assert gpu.PeekAtLastError() == 0
            if request.param == "setup": gpu.spoil()
            yield request.param
            assert gpu.PeekAtLastError() == 0
            if request.param == "teardown": gpu.spoil()

        @pytest.mark.needs_real_gpu
        @pytest.mark.parametrize("phase", ["setup", "call", "teardown"], indirect=True)
        def test_unmarked(phase):
            assert gpu.PeekAtLastError() == 0
            if phase == "call": gpu.spoil()

        @pytest.mark.clear_last_error
        def test_marked(gpu_device):
            with pytest.raises(MemoryError, match="refused 1 TiB"):
                gpu_device.raw_alloc(2**40)
            assert gpu_device.peek_last_error() == gpu.PeekAtLastError() == 2

        def test_not_ours():
            assert gpu.PeekAtLastError() == 0
            gpu.spoil()

        def test_is_left_alone():
            assert gpu.PeekAtLastError() == 2

        @pytest.mark.needs_real_gpu
        def test_is_not_blamed_for_a_stale_error():
            assert gpu.PeekAtLastError() == 0
    """
    result = run(source, "-W", "error")
    result.assert_outcomes(passed=7, warnings=3)
    result.stdout.fnmatch_lines(
        [
            f"*test_it.py:12: GpuLimitsWarning: test_it.py::test_unmarked?{phase}? left the last "
            "error set: *Memory* (2).*mark it clear_last_error"
            for phase in ("setup", "call", "teardown")
        ]
    )


def test_a_runtime_with_no_device_is_neither_waited_for_nor_blamed(install, run):
    source = """
        import pytest
        from runtime import Runtime

        @pytest.mark.emulate_without_gpu
        @pytest.mark.parametrize("turn", range(2))
        def test_it(turn):
            assert Runtime("libamdhip64.so.7").GetLastError() == 100
    """
    run(source).assert_outcomes(passed=2, warnings=0)


@pytest.mark.parametrize("gpu", [CUDA, HIP7], ids=["cuda", "hip7"], indirect=True)
def test_a_fault_is_charged_to_its_test_whatever_its_marks(gpu, run):
    source = """
        import pytest
        from gpu import gpu

        @pytest.mark.needs_real_gpu
        def test_before(): pass

        @pytest.mark.xfail
        @pytest.mark.clear_last_error
        def test_faults(): gpu.FakeFault()

        @pytest.mark.needs_real_gpu
        def test_after(): pass

        @pytest.mark.vram("1 TiB")
        def test_skipped(): pass

        def test_plain(): pass
    """
    result = run(source)
    result.assert_outcomes(passed=3, failed=1, skipped=1, warnings=0)
    result.stdout.fnmatch_lines(
        [
            "*_ test_faults _*",
            "the GPU faulted during this test's call: *(700)",
            "To run it alone: pytest test_it.py::test_faults",
        ]
    )


@pytest.mark.parametrize("gpu", [CUDA], ids=["cuda"], indirect=True)
@pytest.mark.parametrize(
    ("body", "phase"),
    [("gpu.FakeFault(); yield", "setup"), ("yield; gpu.FakeFault()", "teardown")],
)
def test_a_fault_in_a_fixture_is_reported_once(gpu, run, body, phase):
    source = f"""
        import pytest
        from gpu import gpu

        @pytest.fixture
        def faulty(): {body}

        def test_it(gpu_device, faulty): pass
    """
    result = run(source)
    result.assert_outcomes(errors=1, passed=int(phase == "teardown"))
    result.stdout.fnmatch_lines([f"the GPU faulted during this test's {phase}: *(700)"])


def test_on_hip_a_fault_on_another_device_than_the_current_fails_its_test(install, run):
    install(hip_devices=3)
    source = """
        import ctypes, pytest
        from runtime import Runtime

        hip = Runtime("libamdhip64.so.7")
        pytestmark = pytest.mark.needs_real_gpu

        def test_select(): hip.SetDevice(1)

        def test_fault():
            hip.GetDevice(ctypes.byref(current := ctypes.c_int()))
            if current.value == 1:
                hip.FakeLaunchFault(2)
    """
    result = run(source)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["the GPU faulted during this test's call: hipErrorIllegal*"])
