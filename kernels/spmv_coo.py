"""A sparse matrix in COO form, times a vector."""

from pytest_gpulimits import CapPolicy, Device

from ._checks import INTEGERS, REALS, Array, check_array, check_product
from ._launch import c_type, launch_each
from .scale import scale


def spmv_coo(
    device: Device,
    val: Array,
    row: Array,
    col: Array,
    x: Array,
    y: Array,
    *,
    alpha: float = 1,
    beta: float = 0,
    transpose: bool = False,
    base: int = 0,
    policy: CapPolicy = CapPolicy.OVERFLOW_ONLY,
    per_thread: int = 4,
) -> None:
    """y = alpha * op(A) x + beta * y. The entries may come in any order, and may repeat."""
    check_array(device, "val", val, [None], REALS)
    check_array(device, "row", row, val.shape, INTEGERS)
    check_array(device, "col", col, val.shape, [row.dtype.name])
    check_product(device, val, x, y, base, per_thread)
    indices, block = ((col, row), 1024) if transpose else ((row, col), 256)
    args = val.dtype.type(alpha), val, *indices, row.dtype.type(base), x, y
    types = c_type(val), c_type(row)
    scale(device, y, beta, policy, per_thread)
    launch_each(
        device,
        "spmv_coo.spmv_coo",
        types,
        val.size,
        *args,
        block=block,
        policy=policy,
        per_thread=per_thread,
    )
