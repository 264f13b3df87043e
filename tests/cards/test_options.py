"""Naming cards, and which of them a GPU can stand in for."""

from dataclasses import replace

import pytest

from pytest_gpulimits.hardware.specs.other_card import presented_as, refusal
from pytest_gpulimits.hardware.specs.products import is_product
from pytest_gpulimits.hardware.specs.profiles import PRODUCTS, profile
from pytest_gpulimits.triton.analyses.resources import Needs, shortage


def real(name):
    return replace(profile(name), emulated=False)


@pytest.mark.parametrize(
    ("gpu", "card", "why"),
    [
        ("H100", "MI300X", "another vendor's"),
        ("H100", "RTX 5090", "newer"),
        ("MI210", "MI300X", "newer"),
        ("RTX 4090", "A100", "163 KiB of shared memory, and this GPU only 99"),
        ("RX 7900", "MI300X", "different waves"),
    ],
)
def test_a_gpu_cannot_stand_in_for_every_card(gpu, card, why):
    assert why in refusal(real(gpu), profile(card))


@pytest.mark.parametrize(("gpu", "card"), [("H100", "T4"), ("H100", "H200"), ("gfx950", "MI210")])
def test_it_can_for_an_older_one_but_gains_nothing(gpu, card):
    assert refusal(real(gpu), profile(card)) is None
    shown = presented_as(real(gpu), profile(card))
    assert shown.total_memory == min(profile(each).total_memory for each in (gpu, card))


def test_a_rule_for_each_product_matches_the_name_that_libraries_see():
    for name in (product.name for product in PRODUCTS):
        assert is_product(name, presented_as(real("H100"), profile(name)))


def test_tensor_memory_and_threads_are_resources_too():
    b200 = profile("B200")
    assert shortage(Needs(232_448, 512, 1024), b200) is None
    assert "1,024 columns of tensor memory" in str(shortage(Needs(0, 1024, 128), b200))
    assert "1,152 threads" in str(shortage(Needs(0, 0, 1152), b200))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--gpu-as=L5"], "--gpu-as: *unknown device 'L5'*"),
        (["--gpu-as=host"], "--gpu-as takes a card*"),
        (["--gpu-as=L4", "--gpu-dry-run"], "--gpu-as runs * and --gpu-dry-run uses none*"),
        (["--gpu-emulate=L4,"], "--gpu-emulate: *unknown device ''*"),
        (["--gpu-emulate=L4,T4", "-p", "no:xdist"], "several cards need pytest-xdist*"),
        (["--gpu-emulate=L4,T4", "--tx=popen"], "several cards each take a worker; drop --tx*"),
    ],
)
def test_what_cannot_work_is_refused(pytester, options, error):
    result = pytester.runpytest(*options)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: {error}"])
