import pytest

from pytest_gpulimits import Device
from pytest_gpulimits.hardware.machine import Machine
from pytest_gpulimits.hardware.profiles import profile


@pytest.fixture
def device():
    return Device(Machine(profile("gfx942")))
