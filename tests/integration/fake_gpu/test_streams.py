"""Waiting for the device: when the plugin must, and when a stream capture forbids it."""

import pytest

CUDA = {"cuda_devices": 1}, "libcuda.so.1", "fake"
HIP = {"hip_devices": 1}, "libamdhip64.so.7", "hipFake"


@pytest.mark.parametrize(("settings", "library", "prefix"), [CUDA, HIP], ids=["cuda", "hip"])
def test_a_capture_that_is_open_between_phases_is_no_fault(install, run, settings, library, prefix):
    install(**settings)
    source = f"""
        import ctypes, pytest
        gpu = ctypes.CDLL({library!r})

        @pytest.fixture
        def capture():
            gpu.{prefix}BeginCapture()
            yield
            gpu.{prefix}EndCapture()

        @pytest.mark.needs_real_gpu
        def test_captures(capture): pass

        @pytest.mark.needs_real_gpu
        def test_faults(): gpu.{prefix}Fault()
    """
    result = run(source)
    result.assert_outcomes(passed=1, failed=1, warnings=0)
    result.stdout.fnmatch_lines(["*_ test_faults _*", "the GPU faulted *(700)"])


@pytest.mark.parametrize(("settings", "library", "prefix"), [CUDA, HIP], ids=["cuda", "hip"])
def test_a_stream_is_delayed_by_a_sleep_on_the_host(install, run, settings, library, prefix):
    install(**settings)
    source = f"""
        import ctypes, pytest
        from pytest_gpulimits.hardware.native.process import delay_stream
        gpu = ctypes.CDLL({library!r})

        @pytest.mark.needs_real_gpu
        def test_it():
            gpu.{prefix}BeginCapture(), gpu.{prefix}EndCapture()  # That makes a context.
            delay_stream(2**40, 0, 0.05)
            stream, function, argument = (ctypes.c_void_p * 3).in_dll(gpu, "{prefix}HostCall")
            assert (stream, argument) == (2**40, 50_000)
            assert function == ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p).value
    """
    run(source).assert_outcomes(passed=1)


def test_the_capture_of_a_framework_s_current_stream_is_not_spoilt(install, run):
    install(cuda_devices=1)
    source = """
        import ctypes, sys, pytest
        from types import SimpleNamespace as Namespace
        gpu = ctypes.CDLL("libcuda.so.1")

        @pytest.fixture
        def capture(monkeypatch):
            cuda = Namespace(get_current_stream=lambda: Namespace(is_capturing=lambda: True))
            monkeypatch.setitem(sys.modules, "cupy", Namespace(cuda=cuda))
            gpu.fakeBeginCapture()
            yield
            assert not gpu.fakeEndCapture()

        @pytest.mark.needs_real_gpu
        def test_it(capture): pass
    """
    run(source).assert_outcomes(passed=1)


def test_every_check_waits_for_the_device_before_it_reads(install, run):
    """NumPy stands in for a GPU's framework, and a late write lands when the device is awaited."""
    install(cuda_devices=1)
    source = """
        import ctypes, numpy as np, pytest
        from pytest_gpulimits import Arrays, Checks, assert_close
        from pytest_gpulimits.frameworks.numpy import Numpy

        gpu, pending = ctypes.CDLL("libcuda.so.1"), []

        @ctypes.CFUNCTYPE(None)
        def finish():
            while pending: ctypes.memset(pending.pop(), 1, 1)

        def write_late(array, *places): pending.extend(array.ctypes.data + at for at in places)

        @pytest.fixture(autouse=True)
        def streams(monkeypatch):
            gpu.cuInit(0), gpu.fakeAllocate(ctypes.c_longlong(1))
            hook = ctypes.c_void_p.in_dll(gpu, "fakeOnSynchronize")
            hook.value = ctypes.cast(finish, ctypes.c_void_p).value
            monkeypatch.setattr(Numpy, "on_host", False)

        def test_assert_close(gpu_device):
            write_late(y := np.zeros(1, "int8"), 0)
            with pytest.raises(AssertionError, match="got 1, expected 0"): assert_close(y, 0)

        def test_guard_zones(gpu_device):
            with pytest.raises(AssertionError, match="past its end"), Arrays(gpu_device) as arrays:
                write_late(arrays.poisoned(1, "int8"), 1)

        def test_overwrites(gpu_check, monkeypatch):
            monkeypatch.setattr(Numpy, "on_host", True)  # A check waits wherever its arrays are.
            gpu_check.overwrites(lambda y: write_late(y, 0), 1, "int8")
            with pytest.raises(AssertionError, match="past the end of out"):
                gpu_check.overwrites(lambda y: write_late(y, 0, 1), 1, "int8")
    """
    run(source, "--gpu-emulate=sm_90").assert_outcomes(passed=3)
