"""Evaluate one Triton launch: check its grid, run its kernel's integers, and word the result."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from ...hardware.specs.records import DeviceInfo, Dim3
from ...launch import planner
from ...launch.audit import note_if_rocm_refuses
from ...sources import Site
from ..analyses import provenance
from ..analyses.accesses import Buffer
from ..analyses.bugs import StrayAccess, noun, source_of
from ..analyses.evaluator import BoundKernel, Evaluation
from ..analyses.executor import execute
from ..analyses.provenance import FROM_INTEGER
from ..analyses.reuse import evaluate_once
from ..ir.operations import may_write
from ..ir.ttir import Module, ParseError, parse
from .binding import KernelCall
from .buffers import LaunchBuffers, as_argument, as_known_storage, pointees_of, tensors_of
from .compat import unreadable
from .tensors import holds_integers, is_affordable, is_known


class Gap(NamedTuple):
    """Something that could not be checked, and the bytes of the largest storage concerned."""

    reason: str
    nbytes: int


@dataclass
class LaunchTotals:
    """What the evaluator found in some launches.

    - `slack`: how many bytes outside its storage an access may lie, and be no bug.
    - `fault`: an overflow or a stray access, with its source line.
    - `overrun`: for a stray access, the bytes of the storage that it lies outside.
    - `illegal_launch`: a grid that the device would refuse, or that Triton would drop.
    - `site`, `broken_limit`: the line of `fault`, and the name of the limit of `illegal_launch`.
    - `accesses`: how many of the kernels' accesses were reached, and found sound.
    - `farthest_bytes`, `farthest_elements`: the greatest distance of an active lane of those from
      the start of its tensor.
    - `largest_bytes`: the size of the largest storage that a kernel was given.
    """

    slack: int = 0
    fault: str | None = None
    overrun: int | None = None
    illegal_launch: str | None = None
    site: Site | None = None
    broken_limit: str | None = None
    accesses: int = 0
    farthest_bytes: int = 0
    farthest_elements: int = 0
    largest_bytes: int = 0
    gaps: list[Gap] = field(default_factory=list)


class _ParsedKernel(NamedTuple):
    """A kernel, its pointers' sources, and the positions of the arguments that it may write."""

    module: Module
    sources: Mapping[int, frozenset[int]]
    written: frozenset[int]
    casts_to_pointers: bool


# Each is given every launch in which the evaluator has found no bug.
evaluation_observers: list[Callable[[KernelCall, BoundKernel], None]] = []


def evaluate_launch(
    calls: Sequence[KernelCall], device: DeviceInfo, totals: LaunchTotals
) -> list[Any]:
    """Add a launch's autotune configurations to `totals`, up to the first bug.

    Return the tensors that the launch may write.
    """
    # An autotuner passes over a configuration that has too many threads.
    fitting = [e for e in calls if e.warps * device.wave_size <= device.limits.block_threads]
    written: list[Any] = []
    legal, evaluated, described = set[object](), set[int](), LaunchBuffers()
    for call in fitting or calls:
        if 0 in call.grid:  # Triton launches nothing.
            continue
        chosen = f" with {call.configuration}" if call.configuration else ""
        if (shape := (*call.grid, call.warps, call.ctas)) not in legal:
            if violation := _violation(call, device):
                totals.illegal_launch = (
                    f"{call.name}{chosen} cannot launch on {device.label} with grid {_grid(call)} "
                    f"and {call.warps} warps: {violation}"
                )
                totals.broken_limit = planner.broken_limit(_launch(call, device), device.limits)
                break
            note_if_rocm_refuses(call.name, _launch(call, device), device)
            legal.add(shape)
        if id(call.arguments) in evaluated:
            continue
        evaluated.add(id(call.arguments))
        kernel, outputs = _bound(call, described)
        written += outputs
        buffers = [*kernel.buffers.values(), *kernel.pointees]
        totals.largest_bytes = max(totals.largest_bytes, _most_bytes(buffers))
        # An index may count bytes, and a block's last lanes may lie past the end.
        kernel = replace(kernel, slack=totals.slack, largest_index=2 * totals.largest_bytes)
        try:
            evaluation = evaluate_once(kernel)
        except ParseError as error:
            raise unreadable(error) from None
        if bug := evaluation.bug:
            totals.fault = bug.describe(call.name, f"in program {bug.program}{chosen}")
            totals.site = bug.site(call.name)
            totals.overrun = len(bug.buffer.storage) if isinstance(bug, StrayAccess) else None
            break
        for observe in evaluation_observers:
            observe(call, kernel)
        _add_evaluation(totals, call.name, kernel, evaluation)
    return written


