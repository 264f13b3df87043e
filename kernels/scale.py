"""y = beta * y: the first step of axpby, and of every product that adds atomically."""

from pytest_gpulimits import CapPolicy, Device

from ._checks import Array
from ._launch import c_type, launch_each


def scale(device: Device, y: Array, beta: float, policy: CapPolicy, per_thread: int) -> None:
    if beta != 1:
        args = y.dtype.type(beta), y
        launch_each(
            device,
            "scale.scale",
            [c_type(y)],
            y.size,
            *args,
            block=256,
            policy=policy,
            per_thread=per_thread,
        )
