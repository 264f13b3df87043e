"""The suites' fixtures."""

from collections.abc import Iterator

import pytest

pytest.register_assert_rewrite(f"{__package__}.large", f"{__package__}.small")

from pytest_gpulimits import Arrays, Device  # noqa: E402

from .large import Large  # noqa: E402
from .small import Small  # noqa: E402


@pytest.fixture(params=[None, 3], ids=["straight", "strided"])
def small(
    request: pytest.FixtureRequest, gpu_device: Device, gpu_arrays: Arrays
) -> Iterator[Small]:
    """Runs a case twice: as planned, and with every launch capped at 3 blocks."""
    with gpu_device.recording(max_blocks=request.param) as launches:
        yield Small(gpu_device, gpu_arrays, launches, request.param)


@pytest.fixture
def big(request: pytest.FixtureRequest, gpu_device: Device, gpu_arrays: Arrays) -> Large:
    """The arrays that `large` declared."""
    kind, shapes = request.param
    case: Large = kind(gpu_device, gpu_arrays, shapes(**request.node.callspec.params))
    return case
