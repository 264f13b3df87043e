"""A Givens rotation of a sparse vector and a dense one."""

from pytest_gpulimits import CapPolicy, Device

from ._checks import Array, check_sparse_vector
from ._launch import TUNED, Launcher, c_type


def rot(
    device: Device,
    val: Array,
    ind: Array,
    y: Array,
    *,
    c: float,
    s: float,
    base: int = 0,
    policy: CapPolicy = CapPolicy.OVERFLOW_ONLY,
    per_thread: int = TUNED,
) -> None:
    """(val[k], y[ind[k] - base]) = (c * val + s * y, c * y - s * val). No index may repeat."""
    check_sparse_vector(device, val, ind, y, base, per_thread)
    args = val.dtype.type(c), val.dtype.type(s), val, ind, ind.dtype.type(base), y
    types = c_type(val), c_type(ind)
    launcher = Launcher(device, policy, per_thread)
    launcher.each("rot.rot", types, val.size, *args, block=512)
