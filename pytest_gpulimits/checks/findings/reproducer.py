"""Write a short script that builds a failing run's inputs on real memory, and calls the op."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...frameworks import dtype_name, framework_of, to_host
from ..call import nesting
from ..call.axis_sets import listed
from ..call.example import Argument
from ..oracles import comparison
from ..oracles.comparison import Difference
from ..oracles.results import Outcome
from ..run.in_process import Runner
from ..run.layouts import Dense

# A larger array is drawn at random, between its least and largest values. Integers get more room,
# as random indices or offsets may make an invalid call.
_LITERAL_FLOATS, _LITERAL_INTEGERS = 32, 256
_LITERALS = type(None), type(...), int, float, complex, str, bytes, slice, range
_MOST_ASSERTIONS = 3
_SMALL_BYTES, _SMALL_BLOCKS = 2**20, 256  # A pool has many holes that would fit a small array.


@dataclass(frozen=True)
class Assertion:
    """`result[got]` of the failing call should equal `scale * result[expected]` of a sound one.

    If `expected` is None, the result should only be free of NaN. If `has_nan`, even a sound result
    may hold NaN or infinities, which are left out.
    """

    result: str
    got: str = ""
    expected: str | None = ""
    scale: float = 1
    rtol: float = 0
    has_nan: bool = False

    def source(self, got: str, expected: str) -> str:
        """Return the statement, given the variables that hold the whole result of each call."""
        got += self.got
        if self.expected is None:
            return f"assert ({got} == {got}).all()  # No NaN."
        expected += self.expected + f" * {self.scale:.6g}" * (self.scale != 1)
        if self.has_nan:
            finite = f"[abs({expected}) < numpy.inf]"
            got, expected = got + finite, f"({expected}){finite}"
        if not self.rtol:
            return f"assert ({got} == {expected}).all()"
        return f"assert abs({got} - {expected}).max() <= {self.rtol:.2g} * abs({expected}).max()"


class _Source(str):
    """Text that `repr` shows as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _variable(name: str) -> str:
    word = re.sub(r"\W+", "_", name).strip("_")
    return f"{word}_" if word in ("op", "run", "rng", "result", "got", "expected", "step") else word


def _values(runner: Runner, argument: Argument) -> str:
    """Return a NumPy expression for values like the argument's."""
    values = runner.example.name2sample[argument.name] if runner.lost else to_host(argument.values)
    shape = argument.shape
    most = _LITERAL_FLOATS if argument.kind in "fc" else _LITERAL_INTEGERS
    if 0 < values.size == argument.size <= most and np.isfinite(values).all():
        return repr((values.round(4) if argument.kind in "fc" else values).reshape(shape).tolist())
    finite = values[np.isfinite(values)].real
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if argument.kind in "fc":
        return f"rng.uniform({low:.3g}, {high:.3g}, {shape})"
    return f"rng.integers({int(low)}, {int(high) + 1}, {shape})"


def _function(
    runner: Runner, returned: Sequence[str], *, scaled: bool, busy_stream: bool, gaps: bool
) -> list[str]:
    """Return the lines of a function that calls the op as the runner does."""
    example = runner.example
    names = [_variable(each.name) for each in example.arguments]
    lines, given = [], list(names)
    for number, each in enumerate(example.arguments):
        if each.needs_gradient:
            lines.append(f"{names[number]} = {names[number]}.detach().requires_grad_()")
            given[number] += "" if each.is_leaf else ".clone()"
    supplied = ["op"]

    def written(leaf: object) -> object:
        if isinstance(leaf, np.number | np.bool_):
            return leaf.item()
        is_constant = not framework_of(leaf) and repr(leaf).startswith("torch.")  # As a dtype is.
        if isinstance(leaf, _LITERALS) or is_constant:
            return leaf
        supplied.append(f"{type(leaf).__name__.lower()}{len(supplied)}")
        return _Source(supplied[-1])

    call = nesting.replaced(example.nested(list(map(_Source, given))), written)
    comment = f"Supply {listed(supplied)}, as in the check."
    lines.append(f"result = op({', '.join(map(repr, call))})  # {comment}")
    wait = list(filter(None, [example.toolkit.wait_source]))
    if ends := [name for name in runner.name2weights if name.startswith("result")]:
        weight = "y.detach().sign()" if scaled else "y.detach().clone()"
        lines += [*wait, f"ends = [{', '.join(ends)}]"]
        if busy_stream:  # The weights, too, hold NaN until their turn.
            lines.append("late = [torch.full_like(y, numpy.nan) for y in ends]")
            lines.append(example.toolkit.busy_stream_source()[-1])
            weights = "[w.copy_(y.detach()) for w, y in zip(late, ends)]"
        elif gaps:
            weights = "[torch.stack([y.detach()] * step, -1)[..., 0] for y in ends]"
        else:
            weights = f"[{weight} for y in ends]"
        lines.append(f"torch.autograd.backward(ends, {weights})")
    lines += wait
    name2source = {
        each.name + suffix: name + suffix
        for each, name in zip(example.arguments, names, strict=True)
        for suffix in ("", ".grad")
    }
    lines.append(f"return {', '.join(name2source.get(e, e) for e in returned) or 'result'}")
    return [f"def run({', '.join(names + ['step=1'] * gaps)}):", *(f"    {line}" for line in lines)]


