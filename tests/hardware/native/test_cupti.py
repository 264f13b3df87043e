"""Which CUPTI is loaded, where the wheels of two CUDA versions are installed."""

import subprocess
import sys

import pytest

from pytest_gpulimits.exceptions import MissingToolError
from pytest_gpulimits.hardware.native import cupti

WHEELS = {13: "nvidia/cu13/lib", 12: "nvidia/cuda_cupti/lib"}


@pytest.mark.parametrize(
    ("driver", "wheels", "expected"),
    [("12.8", [12, 13], 12), ("13.0", [12, 13], 13), ("13.0", [12], 12), ("12.8", [13], None)],
)
def test_the_drivers_major_version_comes_first(monkeypatch, tmp_path, driver, wheels, expected):
    paths = {major: tmp_path / WHEELS[major] / f"libcupti.so.{major}" for major in wheels}
    for path in paths.values():
        path.parent.mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path)
    opened = []

    def dlopen(name):
        if name not in map(str, paths.values()):
            raise OSError
        opened.append(name)
        return name

    monkeypatch.setattr("ctypes.CDLL", dlopen)
    if expected is None:
        with pytest.raises(MissingToolError, match=r"suits the driver.*cupti-cu12"):
            cupti.LaunchSubscription(driver, 0, print)
    else:
        cupti.LaunchSubscription(driver, 0, print)
        assert opened == [str(paths[expected])]


@pytest.mark.needs_real_gpu
@pytest.mark.only_hardware("nvidia")
def test_the_real_cupti_has_the_drivers_major_version():
    program = """if True:
        from pytest_gpulimits.hardware.native import cupti, libraries
        from pytest_gpulimits.machine.machine import Machine

        driver = Machine().device.driver_version
        watch = cupti.LaunchSubscription(driver, 0, print)
        watch.start()
        (path,) = libraries.loaded(r"libcupti\\.so.*")
        assert watch._library._name.endswith(".so." + driver.partition(".")[0]), (driver, path)
    """
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
