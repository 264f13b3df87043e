"""Notice a Triton kernel that grows with an axis, which would take hours to compile at a limit.

`static_range` over the axis does that, and so does a block that spans it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

_GROWN = 1.3  # A kernel that is this many times its first size may be following the axis.


@dataclass(frozen=True)
class Unrolling:
    """Limits on the sizes of an op's kernels, in any one unit.

    Attributes:
        small: A kernel of up to this size is quick to compile, however it has grown.
        times: A larger one may reach this many times its first size, as in another variant.
        kernel2first: The size of each kernel when it was first seen.
    """

    small: int
    times: int
    kernel2first: Mapping[str, int]

    @classmethod
    def starting_from(cls, kernel2size: Mapping[str, int], *, evaluated: bool) -> "Unrolling":
        """Sizes are lines of TTIR if launches are only `evaluated`, and otherwise bytes of code."""
        return cls(1000, 2, kernel2size) if evaluated else cls(2**18, 3, kernel2size)

    def having_seen(self, kernel2size: Mapping[str, int]) -> "Unrolling":
        return Unrolling(self.small, self.times, {**kernel2size, **self.kernel2first})

    def obstacle(self, kernel2size: Mapping[str, int]) -> str | None:
        """If one of a run's kernels has grown too large, say so."""
        for kernel, size in kernel2size.items():
            if size > max(self.small, self.times * self.kernel2first.get(kernel, size)):
                return f"{kernel} is unrolled further at each length, so the axis cannot grow far"
        return None

    def safe_factor(self, kernel2size: Mapping[str, int]) -> float:
        """Return how many times longer the axis may be in the next run, after one with these."""
        grown = grown_since(self.kernel2first, kernel2size)
        return max(2, self.small / max(grown)) if grown else math.inf


def grown_since(before: Mapping[str, int], kernel2size: Mapping[str, int]) -> list[int]:
    """Return the sizes of the kernels that are clearly larger than they were `before`."""
    return [n for kernel, n in kernel2size.items() if n > _GROWN * before.get(kernel, n)]
