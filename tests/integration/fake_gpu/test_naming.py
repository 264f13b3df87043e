"""Naming the kernel behind a fault or a refused launch, over stand-ins for CUDA and CUPTI.

The stand-in for CUDA dies at any call that CUPTI does not allow inside a callback.
"""

import pytest

from .test_audit import LIBRARY

SOURCE = """
import ctypes, gc, pytest
from library import launcher, load
from pytest_gpulimits.launch.device import machine_of
from pytest_gpulimits.launch.naming import logging_launches

def launch(result, grid, **how):
    ctypes.c_int.in_dll(load(), "fakeLaunchResult").value = result
    launcher(grid, **how)()

class Garbage:
    def __init__(self, free): self.cycle, self.free = self, free
    def __del__(self): self.free(0)

@pytest.mark.needs_real_gpu
def test_it(gpu_device):
    device, stream = machine_of(gpu_device).device, ctypes.c_void_p(64)
    sound, free = launcher((1, 1, 1)), ctypes.CDLL("libcuda.so.1").cuMemRelease
    with logging_launches(device) as unwaited:
        launch(1, (6, 1, 1))
        launch(0, (5, 1, 1))
    print(*unwaited.fault_notes(), sep="\\n")
    with logging_launches(device, wait=True) as log:
        for _ in range(5000):
            Garbage(free), sound()
        print("sound:", log.fault_notes() + log.refusal_notes(), gc.isenabled())
        load().fakeStreamBeginCapture(stream)
        sound()
        print("spoilt:", load().fakeStreamEndCapture(stream))
        launch(1, (2, 65536, 1), call=652)
        launch(700, (3, 1, 1), thread=True)
        launch(700, (4, 1, 1))
    print(len(log.launches), *log.launches[-1][:3])
    print(*log.refusal_notes(), *log.fault_notes(), sep="\\n")
    with logging_launches(device, wait=True) as late:
        launch(0, (7, 1, 1))
    print(*late.fault_notes())
"""


@pytest.mark.parametrize("options", [[], ["--gpu-audit=rocm"]], ids=["alone", "beside the audit"])
def test_the_kernel_its_sizes_and_its_line(install, run, pytester, options):
    install(cuda_devices=1)
    pytester.makepyfile(library=LIBRARY)
    result = run(SOURCE, *options)
    origin = "  launched at test_it.py:8: launcher(grid, **how)()"
    result.stdout.fnmatch_lines(
        [
            "these launches were not waited for, so any of them may have faulted:",
            "void scale<float>(float*) was launched with grid (5, 1, 1) and block (512, 1, 1)",
            origin,
            "sound: [[]] True",
            "spoilt: 0",
            "4096 _Z5scaleIfEvPT_ (4, 1, 1) (512, 1, 1)",
            "void scale<float>(float*) was launched with grid (2, 65536, 1) and block (512, 1, 1): "
            "grid.y is past the limit of 65,535",
            origin,
            "void scale<float>(float*) was running with grid (3, 1, 1) and block (512, 1, 1)",
            origin,
            "a copy, a fill or a graph faulted",
            "  before the launch at test_it.py:8: *",
        ],
        consecutive=True,
    )
