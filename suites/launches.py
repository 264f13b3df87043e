"""What the large cases know of their launches."""

from pytest_gpulimits import CapPolicy, Device, Launch, LaunchLimitError

from .patterns import Array


def thread_each(launch: Launch, items: Array) -> Array:
    """The blocks that take these items, where a thread takes one at a time."""
    return items // launch.block[0] % launch.grid[0]


def has_rocm_limits(device: Device) -> bool:
    try:
        device.plan(2**22, 1024, CapPolicy.NEVER)
    except LaunchLimitError:
        return True
    return False


def assert_clamped_on_rocm(device: Device, launch: Launch, *, asked: int, legal: int) -> None:
    """grid.x is `legal` under ROCm's limits, and elsewhere as the kernel `asked`."""
    clamped = has_rocm_limits(device)
    assert (launch.grid[0], launch.clamped) == (legal if clamped else asked, clamped), launch


def assert_thread_each(device: Device, launch: Launch, items: int, block: int) -> None:
    """The launch asked for a thread for each item, which ROCm cannot give."""
    assert launch.block == (block, 1, 1), launch
    assert_clamped_on_rocm(device, launch, asked=-(-items // block), legal=(2**32 - 1) // block)
