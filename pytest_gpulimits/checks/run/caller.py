"""Call the op on built arrays, forward and backward, and name all that it gives."""

import math
import numbers
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from ...exceptions import is_explained
from ...frameworks import framework_of, named
from ...frameworks.protocol import Array, Framework
from ...frameworks.toolkits import Toolkit, toolkit_for
from ...hardware.native.graphs import Graph
from ...hardware.native.process import delay_stream, synchronize
from ..call import nesting
from ..call.argument import Argument
from ..call.example import RESULT, Example
from ..oracles.results import Origin
from . import errors
from .layouts import Dense
from .variation import Mode

__tracebackhide__ = is_explained


class Given(NamedTuple):
    """One thing that the op gave. It has no framework if it is no array that can be read.

    `expression` is how the reference gives it, if that is not its name.
    """

    name: str
    origin: Origin
    framework: Framework | None
    array: Any
    expression: str = ""

    @property
    def is_differentiable(self) -> bool:
        if self.framework is None or self.origin == "gradient":
            return False
        toolkit = toolkit_for(self.framework)
        is_output = self.origin == "returned" or not toolkit.is_leaf(self.array)
        return is_output and toolkit.needs_gradient(self.array)


class Caller:
    """What all backends share.

    Attributes:
        name2upstream: The gradient for each result of the example, which is the same in every run.
        _late: The values that are on their way to a side stream. If they were freed, a kernel on
            another stream could be given their memory, and spoil them.
    """

    def __init__(self, example: Example) -> None:
        self.example = example
        self.name2upstream: dict[str, Argument] = {}
        self._late: list[Array] = []

    @contextmanager
    def prepared(self, mode: Mode) -> Iterator[None]:
        """Within the block, the op starts from the same state as in every other run."""
        with ExitStack() as stack:
            name2toolkit = {each.framework.name: each for each in self.example.toolkits}
            for toolkit in {"numpy": toolkit_for(named("numpy")), **name2toolkit}.values():
                stack.enter_context(toolkit.varied_calls())
                stack.enter_context(toolkit.seeded(mode.seed))
            yield

    def call(
        self, mode: Mode, arrays: Sequence[Array], build: Callable[[Dense], Array]
    ) -> list[Given]:
        """Return the op's results and gradients. `build` makes the gradients to start from."""
        with ExitStack() as stack:
            if not mode.raises:  # Poison makes libraries warn, and pytest may make that an error.
                stack.enter_context(warnings.catch_warnings())
                warnings.simplefilter("ignore")
                stack.enter_context(np.errstate(all="ignore"))
            if mode.stream:
                stack.callback(self._late.clear)
                stack.enter_context(self._streaming.side_stream())
            self._arrive(mode, arrays)
            arrays, argument2tracked = list(arrays), {}
            for number, each in enumerate(self.example.arguments):
                if each.needs_gradient and each.name not in mode.frozen:
                    tracked, arrays[number] = each.toolkit.track(arrays[number], leaf=each.is_leaf)
                    argument2tracked[each] = tracked

            def both_passes() -> list[Given]:
                given = self._forward(mode, arrays)
                return given + self._backward(mode, given, argument2tracked, build)

            with self._replayed(arrays) if mode.stream == "graph" else nullcontext():
                found: list[Given] = self.example.with_state(arrays, both_passes)
            return found

    def _forward(self, mode: Mode, arrays: Sequence[Array]) -> list[Given]:
        op, args, kwargs, reference = self.example.with_arrays(
            arrays, mode.seed, dict(mode.integers)
        )
        function = reference if reference and mode.reference_gives is not None else op
        with self.example.toolkit.running_under(mode.context) if mode.context else nullcontext():
            name2value = dict(nesting.leaves(function(*args, **kwargs), RESULT))
        for toolkit in self.example.toolkits:
            toolkit.finish(list(name2value.values()))
        given = [each for name, value in name2value.items() if (each := _returned(name, value))]
        if mode.reference_gives is not None:
            given = _renamed(given, mode.reference_gives)
        return given + [
            Given(each.name, "argument", each.framework, array)
            for each, array in zip(self.example.arguments, arrays, strict=True)
            if each.name in mode.in_place and all(other.name != each.name for other in given)
        ]

    def _backward(
        self,
        mode: Mode,
        given: Sequence[Given],
        argument2tracked: dict[Argument, Array],
        build: Callable[[Dense], Array],
    ) -> list[Given]:
        if not argument2tracked or mode.upstream is None:
            return []
        toolkit = next(iter(argument2tracked)).toolkit
        ends = [each for each in given if each.is_differentiable]
        if not ends:
            return []
        upstream = [
            build(mode.upstream.lay_out(end.name, self._upstream(end), tuple(end.array.shape)))
            for end in ends
        ]
        self._arrive(mode, upstream)
        try:
            outputs, inputs = [end.array for end in ends], list(argument2tracked.values())
            gradients = toolkit.backward(outputs, inputs, upstream)
        except Exception as error:
            if toolkit.lacks_backward(error):
                raise errors.NoBackwardError(errors.describe(error)) from error
            raise
        return [
            _array(f"{argument.name}.grad", "gradient", gradient)
            for argument, gradient in zip(argument2tracked, gradients, strict=True)
            if gradient is not None
        ]

    def _upstream(self, end: Given) -> Argument:
        """Return the same random gradient for a result in every run, in the example's shape."""
        known = self.name2upstream.get(end.name)
        framework: Any = end.framework
        if known is None or len(known.shape) != end.array.ndim or not known.size:
            shape = [min(size, 2**8) if known else size for size in end.array.shape]
            drawn = np.random.default_rng(0).uniform(0.25, 1, shape)
            values = framework.cast(framework.adopt(drawn), framework.label(end.array.dtype))
            known = Argument.of(f"the gradient of {end.name}", framework, values)
            self.name2upstream.setdefault(end.name, known)
        return known.cast(framework.label(end.array.dtype))

    @property
    def _streaming(self) -> Toolkit:
        return next(each for each in self.example.toolkits if each.has_streams)

    def _spoil(self, arrays: Sequence[Array]) -> Callable[[], None]:
        """Overwrite the arrays, and return a function that queues their repair.

        Integers may be indices, so they are spoilt only if there are no floats.
        """
        toolkit, framework = self._streaming, self._streaming.framework
        own = [array for array in arrays if framework.for_array(array)]
        floats = [array for array in own if framework.kind(array.dtype) in "fc"]
        late = [(array, toolkit.snapshot(array)) for array in own]
        self._late += [values for _, values in late]
        for array in floats or own:
            framework.write(array, ..., math.nan if floats else 0)
        synchronize()

        def repair() -> None:
            for array, values in late:
                framework.write(array, ..., values)

        return repair

    def _arrive(self, mode: Mode, arrays: Sequence[Array]) -> None:
        """On a side stream, spoil the arrays, and queue a wait and then their repair."""
        if mode.stream in ("idle", "busy"):
            framework, repair = self._streaming.framework, self._spoil(arrays)
            delay_stream(framework.stream(), framework.ordinal(), mode.delay)
            repair()

    @contextmanager
    def _replayed(self, arrays: Sequence[Array]) -> Iterator[None]:
        """Capture the block into a graph while the arrays are spoilt, and replay it twice.

        Nothing is allocated between the two, so the pool keeps the op's temporaries for the replay.
        """
        toolkit, framework = self._streaming, self._streaming.framework
        own = [toolkit.untracked(array) for array in arrays if framework.for_array(array)]
        repair = self._spoil(own)
        with Graph(framework.stream(), framework.ordinal()) as graph:
            with graph.capturing(), toolkit.forbidding_waits():
                yield
            for _ in range(2):
                repair()
                graph.launch()
            synchronize()


def _renamed(given: list[Given], names: Sequence[str]) -> list[Given]:
    """Give a reference's results the op's names: the same ones, or else in the same order."""
    if all(each.name in names for each in given):
        return given
    pairs = zip(given, names, strict=False)
    return [each._replace(name=name, expression=each.name) for each, name in pairs]


def _array(name: str, origin: Origin, array: Array) -> Given:
    framework = framework_of(array)
    is_readable = framework and toolkit_for(framework).is_ordinary(array)
    return Given(name, origin, framework if is_readable else None, array)


def _returned(name: str, value: object) -> Given | None:
    """Describe a leaf of the return value. None if it holds no numbers, as a string does not."""
    if isinstance(value, numbers.Number | np.generic):
        value = np.asarray(value)
    if framework_of(value):
        return _array(name, "returned", value)
    return Given(name, "returned", None, value) if nesting.hides_array(value) else None
