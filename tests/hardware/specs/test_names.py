from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.exceptions import InputError
from pytest_gpulimits.hardware.specs.names import parse_name
from pytest_gpulimits.hardware.specs.profiles import ARCHS, HOST, PRODUCTS, bare_arch, profile

archs = st.sampled_from(list(ARCHS))


def device(arch, **facts):
    return replace(profile("gfx942" if arch.startswith("gfx") else "sm_90"), arch=arch, **facts)


@pytest.mark.parametrize(
    ("word", "reported", "matches"),
    [
        ("gfx942", "gfx942:sramecc+:xnack-", True),
        ("gfx90a", "gfx90c", False),
        ("sm_90", "gfx90a", False),
        ("sm_70+", "gfx90a", False),
        ("gfx115", "gfx1151", False),
        ("sm_12", "sm_120", False),
        ("sm_90a", "sm_90", True),
        ("gfx11*", "gfx1151", True),
        ("gfx11*", "gfx1201", False),
        ("gfx110[01]", "gfx1102", False),
        ("cdna", "gfx90a", True),
        ("cdna", "gfx90c", False),
        ("rdna", "gfx1030", True),
        ("hopper", "sm_90", True),
        ("blackwell", "sm_90", False),
        ("strix-halo", "gfx1151", True),
        ("rocm", "gfx942", True),
        ("cuda", "gfx942", False),
        ("NVIDIA", "sm_90", True),
        *((word, "sm_90", True) for word in ("SM90", "sm90a", "sm-90", "compute_90", "SM80+")),
        ("SM90", "sm_89", False),
        ("blackwell", "sm_103", True),
        ("blackwell", "sm_107", False),
        ("rubin", "sm_107", True),
        ("ampere", "sm_88", True),
        ("cdna", "gfx1250", True),
        ("rdna", "gfx1250", False),
    ],
)
def test_examples(word, reported, matches):
    assert parse_name(word).matches(device(bare_arch(reported))) is matches


@given(archs, st.sampled_from([str, str.upper, str.title]))
def test_an_arch_matches_itself_alone_in_any_case(arch, case):
    name = parse_name(case(arch))
    assert [other for other in ARCHS if name.matches(profile(other))] == [arch]
    assert name.doubt is None


@given(archs, st.sampled_from("0123456789"))
def test_no_arch_matches_by_prefix(arch, digit):
    assert not parse_name(arch).matches(device(arch + digit))


@given(st.integers(70, 130), st.integers(70, 130))
def test_or_newer_compares_numbers(least, actual):
    assert parse_name(f"sm_{least}+").matches(device(f"sm_{actual}")) is (actual >= least)


@given(st.sampled_from(PRODUCTS))
def test_a_product_matches_no_other(product):
    name = parse_name(product.name.lower())
    assert {other.name for other in PRODUCTS if name.matches(profile(other.name))} == {product.name}


@pytest.mark.parametrize(
    ("word", "reported", "matches"),
    [
        ("H100", "NVIDIA H100 80GB HBM3", True),
        ("A100", "NVIDIA A100-SXM4-80GB", True),
        ("A10", "NVIDIA A100-SXM4-80GB", False),
        ("H200", "NVIDIA GH200 480GB", False),
        ("rx7900", "AMD Radeon RX 7900 XTX", True),
        ("MI300X", "AMD Instinct MI300A", False),
        ("AMD Instinct MI300X", "AMD Instinct MI300X VF", True),
        ("NVIDIA GeForce RTX 4090", "NVIDIA GeForce RTX 4090", True),
        ("Radeon AI PRO R9700", "AMD Radeon AI PRO R9700", True),
        ("H20", "NVIDIA H200", False),
    ],
)
def test_products_as_drivers_spell_them(word, reported, matches):
    assert parse_name(word).matches(device("sm_90", name=reported)) is matches


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("gfx110X", "gfx1100 gfx1101 gfx1102 gfx1103"),
        ("gfx110X-all", "gfx1100 gfx1101 gfx1102 gfx1103"),
        ("gfx110X-dgpu", "gfx1100 gfx1101 gfx1102"),
        ("gfx110X-igpu", "gfx1103"),
        ("gfx115X-igpu", "gfx1150 gfx1151 gfx1152 gfx1153"),
        ("gfx120X-all", "gfx1200 gfx1201"),
        ("gfx90X-dcgpu", "gfx906 gfx908 gfx90a"),
        ("gfx90X-dgpu", "gfx906"),
        ("gfx94X-dcgpu", "gfx942"),
        ("gfx950-dcgpu", "gfx950"),
        ("gfx125X-dcgpu", "gfx1250"),
    ],
)
def test_therocks_families(word, expected):
    name = parse_name(word)
    members = {product.name for product in PRODUCTS if name.matches(profile(product.name))}
    assert members == {product.name for product in PRODUCTS if product.arch in expected.split()}
    assert name.doubt is None


@pytest.mark.parametrize(
    ("word", "reported", "matches"),
    [
        ("gfx942:xnack-", "gfx942:sramecc+:xnack-", True),
        ("gfx942:xnack+", "gfx942:sramecc+:xnack-", False),
        ("gfx942:sramecc-:xnack-", "gfx942:sramecc+:xnack-", False),
        ("gfx942:xnack+", "gfx942", True),
        ("gfx942:xnack-", "gfx90a:xnack-", False),
    ],
)
def test_a_feature_matches_unless_the_device_reports_otherwise(word, reported, matches):
    assert parse_name(word).matches(profile(reported)) is matches


def test_traits_follow_the_device_and_not_its_arch():
    def traits(word):
        return [t for t in ("apu", "wave32", "wave64") if parse_name(t).matches(profile(word))]

    assert traits("MI300A") == ["apu", "wave64"]
    assert traits("MI300X") == ["wave64"]
    assert traits("gfx1151") == ["apu", "wave32"]


def test_the_host_matches_no_vendor():
    words = ["amd", "nvidia", "gfx*", "sm_70+", "apu", "host", "wave32"]
    assert [word for word in words if parse_name(word).matches(HOST)] == ["host", "wave32"]


@pytest.mark.parametrize(
    ("word", "meant"),
    [("nvida", "nvidia"), ("sn_90", "sm_90"), ("hoper", "hopper"), ("gfx942:xnak-", "gfx942")],
)
def test_an_unknown_word_suggests_the_nearest(word, meant):
    with pytest.raises(InputError, match=f"'{word}' names no hardware .did you mean '{meant}'"):
        parse_name(word)


@pytest.mark.parametrize("word", ["", "*", "gfx", "gfx11", "gfx942+"])
def test_a_malformed_name_gives_the_right_forms(word):
    with pytest.raises(InputError, match="give an arch"):
        parse_name(word)


@pytest.mark.parametrize(("word", "arch"), [("gfx1310", "gfx1310"), ("sm_130+", "sm_140")])
def test_a_future_arch_works_with_a_doubt(word, arch):
    name = parse_name(word)
    assert name.matches(device(arch))
    assert word in name.doubt
