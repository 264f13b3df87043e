"""Tests with which a dry run has to cope, though they were written for a GPU."""

import pytest
import torch
import triton
from tinykernels import double
from tinykernels.ops import scale_kernel, take_kernel

SHARED = torch.ones(3, 100, device="cuda")


@pytest.fixture
def x():
    return torch.randn(3, 100, device="cuda")


def test_up_to_a_launch(x):
    assert x.device == torch.device("cuda", 0)
    double(x)


def test_no_launch():
    assert SHARED.sum() == 300


def test_default_device():
    with torch.device("cuda"):
        assert torch.ones(3).is_cuda


def test_on_the_cpu():
    assert torch.ones(3).device.type == "cpu"


def test_queries(gpu_check, x):
    def op(x):
        properties = torch.cuda.get_device_properties(x.device)
        assert properties.L2_cache_size > properties.shared_memory_per_multiprocessor > 0
        assert properties.uuid
        assert torch.version.cuda
        assert torch.cuda.mem_get_info()[1] == properties.total_memory
        driver = triton.runtime.driver.active
        assert (
            driver.get_device_capability() == driver.get_device_interface().get_device_capability()
        )
        assert driver.utils.get_device_properties(0)["sm_clock_rate"]
        torch.rand(3, generator=torch.Generator(device="cuda"), device="cuda")
        torch.empty(3, pin_memory=True).pin_memory()
        with torch.cuda.device_of(x), torch.cuda.nvtx.range("op"), torch.autocast("cuda"):
            assert (x[:2, :2] @ x[:2, :2]).dtype == torch.get_autocast_dtype("cuda") == torch.half
            torch.cuda.Event(enable_timing=True).record()
        return double(torch.compile(torch.sin, fullgraph=True)(x))

    gpu_check.limits(op, x, only="bounds")


def test_hooks(gpu_check, x, monkeypatch):
    counts = []
    monkeypatch.setattr(scale_kernel, "pre_run_hooks", [lambda x, y, n, *_: counts.append(n)])
    gpu_check.limits(double, x, only="bounds")
    assert set(counts) == {300}


def test_a_kept_kernel(gpu_check, x):
    kept = []

    def op(table, rows):
        arguments = table, rows, table.new_empty(len(rows), 100), 100, 128
        if kept:
            kept[0][len(rows), 1, 1](*arguments)
        else:
            kept.append(take_kernel[(len(rows),)](*arguments))
        return arguments[2]

    gpu_check.limits(op, x, torch.tensor([2, 0], dtype=torch.int32), only="tables")
