"""In a dry run, let an ordinary test use tensors on "cuda", and note whether it has."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .pretend import AsIfOnGpu, CudaMeansCpu
from .stand_ins import is_cuda_the_default

# The tensors that would be on the GPU. A module or a fixture may make one for many tests.
_on_cuda = WeakIdKeyDictionary()


class PlainTest(AsIfOnGpu):
    """A tensor that is asked for on "cuda" is made on the CPU. Others are left alone.

    Attributes:
        has_used_cuda: Whether such a tensor has been made or used.
        _says_cuda: Whether from then on tensors say that they are on "cuda". The plugin's own code
            is told the truth.
    """

    def __init__(self, *, says_cuda: bool) -> None:
        super().__init__()
        self._says_cuda, self.has_used_cuda = says_cuda, False

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        given = [*args, *(kwargs or {}).values()]
        is_on_cuda = func is torch.Tensor.cuda or any(map(_is_cuda, given)) or is_cuda_the_default()
        self.has_used_cuda |= is_on_cuda
        is_ours = sys._getframe(1).f_globals.get("__name__", "").startswith("pytest_gpulimits.")
        mode = AsIfOnGpu if self._says_cuda and self.has_used_cuda and not is_ours else CudaMeansCpu
        result = mode.__torch_function__(self, func, types, args, kwargs)
        if is_on_cuda:
            results = result if isinstance(result, tuple | list) else [result]
            _on_cuda.update((each, True) for each in results if isinstance(each, torch.Tensor))
        return result


def _is_cuda(value: object) -> bool:
    if isinstance(value, torch.Tensor):
        return value in _on_cuda
    if isinstance(value, tuple | list):
        return any(isinstance(each, torch.Tensor) and each in _on_cuda for each in value)
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")
