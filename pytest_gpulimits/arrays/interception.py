"""Take over the frameworks' allocations for the length of a `with` block.

A policy says where the memory comes from: `Poisoning` here, or `HollowRows` in checks/.
Under any policy, every allocation starts as poison. Each framework's `intercept` does the swap.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from ..frameworks.fencing import is_fenced
from ..frameworks.protocol import Framework, Memory, Policy
from ..hardware.memory.hollow_memory import HollowMemory
from ..launch.device import Device, machine_of
from .poison import UNTYPED_POISON, poisoned

# A framework's name and its policy, for each block that is open on any thread, oldest first.
_in_force: list[tuple[str, Policy]] = []


class Poisoning:
    """The policy that asks for nothing but poison."""

    least_bytes = math.inf

    def __init__(self, device: Device) -> None:
        self._machine = machine_of(device)

    def allocator(self, ordinal: int) -> Callable[[int], Memory]:
        """Give real memory to a framework that cannot keep its own allocator.

        It is not added to `usage`, since that framework's pool counts it.
        """
        virtual = self._machine.virtual_memory(ordinal)
        return lambda nbytes: poisoned(HollowMemory(virtual, nbytes, [range(nbytes)], margin=0))


@contextmanager
def intercepting(frameworks: Iterable[Framework], policy: Policy) -> Iterator[None]:
    """Make `frameworks` allocate by `policy`, on every thread.

    Blocks nest, and the innermost policy holds. But `Poisoning` leaves an outer policy in force,
    whose memory is poisoned already: real memory in the place of hollow might not fit. It also
    leaves the fence in force, which poisons too.
    """
    with ExitStack() as stack:
        for each in frameworks:
            outer = dict(_in_force).get(each.name)
            # On the host, the fence serves NumPy alone, and on one thread.
            if isinstance(policy, Poisoning) and not each.on_host and is_fenced(each.name):
                continue
            chosen = outer if outer and isinstance(policy, Poisoning) else policy
            stack.enter_context(each.intercept(chosen, UNTYPED_POISON))
            _in_force.append((each.name, chosen))
            stack.callback(_in_force.remove, (each.name, chosen))
        yield
