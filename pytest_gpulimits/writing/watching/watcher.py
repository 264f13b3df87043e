"""Decide which of a test's calls are written down: the outermost ones that return normally."""

import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from ...frameworks import framework_of, is_capturing
from ...frameworks.importing import on_import, on_imports
from ...frameworks.protocol import Array
from ...frameworks.toolkits import toolkit_for
from ...launch import current
from ...launch.device import emulated_launch_observers
from ..calls import CallOutline, SeenCall, Surroundings, outline
from ..data.taking import CannotWrite, array_framework, is_traced
from ..describing import Description
from ..records import ExampleCall
from .catalog import Catalog, CatalogOp
from .torch_ops import TorchOps, without_backward

MOST_CALLS = 12  # Of ops that launch kernels, in one test. A test may loop over thousands.


class EnoughCalls(BaseException):
    """Ends a test that has made `MOST_CALLS`. Its `except Exception` does not catch this."""


@dataclass
class TestCalls:
    """What one test has called.

    is_mocking: whether it patches things, so that its calls may not be valid elsewhere.
    examples: its calls that are better than any which this process had seen with their options.
    op2reason: why a call of each of these ops could not be written down.
    launching: how many of its calls of ops have launched kernels.
    ending: what ended it early, such as the first line of an error.
    """

    __test__ = False

    id: str
    emulated: bool
    is_mocking: bool
    thread: int = field(default_factory=threading.get_ident)
    examples: list[ExampleCall] = field(default_factory=list)
    op2reason: dict[str, str] = field(default_factory=dict)
    launching: int = 0
    ending: str | None = None


