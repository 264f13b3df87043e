"""`gpu_check.limits` under `--gpu-dry-run`: Triton launches are evaluated, and nothing is compared.

On a GPU, a size that is too large or too slow is run in the same way. This imports torch and
Triton, so it is loaded only when it is needed.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, cast

from ...exceptions import UnsupportedError, is_explained
from ...frameworks.protocol import Array
from ...frameworks.toolkits import Toolkit, torch
from ...hardware.memory.hollow_memory import HollowMemory
from ...launch.device import Device
from ...machine.usage import usage
from ...triton.capture import tensors
from ...triton.capture.watch import NEAR_BYTES, Watch
from ..call.example import Argument, Example
from ..learning.growth import NAME_THE_AXES
from ..learning.subject import Check
from ..learning.unrolling import Unrolling
from ..oracles.results import Outcome
from ..probes import NAME2PROBE
from ..trials import NOT_CHECKED, Trial
from . import errors
from .allocators import MARGIN_BYTES, RealMemory
from .in_process import Run, Runner
from .journal import Journal
from .layouts import Dense, Raised, Shifted, Spread, Tiled

__tracebackhide__ = is_explained

# No 32-bit offset can overflow within a smaller storage.
_LARGE_BYTES = 2**31
_FILLER_BYTES = 2**26

_BOUNDS = Run("bounds")


class UntouchedMemory(RealMemory):
    """Addresses with next to no memory behind them. Gaps are left as they are."""

    def allocate(self, toolkit: Toolkit, nbytes: int) -> Array:
        """Return that many bytes: on the host pages that are not yet written, on a GPU filler."""
        framework = toolkit.framework
        if self.device.emulated:
            return tensors.untouched(nbytes)
        if nbytes <= tensors.MOST_INTEGER_BYTES:
            return framework.empty(nbytes, framework.dtype("uint8"))
        virtual = self.virtual(toolkit)
        memory = HollowMemory(virtual, nbytes, [], MARGIN_BYTES, _FILLER_BYTES, usage.add)
        return framework.over(memory, framework.dtype("uint8"))

    def flat(self, argument: Argument, size: int) -> Array:
        return self.allocate(argument.toolkit, size * argument.itemsize).view(argument.values.dtype)

    def real_parts(self, flat: Array, argument: Argument) -> list[Array]:
        return []


@dataclass(frozen=True, eq=False)
class _Unfilled(Dense):
    """Builds `layout`, but writes its values only if there are few enough to compute with."""

    layout: Dense

    def build(self, memory: RealMemory) -> Array:
        layout, argument = self.layout, self.argument
        if isinstance(layout, Shifted):
            return replace(layout, real=True).build(memory)
        array = argument.toolkit.view(
            memory.flat(argument, layout.reach)[layout.offset :], layout.shape, layout.strides
        )
        if not tensors.is_affordable(array):
            tensors.forget_values(array)
        elif isinstance(layout, Spread):
            argument.framework.write(array, ..., argument.values)
        else:
            return layout.build(memory)
        return array


class DryRunner(Runner):
    """Makes each run with no memory, and evaluates its Triton launches.

    Attributes:
        has_unrolled: Whether a kernel has grown so long that no larger size should be tried.
        _watch: Gives the block in which to call the op.
        _axes_named: Whether the user has vouched for the axes that grow.
        _overruns: Whether the example itself goes out of bounds. Then only `bounds` reports a near
            miss, and the other probes go on.
    """

    compares_values = False

    def __init__(
        self,
        device: Device,
        example: Example,
        journal: Journal,
        watch: Callable[[], AbstractContextManager[Watch]],
        axes_named: bool,
    ) -> None:
        super().__init__(device, example, journal)
        self._watch, self._axes_named = watch, axes_named
        self._unrolling = Unrolling(small=1000, times=2)  # In lines of TTIR.
        self.has_unrolled = self._overruns = False
        for argument in example.arguments:
            cast(torch.Toolkit, argument.toolkit).write_source_for_gpu()

    @property
    def has_launched(self) -> bool:
        return bool(self._unrolling.kernel2first)

    def room(self) -> int:
        return 2**62

    def run_example(self) -> Outcome:
        outcome = self.run(Run("example"))
        if outcome.fault:
            self._overruns = True
            outcome = self.run(Run("example"))
        if outcome.refusal:
            return Outcome(obstacle=f"the op cannot be dry run, as it raises {outcome.refusal}")
        return outcome

    def run(self, run: Run) -> Outcome:
        return self.execute(run) if self.device.emulated else super().run(run)

    def execute(self, run: Run, *, refusable: bool = True) -> Outcome:
        memory, outcome, weights = UntouchedMemory(self.device), Outcome(), run.weights
        if weights:
            run = replace(run, weights=lambda *given: _unfilled(weights(*given)))
        found: dict[str, Any] = {}
        try:
            arrays = [_unfilled(layout).build(memory) for layout in self.layouts(run)]
        except UnsupportedError as error:
            return Outcome(obstacle=str(error))
        watch = Watch()
        with errors.calling(self.device, outcome), self._watch() as watch:  # noqa: F811
            if self._overruns and run.key != _BOUNDS.key:
                watch.slack = NEAR_BYTES
            found = self._call(run, arrays, memory)
        if outcome.refusal and watch.compile_error and run.key == "example":
            raise watch.compile_error  # No dry run is to blame: a GPU would raise it too.
        if outcome.fatal:  # Other kernels have run on memory that holds no values.
            return Outcome(obstacle=outcome.fault, fatal=True)
        if watch.has_ended or not outcome.problem:
            outcome = self._outcome(run, watch)
        if not outcome.problem:
            outcome.measurement.arrays = watch.arrays
            outcome.results = dict(self._read(run, found))
        return outcome

    def _outcome(self, run: Run, watch: Watch) -> Outcome:
        """Sort what the evaluator saw into a failure, an obstacle, or neither."""
        layouts = run.layouts.values()
        if watch.fault and watch.overrun is not None and watch.overrun < _LARGE_BYTES:
            # An access outside an array that has not grown may only show that our guess was wrong.
            what = watch.fault.partition("\n")[0]
            if any(isinstance(each, Raised) for each in layouts):
                return Outcome(obstacle=f"the integers may not index that table, as {what}")
            if not self._axes_named and any(isinstance(each, Tiled) for each in layouts):
                tied = f"the axis may be tied to another size, as {what}; {NAME_THE_AXES}"
                return Outcome(obstacle=tied)
        if watch.has_ended:
            return Outcome(
                fault=watch.fault,
                overflow=watch.overflows,
                bad_launch=watch.illegal_launch,
                obstacle=watch.obstacle,
            )
        if unrolled := self._unrolling.obstacle(watch.kernel2lines):
            self.has_unrolled = True
            return Outcome(obstacle=unrolled)
        if not watch.launches:
            return Outcome(obstacle="the op launches no Triton kernel; check it on a GPU")
        for gap in watch.gaps:
            if gap.nbytes >= _LARGE_BYTES or run.key == _BOUNDS.key:
                return Outcome(obstacle=f"{gap.reason}; check it on a GPU")
        if not watch.accesses:
            why = watch.gaps[0].reason if watch.gaps else "each of its grids is empty"
            return Outcome(obstacle=f"no access of the op could be judged, as {why}")
        return Outcome()


def _unfilled(layout: Dense) -> Dense:
    return _Unfilled(layout.argument, layout)


def _bounds(check: Check) -> Iterator[Trial]:
    """Every run is held to its tensors' storage, so this needs no guard zones."""
    yield check.try_unchanged("bounds", "every access of the example", _BOUNDS)[0]


def probes(wanted: list[str]) -> dict[str, Callable[[Check], Iterator[Trial]]]:
    """Return the probes of a dry run. One that needs a GPU is reported only if it is `wanted`."""

    def needs_gpu(name: str) -> Callable[[Check], Iterator[Trial]]:
        trial = Trial(name, "any call", NOT_CHECKED, "a dry run cannot show this; use a GPU")
        return lambda check: iter([trial] if name in wanted else [])

    return {
        **{name: needs_gpu(name) for name in NAME2PROBE},
        **{name: NAME2PROBE[name] for name in ("axes", "strides", "tables")},
        "bounds": _bounds,
    }
