"""`gpu_check`: checks of a user's op that need no reference, as they compare the op with itself."""

from collections.abc import Callable, Sequence
from typing import Any

from ..arrays.arguments import Shape
from ..arrays.compare.assertion import tolerance
from ..exceptions import ArgumentTypeError, is_explained
from ..launch import current
from ..launch.device import Device
from .call.samples import Values, read_inputs
from .limits import Probes, check_limits
from .overwrites import check_overwrites
from .rows import check_rows
from .trials import LimitsResult

__tracebackhide__ = is_explained


class Checks:
    """The object behind the `gpu_check` fixture. With a torch dtype, the op gets torch tensors."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def limits(
        self,
        op: Callable[..., Any],
        *args: Any,
        axes: Sequence[str] | None = None,
        only: Probes = None,
        skip: Probes = None,
        rtol: float | None = None,
        atol: float | None = None,
    ) -> LimitsResult:
        """Fail if the op breaks at a limit of size or layout, given one small call: op(*args).

        If an argument requires a gradient, the backward pass is checked too. `only` and `skip`
        name probes: axes, strides, tables, bounds, alignment, stream and empty. `axes` has a string
        for each array, as in ["b t _", "b t"]: axes of one name grow together, and _ never grows.
        """
        _check_callable(op)
        with current.check_log().unfenced():
            return check_limits(self._device, op, args, axes, only, skip, *_tolerances(rtol, atol))

    def rows(
        self,
        op: Callable[..., Any],
        row_shape: Shape | Sequence[Shape],
        dtype: Any,
        *,
        values: Values | Sequence[Values] = None,
        rtol: float | None = None,
        atol: float | None = None,
    ) -> None:
        """Fail unless op(big)[rows] == op(big[rows]), just below and past 2^31 and 2^32.

        `op` treats the rows of its first axis independently, and returns an array or a tuple of
        them. For several inputs, give a list of row shapes and a list of dtypes. `values` is a
        `range`, or a function of a NumPy generator and a shape.
        """
        _check_callable(op)
        inputs = read_inputs(self._device, row_shape, dtype, values)
        with current.check_log().unfenced():
            check_rows(self._device, op, inputs, *_tolerances(rtol, atol))

    def overwrites(self, op: Callable[[Any], object], shape: Shape, dtype: Any) -> None:
        """Fail if op(out) reads `out`, leaves some of it unwritten, or writes outside it."""
        _check_callable(op)
        check_overwrites(self._device, op, shape, dtype)


def _check_callable(op: object) -> None:
    if not callable(op):
        raise ArgumentTypeError(
            f"op is a {type(op).__name__}; give a function of the arrays, such as lambda x: f(x, 1)"
        )


def _tolerances(rtol: object, atol: object) -> tuple[float | None, float | None]:
    return (
        None if rtol is None else tolerance("rtol", rtol),
        None if atol is None else tolerance("atol", atol),
    )
