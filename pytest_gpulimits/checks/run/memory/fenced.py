"""Arrays from the allocator of --gpu-fence, for the `bounds` probe."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from ....arrays.fence import Fence, the_fence
from ....exceptions import MissingToolError, UnsupportedError
from ....frameworks.protocol import Array
from ....frameworks.toolkits import Toolkit
from ....launch.device import Device, machine_of
from ...call.argument import Argument
from .allocators import RunAllocator


class FencedAllocator(RunAllocator):
    """One argument ends at an unmapped page, where even a read whose value is unused faults.

    Attributes:
        _name: That argument's name. None stands for each array that the op allocates.
    """

    def __init__(self, device: Device, name: str | None) -> None:
        super().__init__(device)
        self._name = name

    @property
    def _fence(self) -> Fence:
        try:
            return the_fence()
        except MissingToolError as error:  # The other trials need no compiler.
            raise UnsupportedError(str(error)) from None

    def _bytes(self, toolkit: Toolkit, nbytes: int, dtype: object = None) -> Array:
        framework = toolkit.framework
        ordinal = None if framework.on_host else framework.ordinal()
        memory = self._fence.allocate(machine_of(self.device), ordinal, nbytes)
        return framework.over(memory, framework.dtype("uint8"))

    def flat(self, argument: Argument, size: int) -> Array:
        if not size or argument.name != self._name:
            return super().flat(argument, size)
        return self._bytes(argument.toolkit, size * argument.itemsize).view(argument.values.dtype)

    @contextmanager
    def allocating(self, toolkits: Sequence[Toolkit]) -> Iterator[None]:
        self._fence.damage()  # An earlier run's, if that ended before its check.
        with ExitStack() as stack:
            for toolkit in toolkits if self._name is None else ():
                stack.enter_context(toolkit.replacing_empty(partial(self._bytes, toolkit)))
            yield

    def breach(self) -> str | None:
        found = self._fence.damage()
        self._fence.trim(keep=0)
        for each in found:
            distance = -each.first if each.first < 0 else each.last + 1 - each.size
            name = self._name or f"an array of {each.size:,} bytes that the op allocated"
            return f"the op writes up to {distance:,} bytes {each.side} of {name}"
        return None
