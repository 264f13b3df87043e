import pytest

from pytest_gpulimits.hardware.specs.profiles import profile


@pytest.fixture
def arch():
    return "sm_90"


@pytest.fixture
def dry_run(arch):
    from pytest_gpulimits.triton.dry.dry_run import DryRun

    run = DryRun(profile(arch))
    with run.installed():
        yield run
