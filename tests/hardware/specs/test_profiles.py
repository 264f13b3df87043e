import pytest

from pytest_gpulimits.exceptions import InputError
from pytest_gpulimits.hardware.specs.names import parse_name
from pytest_gpulimits.hardware.specs.profiles import ARCHS, FAMILIES, HOST, PRODUCTS, profile

WAVE64 = ["gfx906", "gfx908", "gfx90a", "gfx942", "gfx950"]
WAVE32 = ["gfx1100", "gfx1101", "gfx1102", "gfx1150", "gfx1151", "gfx1200", "gfx1201"]
WAVE32 += ["gfx1030", "gfx1103", "gfx1152", "gfx1153", "gfx1250"]


@pytest.mark.parametrize("arch", WAVE64 + WAVE32)
def test_amd(arch):
    device = profile(arch)
    assert (device.arch, device.vendor, device.emulated) == (arch, "amd", True)
    assert device.wave_size == (64 if arch in WAVE64 else 32)
    assert device.integrated is (arch.startswith(("gfx1103", "gfx115")))
    assert device.limits.total_threads == 2**32 - 1


@pytest.mark.parametrize("capability", [70, 75, 80, 86, 88, 89, 90, 100, 101, 107, 120])
def test_nvidia(capability):
    device = profile(f"sm_{capability}")
    assert (device.vendor, device.wave_size, device.limits.total_threads) == ("nvidia", 32, None)
    assert device.limits.grid == (2**31 - 1, 65535, 65535)


def test_the_host_has_rocms_limits_and_no_vendor():
    assert profile("Host") is HOST
    assert (HOST.vendor, HOST.wave_size, HOST.limits) == (None, 32, profile("gfx942").limits)


@pytest.mark.parametrize(
    ("word", "name"),
    [
        ("GFX942:sramecc+", "MI300X"),
        ("mi300a", "MI300A"),
        ("SM90", "H100"),
        ("sm_90a", "H100"),
        ("rtx-4090", "RTX 4090"),
    ],
)
def test_spellings(word, name):
    assert profile(word).name == name


@pytest.mark.parametrize(
    ("archs", "kib", "threads"),
    [
        ("sm_70", 96, 2048),
        ("sm_75", 64, 1024),
        ("sm_80", 163, 2048),
        ("sm_87", 163, 1536),
        ("sm_86 sm_88 sm_89 sm_120 sm_121", 99, 1536),
        ("sm_90 sm_100 sm_103", 227, 2048),
        ("sm_107", 227, 1024),
        ("sm_101 sm_110", 227, 1536),
        ("gfx90a gfx942 gfx1100 gfx1151 gfx1201", 64, 2048),
        ("gfx950", 160, 2048),
        ("gfx1250", 320, 2048),
    ],
)
def test_what_a_block_may_use(archs, kib, threads):
    for name in archs.split():
        arch, device = ARCHS[name], profile(name)
        assert (arch.shared_bytes, arch.multiprocessor_threads) == (kib * 1024, threads)
        assert arch.default_shared_bytes == (kib if device.vendor == "amd" else 48) * 1024
        assert device.limits.block_threads == 1024


def test_every_product_has_an_arch_and_every_arch_a_product():
    assert {product.arch for product in PRODUCTS} == set(ARCHS)


@pytest.mark.parametrize(
    ("name", "arch", "gib", "multiprocessors"),
    [("RX 9060", "gfx1200", 8, 14), ("820M", "gfx1152", 8, 1), ("MI350P", "gfx950", 144, 128)],
)
def test_products(name, arch, gib, multiprocessors):
    """HIP counts RDNA's compute units in pairs."""
    device = profile(name)
    assert (device.arch, device.total_memory) == (arch, gib * 2**30)
    assert device.multiprocessors == multiprocessors


def test_every_arch_has_a_family():
    families = [parse_name(family) for family in FAMILIES]
    assert [a for a in ARCHS if not any(f.matches(profile(a)) for f in families)] == []


def test_an_unknown_device_suggests_the_nearest_and_lists_the_rest():
    with pytest.raises(InputError, match=r"'sn_90'.*did you mean 'sm_90'.*gfx1151"):
        profile("sn_90")
