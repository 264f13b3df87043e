"""Test GPU kernels at the sizes and on the machines where they break.

The public names load on first use: pytest imports this package in every run, GPU tests or not.

PYTEST_DONT_REWRITE: a child process imports it before pytest starts, which pytest would warn of.
"""

from importlib import import_module

TYPE_CHECKING = False  # Importing typing would add half to the time of machine/probe.py.

if TYPE_CHECKING:
    from .arrays.allocation import Arrays
    from .arrays.compare.assertion import assert_close
    from .arrays.hollow import Hollow
    from .checks import Checks
    from .exceptions import GpuLimitsWarning, KernelError, LaunchLimitError, SizeRefusedError
    from .launch.current import get_device
    from .launch.device import Device
    from .launch.planner import CapPolicy, Launch
    from .writing.data.saved import SavedArrays

__all__ = [
    "Arrays",
    "CapPolicy",
    "Checks",
    "Device",
    "GpuLimitsWarning",
    "Hollow",
    "KernelError",
    "Launch",
    "LaunchLimitError",
    "SavedArrays",
    "SizeRefusedError",
    "assert_close",
    "get_device",
]

_NAME2MODULE = {
    "Arrays": ".arrays.allocation",
    "CapPolicy": ".launch.planner",
    "Checks": ".checks",
    "Device": ".launch.device",
    "GpuLimitsWarning": ".exceptions",
    "Hollow": ".arrays.hollow",
    "KernelError": ".exceptions",
    "Launch": ".launch.planner",
    "LaunchLimitError": ".exceptions",
    "SavedArrays": ".writing.data.saved",
    "SizeRefusedError": ".exceptions",
    "assert_close": ".arrays.compare.assertion",
    "get_device": ".launch.current",
}

if not TYPE_CHECKING:  # A visible __getattr__ would let users' misspelt imports type-check.

    def __getattr__(name: str) -> object:
        if name not in _NAME2MODULE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_NAME2MODULE[name], __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
