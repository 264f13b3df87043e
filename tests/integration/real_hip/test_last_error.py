"""gfx1151 reports 91 GiB and refuses 64, and the next test's error check takes the blame."""

import pytest

from .gpus import STRIX_HALO
from .toolkits import needs_toolkits

pytestmark = needs_toolkits

STORY = """
    import pytest
    from ctypes import byref, c_size_t, c_void_p
    from library import hip

    pytestmark = pytest.mark.needs_real_gpu
    refused = []

    {marker}
    def test_large():
        free, total = c_size_t(), c_size_t()
        assert hip.hipMemGetInfo(byref(free), byref(total)) == 0
        assert free.value == 91 * 2**30
        refused.append(hip.hipMalloc(byref(c_void_p()), c_size_t(64 * 2**30)))
        assert refused == [2]

    def test_next():
        error = hip.hipGetLastError()  # First: on HIP 6, a call that succeeds erases the error.
        assert error == 0
        assert refused, "a new process would have no error to inherit"
"""
MARKED = STORY.format(marker="@pytest.mark.clear_last_error")


@pytest.fixture(autouse=True)
def _strix_halo(install):
    install(STRIX_HALO)


def test_with_the_plugin_the_next_test_passes(run):
    run(MARKED).assert_outcomes(passed=2, warnings=0)


@pytest.mark.parametrize("plugins", [[], ["gpulimits", "no:gpulimits-lifecycle"]], ids=str)
def test_without_it_or_its_clearing_the_next_test_fails(run, plugins):
    result = run(MARKED, plugins=plugins)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E*assert 2 == 0", "FAILED *::test_next*"])


def test_the_error_is_read_before_anything_erases_it(run):
    result = run(STORY.format(marker=""))
    result.assert_outcomes(passed=2, warnings=1)
    result.stdout.fnmatch_lines(["*test_large left the last error set: hipErrorOutOfMemory (2)*"])


def test_raw_allocations_and_peeking(run):
    source = """
        import pytest

        @pytest.mark.clear_last_error
        def test_refused(gpu_device):
            gpu_device.raw_alloc(48 * 2**30).free()
            with pytest.raises(MemoryError, match="refused 64 GiB: hipErrorOutOfMemory"):
                gpu_device.raw_alloc(64 * 2**30)
            assert gpu_device.peek_last_error() == 2
            assert gpu_device.peek_last_error() == 2

        def test_next(gpu_device):
            assert gpu_device.peek_last_error() == 0
    """
    run(source).assert_outcomes(passed=2, warnings=0)


def test_hip_with_no_device_blames_nobody(install, run):
    install()
    source = """
        import pytest
        from library import hip

        @pytest.mark.emulate_without_gpu
        @pytest.mark.parametrize("turn", range(2))
        def test_it(turn):
            assert hip.hipGetLastError() == 100
    """
    run(source).assert_outcomes(passed=2, warnings=0)


def test_waiting_for_every_device_keeps_the_current_one_and_sets_no_error(install, run):
    install(STRIX_HALO, STRIX_HALO, STRIX_HALO)
    source = """
        import pytest
        from ctypes import byref, c_int
        from library import hip
        from pytest_gpulimits.hardware.native import process

        @pytest.mark.needs_real_gpu
        def test_it(monkeypatch):
            def current():
                assert hip.hipGetDevice(byref(device := c_int())) == 0
                return device.value

            def wait():
                waited.append(current())
                return hip.hipDeviceSynchronize()

            (runtime,), waited = process.loaded_runtimes(), []
            monkeypatch.setattr(runtime._library, "hipDeviceSynchronize", wait)
            assert hip.hipSetDevice(1) == 0
            assert process.synchronize() is None
            assert hip.hipPeekAtLastError() == 0
            assert (waited, current()) == ([0, 1, 2], 1)
    """
    run(source).assert_outcomes(passed=1, warnings=0)


def test_a_failed_call_for_hollow_memory_leaves_no_last_error(run):
    source = """
        import pytest
        from library import hip
        from pytest_gpulimits.launch.device import machine_of

        def test_it(gpu_device):
            memory = machine_of(gpu_device).virtual_memory(0)
            with pytest.raises(Exception, match="MemCreate gave hipError"):
                memory.create(1)  # Not a whole page.
            assert hip.hipPeekAtLastError() == 0
    """
    run(source).assert_outcomes(passed=1, warnings=0)
