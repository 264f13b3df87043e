"""A sparse vector, written into a dense one."""

from pytest_gpulimits import CapPolicy, Device

from ._checks import Array, check_sparse_vector
from ._launch import c_type, launch_each


def scatter(
    device: Device,
    val: Array,
    ind: Array,
    y: Array,
    *,
    base: int = 0,
    policy: CapPolicy = CapPolicy.OVERFLOW_ONLY,
) -> None:
    """y[ind[k] - base] = val[k]. No index may repeat."""
    check_sparse_vector(device, val, ind, y, base)
    args = val, ind, ind.dtype.type(base), y
    types = c_type(val), c_type(ind)
    launch_each(device, "scatter.scatter", types, val.size, *args, block=512, policy=policy)
