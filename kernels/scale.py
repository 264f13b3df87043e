"""y = beta * y: the first step of axpby, and of every product that adds atomically."""

from ._checks import Array
from ._launch import Launcher, c_type


def scale(launcher: Launcher, y: Array, beta: float) -> None:
    if beta != 1:
        args = y.dtype.type(beta), y
        launcher.each("scale.scale", [c_type(y)], y.size, *args, block=256)
