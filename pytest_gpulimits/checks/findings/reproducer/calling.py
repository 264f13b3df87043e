"""Write the function of a reproducer that calls the op, forward and backward."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....frameworks import framework_of
from ...call import nesting
from ...call.axis_sets import listed
from ...call.example import RESULT, Example
from ...run.upstream import StridedUpstream
from ...run.variation import Mode

_LITERALS = type(None), type(...), int, float, complex, str, bytes, slice, range
_RESERVED = "op", "run", "rng", "result", "got", "expected", "step"


def variable(name: str) -> str:
    """Return the variable for the argument of that name."""
    word = re.sub(r"\W+", "_", name).strip("_")
    return f"{word}_" if word in _RESERVED else word


class _Code(str):
    """Text that `repr` shows as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


class _CallWriter:
    """Writes the op's arguments. What cannot be written gets a name, for the user to supply."""

    def __init__(self, example: Example, variables: Sequence[str]) -> None:
        self._example, self._variables = example, variables
        op = example.call.op
        self._id2name = {id(getattr(op, "__self__", op)): "op.__self__", id(op): "op"}
        self.supplied = ["op"]

    def name_of(self, value: object) -> str:
        if id(value) not in self._id2name:
            self.supplied.append(f"{type(value).__name__.lower()}{len(self.supplied)}")
            self._id2name[id(value)] = self.supplied[-1]
        return self._id2name[id(value)]

    def _leaf(self, leaf: object) -> object:
        if (number := self._example.number_of(leaf)) is not None:
            return _Code(self._variables[number])
        if isinstance(leaf, np.number | np.bool_):
            return leaf.item()
        is_constant = not framework_of(leaf) and repr(leaf).startswith("torch.")  # As a dtype is.
        return leaf if isinstance(leaf, _LITERALS) or is_constant else _Code(self.name_of(leaf))

    def _object(self, value: object, fields: Mapping[str, Any]) -> _Code:
        kind = type(value).__name__
        if kind not in self.supplied:
            self.supplied.append(kind)
        if dataclasses.is_dataclass(value):
            fields = {
                each.name: fields[each.name] for each in dataclasses.fields(value) if each.init
            }
        return _Code(f"{kind}({', '.join(f'{key}={item!r}' for key, item in fields.items())})")

    def lines(self) -> list[str]:
        example, lines = self._example, []
        for name, number in example.state2number.items():
            assert example.modules is not None
            lines += example.modules.source(name, self._variables[number], self.name_of)
        args, kwargs = example.call.args, example.call.kwargs
        args, kwargs = nesting.replaced([args, dict(kwargs)], self._leaf, self._object)
        words = [*map(repr, args), *([f"**{kwargs!r}"] if kwargs else [])]
        comment = f"Supply {listed(self.supplied)}, as in the check."
        return [*lines, f"result = op({', '.join(words)})  # {comment}"]


def function(
    example: Example, mode: Mode, ends: Sequence[str], returned: Sequence[str], *, scaled: bool
) -> list[str]:
    """Return the lines of `run`, which gives the results named in `returned`.

    The backward pass starts from the results `ends`. If they are `scaled` with the length, it
    starts from their signs.
    """
    names = [variable(each.name) for each in example.arguments]
    lines, given = [], list(names)
    for number, each in enumerate(example.arguments):
        if each.needs_gradient:
            lines.append(f"{names[number]} = {names[number]}.detach().requires_grad_()")
            if not each.is_leaf:
                given[number] += ".clone()"
    lines += _CallWriter(example, given).lines()
    wait = [example.toolkit.wait_source] if example.toolkit.wait_source else []
    ends = [name for name in ends if re.match(rf"{RESULT}\b", name)]
    if ends and mode.upstream:
        lines += [*wait, *_backward(example, mode, ends, scaled)]
    name2source = {
        each.name + suffix: name + suffix
        for each, name in zip(example.arguments, names, strict=True)
        for suffix in ("", ".grad")
    }
    lines += [*wait, f"return {', '.join(name2source.get(e, e) for e in returned) or RESULT}"]
    parameters = [*names, "step=1"] if isinstance(mode.upstream, StridedUpstream) else names
    return [f"def run({', '.join(parameters)}):", *(f"    {line}" for line in lines)]


def _backward(example: Example, mode: Mode, ends: Sequence[str], scaled: bool) -> list[str]:
    lines = [f"ends = [{', '.join(ends)}]"]
    if mode.stream:  # The gradients, too, hold NaN until their turn.
        lines.append("late = [torch.full_like(y, numpy.nan) for y in ends]")
        lines.append(example.toolkit.busy_stream_source()[-1])
        gradients = "[w.copy_(y.detach()) for w, y in zip(late, ends)]"
    elif isinstance(mode.upstream, StridedUpstream):
        gradients = "[torch.stack([y.detach()] * step, -1)[..., 0] for y in ends]"
    else:
        gradients = f"[y.detach().{'sign' if scaled else 'clone'}() for y in ends]"
    return [*lines, f"torch.autograd.backward(ends, {gradients})"]
