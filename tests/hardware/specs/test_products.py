from dataclasses import replace

import pytest

from pytest_gpulimits.hardware.specs.products import is_product
from pytest_gpulimits.hardware.specs.profiles import profile


@pytest.mark.parametrize("reported", ["AMD Radeon Graphics", "AMD GPU", "Device 74a1"])
@pytest.mark.parametrize(
    ("card", "facts", "asked", "answer"),
    [
        ("MI300X", {}, "MI300X", True),
        ("MI300X", {}, "MI325X", False),
        ("MI300X", {}, "MI308X", False),
        ("MI300X", {}, "MI355X", False),
        ("MI300A", {}, "MI300A", True),
        ("MI300A", {}, "MI300X", False),
        ("MI355X", {}, "MI355X", None),
        ("MI350P", {}, "MI350P", True),
        ("MI350P", {}, "MI350X", False),
        ("MI250", {}, "MI210", None),
        ("MI250", {}, "MI250X", False),
        pytest.param("MI300X", {"multiprocessors": 38}, "MI300X", None, id="a partition"),
        ("RX 7600", {}, "RX 7600", None),
        ("RX 7600", {}, "RX 7900", False),
    ],
)
def test_a_card_that_its_driver_cannot_name(reported, card, facts, asked, answer):
    assert is_product(asked, replace(profile(card), name=reported, **facts)) is answer
