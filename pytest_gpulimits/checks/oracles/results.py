"""What an op gave in one run, as read back to the host."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays.poison import UNTYPED_POISON
from ...frameworks import to_host
from ...frameworks.protocol import Array, Framework
from ...frameworks.toolkits import toolkit_for
from ...frameworks.toolkits.numpy import Measurement, Sizes

Windows = Mapping[int, Sequence[range]]  # The parts to read, of each axis that is not read whole.


@dataclass
class Result:
    """One array that the op returned, changed in place, or gave as a gradient.

    Attributes:
        name: An expression for it, such as `result[1]`, `x.grad` or `x`.
        slabs: For each axis, the product of the axes that have larger strides.
        values: What was read of it.
        unwritten: A mask of the `values` that are still poison. None if none is NaN.
        indices: For each axis that was not read whole, the indices that were.
    """

    name: str
    shape: Sizes
    dtype: str
    itemsize: int
    slabs: Sizes
    values: NDArray[Any]
    unwritten: NDArray[np.bool_] | None = None
    indices: dict[int, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def read(
        cls, name: str, framework: Framework, array: Array, windows: Windows, *, values: bool = True
    ) -> "Result":
        """Read `windows` of the array. Without `values`, take zeros in their place."""
        toolkit, shape = toolkit_for(framework), tuple(array.shape)
        strides = toolkit.strides(array)
        slabs = tuple(
            math.prod(size for size, other in zip(shape, strides, strict=True) if other > stride)
            for stride in strides
        )
        indices = {
            axis: np.concatenate([np.arange(w.start, w.stop) for w in each])
            for axis, each in windows.items()
        }
        facts = name, shape, framework.label(array.dtype), framework.itemsize(array.dtype), slabs
        if not values:
            sizes = [len(indices.get(axis, range(size))) for axis, size in enumerate(shape)]
            return cls(*facts, np.zeros(sizes), None, indices)
        for axis, each in windows.items():
            array = toolkit.pieces(array, axis, each)
        host = to_host(array)
        unwritten = toolkit.holds_byte(array, UNTYPED_POISON) if (host != host).any() else None
        return cls(*facts, host, unwritten, indices)

    def position(self, at: Sequence[int]) -> Sizes:
        """Return the index in the whole array of `values[at]`."""
        return tuple(
            int(self.indices[axis][i] if axis in self.indices else i) for axis, i in enumerate(at)
        )


@dataclass
class Outcome:
    """What happened in one run. At most one of the five texts is set, and then there is no result.

    Attributes:
        fault: A sentence on the fault, crash, hang or stray write that ended it.
        bad_launch: The error for a launch that the driver refused.
        refusal: The error that the op itself raised.
        obstacle: Why the run could not be made, or its results not read.
        shortage: The memory that was lacking.
        fatal: Whether the fault left this process's GPU unusable, or killed the process.
        timed_out: Whether the fault is that the run's time limit ran out.
        overflow: Whether the fault is an overflow that was found in the kernel's own arithmetic.
        notes: More lines for a failure's message.
        seconds: How long the op took, with any compiling.
        safe_factor: How many times longer the axis may be next, before compiling takes too long.
        measurement: What the op allocated, if that was asked for.
    """

    results: dict[str, Result] = field(default_factory=dict)
    fault: str | None = None
    bad_launch: str | None = None
    refusal: str | None = None
    obstacle: str | None = None
    shortage: str | None = None
    fatal: bool = False
    timed_out: bool = False
    overflow: bool = False
    notes: list[str] = field(default_factory=list)
    seconds: float = 0
    safe_factor: float = math.inf
    measurement: Measurement = field(default_factory=Measurement)

    @property
    def failure(self) -> str | None:
        """A sentence on what went wrong, if that is a bug whatever the results are."""
        if self.bad_launch:
            return f"the op makes a launch that the driver refuses: {self.bad_launch}"
        return self.fault

    @property
    def problem(self) -> str | None:
        """Why there are no results, if there are none."""
        return self.failure or self.refusal or self.obstacle or self.shortage
