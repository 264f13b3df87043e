import pytest

from pytest_gpulimits import Device, get_device
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.machine.machine import Machine


@pytest.fixture
def device():
    return Device(Machine(profile("gfx942")))


@pytest.fixture(params=["sm_90", "gfx942", pytest.param("real", marks=pytest.mark.needs_real_gpu)])
def any_device(request):
    """Run each test on emulated waves of 32 and 64, and on a real GPU to check the emulator."""
    return get_device() if request.param == "real" else Device(Machine(profile(request.param)))
