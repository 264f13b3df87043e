"""A dry run answers torch's questions from the one table of devices."""

import pytest

from pytest_gpulimits.hardware.specs.profiles import profile

pytest.importorskip("torch")
pytest.importorskip("triton")

from pytest_gpulimits.triton.dry import pretend

pytestmark = pytest.mark.triton


@pytest.mark.parametrize(
    ("name", "expected"),
    [("sm_88", (48, 99, 1536)), ("sm_107", (48, 227, 1024)), ("gfx1250", (320, 320, 2048))],
)
def test_a_dry_run_tells_torch_the_same_figures(name, expected):
    queries = {query: answer for _, query, answer in pretend.cuda_queries(profile(name))}
    told = queries["get_device_properties"](0)
    assert expected == (
        told.shared_memory_per_block / 1024,
        told.shared_memory_per_block_optin / 1024,
        told.max_threads_per_multi_processor,
    )