def poisoning(runner: Runner, outcome: Outcome, difference: Difference | None) -> str:
    """Return a line that leaves NaN in the pool, if the run has left a result unwritten."""
    results = list(outcome.results.values())
    unwritten = next(filter(comparison.poison_in, results), None)
    if difference and difference.unwritten:
        unwritten = outcome.results[difference.name]
    floats = [e for e in runner.example.arguments if e.kind in "fc" and e.framework.is_mutable]
    if not (unwritten and floats):
        return ""
    nbytes, blocks = math.prod(unwritten.shape) * unwritten.itemsize, _SMALL_BLOCKS
    if nbytes > _SMALL_BYTES:  # One block, from which the pool cuts all that the op allocates.
        nbytes, blocks = 2 * sum(math.prod(e.shape) * e.itemsize for e in results), 1
    like = floats[0]
    full = like.toolkit.full_source(_variable(like.name), -(-nbytes // like.itemsize), "numpy.nan")
    return f"[{full} for _ in range({blocks})]  # Freed at once, so new arrays start as NaN."


def script(
    runner: Runner,
    layouts: Sequence[Dense],
    assertions: Sequence[Assertion] = (),
    sound: Sequence[Dense] | None = None,
    *,
    poison: str = "",
    busy_stream: bool = False,
    gaps: bool = False,
    comment: str = "",
) -> str:
    """Return a script that calls the op on `layouts`.

    For the `assertions`, it also calls the op on the layouts `sound`, by default the example's.
    `poison` is the line that `poisoning` gives. `gaps` puts gaps in the backward pass's weights.
    """
    example, assertions = runner.example, assertions[:_MOST_ASSERTIONS]
    lines = [*dict.fromkeys("\n".join(each.imports for each in example.toolkits).split("\n")), ""]
    scaled = any(each.scale != 1 for each in assertions)
    returned = list(dict.fromkeys(each.result for each in assertions))
    lines += [*_function(runner, returned, scaled=scaled, busy_stream=busy_stream, gaps=gaps), ""]
    lines.append("rng = numpy.random.default_rng(0)")

    def draw(argument: Argument, name: str) -> None:
        values = argument.toolkit.values_source(
            _values(runner, argument), dtype_name(argument.values.dtype)
        )
        lines.append(f"{name} = {values}")

    def build(layout: Dense, number: int, suffix: str) -> str:
        name = _variable(layout.argument.name)
        as_drawn = type(layout) is Dense and layout.is_plain
        if as_drawn and not (suffix == "bad" and (busy_stream or number in runner.changed)):
            return name
        lines.extend(layout.source(name, f"{name}_{suffix}"))
        return f"{name}_{suffix}"

    for layout in layouts:
        draw(layout.argument, _variable(layout.argument.name))
    failing = [build(layout, number, "bad") for number, layout in enumerate(layouts)]
    if any(each.expected is not None for each in assertions):
        sound = sound or [Dense(layout.argument) for layout in layouts]
        names = ", ".join(build(layout, number, "ok") for number, layout in enumerate(sound))
        lines.append(f"expected = run({names})")
    lines += [poison] * bool(poison)
    if busy_stream:
        late = [
            (n, each) for n, each in zip(failing, layouts, strict=True) if each.argument.kind == "f"
        ]
        lines += [f"{name}[...] = numpy.nan" for name, _ in late]
        lines += [example.toolkit.wait_source, *example.toolkit.busy_stream_source()]
        lines += [f"{name}[...] = {_variable(each.argument.name)}" for name, each in late]
    lines += [f"# {comment}"] * bool(comment)
    lines.append(f"{'got = ' * bool(assertions)}run({', '.join(failing + ['step=2'] * gaps)})")
    for each in assertions:
        index = f"[{returned.index(each.result)}]" * (len(returned) > 1)
        lines.append(each.source(f"got{index}", f"expected{index}"))
    return "\n".join(lines)
