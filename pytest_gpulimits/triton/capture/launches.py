"""Judge one Triton launch: turn its tensors into buffers, evaluate it, and word the result."""

import hashlib
import weakref
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ...hardware.specs.records import DeviceInfo
from ...launch import planner
from ..analyses import provenance
from ..analyses.accesses import Buffer, Descriptor, noun, source_of
from ..analyses.evaluator import Kernel, may_write
from ..analyses.executor import Memory, execute
from ..analyses.sampling import Evaluation, evaluate
from ..ir.integers import plain
from ..ir.ttir import Module, ParseError, parse
from .compat import HostDescriptor, KernelCall, unreadable
from .tensors import MOST_INTEGER_BYTES, holds_integers, is_affordable, is_known


class Gap(NamedTuple):
    """Something that could not be judged, and the bytes of the largest storage that it concerns."""

    reason: str
    nbytes: int


@dataclass
class Judgement:
    """What the evaluator made of some launches.

    - `slack`: how many bytes outside its storage an access may lie, and be no finding.
    - `fault`: an overflow or a stray access, with its source line.
    - `overrun`: for a stray access, the bytes of the storage that it lies outside.
    - `illegal_launch`: a grid that the device would refuse.
    - `accesses`: how many of the kernels' accesses were reached, and found sound.
    - `farthest_bytes`, `farthest_elements`: the greatest distance of an active lane of those from
      the start of its tensor.
    """

    slack: int = 0
    fault: str | None = None
    overrun: int | None = None
    illegal_launch: str | None = None
    accesses: int = 0
    farthest_bytes: int = 0
    farthest_elements: int = 0
    gaps: list[Gap] = field(default_factory=list)


class _Compiled(NamedTuple):
    """A parsed kernel, its pointers' sources, and the positions of the arguments it may write."""

    module: Module
    sources: Mapping[int, frozenset[int]]
    written: frozenset[int]


# The latest evaluations, by all that they depend on. Most launches recur: a wrapper that makes its
# arguments contiguous makes the same ones for every stride.
_evaluations: dict[Hashable, Evaluation] = {}
_MOST_EVALUATIONS = 500  # Each holds on to parts of its kernel.


def judge(calls: Sequence[KernelCall], device: DeviceInfo, judgement: Judgement) -> list[Any]:
    """Add a launch's autotune configurations to `judgement`, up to the first bug.

    Return the tensors that the launch may write.
    """
    if len(_evaluations) > _MOST_EVALUATIONS:
        _evaluations.clear()
    # An autotuner passes over a configuration that has too many threads.
    fitting = [e for e in calls if e.warps * device.wave_size <= device.limits.block_threads]
    written = []
    for call in fitting or calls:
        launch = planner.as_launch(call.grid, call.warps * device.wave_size)
        chosen = f" with {call.configuration}" if call.configuration else ""
        if 0 in launch.grid:  # Triton launches nothing.
            continue
        if violation := planner.violation(launch, device.limits):
            judgement.illegal_launch = (
                f"{call.name}{chosen} cannot launch on {device.label} with grid {launch.grid} "
                f"and {call.warps} warps: {violation}"
            )
            break
        compiled = _compiled(call.ttir)
        if len(compiled.module.kernel.types) != len(call.arguments):
            raise unreadable(f"the parameters of {call.name} do not match its arguments")
        tensors = _tensors(call)
        outputs = [tensors[n] for n in compiled.written if n in tensors]
        written += outputs
        buffers = {n: _buffer(call.arguments[n][0], each, outputs) for n, each in tensors.items()}
        arguments = [_argument(value) for _, value in call.arguments]
        kernel = Kernel(
            compiled.module, compiled.sources, launch.grid, arguments, buffers, judgement.slack
        )
        key = call.ttir, launch.grid, kernel.slack, _fingerprint(kernel, tensors)
        if key not in _evaluations:
            try:
                _evaluations[key] = evaluate(kernel)
            except ParseError as error:
                raise unreadable(error) from None
        evaluation = _evaluations[key]
        if evaluation.finding:
            where = f"in program {evaluation.program}{chosen}"
            judgement.fault = evaluation.finding.describe(call.name, where)
            judgement.overrun = evaluation.finding.overrun
            break
        judgement.accesses += len(evaluation.reached)
        judgement.farthest_bytes = max(judgement.farthest_bytes, evaluation.farthest_bytes)
        judgement.farthest_elements = max(judgement.farthest_elements, evaluation.farthest_elements)
        for each in sorted(evaluation.undecided, key=lambda each: each.places):
            reason = (
                f"the {noun(each)} at {source_of(each.places)}, in {call.name}, depends on "
                "values that a dry run does not compute"
            )
            concerned = kernel.reachable(each.operands) or list(buffers.values())
            judgement.gaps.append(Gap(reason, _most_bytes(concerned)))
        if not evaluation.reached and not evaluation.undecided:
            reason = f"the sampled programs of {call.name} reach none of its accesses"
            judgement.gaps.append(Gap(reason, _most_bytes(list(buffers.values()))))
    return written


