"""Observe the comparisons with which tests check whole arrays, in NumPy, CuPy and torch.

Tests import these helpers by name, often before the fence is up. So where a helper calls an inner
function, that function is the one replaced.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any
from unittest import mock

from .. import is_capturing
from ..importing import on_import

# Is given the two operands of each comparison that found them equal or close. It may raise.
OnMatch = Callable[[Any, Any], None]

__tracebackhide__ = True


class _ObservedPredicate:
    """Stands in for a function such as `numpy.allclose`.

    It is equal to that function, as libraries look NumPy's functions up in tables of their own.
    """

    def __init__(self, usual: Callable[..., Any], on_match: OnMatch) -> None:
        functools.update_wrapper(self, usual)
        self._usual, self._on_match = usual, on_match

    def __call__(self, *args: Any, **options: Any) -> Any:
        result = self._usual(*args, **options)
        # Other types' results may be lazy, and reading CuPy's would spoil a graph's capture.
        if len(args) > 1 and is_plain(args[0]) and is_plain(args[1]):  # noqa: SIM102
            if not is_capturing() and result:
                self._on_match(*args[:2])
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_usual"), name)

    def __eq__(self, other: object) -> bool:
        return other is self or other == self._usual

    def __hash__(self) -> int:
        return hash(self._usual)


def is_plain(value: Any) -> bool:
    """Whether it is a dense array whose every element is a value, unlike a masked or meta one."""
    numpy, cupy, torch = map(sys.modules.get, ("numpy", "cupy", "torch"))
    if torch and type(value) is torch.Tensor:
        is_special = value.is_meta or value.is_nested or value.is_quantized
        return value.layout is torch.strided and not is_special
    return any(module and type(value) is module.ndarray for module in (numpy, cupy))


@contextmanager
def observing(on_match: OnMatch, note_gap: Callable[[str], None]) -> Iterator[None]:
    """Within the block, tell `on_match` of comparisons, even by a framework imported later."""
    with ExitStack() as stack:

        def observe(name: str) -> None:
            try:
                _NAME2OBSERVE[name](sys.modules[name], on_match, stack)
            except (AttributeError, ImportError):  # A release has renamed an inner function.
                note_gap(f"the comparisons of this release of {name} are not checked for poison")

        with on_import(_NAME2OBSERVE, observe):
            yield


def _observe_predicates(module: Any, on_match: OnMatch, stack: ExitStack) -> None:
    for name in ("allclose", "array_equal"):
        observed = _ObservedPredicate(getattr(module, name), on_match)
        stack.enter_context(mock.patch.object(module, name, observed))


def _observe_numpy(numpy: Any, on_match: OnMatch, stack: ExitStack) -> None:
    """Every assertion on arrays in numpy.testing and cupy.testing calls `assert_array_compare`."""
    _observe_predicates(numpy, on_match, stack)
    home = import_module(import_module("numpy.testing").assert_array_compare.__module__)
    usual = home.assert_array_compare

    def assert_array_compare(comparison: Any, x: Any, y: Any, *args: Any, **options: Any) -> None:
        usual(comparison, x, y, *args, **options)
        on_match(x, y)

    stack.enter_context(mock.patch.object(home, "assert_array_compare", assert_array_compare))


def _observe_torch(torch: Any, on_match: OnMatch, stack: ExitStack) -> None:
    """torch's compilers know `torch.allclose` by its identity, so its kernel is replaced."""
    pair = import_module("torch.testing._comparison").TensorLikePair
    usual = pair._compare_values

    def compare_values(self: Any, actual: Any, expected: Any) -> None:
        usual(self, actual, expected)
        try:
            on_match(actual, expected)
        except AssertionError as error:  # torch takes any exception but its own for a bug.
            self._fail(AssertionError, str(error))

    def allclose(
        a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
    ) -> bool:
        is_close = bool(torch.isclose(a, b, rtol, atol, equal_nan).all())
        if is_close:
            on_match(a, b)
        return is_close

    stack.enter_context(mock.patch.object(pair, "_compare_values", compare_values))
    kernels = torch.library.Library("aten", "IMPL")
    stack.callback(kernels._destroy)
    for backend in ("CPU", "CUDA"):
        kernels.impl("allclose", allclose, backend)


_NAME2OBSERVE: dict[str, Callable[[Any, OnMatch, ExitStack], None]] = {
    "numpy": _observe_numpy,
    "cupy": _observe_predicates,
    "torch": _observe_torch,
}
