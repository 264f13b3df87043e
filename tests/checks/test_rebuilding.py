"""A reproducer builds the modules, objects and closures that have no name to import."""

import dataclasses
import enum
import functools
import threading
from importlib import import_module
from types import SimpleNamespace

import pytest

from .small import MARKS, as_if_dense, normal, reproducer_of

pytestmark = [*MARKS, pytest.mark.usefixtures("no_forks")]


def assert_fails_until_fixed(script):
    assert "Supply" not in script
    with pytest.raises(AssertionError, match=r"should be|NaN"):
        exec(script, {})
    assert "is_fixed=False" in script
    exec(script.replace("is_fixed=False", "is_fixed=True"), {})


class Kind(enum.Flag):
    A, B = 1, 2


@dataclasses.dataclass(frozen=True, slots=True)
class Scale:
    factors: dict


class Config:
    def __init__(self, width):
        self.is_fixed, self.kinds = False, {Kind.A | Kind.B}
        self.scale = Scale({"lambda": (width, float("inf"))})
        self.bias = normal(width)

    def apply(self, x):
        assert self.kinds == {Kind.A | Kind.B}
        return (
            min(self.scale.factors["lambda"]) * (x if self.is_fixed else as_if_dense(x)) + self.bias
        )


def configured(x, config):
    return config.apply(x)


def closure(is_fixed):
    offset = normal(8)

    @functools.wraps(configured)
    def op(x: "Unknown", scale=2, *, shift=offset):  # noqa: F821
        return scale * (x if is_fixed else as_if_dense(x)) + shift

    return op


@pytest.mark.parametrize(
    "call",
    [
        [Config(8).apply],
        [configured, SimpleNamespace(apply=Config(8).apply)],
        [functools.partial(configured, config=Config(8))],
        [closure(is_fixed=False)],
        [lambda x, settings: x if settings.is_fixed else as_if_dense(x), Config(2)],
    ],
    ids=["method", "namespace", "partial", "nested function", "lambda"],
)
def test_objects_and_functions(call):
    op, *others = call
    assert_fails_until_fixed(reproducer_of(op, normal(4, 8), *others, only="strides"))


@pytest.mark.parametrize("part", [lambda config: threading.Lock(), lambda config: [config]])
def test_an_object_with_a_part_that_has_no_source_is_asked_for(part):
    config = Config(8)
    config.part = part(config)
    script = reproducer_of(
        functools.partial(configured, config=config), normal(4, 8), only="strides"
    )
    assert "# Supply op, as in the check." in script


LAYERS = """
import torch

class Block(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config, self.dtype, self.device = config, torch.float32, torch.device("cpu")
        first = torch.nn.Linear(8, 8, bias=False)
        self.layers = torch.nn.Sequential(first, torch.nn.BatchNorm1d(8))
        self.tied = torch.nn.Linear(8, 8)
        self.tied.weight = first.weight
        self.table, self.longest = torch.randn(8), 0

    def forward(self, x):
        assert not self.training and len(list(self.parameters())) == 4
        assert torch.is_autocast_enabled("cpu")
        self.longest = max(self.longest, len(x))
        if not self.config.is_fixed:
            x = x.as_strided(x.shape, (8, 1))
        return self.tied(self.layers(x)).to(self.device, self.dtype) + self.table * torch.rand(8)
"""


@pytest.mark.torch
def test_torch_a_random_module_that_is_checked_under_autocast(pytester):
    torch = pytest.importorskip("torch")
    pytester.makepyfile(layers_to_rebuild=LAYERS)
    pytester.syspathinsert()
    block = import_module("layers_to_rebuild").Block(SimpleNamespace(is_fixed=False)).eval()
    with torch.autocast("cpu", torch.bfloat16):
        script = reproducer_of(block, torch.randn(4, 8), only="strides")
    assert_fails_until_fixed(script)
    assert "longest=0" in script  # As it was before the check's calls.
