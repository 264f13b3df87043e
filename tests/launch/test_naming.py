"""What is said of a launch that the driver refuses."""

import pytest

from pytest_gpulimits.hardware.native.cupti import DriverLaunch
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.launch.naming import LaunchLog


@pytest.mark.parametrize(
    ("grid", "shared_bytes", "limit", "said"),
    [
        ((1, 65536, 1), 0, "grid.y", "grid.y is past the limit of 65,535"),
        ((1, 1, 1), 2**18, "shared-memory", "it asks for 262,144 bytes of dynamic shared memory"),
        ((1, 1, 1), 2**10, None, "look at its registers"),
    ],
)
def test_the_limit_is_named(grid, shared_bytes, limit, said):
    log = LaunchLog(profile("sm_90"), None)
    log.before(DriverLaunch("kernel", grid, (64, 1, 1), shared_bytes), capturing=False)
    log.after(1, capturing=False)
    (note,) = log.refusal_notes()
    assert log.broken_limit == limit
    assert said in note
