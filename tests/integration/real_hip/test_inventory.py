from dataclasses import replace

import pytest

from pytest_gpulimits.hardware.host_memory import total_host_memory
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.hardware.specs.records import DeviceInfo, Limits
from pytest_gpulimits.hardware.specs.sizes import GIB
from pytest_gpulimits.ledger.shares import key_of
from pytest_gpulimits.machine.inventory import Inventory, take_inventory
from pytest_gpulimits.machine.masks import rotated_mask

from .gpus import MI300A, MI300X, STRIX_HALO
from .toolkits import needs_toolkits

pytestmark = needs_toolkits

GFX942 = DeviceInfo(
    arch="gfx942",
    name="AMD Instinct MI300X",
    vendor="amd",
    wave_size=64,
    multiprocessors=304,
    limits=Limits((2**31 - 1, 65535, 65535), (1024, 1024, 1024), 1024, 2**32 - 1),
    total_memory=192 * GIB,
    free_memory=192 * GIB,
    integrated=False,
    uuid="GPU-0123456789abcde0",
    driver_version="6.3.42134",
    system_runtime_version="6.3.42134",
    features="sramecc+:xnack-",
)
GFX1151 = replace(
    GFX942,
    arch="gfx1151",
    name="AMD Radeon 8060S Graphics",
    wave_size=32,
    multiprocessors=20,  # On RDNA, HIP counts pairs of compute units.
    total_memory=91 * GIB,
    free_memory=91 * GIB,
    integrated=True,
    features="",
    carved_out=total_host_memory() < 91 * GIB,
)


def seen():
    """The visible GPUs, by their places on the machine."""
    inventory = take_inventory()
    assert inventory.problems == ()
    return [int(device.uuid[-1]) for device in inventory.devices]


@pytest.mark.parametrize(("gpu", "expected"), [(MI300X, GFX942), (STRIX_HALO, GFX1151)])
def test_every_fact_of_a_device(install, gpu, expected):
    install(gpu)
    assert take_inventory() == Inventory((expected,))


def test_each_device_has_its_own_facts(install):
    install(MI300X, STRIX_HALO)
    assert take_inventory().devices == (GFX942, replace(GFX1151, uuid="GPU-0123456789abcde1"))


def test_one_arch_may_be_an_apu_or_not(install):
    install(MI300A, MI300X)
    found = [(device.arch, device.integrated) for device in take_inventory().devices]
    assert found == [("gfx942", True), ("gfx942", False)]


def test_the_emulator_counts_compute_units_as_hip_does(install):
    install(MI300X, STRIX_HALO)
    counts = [device.multiprocessors for device in take_inventory().devices]
    assert counts == [profile("MI300X").multiprocessors, profile("8060S").multiprocessors]


def test_cards_with_no_uuid_have_their_own_ledger_keys_under_any_mask(install, monkeypatch):
    install(STRIX_HALO, STRIX_HALO)
    monkeypatch.setenv("STAND_IN_NO_UUID", "1")
    keys = [key_of(device, n) for n, device in enumerate(take_inventory().devices)]
    assert keys == ["PCI-0000:01:00.0", "PCI-0000:02:00.0"]
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert key_of(take_inventory().devices[0], 0) == keys[1]


def test_hip_with_no_device_is_no_problem(install):
    install()
    assert take_inventory() == Inventory()


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ({}, [0, 1, 2]),
        ({"HIP": "1"}, [1]),
        ({"HIP": "2,0"}, [2, 0]),
        ({"HIP": "GPU-0123456789abcde2"}, [2]),
        ({"HIP": "1,7,0"}, [1]),
        ({"HIP": "-1"}, []),
        ({"HIP": ""}, []),
        ({"CUDA": "2"}, [2]),
        ({"HIP": "1", "CUDA": "2"}, [1]),
    ],
    ids=str,
)
def test_masks(install, monkeypatch, masks, expected):
    install(MI300X, STRIX_HALO, MI300A)
    for api, mask in masks.items():
        monkeypatch.setenv(f"{api}_VISIBLE_DEVICES", mask)
    assert seen() == expected


@pytest.mark.parametrize(
    ("masks", "expected"),
    [({}, [1, 2, 0]), ({"HIP": "2,0"}, [0, 2]), ({"CUDA": "1,2,7"}, [2, 1])],
    ids=str,
)
def test_hip_obeys_a_rotated_mask(install, monkeypatch, masks, expected):
    install(MI300X, MI300X, MI300X)
    for api, mask in masks.items():
        monkeypatch.setenv(f"{api}_VISIBLE_DEVICES", mask)
    for name, mask in rotated_mask(1).items():
        monkeypatch.setenv(name, mask)
    assert seen() == expected
