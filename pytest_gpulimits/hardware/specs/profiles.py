"""The known GPU archs, products and families, and the emulated device for each."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from ...exceptions import InputError, did_you_mean
from .records import DeviceInfo
from .sizes import GIB
from .vendors import AMD, NVIDIA


class Arch(NamedTuple):
    """What every device of one arch allows a kernel. Each also allows 1,024 threads in a block.

    - `shared_kib`: the most shared memory that a block may use.
    - `multiprocessor_threads`: the most threads that are resident on one multiprocessor.
    """

    name: str
    shared_kib: int
    multiprocessor_threads: int

    @property
    def shared_bytes(self) -> int:
        return self.shared_kib * 1024

    @property
    def tensor_columns(self) -> int:
        """The tensor memory that Triton lets a kernel have. It uses none on an arch with none."""
        return 576 if self.name == "sm_107" else 512

    @property
    def default_shared_bytes(self) -> int:
        """The shared memory that a block may use unless its kernel opts in, as NVIDIA requires."""
        return 48 * 1024 if self.name.startswith("sm_") else self.shared_bytes


# From CCCL's arch_traits.h and LLVM's AMDGPU targets.
ARCHS = {
    arch.name: arch
    for arch in (
        Arch("gfx906", 64, 2560),
        Arch("gfx908", 64, 2560),
        Arch("gfx90a", 64, 2048),
        Arch("gfx942", 64, 2048),
        Arch("gfx950", 160, 2048),
        Arch("gfx1250", 320, 2048),
        Arch("gfx1030", 64, 2048),
        Arch("gfx1100", 64, 2048),
        Arch("gfx1101", 64, 2048),
        Arch("gfx1102", 64, 2048),
        Arch("gfx1103", 64, 2048),
        Arch("gfx1150", 64, 2048),
        Arch("gfx1151", 64, 2048),
        Arch("gfx1152", 64, 2048),
        Arch("gfx1153", 64, 2048),
        Arch("gfx1200", 64, 2048),
        Arch("gfx1201", 64, 2048),
        Arch("sm_70", 96, 2048),
        Arch("sm_72", 96, 2048),
        Arch("sm_75", 64, 1024),
        Arch("sm_80", 163, 2048),
        Arch("sm_86", 99, 1536),
        Arch("sm_87", 163, 1536),
        Arch("sm_88", 99, 1536),
        Arch("sm_89", 99, 1536),
        Arch("sm_90", 227, 2048),
        Arch("sm_100", 227, 2048),
        Arch("sm_101", 227, 1536),
        Arch("sm_103", 227, 2048),
        Arch("sm_107", 227, 1024),
        Arch("sm_110", 227, 1536),
        Arch("sm_120", 99, 1536),
        Arch("sm_121", 99, 1536),
    )
}


class Product(NamedTuple):
    """A product's nominal specifications, for the emulator. A real device reports its own.

    `multiprocessors` counts SMs, or compute units as AMD's data sheets do. The figures are those of
    one device, which is half of an MI250. An APU's memory is a typical share of its host's.
    """

    name: str
    arch: str
    gib: int
    multiprocessors: int
    integrated: bool = False


# To emulate an arch, `profile` picks the first product listed with that arch.
PRODUCTS = (
    Product("MI50", "gfx906", 32, 60),
    Product("MI100", "gfx908", 32, 120),
    Product("MI210", "gfx90a", 64, 104),
    Product("MI250", "gfx90a", 64, 104),
    Product("MI250X", "gfx90a", 64, 110),
    Product("MI300X", "gfx942", 192, 304),
    Product("MI300A", "gfx942", 128, 228, integrated=True),
    Product("MI308X", "gfx942", 192, 80),
    Product("MI325X", "gfx942", 256, 304),
    Product("MI350X", "gfx950", 288, 256),
    Product("MI355X", "gfx950", 288, 256),
    Product("MI350P", "gfx950", 144, 128),
    Product("MI455X", "gfx1250", 432, 256),
    Product("RX 6800", "gfx1030", 16, 60),
    Product("W6800", "gfx1030", 32, 60),
    Product("RX 7900", "gfx1100", 24, 96),
    Product("W7900", "gfx1100", 48, 96),
    Product("RX 7800 XT", "gfx1101", 16, 60),
    Product("RX 7600", "gfx1102", 8, 32),
    Product("780M", "gfx1103", 16, 12, integrated=True),
    Product("890M", "gfx1150", 32, 16, integrated=True),
    Product("8060S", "gfx1151", 96, 40, integrated=True),
    Product("860M", "gfx1152", 16, 8, integrated=True),
    Product("820M", "gfx1152", 8, 2, integrated=True),
    Product("840M", "gfx1153", 8, 4, integrated=True),
    Product("840M", "gfx1152", 8, 4, integrated=True),  # It is sold with either arch.
    Product("RX 9060", "gfx1200", 8, 28),
    Product("RX 9070", "gfx1201", 16, 56),
    Product("R9700", "gfx1201", 32, 64),
    Product("V100", "sm_70", 32, 80),
    Product("Xavier", "sm_72", 32, 8, integrated=True),
    Product("T4", "sm_75", 16, 40),
    Product("A100", "sm_80", 80, 108),
    Product("A30", "sm_80", 24, 56),
    Product("A10", "sm_86", 24, 72),
    Product("A10G", "sm_86", 24, 80),
    Product("A40", "sm_86", 48, 84),
    Product("RTX A6000", "sm_86", 48, 84),
    Product("RTX 3090", "sm_86", 24, 82),
    Product("Orin", "sm_87", 64, 16, integrated=True),
    Product("T239", "sm_88", 12, 12, integrated=True),
    Product("L4", "sm_89", 24, 58),
    Product("L40", "sm_89", 48, 142),
    Product("L40S", "sm_89", 48, 142),
    Product("RTX 4090", "sm_89", 24, 128),
    Product("H100", "sm_90", 80, 132),
    Product("H200", "sm_90", 140, 132),
    Product("H20", "sm_90", 96, 78),
    Product("GH200", "sm_90", 96, 132),
    Product("B200", "sm_100", 180, 148),
    Product("GB200", "sm_100", 186, 152),
    Product("B300", "sm_103", 270, 148),
    Product("GB300", "sm_103", 279, 152),
    Product("VR200", "sm_107", 288, 224),
    Product("Thor", "sm_110", 128, 20, integrated=True),
    Product("Thor", "sm_101", 128, 20, integrated=True),  # Its arch before CUDA 13.
    Product("RTX 5090", "sm_120", 32, 170),
    Product("RTX PRO 6000", "sm_120", 96, 188),
    Product("GB10", "sm_121", 128, 48, integrated=True),
)

# Each family's archs, as globs.
FAMILIES = {
    "vega": ("gfx900", "gfx906", "gfx90c"),
    "cdna": ("gfx908", "gfx90a", "gfx94?", "gfx95?", "gfx125?"),
    "cdna2": ("gfx90a",),
    "cdna3": ("gfx94?",),
    "cdna4": ("gfx95?",),
    "cdna5": ("gfx125?",),
    "rdna": ("gfx10??", "gfx11??", "gfx120?"),
    "rdna2": ("gfx103?",),
    "rdna3": ("gfx11??",),
    "rdna3.5": ("gfx115?",),
    "rdna4": ("gfx120?",),
    "Strix Halo": ("gfx1151",),
    "volta": ("sm_70", "sm_72"),
    "turing": ("sm_75",),
    "ampere": ("sm_80", "sm_86", "sm_87", "sm_88"),
    "ada": ("sm_89",),
    "hopper": ("sm_90",),
    "blackwell": ("sm_100", "sm_101", "sm_103", "sm_11?", "sm_12?"),
    "rubin": ("sm_107",),
}

# The default emulated device, used where there is no GPU. It has no vendor, and has AMD's launch
# limits because they are the stricter ones.
HOST = DeviceInfo(
    arch="host",
    name="host emulator",
    vendor=None,
    wave_size=32,
    multiprocessors=32,
    limits=AMD.limits,
    total_memory=None,
    emulated=True,
)


def bare_arch(reported: str) -> str:
    """Return an arch without its feature flags: `gfx942` for `gfx942:sramecc+:xnack-`."""
    return reported.partition(":")[0].strip().lower()


def features_of(reported: str) -> str:
    """Return an arch's feature flags: `sramecc+:xnack-` for `gfx942:sramecc+:xnack-`."""
    return reported.partition(":")[2].strip().lower()


