"""The runner: every call that a check makes to the op goes through it."""

import gc
import math
import numbers
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ... import frameworks
from ...exceptions import UnsupportedError, is_explained, is_out_of_memory
from ...frameworks import framework_of
from ...frameworks.protocol import Array
from ...frameworks.toolkits import toolkit_for
from ...frameworks.toolkits.numpy import Sizes
from ...hardware.native.process import synchronize
from ...hardware.specs.sizes import format_size
from ...launch import current
from ...launch.device import Device
from ...machine.usage import usage
from ..call import nesting
from ..call.example import Argument, Example
from ..oracles.results import Outcome, Result, Windows
from . import errors, launches
from .allocators import PaddedMemory, RealMemory
from .forked import in_fork
from .journal import Journal
from .layouts import Dense, Tiled

__tracebackhide__ = is_explained

# A run that needs less is not worth a claim, as an ordinary test without a marker makes none.
UNCLAIMED_BYTES = 2**27

_HANG_SECONDS = 20  # On the emulator, how long a run may take beyond ten times its estimate.


def _same_weights(weights: Argument, shape: Sizes) -> Dense:
    return Tiled(weights, shape)


@dataclass(frozen=True)
class Run:
    """One call of the op, as a probe asks for it.

    Attributes:
        key: Names the run within its check, in every process.
        layouts: How the arguments are laid out, by their numbers. The others are dense.
        memory: Makes the source of the run's memory. The default is the framework's own.
        need: The bytes of device memory to reserve.
        windows: Gives the parts to read of a result, from its name and shape.
        weights: Lays out the weights of a result for the backward pass, from those for the example
            and the result's shape. None leaves out the backward pass.
        stream: Makes the context for the op and for `stage`.
        stage: Takes the arguments, or the weights, and gives the arrays to use in their place.
        measured: Whether to note what the op allocates.
        seconds: How long the op is expected to take.
        resume: Whether the check should go on in a new process if the run faults.
    """

    key: str
    layouts: Mapping[int, Dense] = field(default_factory=dict)
    memory: Callable[[Device], RealMemory] = RealMemory
    need: int = 0
    windows: Callable[[str, Sizes], Windows] = lambda name, shape: {}
    weights: Callable[[Argument, Sizes], Dense] | None = _same_weights
    stream: Callable[[], AbstractContextManager[object]] = nullcontext
    stage: Callable[[list[Array]], list[Array]] = list
    measured: bool = False
    seconds: float = 0
    resume: bool = True


class GpuLost(Exception):
    """An earlier run has left the GPU unusable, and there is no new process to go on in."""


# Called around the op, forward and backward, in the process that runs it. It may add to the
# outcome's `notes`, and end the run by raising KernelFaultError or LaunchLimitError.
Observer = Callable[[Run, Outcome], AbstractContextManager[object]]


