"""The ops that several cases share, called in one way in every release.

A library is imported only when its op is called, as each process has another release on its path.
"""

import inspect
from importlib import import_module
from importlib.metadata import version
from typing import Any

from packaging.version import Version
from torch import Tensor

FLA, LIGER = "fla-core", "liger-kernel"


def fla(name: str, since2module: dict[str, str]) -> Any:
    """Return a function of fla-core, given the module that holds it from each release on."""
    installed = Version(version(FLA))
    since = max((each for each in since2module if Version(each) <= installed), key=Version)
    return getattr(import_module(since2module[since]), name)


def liger(module: str, name: str, *args: Any, **kwargs: Any) -> Any:
    """Apply one of Liger's autograd functions, whose parameters move between releases.

    Its functional API would do, but old releases of that need the package transformers.
    """
    function = getattr(import_module(f"liger_kernel.ops.{module}"), name)
    _context, *parameters = inspect.signature(function.forward).parameters.values()
    rest = [kwargs.get(each.name, each.default) for each in parameters[len(args) :]]
    return function.apply(*args, *rest)


def first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def linear_cross_entropy(
    x: Tensor, weight: Tensor, target: Tensor, bias: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    path = "fused_linear_cross_entropy", "LigerFusedLinearCrossEntropyFunction"
    return first(liger(*path, x, weight, target, bias=bias, reduction=reduction))


def causal_conv1d(x: Tensor, weight: Tensor, **kwargs: Any) -> Any:
    places = {"0": "fla.modules.convolution", "0.6.0": "fla.modules.causal_conv1d"}
    return fla("causal_conv1d", places)(x, weight, **kwargs)


def normalized_linear_attention(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor | None = None
) -> Tensor:
    from fla.ops.linear_attn import fused_recurrent_linear_attn

    options = {"scale": q.shape[-1] ** -0.5, "normalize": True, "cu_seqlens": cu_seqlens}
    return fused_recurrent_linear_attn(q, k, v, **options)[0]
