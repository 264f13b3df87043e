"""Present a real GPU as another card (--gpu-as), and decide which cards it can stand in for."""

import re
from dataclasses import replace

from .profiles import ARCHS, in_family
from .records import DeviceInfo
from .vendors import AMD


def capability(device: DeviceInfo) -> tuple[int, int]:
    """Return the major and minor version, as torch gives them: (8, 9), or (9, 4) for gfx942."""
    digits = device.arch.removeprefix("sm_").removeprefix("gfx")
    if device.vendor == AMD.name:
        return int(digits[:-2]), int(digits[-2])
    return int(digits[:-1]), int(digits[-1])


def driver_name(card: DeviceInfo) -> str:
    """Return a product's name with the brand that its driver puts first. Libraries look for it."""
    if card.vendor == AMD.name:
        return f"AMD {'Instinct' if card.name.startswith('MI') else 'Radeon'} {card.name}"
    if card.name in ("V100", "T4"):
        return f"Tesla {card.name}"
    is_geforce = re.fullmatch(r"RTX \d+", card.name)
    return f"NVIDIA GeForce {card.name}" if is_geforce else f"NVIDIA {card.name}"


def refusal(real: DeviceInfo, card: DeviceInfo) -> str | None:
    """Say why the code that a library chooses for `card` may not run on `real`, if it may not."""
    if card.vendor != real.vendor:
        return "it is another vendor's"
    if real.arch not in ARCHS:
        return f"this version does not know the limits of {real.arch}"
    if in_family(card.arch, "rdna") != in_family(real.arch, "rdna"):
        return "RDNA and Instinct cards have different waves and instructions"
    if capability(card) > capability(real):
        return "it is newer, so its code may use instructions that this GPU lacks"
    wanted, present = ARCHS[card.arch].shared_kib, ARCHS[real.arch].shared_kib
    if wanted > present:
        return f"it gives a block {wanted} KiB of shared memory, and this GPU only {present}"
    return None


def presented_as(real: DeviceInfo, card: DeviceInfo) -> DeviceInfo:
    """Return the real GPU under the card's name and figures.

    It is given no more memory or multiprocessors than it has. A kernel whose blocks wait for each
    other would hang if it launched more of them than can be resident.
    """
    sizes = [each.total_memory for each in (real, card) if each.total_memory]
    return replace(
        real,
        name=driver_name(card),
        arch=card.arch,
        multiprocessors=min(real.multiprocessors, card.multiprocessors),
        total_memory=min(sizes),
        integrated=card.integrated,
        carved_out=card.integrated and not real.uses_host_memory,
        features=card.features,
        runs_on=real.name,
    )
