"""Notice a Triton kernel that grows with an axis, which would take hours to compile at a limit."""

from collections.abc import Mapping

_LEAST_LINES = 1000  # A shorter kernel is quick to compile, however it has grown.


class Unrolling:
    """Keeps the length of each kernel's TTIR, as it was when the kernel was first seen."""

    def __init__(self) -> None:
        self.kernel2lines: dict[str, int] = {}

    def obstacle(self, kernel2lines: Mapping[str, int]) -> str | None:
        """Note one run's kernels. If one has more than doubled, say so."""
        for kernel, lines in kernel2lines.items():
            if lines > max(_LEAST_LINES, 2 * self.kernel2lines.setdefault(kernel, lines)):
                return f"{kernel} is unrolled further at each length, so the axis cannot grow far"
        return None