def write_integers(call: KernelCall) -> list[Any]:
    """Compute the indices that a launch writes to tensors on the host. Return those tensors."""
    compiled, tensors = _compiled(call.ttir), _tensors(call)
    known = {
        n: each
        for n, each in tensors.items()
        if each.is_cpu and holds_integers(each) and is_known(each) and is_affordable(each)
    }
    # Integers of one byte are data, such as quantized values.
    wanted = {n for n in compiled.written if n in known and known[n].itemsize > 1}
    grid = planner.as_launch(call.grid, 1).grid
    if not wanted or 0 in grid:
        return []
    memories = {
        n: Memory(each.untyped_storage().data_ptr(), _items(each, 1).numpy().view(np.uint8))
        for n, each in known.items()
    }
    given = (_argument(value) for _, value in call.arguments)
    arguments = [each if isinstance(each, int) else None for each in given]
    computed = execute(compiled.module, compiled.sources, grid, arguments, memories, wanted)
    return [tensors[n] for n in computed]


def _fingerprint(kernel: Kernel, tensors: Mapping[int, Any]) -> Hashable:
    """Return all that an evaluation depends on of the arguments, wherever their storage lies."""
    parts: list[object] = []
    for position, argument in enumerate(kernel.arguments):
        if buffer := kernel.buffers.get(position):
            if buffer.take and len(buffer.storage) > MOST_INTEGER_BYTES:
                return object()  # Too large to read, so it equals no other.
            parts += [
                (buffer.name, buffer.address - buffer.storage.start, len(buffer.storage)),
                buffer.take and hashlib.sha1(_items(tensors[position], 1).cpu().numpy()).digest(),
                buffer.largest and buffer.largest - buffer.address,
            ]
        else:
            parts.append(argument)  # A descriptor's shape and strides are among these.
    return tuple(parts)


def _most_bytes(buffers: Sequence[Buffer]) -> int:
    return max((len(each.storage) for each in buffers), default=0)


@lru_cache(maxsize=256)
def _compiled(ttir: str) -> _Compiled:
    try:
        module = parse(ttir)
        sources = provenance.sources(module)
    except (ParseError, LookupError) as error:
        raise unreadable(error) from None
    written = frozenset(
        position
        for function in module.functions.values()
        for operation in function.inside()
        if may_write(operation)
        for operand in operation.operands
        for position in sources.get(operand, ())
    )
    return _Compiled(module, sources, written)


def _tensors(call: KernelCall) -> dict[int, Any]:
    """Return the tensor at each position that has one."""
    values = [each.base if type(each) is HostDescriptor else each for _, each in call.arguments]
    return {n: each for n, each in enumerate(values) if isinstance(each, torch.Tensor)}


def _buffer(name: str, tensor: Any, outputs: Sequence[Any]) -> Buffer:
    """Describe a tensor. Its values count as unknown if it is among the kernel's own `outputs`."""
    storage = tensor.untyped_storage()
    addresses = range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    changing = any(each.untyped_storage() is storage for each in outputs)
    if changing or not (holds_integers(tensor) and is_known(tensor) and tensor.numel()):
        return Buffer(name, tensor.data_ptr(), addresses)
    largest = None
    if tensor.itemsize > 1 and is_affordable(tensor):
        signed = tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))
        index = np.unravel_index(int(signed.argmax()), tensor.shape)
        largest = tensor.data_ptr() + int(np.dot(index, tensor.stride())) * tensor.itemsize
    # A weak reference, as the evaluator's own cycles must not keep a large tensor alive.
    return Buffer(name, tensor.data_ptr(), addresses, partial(_take, weakref.ref(tensor)), largest)


def _take(reference: Any, size: int, indices: Any) -> Any:
    """Return some of the integers of `size` bytes that a tensor's storage holds, on any device."""
    items = _items(reference(), size)
    return items.take(torch.tensor(indices, device=items.device)).cpu().numpy()


def _items(tensor: Any, size: int) -> Any:
    """Return the tensor's whole storage, as integers of `size` bytes."""
    storage = tensor.untyped_storage()
    items = torch.empty(0, dtype=getattr(torch, f"int{8 * size}"), device=storage.device)
    return items.set_(storage, 0, (storage.nbytes() // size,))


def _argument(value: Any) -> int | Descriptor | None:
    if type(value) is HostDescriptor:
        shape, strides = ([plain(np.int64(n)) for n in ns] for ns in (value.shape, value.strides))
        return Descriptor(plain(np.int64(value.base.data_ptr())), shape, strides)
    if isinstance(value, torch.Tensor):
        return int(value.data_ptr())
    return int(value) if isinstance(value, int) else None
