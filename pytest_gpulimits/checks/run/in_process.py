"""The backend that builds a variation's arrays, calls the op, and reads its results."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from ...exceptions import UnsupportedError, is_explained, is_out_of_memory
from ...frameworks.protocol import Array
from ...frameworks.toolkits.numpy import Measurement
from ...launch.device import Device
from ...machine.usage import usage
from ..call.argument import Argument
from ..oracles.results import Result, Windows, cut_out
from . import errors
from .caller import Caller, Given
from .launches import watching_launches
from .memory.allocators import RunAllocator
from .memory.kinds import WindowedMemory
from .outcome import Outcome, Status
from .reading import OnDevice, Reading
from .variation import Variation

__tracebackhide__ = is_explained


@dataclass(frozen=True)
class InProcess:
    """Unless it `may_compile`, a run on a GPU ends at a Triton kernel that is not yet compiled."""

    device: Device
    caller: Caller
    may_compile: bool = True

    def run(self, variation: Variation) -> Outcome:
        """A failure outside the op's own call is not blamed on it."""
        try:
            with ExitStack() as stack:
                # A pool would count all of hollow memory's addresses as memory in use.
                if isinstance(variation.memory, WindowedMemory):
                    stack.enter_context(usage.ignoring_pool_peaks())
                return self._run(variation)
        except Exception as error:
            if fault := errors.wait_for_fault():
                text = f"the check's own copies faulted, and not the op ({fault.text})"
                return Outcome(Status.OBSTACLE, text, fatal=True)
            if is_out_of_memory(error) and not variation.mode.raises:
                return Outcome(Status.NO_MEMORY, errors.describe(error))
            if isinstance(error, UnsupportedError) and not variation.mode.raises:
                return Outcome(Status.OBSTACLE, str(error))
            raise

    def _run(self, variation: Variation) -> Outcome:
        memory, reading = variation.memory.open(self.device), variation.reading
        arrays = [layout.build(memory) for layout in variation.layouts]
        watched = [
            (each, array, _bytes(each, array, reading))
            for each, array in zip(self.caller.example.arguments, arrays, strict=True)
            if each.framework.is_mutable and each.name not in variation.mode.in_place
        ]
        # The op may run on any stream, so its arguments must be complete.
        if fault := errors.wait_for_fault():
            raise UnsupportedError(fault.text)
        outcome, given = self._call(variation, arrays, memory)
        if not outcome.is_ok:
            return outcome
        if breach := memory.breach():
            return replace(outcome, status=Status.FAULT, text=breach)
        changed = tuple(
            each.name
            for each, array, before in watched
            if not _are_equal(before, _bytes(each, array, reading))
        )
        results = {each.name: _read(each, reading) for each in given if each.framework}
        unread = tuple(each.name for each in given if not each.framework)
        ends = tuple(each.name for each in given if each.is_differentiable)
        return replace(
            outcome, results=results, unread=unread, differentiable=ends, changed=changed
        )

    def _call(
        self, variation: Variation, arrays: Sequence[Array], memory: RunAllocator
    ) -> tuple[Outcome, list[Given]]:
        mode, outcome, given = variation.mode, Outcome(), list[Given]()

        def call() -> None:
            given.extend(self.caller.call(mode, arrays, lambda layout: layout.build(memory)))

        outcome_so_far: Outcome | None = None
        try:
            with (
                self.caller.prepared(mode),
                self.caller.example.toolkit.avoiding_crashes(),
                memory.allocating(self.caller.example.toolkits),
                self._measuring(mode.measured) as measurement,
            ):
                with watching_launches(self.device, mode, may_compile=self.may_compile) as launches:
                    errors.wait_for_fault()  # The poison is written before the op starts.
                    began, worked = time.perf_counter(), time.process_time()
                    judged_by = None if mode.forgives_errors else self.caller.example.toolkit
                    outcome = errors.attempt(
                        self.device, call, raises=mode.raises, judged_by=judged_by
                    )
                seconds = time.perf_counter() - began
                if self.device.emulated:  # Other programs' load says nothing of the op.
                    seconds = min(seconds, time.process_time() - worked)
                outcome = replace(outcome, seconds=seconds, measurement=measurement)
                outcome = outcome_so_far = launches.explain(outcome)
        except Exception:
            # After a fault, giving an allocator back may fail too.
            if outcome_so_far is None or not outcome_so_far.fatal:
                raise
        return outcome, given

    @contextmanager
    def _measuring(self, measured: bool) -> Iterator[Measurement]:
        found = Measurement()
        with ExitStack() as stack:
            if measured:
                with usage.ignoring_pool_peaks():
                    pass  # That keeps the test's peak so far, and resets the pools' own.
                stack.enter_context(self.caller.example.toolkit.measuring(found))
            yield found


def _windows(name: str, array: Array, reading: Reading) -> Windows:
    return reading.windows(name, tuple(array.shape)) if math.prod(array.shape) else {}


def _bytes(argument: Argument, array: Array, reading: Reading) -> Array:
    """Return a copy of the parts of an argument that `reading` names, to see if they change."""
    toolkit = argument.toolkit
    return toolkit.as_bytes(cut_out(toolkit, array, _windows(argument.name, array, reading)))


def _are_equal(before: Array, after: Array) -> bool:
    return before.shape == after.shape and not bool((before != after).any())


def _read(given: Given, reading: Reading) -> Result:
    name, origin, framework, array, expression = given
    assert framework is not None
    result = replace(Result.unread(name, origin, framework, array), expression=expression)
    if isinstance(reading, OnDevice):
        return replace(result, values=array)
    return result.read(framework, array, _windows(name, array, reading))
