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
    per_thread: int = 4,
) -> None:
    """y[ind[k] - base] = val[k]. No index may repeat."""
    check_sparse_vector(device, val, ind, y, base, per_thread)
    args = val, ind, ind.dtype.type(base), y
    types = c_type(val), c_type(ind)
    launch_each(
        device,
        "scatter.scatter",
        types,
        val.size,
        *args,
        block=512,
        policy=policy,
        per_thread=per_thread,
    )
