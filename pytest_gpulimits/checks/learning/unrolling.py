"""Notice a Triton kernel that grows with an axis, which would take hours to compile at a limit.

`static_range` over the axis does that, and so does a block that spans it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

_GROWN = 1.3  # A kernel that is this many times its first size may be following the axis.


@dataclass
class Unrolling:
    """Follows the sizes of an op's kernels, in any one unit.

    Attributes:
        small: A kernel of up to this size is quick to compile, however it has grown.
        times: A larger one may reach this many times its first size, as in another variant.
        kernel2first: The size of each kernel when it was first seen.
    """

    small: int
    times: int
    kernel2first: dict[str, int] = field(default_factory=dict)

    def obstacle(self, kernel2size: Mapping[str, int]) -> str | None:
        """Note one run's kernels. If one has grown too large, say so."""
        for kernel, size in kernel2size.items():
            if size > max(self.small, self.times * self.kernel2first.setdefault(kernel, size)):
                return f"{kernel} is unrolled further at each length, so the axis cannot grow far"
        return None

    def safe_factor(self, kernel2size: Mapping[str, int]) -> float:
        """Return how many times longer the axis may be in the next run, after one with these."""
        first = self.kernel2first
        grown = [n for kernel, n in kernel2size.items() if n > _GROWN * first.get(kernel, n)]
        return max(2, self.small / max(grown)) if grown else math.inf
