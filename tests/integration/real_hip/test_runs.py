"""What the markers make of the real library's answers."""

import re
import subprocess
from pathlib import Path

import pytest

from pytest_gpulimits.hardware.host_memory import total_host_memory
from pytest_gpulimits.hardware.specs.sizes import GIB

from .gpus import MI300A, MI300X, STRIX_HALO
from .toolkits import needs_toolkits

pytestmark = needs_toolkits

NAMES = "gfx942 gfx1151 gfx11* amd nvidia sm_90 cdna3 rdna apu wave32 wave64 MI300X MI300A"


def with_outcome(result, outcome):
    """The parameter ids of the tests that ended so."""
    return set(re.findall(rf"::test_\w+\[(.+?)\] {outcome}", result.stdout.str()))


@pytest.mark.parametrize(
    ("gpu", "matching"),
    [
        (MI300X, {"gfx942", "amd", "cdna3", "wave64", "MI300X"}),
        (MI300A, {"gfx942", "amd", "cdna3", "wave64", "MI300A", "apu"}),
        (STRIX_HALO, {"gfx1151", "gfx11*", "amd", "rdna", "wave32", "apu", "Strix Halo"}),
    ],
    ids=["MI300X", "MI300A", "Strix Halo"],
)
def test_skip_lists(install, run, gpu, matching):
    install(gpu)
    names = [*NAMES.split(), "Strix Halo"]
    source = f"""
        import pytest

        @pytest.mark.parametrize(
            "name", [pytest.param(n, marks=pytest.mark.skip_hardware(n)) for n in {names}]
        )
        def test_it(name): pass
    """
    result = run(source, "--gpu-require")
    assert with_outcome(result, "SKIPPED") == matching
    assert with_outcome(result, "PASSED") == set(names) - matching


@pytest.mark.parametrize(
    ("gpu", "skipped", "undecided"),
    [
        (MI300X, {"MI300X", "gfx942:xnack-", "gfx94X-dcgpu"}, []),
        (MI300X._replace(isa="gfx90a", compute_units=104, reported_gib=64), set(), ["MI210"]),
    ],
    ids=["MI300X", "MI210 or MI250"],
)
def test_a_card_with_no_product_name(install, run, gpu, skipped, undecided):
    install(gpu._replace(name="AMD Radeon Graphics"))
    names = ["MI300X", "MI325X", "MI210", "gfx942:xnack-", "gfx942:xnack+", "gfx94X-dcgpu"]
    source = f"""
        import pytest

        @pytest.mark.parametrize(
            "name", [pytest.param(n, marks=pytest.mark.skip_hardware(n)) for n in {names}]
        )
        def test_it(name): pass
    """
    result = run(source, "--gpu-require")
    assert with_outcome(result, "SKIPPED") == skipped
    assert re.findall(r"cannot tell whether this \w+ is '(\w+)'", result.stdout.str()) == undecided


def test_a_wheels_hip_finds_a_card_that_the_systems_does_not_know(
    install, run, pytester, monkeypatch
):
    install(MI300X._replace(isa="gfx950:sramecc+:xnack-"))
    source = "def test_it(gpu_device): assert gpu_device.raw_alloc(2**20).ptr == 2**40"
    run(source).assert_outcomes(skipped=1)
    # The newer HIP is a stand-in, which gives every allocation that address.
    wheel = pytester.path / "torch/lib/libamdhip64.so"
    wheel.parent.mkdir(parents=True)
    newer = Path(__file__).parents[1] / "fake_gpu/hip.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", wheel, newer], check=True)
    monkeypatch.setenv("FAKE_HIP_DEVICES", "1")
    run(source).assert_outcomes(passed=1)


def test_versions_reach_the_rules_and_the_summary(install, run):
    install(MI300X)
    source = """
        import pytest

        @pytest.mark.skip_hardware("gfx942", driver="==6.3.*")
        def test_driver(): pass

        @pytest.mark.skip_hardware(runtime="<7")
        def test_old_runtime(): pass

        @pytest.mark.skip_hardware(runtime=">=6.4")
        def test_new_runtime(): pass
    """
    result = run(source)
    result.assert_outcomes(passed=1, skipped=2)
    card, runtime = "AMD Instinct MI300X (gfx942)", "runtime 6.3.42134 (the system's)"
    result.stdout.fnmatch_lines(
        [
            f"gpulimits: {card}, 192 GiB usable, HIP driver 6.3.42134, {runtime}",
            f"*skip_hardware(gfx942, driver==6.3.?) matches {card}, driver 6.3.42134",
            f"*skip_hardware(runtime<7) matches {card}, {runtime}",
        ]
    )


def guarded(*sizes):
    """Tests that each allocate what they are guarded for."""
    return f"""
        import pytest

        @pytest.mark.vram(bytes=lambda mib: mib * 2**20)
        @pytest.mark.parametrize("mib", {sizes})
        def test_it(gpu_device, mib):
            allocation = gpu_device.raw_alloc(mib * 2**20)
            assert allocation.ptr
            allocation.free()
    """


def test_a_card_gives_all_it_reports_and_gets_it_back(install, run):
    install(MI300X)
    result = run(guarded(190 * 1024, 191 * 1024, 193 * 1024))
    result.assert_outcomes(passed=2, skipped=1, warnings=0)
    result.stdout.fnmatch_lines(["*needs 193 GiB of VRAM, 192 GiB usable on *MI300X (gfx942)"])


@pytest.mark.parametrize(("gpu", "passed"), [(MI300X, 2), (MI300A, 1), (STRIX_HALO, 2)])
def test_only_an_apu_with_no_carve_out_is_capped_by_the_host(install, run, gpu, passed):
    host = total_host_memory() // GIB + 1
    install(gpu._replace(reported_gib=2 * host, allocatable_gib=2 * host))
    result = run(guarded(16, host * 1024))
    result.assert_outcomes(passed=passed, skipped=2 - passed)
    assert "16" in with_outcome(result, "PASSED")


@pytest.mark.parametrize(("policy", "outcome"), [("fail", "failed"), ("skip", "skipped")])
def test_running_out_in_spite_of_the_guard(install, run, policy, outcome):
    install(MI300X._replace(allocatable_gib=56))
    result = run(guarded(64 * 1024, 48 * 1024), f"--gpu-oom={policy}")
    result.assert_outcomes(passed=1, **{outcome: 1})
    result.stdout.fnmatch_lines(["*claimed 64 GiB, and was refused an allocation of 64 GiB*"])


def test_tests_get_the_first_device_of_the_mask(install, run, monkeypatch):
    install(MI300X, STRIX_HALO)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    source = """
        import pytest

        def test_device(gpu_device):
            assert (gpu_device.arch, gpu_device.wave_size) == ("gfx1151", 32)
            assert gpu_device.integrated and not gpu_device.emulated

        @pytest.mark.needs_real_gpu(count=2)
        def test_two(): pass
    """
    run(source).assert_outcomes(passed=1, skipped=1)


def test_on_hip_6_an_abort_fails_one_test_with_no_option(install, run):
    install(MI300X)
    source = """
        import os, resource

        def test_aborts(gpu_device):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.abort()

        def test_next(gpu_device):
            assert gpu_device.raw_alloc(2**30).ptr
    """
    result = run(source)
    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(["FAILED *::test_aborts*"])
