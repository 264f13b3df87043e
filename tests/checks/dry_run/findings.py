"""A user's tests, which test_findings_of_triton.py runs with and without a GPU."""

from dataclasses import replace

import pytest
import torch
import triton
import triton.language as tl

from pytest_gpulimits.checks.run.runner import Runner

DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.jit
def double(x, y, size, stride, T: tl.constexpr, SLACK: tl.constexpr):
    at = tl.program_id(0).to(T) * 1024 + tl.arange(0, 1024)
    values = tl.load(x + at * stride, at < size + (SLACK < 0), other=0)
    tl.store(y + at, 2 * values + 0 * tl.sum(values), at < size + (SLACK > 0))


def doubled(x, kind=tl.int64, slack=0):
    x = x.contiguous()
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    double[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), 1, kind, slack)
    return y


@pytest.mark.parametrize("shape", [(2, 3, 500), (5, 7, 11)], ids=["one", "other"])
def test_overflow(gpu_check, shape):
    gpu_check.limits(doubled, torch.rand(shape, device=DEVICE), tl.int32, only="axes")


@pytest.mark.parametrize("slack", [1, -1], ids=["write", "read"])
def test_stray(gpu_check, slack):
    gpu_check.limits(doubled, torch.rand(3, 100, device=DEVICE), tl.int64, slack, only="bounds")


@triton.jit
def copy_rows(x, y, width):
    row, columns = tl.program_id(0), tl.arange(0, 1024)
    values = tl.load(x + row * width + columns, columns < width)
    tl.store(y + row.to(tl.int64) * width + columns, values, columns < width)


@pytest.mark.parametrize("only", [["axes", "strides"]], ids=["two causes"])
def test_an_overflow_and_an_ignored_stride_on_one_line(gpu_check, only):
    def copied(x):
        y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
        copy_rows[(len(x),)](x, y, x.shape[1])
        return y

    gpu_check.limits(copied, torch.rand(3, 1000, device=DEVICE), axes=["rows _"], only=only)


@pytest.mark.parametrize("slack", [1], ids=["as if run"])
def test_with_a_stand_in_for_a_gpu(gpu_check, slack, monkeypatch):
    """The probe's own run shows a fault and no line, as it does between guard zones."""
    run, seen = Runner.run, set()

    def run_without_a_line(runner, variation):
        outcome = run(runner, variation)
        if not outcome.site or variation.key in seen:
            return outcome
        seen.add(variation.key)
        return replace(outcome, site=None, text="it writes past the end", evaluated=False)

    monkeypatch.setattr(Runner, "run", run_without_a_line)
    gpu_check.limits(doubled, torch.rand(3, 100, device=DEVICE), tl.int64, slack, only="bounds")
