"""A sparse vector's multiple, added to a dense vector's."""

from pytest_gpulimits import CapPolicy, Device

from ._checks import Array, check_sparse_vector
from ._launch import c_type, launch_each
from .scale import scale


def axpby(
    device: Device,
    val: Array,
    ind: Array,
    y: Array,
    *,
    alpha: float,
    beta: float,
    base: int = 0,
    policy: CapPolicy = CapPolicy.OVERFLOW_ONLY,
    per_thread: int = 4,
) -> None:
    """y = beta * y, then y[ind[k] - base] += alpha * val[k]. No index may repeat."""
    check_sparse_vector(device, val, ind, y, base, per_thread)
    args = val.dtype.type(alpha), val, ind, ind.dtype.type(base), y
    types = c_type(val), c_type(ind)
    scale(device, y, beta, policy, per_thread)
    launch_each(
        device,
        "axpby.axpyi",
        types,
        val.size,
        *args,
        block=256,
        policy=policy,
        per_thread=per_thread,
    )
