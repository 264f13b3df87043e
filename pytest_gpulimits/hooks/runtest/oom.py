"""Describe an out-of-memory error from any library, beside what the test had claimed."""

import re

from ...hardware.specs.records import DeviceInfo
from ...hardware.specs.sizes import format_size, parse_size
from ...ledger.shares import MemoryRequest

# The refused size, in the messages of CuPy, torch, JAX, NumPy and raw_alloc.
_ASKED = r"(?:allocating|allocate|request for|refused) ([\d,]+\.?\d* ?(?:[KMGT]iB|bytes|B))"


def describe_out_of_memory(
    error: BaseException, vram: MemoryRequest | None, device: DeviceInfo
) -> str:
    if vram and vram.nbytes:
        claimed = format_size(vram.nbytes, round_up=True)
    else:
        claimed = "all" if vram and vram.whole else "nothing"
    match = re.search(_ASKED, str(error))
    asked = parse_size(match[1].replace(",", "")) if match else None
    if asked is None:
        first_line = str(error).strip().partition("\n")[0]
        failure = f"met {first_line or type(error).__name__}"
    else:
        failure = f"was refused an allocation of {format_size(asked, round_up=True)}"
    message = f"ran out of memory on {device.label}: the test claimed {claimed}, and {failure}"
    if device.integrated and device.total_memory and (asked or 0) <= device.total_memory:
        reported = format_size(device.free_memory or device.total_memory)
        return (
            f"{message}. This APU reports {reported}, but may not be able to give it; "
            "set --gpu-memory to what it can"
        )
    return message