class CallWatcher:
    """Watches the calls into some packages, in one process.

    Attributes:
        _test: The running test's record.
        _is_inside: Whether an op that is being written down, or that has been already, is running.
        _is_nested: Whether an op that cannot be written down is running. The exported ops that it
            calls are then written down in its place.
        _kernels: How many of the library's own kernels have been launched.
        _key2best: For each op and set of options, the best example so far: whether it lacks
            kernels, and then its rank.
    """

    def __init__(self, packages: Collection[str]) -> None:
        self._patches = ExitStack()
        self._torch = TorchOps(self._on_call, self._on_kernel, self._patches)
        self._catalog = Catalog(packages, self._on_call, self._torch.wrap_class, self._patches)
        self._test: TestCalls | None = None
        self._is_inside = self._is_nested = False
        self._kernels = 0
        self._key2best: dict[object, tuple[bool, tuple[int, ...]]] = {}

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Wrap the packages' ops, now and as they are imported."""
        with self._patches as patches:
            patches.enter_context(on_import(["torch"], lambda _: self._torch.start()))
            patches.enter_context(on_imports(self._catalog.watches, self._add_module))
            emulated_launch_observers.append(self._on_kernel)
            patches.callback(emulated_launch_observers.remove, self._on_kernel)
            yield

    def _add_module(self, name: str) -> None:
        self._catalog.add_module(name)
        self._torch.note_operators(name)

    @contextmanager
    def _watching_triton(self) -> Iterator[None]:
        from ...triton.capture.compat import patched
        from ...triton.capture.interception import Interception, PendingLaunch
        from ...triton.capture.tuning import steering

        def on_launch(launch: PendingLaunch) -> Any:
            self._on_kernel()
            return launch.run()

        with steering(), patched(Interception(on_launch).patches()):
            yield

    def _on_kernel(self, *_: object) -> None:
        self._kernels += 1

    @contextmanager
    def watching(self, test: TestCalls) -> Iterator[None]:
        """Run a test in this block, and add its calls to `test`."""
        with ExitStack() as stack:
            if sys.modules.get("torch"):
                stack.enter_context(without_backward(lambda: self._is_inside or self._is_nested))
            if current.dry_runs:
                stack.enter_context(current.dry_runs[-1].passing_launches(self._on_kernel))
            elif sys.modules.get("torch") and find_spec("triton"):
                stack.enter_context(self._watching_triton())
            self._test = test
            stack.callback(setattr, self, "_test", None)
            yield

    def discard(self, test: TestCalls) -> None:
        """Forget the examples of a test whose calls may not be valid."""
        for each in test.examples:
            self._key2best.pop((each.op.id, each.options), None)
        test.examples.clear()

    def _on_call(
        self,
        op: CatalogOp,
        target: Any,
        make: Callable[[], Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        __tracebackhide__ = True
        test, kernels = self._test, self._kernels
        if op.is_native:
            self._on_kernel()
        if test is None or self._is_inside or test.thread != threading.get_ident():
            return make()
        # Reading an array would spoil the capture of a graph.
        if (self._is_nested and not op.name.is_exported) or is_capturing():
            return make()
        if test.launching >= MOST_CALLS and not self._is_nested:
            raise EnoughCalls
        call = SeenCall(op.name, target, args, kwargs)
        try:
            with self._inside(), _unobserved():
                found = outline(call, seen := self._surroundings(test))
                description = None
                if found and self._may_be_best(test, call, found):
                    description = Description(call, found, seen)
        except CannotWrite as error:
            reason = str(error)
        except Exception as error:  # Arguments may be anything, and the test must go on.
            reason = f"reading its arguments raises {type(error).__name__}: {error}"
        else:
            return self._make(test, call, make, description, kernels) if found else make()
        return self._make_unwritten(test, call, make, reason.partition("\n")[0])

    def _may_be_best(self, test: TestCalls, call: SeenCall, found: CallOutline) -> bool:
        """Whether the call could be the best example, if all that is not yet known goes well."""
        best = self._key2best.get((call.op.id, found.options))
        return best is None or (False, (test.is_mocking, False, False, found.size)) <= best

    def _make(
        self,
        test: TestCalls,
        call: SeenCall,
        make: Callable[[], Any],
        description: Description | None,
        kernels_before: int,
    ) -> Any:
        """Make the call, and keep its description if it is the best so far with its options."""
        __tracebackhide__ = True
        with self._inside():
            result = make()
        with _unobserved():
            arguments = [*call.args, *call.kwargs.values()]
            has_kernels = self._kernels > kernels_before or _hides_launches(arguments)
            test.launching += has_kernels
            if description and (has_kernels or _arrays_in(result)):
                options, size = description.outline
                rank = test.is_mocking, not description.is_faithful, _is_all_zero(result), size
                best = self._key2best.get(key := (call.op.id, options))
                if best is None or (not has_kernels, rank) <= best:
                    self._key2best[key] = not has_kernels, rank
                    test.examples.append(description.finish(test.id, rank, has_kernels=has_kernels))
        return result

    def _make_unwritten(
        self, test: TestCalls, call: SeenCall, make: Callable[[], Any], reason: str
    ) -> Any:
        __tracebackhide__ = True
        was_nested, self._is_nested, kernels = self._is_nested, True, self._kernels
        try:
            result = make()
        finally:
            self._is_nested = was_nested
        if self._kernels > kernels or _arrays_in(result):
            test.op2reason.setdefault(call.op.id, reason)
        return result

    @contextmanager
    def _inside(self) -> Iterator[None]:
        self._is_inside = True
        try:
            yield
        finally:
            self._is_inside = False

    def _surroundings(self, test: TestCalls) -> Surroundings:
        is_known = current.dry_runs[-1].is_known if current.dry_runs else lambda tensor: True
        return Surroundings(
            test.emulated, is_known, self._catalog.import_of, self._torch.construction_of
        )


@contextmanager
def _unobserved() -> Iterator[None]:
    """Within the block, no mode of torch's sees what we do with a tensor, or lies about it."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch._C.DisableTorchFunction())
            stack.enter_context(torch.utils._python_dispatch._disable_current_modes())
        yield


def _hides_launches(arguments: Sequence[Any]) -> bool:
    """Whether the op uses CuPy or JAX, whose own kernels cannot be told from a library's."""
    found = map(array_framework, arguments)
    return any(each and each.name in ("cupy", "jax") for each in found)


def _arrays_in(result: object) -> list[Array]:
    if isinstance(result, Mapping):
        result = list(result.values())
    if isinstance(result, tuple | list):
        return [array for each in result for array in _arrays_in(each)]
    return [result] if array_framework(result) else []


def _is_all_zero(result: object) -> bool:
    """Whether the result has arrays, and they hold only zeros.

    Such a call, like a loss whose labels are all ignored, is a poor example: a wrong op may give
    zeros too.
    """
    if current.dry_runs:  # Its values are not computed.
        return False
    arrays = _arrays_in(result)
    return bool(arrays) and all(_is_readable(each) and not each.any() for each in arrays)


def _is_readable(array: Array) -> bool:
    framework = None if is_traced(array) else framework_of(array)
    return framework is not None and toolkit_for(framework).is_ordinary(array)