def in_family(arch: str, family: str) -> bool:
    return any(fnmatchcase(arch, glob) for glob in FAMILIES[family])


def usual_spelling(word: str) -> str:
    """Return `sm_90` for `SM90` or `compute_90`, and `mi300x` for `AMD Instinct MI300X`."""
    text = re.sub(r"^(sm|compute)[ _-]?(?=[\d*?\[])", "sm_", word.strip().lower())
    return re.sub(r"^((amd|nvidia|instinct|radeon|geforce|tesla|ai|pro) +)+", "", text)


def squash(name: str) -> str:
    """Return `name` in lower case without spaces or hyphens, so that spellings compare equal."""
    return name.lower().replace(" ", "").replace("-", "")


def profile(word: str) -> DeviceInfo:
    """Return the emulated device for an arch or a product name, or raise InputError."""
    wanted = squash(re.sub(r"^(sm_\d+)[af]$", r"\1", usual_spelling(bare_arch(word))))
    if wanted == HOST.arch:
        return HOST
    for product in PRODUCTS:
        if wanted in (product.arch, squash(product.name)):
            vendor = AMD if product.arch.startswith("gfx") else NVIDIA
            return DeviceInfo(
                arch=product.arch,
                name=product.name,
                vendor=vendor.name,
                wave_size=64 if product.arch.startswith("gfx9") else 32,
                # HIP counts RDNA's compute units in pairs.
                multiprocessors=product.multiprocessors
                // (2 if in_family(product.arch, "rdna") else 1),
                limits=vendor.limits,
                total_memory=product.gib * GIB,
                integrated=product.integrated,
                emulated=True,
                features=features_of(word),
            )
    hint = did_you_mean(word, [*ARCHS, *(product.name for product in PRODUCTS)])
    raise InputError(
        f"cannot emulate the unknown device {word!r}{hint}; "
        f"name a product such as MI300A, or one of {', '.join(ARCHS)}, {HOST.arch}"
    )
