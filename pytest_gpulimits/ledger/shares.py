"""Turn a test's memory requests into its process's share of each memory that it draws on."""

from dataclasses import dataclass

from ..hardware.host_memory import total_host_memory
from ..hardware.specs.records import DeviceInfo, Holding
from ..machine.machine import Machine
from .admission import Share, jax_key

HOST = "host"
_UNKNOWN_SIZE = 2**62  # A device that does not report its size is taken to be large enough.


@dataclass(frozen=True)
class MemoryRequest:
    """What a `vram` or `host_memory` marker asks for.

    nbytes: the size, or None if none was given.
    whole: the test wants the memory to itself ("all").
    oom: the marker's `oom` keyword.
    computed: the size came from a function of the test's parameters.
    """

    nbytes: int | None = None
    whole: bool = False
    oom: str | None = None
    computed: bool = False


def key_of(device: DeviceInfo, ordinal: int) -> str:
    """Return a name for the device that is the same in every process, whichever it can see."""
    return f"emulated {device.arch}" if device.emulated else device.uuid or f"device {ordinal}"


def shares_for(
    machine: Machine, holding: Holding, devices: int, vram: MemoryRequest, host: MemoryRequest
) -> dict[str, Share]:
    """Return a share of each of the first `devices` devices, and one of the host, by key."""
    shares = {}
    claim, host_claim, host_kept = vram.nbytes or 0, host.nbytes or 0, 0
    for ordinal, device in enumerate(machine.devices[:devices]):
        size, held = device.total_memory or _UNKNOWN_SIZE, holding if ordinal == 0 else Holding()
        shares[key_of(device, ordinal)] = Share(
            size=size,
            cap=size if machine.memory_cap is None else machine.memory_cap,
            claim=claim,
            whole=vram.whole,
            kept=held.nbytes,
            context=machine.context_bytes(),
            has_context=held.has_context,
        )
        if device.uses_host_memory:
            host_claim, host_kept = host_claim + claim, host_kept + held.nbytes
    size = total_host_memory()
    shares[HOST] = Share(size, size, host_claim, host.whole, host_kept)
    if holding.in_jax and devices:
        key = jax_key(key_of(machine.devices[0], 0))
        shares[key] = Share(_UNKNOWN_SIZE, _UNKNOWN_SIZE, kept=holding.in_jax)
    return shares


def free_memory(shares: dict[str, Share], machine: Machine) -> dict[str, int]:
    """Return the free bytes of each memory that is claimed, where they can be measured."""
    free = {
        key: machine.free_host_memory() if key == HOST else machine.free_memory(ordinal)
        for ordinal, (key, share) in enumerate(shares.items())
        if share.claim
    }
    return {key: nbytes for key, nbytes in free.items() if nbytes is not None}