class Runner:
    """Builds a run's arguments, calls the op forward and backward, and reads the results.

    Attributes:
        compares_values: If False, every result reads as zeros.
        observers: They watch each call.
        changed: The numbers of the arguments to read back, as the op changes them in place.
        lost: The fault that has left this process's GPU unusable.
        name2weights: The weights for the backward pass, for each result of the example.
        _example_seconds: How long the first run took.
    """

    compares_values = True

    def __init__(self, device: Device, example: Example, journal: Journal) -> None:
        self.device, self.example, self.journal = device, example, journal
        self.observers: list[Observer] = launches.observers(device)
        self.changed: Sequence[int] = ()
        self.lost: str | None = None
        self.name2weights: dict[str, Argument] = {}
        self._example_seconds = 0.0

    def room(self) -> int:
        """Return the most real memory that a run may need."""
        limits = [each.framework.pool_limit() for each in self.example.toolkits]
        return max(UNCLAIMED_BYTES, min([current.reservable(), *filter(None, limits)]))

    def layouts(self, run: Run) -> list[Dense]:
        """Return the layout of every argument."""
        return [run.layouts.get(n) or Dense(each) for n, each in enumerate(self.example.arguments)]

    @property
    def _forks(self) -> bool:
        return self.device.emulated and all(each.survives_fork for each in self.example.toolkits)

    def run_example(self) -> Outcome:
        """Make the first run, in this process. The op's own errors are raised."""
        # On the emulator a stray write would land in this process's own heap.
        run = Run("example", memory=PaddedMemory if self._forks else RealMemory, resume=False)
        outcome = self._guarded(run, partial(self.execute, refusable=False))
        self._example_seconds = outcome.seconds
        return outcome

    def run(self, run: Run) -> Outcome:
        """Make a run. After a fault the test starts again in a new process, with this outcome."""
        if not self._forks:
            return self._guarded(run, self.execute)
        limit = _HANG_SECONDS + 10 * (run.seconds + self._example_seconds) + run.need / 2**28
        return self._guarded(run, lambda run: in_fork(partial(self.execute, run), limit))

    def _guarded(self, run: Run, execute: Callable[[Run], Outcome]) -> Outcome:
        """Reserve the run's memory, and keep the journal."""
        if run.key in self.journal.deaths:
            return self.journal.deaths[run.key]
        if self.lost:
            raise GpuLost(self.lost)
        large = run.need > UNCLAIMED_BYTES
        with current.reserving(run.need) if large else nullcontext(True) as granted:
            if not granted:
                return Outcome(shortage=f"{format_size(run.need, round_up=True)} was not free")
            with self.journal.surviving(run.key):
                outcome = execute(run)
            if not outcome.fatal:
                self._free(everything=large, collect=bool(outcome.problem))
        if outcome.fatal:
            if run.resume:
                self.journal.restart(run.key, outcome)
            self.lost = outcome.problem
        return outcome

    def _free(self, *, everything: bool, collect: bool) -> None:
        """Otherwise a pool would keep each size's arrays, and outgrow the claim."""
        for framework in frameworks.loaded():
            framework.release_intercepted()
        for toolkit in self.example.toolkits if everything else ():
            in_use = 0 if toolkit.framework.on_host else toolkit.framework.pool().in_use or 0
            if in_use > UNCLAIMED_BYTES * (1 if collect else 4):
                gc.collect()  # A reference cycle holds some.
            toolkit.framework.empty_pool()

    def execute(self, run: Run, *, refusable: bool = True) -> Outcome:
        """Make the run here and now. A failure outside the op's own call is not blamed on it."""
        outcome = Outcome()
        try:
            with ExitStack() as stack:
                for toolkit in self.example.toolkits:
                    stack.enter_context(toolkit.varied_calls())
                self._execute(run, outcome, stack, refusable)
        except Exception as error:
            if fault := synchronize():
                obstacle = f"the check's own copies ended in {fault}"
                return outcome if outcome.fatal else Outcome(obstacle=obstacle, fatal=True)
            if refusable and is_out_of_memory(error):
                return Outcome(shortage=errors.describe(error))
            if refusable and isinstance(error, UnsupportedError):
                return Outcome(obstacle=str(error))
            raise
        return outcome

    def _execute(self, run: Run, outcome: Outcome, stack: ExitStack, refusable: bool) -> None:
        memory = run.memory(self.device)
        if memory.windows is not None:
            stack.enter_context(usage.ignoring_pool_peaks())
        arrays = [layout.build(memory) for layout in self.layouts(run)]
        # The op may run on any stream, so its arguments must be complete.
        if fault := synchronize():
            raise UnsupportedError(str(fault))
        found: dict[str, Any] = {}
        allocating = memory.allocating(self.example.toolkits)
        with allocating, self._watching(run, outcome):
            synchronize()
            began, worked = time.perf_counter(), time.process_time()
            with errors.calling(self.device, outcome, refusable=refusable), run.stream():
                found = self._call(run, arrays, memory)
            outcome.seconds = time.perf_counter() - began
            if self.device.emulated:  # Other programs' load says nothing of the op.
                outcome.seconds = min(outcome.seconds, time.process_time() - worked)
        if not outcome.problem:
            outcome.fault = memory.breach()
        if not outcome.problem:
            outcome.results = dict(self._read(run, found))

    @contextmanager
    def _watching(self, run: Run, outcome: Outcome) -> Iterator[None]:
        with ExitStack() as stack:
            if run.measured:
                with usage.ignoring_pool_peaks():
                    pass  # That keeps the test's peak so far, and resets the pools' own.
                stack.enter_context(self.example.toolkit.measuring(outcome.measurement))
            for observer in self.observers:
                stack.enter_context(observer(run, outcome))
            toolkits = self.example.toolkits if run.measured else []
            before = [each.random_state() for each in toolkits]
            yield
            if not outcome.problem:
                outcome.measurement.drew |= before != [each.random_state() for each in toolkits]

    def _call(self, run: Run, arrays: list[Array], memory: RealMemory) -> dict[str, Any]:
        """Call the op, forward and backward. Return all that it gave, by name."""
        arguments, arrays = self.example.arguments, run.stage(arrays)
        tracked = {}
        for number, each in enumerate(arguments):
            if each.needs_gradient:
                tracked[each], arrays[number] = each.toolkit.track(
                    arrays[number], leaf=each.is_leaf
                )
        found = dict(nesting.leaves(self.example.op(*self.example.nested(arrays)), "result"))
        for toolkit in self.example.toolkits:
            toolkit.finish(list(found.values()))
        found.update({arguments[number].name: arrays[number] for number in self.changed})
        if not tracked or run.weights is None:
            return found
        toolkit = next(iter(tracked)).toolkit
        ends = {
            name: result
            for name, result in found.items()
            if toolkit.framework.for_array(result)
            and toolkit.is_ordinary(result)
            and toolkit.needs_gradient(result)
            and (name.startswith("result") or not toolkit.is_leaf(result))
        }
        if ends:
            weights = [
                run.weights(self._weights(name, result), tuple(result.shape)).build(memory)
                for name, result in ends.items()
            ]
            inputs = list(tracked.values())
            gradients = toolkit.backward(list(ends.values()), inputs, run.stage(weights))
            found.update(zip([f"{each.name}.grad" for each in tracked], gradients, strict=True))
        return found

    def _weights(self, name: str, result: Array) -> Argument:
        """Return the same random weights for a result in every run, in the example's shape."""
        known = self.name2weights.get(name)
        if known is None or len(known.shape) != result.ndim or not known.size:
            framework: Any = framework_of(result)
            shape = [min(size, 2**8) if known else size for size in result.shape]
            drawn = np.random.default_rng(0).uniform(0.25, 1, shape)
            values = framework.cast(framework.adopt(drawn), framework.label(result.dtype))
            known = Argument.of(f"the gradient of {name}", framework, values)
            self.name2weights.setdefault(name, known)
        return known

    def _read(self, run: Run, found: Mapping[str, Any]) -> Iterator[tuple[str, Result]]:
        """Read the arrays and the numbers among all that the op gave."""
        for name, value in found.items():
            array = np.asarray(value) if isinstance(value, numbers.Number | np.bool_) else value
            framework = framework_of(array)
            if framework and toolkit_for(framework).is_ordinary(array):
                windows = run.windows(name, tuple(array.shape)) if math.prod(array.shape) else {}
                yield (
                    name,
                    Result.read(name, framework, array, windows, values=self.compares_values),
                )