def _add_evaluation(
    totals: LaunchTotals, name: str, kernel: BoundKernel, evaluation: Evaluation
) -> None:
    """Add what an evaluation that has found no bug has reached, and what it has not."""
    buffers = [*kernel.buffers.values(), *kernel.pointees]
    totals.accesses += len(evaluation.reached)
    totals.farthest_bytes = max(totals.farthest_bytes, evaluation.farthest_bytes)
    totals.farthest_elements = max(totals.farthest_elements, evaluation.farthest_elements)
    for each in sorted(evaluation.undecided, key=lambda each: each.places):
        reason = (
            f"the {noun(each)} at {source_of(each.places)}, in {name}, depends on "
            "values that a dry run does not compute"
        )
        totals.gaps.append(Gap(reason, _most_bytes(kernel.reachable(each.operands) or buffers)))
    if not (evaluation.reached or evaluation.undecided or evaluation.is_complete):
        reason = f"the sampled programs of {name} reach none of its accesses"
        totals.gaps.append(Gap(reason, _most_bytes(buffers)))


def written_by(call: KernelCall) -> list[Any]:
    """Return the tensors that a launch may write, with no evaluation."""
    return _bound(call, LaunchBuffers())[1]


def write_integers(call: KernelCall) -> list[Any]:
    """Compute the indices that a launch writes to tensors on the host. Return those tensors."""
    parsed, tensors = _parsed(call.ttir), tensors_of(call)
    known = {
        n: each
        for n, each in tensors.items()
        if each.is_cpu and holds_integers(each) and is_known(each) and is_affordable(each)
    }
    # Integers of one byte are data, such as quantized values.
    wanted = {n for n in parsed.written if n in known and known[n].itemsize > 1}
    if not wanted or 0 in _grid(call) or FROM_INTEGER in parsed.written:
        return []
    arguments = [as_argument(value) for _, value in call.arguments]
    kernel = BoundKernel(parsed.module, parsed.sources, _grid(call), arguments, {})
    storages = {n: as_known_storage(each) for n, each in known.items()}
    return [tensors[n] for n in execute(kernel, storages, wanted)]


def _grid(call: KernelCall) -> Dim3:
    return planner.as_launch(call.grid, 1).grid


def _launch(call: KernelCall, device: DeviceInfo) -> planner.Launch:
    """Return the grid and the block that the driver is given."""
    x, y, z = _grid(call)
    return planner.as_launch((x * call.ctas, y, z), call.warps * device.wave_size)


def _violation(call: KernelCall, device: DeviceInfo) -> str | None:
    """Say why the device would refuse the launch, or Triton drop it. Return None if it is legal."""
    if violation := planner.violation(_launch(call, device), device.limits):
        if call.ctas > 1:
            return f"num_ctas={call.ctas} multiplies grid.x, and {violation}"
        return violation
    programs = math.prod(_grid(call))
    if (wrapped := ctypes.c_int32(programs).value) <= 0:
        return (
            f"Triton counts its {programs:,} programs in a C int, gets {wrapped:,}, and launches "
            "nothing, with no error. Give each program more work, so that there are under 2^31"
        )
    return None


def _bound(call: KernelCall, described: LaunchBuffers) -> tuple[BoundKernel, list[Any]]:
    """Return the kernel with its arguments, and the tensors that it may write."""
    parsed, tensors = _parsed(call.ttir), tensors_of(call)
    if len(parsed.module.kernel.types) != len(call.arguments):
        raise unreadable(f"the parameters of {call.name} do not match its arguments")
    name2pointee = pointees_of(call) if parsed.casts_to_pointers else {}
    outputs = [tensors[n] for n in parsed.written if n in tensors]
    if FROM_INTEGER in parsed.written:
        outputs += name2pointee.values()
    buffers = {
        n: described.describe(call.arguments[n][0], each, outputs) for n, each in tensors.items()
    }
    # The type of a pointee's elements is not known, so its values are not used.
    pointees = [described.describe(name, each, [each]) for name, each in name2pointee.items()]
    arguments = [as_argument(value) for _, value in call.arguments]
    kernel = BoundKernel(parsed.module, parsed.sources, _grid(call), arguments, buffers, pointees)
    return kernel, outputs


def _most_bytes(buffers: Sequence[Buffer]) -> int:
    return max((len(each.storage) for each in buffers), default=0)


@lru_cache(maxsize=1024)
def _parsed(ttir: str) -> _ParsedKernel:
    try:
        module = parse(ttir)
        sources = provenance.sources(module)
    except (ParseError, LookupError) as error:
        raise unreadable(error) from None
    written = frozenset(
        position
        for operation in module.operations
        if may_write(operation)
        for operand in operation.operands
        for position in sources.get(operand, ())
    )
    casts = any(FROM_INTEGER in each for each in sources.values())
    return _ParsedKernel(module, sources, written, casts)
