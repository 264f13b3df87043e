"""Write a function of a reproducer: it builds one call's arrays, and makes the call."""

import dataclasses
import enum
import functools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....frameworks import dtype_name, framework_of, to_host
from ...call import nesting
from ...call.argument import Argument
from ...call.example import RESULT
from ...oracles.results import Result
from ...run.layouts import Continued, Dense, Raised, Shifted, Tiled
from ...run.runner import Runner
from ...run.variation import Mode
from . import helpers, importing
from .script import Script

_LITERALS = type(None), type(...), int, str, bytes, slice, range
_WITH_OWN_SOURCE = Continued, Raised, Shifted, Tiled

BEFORE = "{} before"  # The name of a copy of an argument, made before the call.


@dataclass(frozen=True)
class Plan:
    """One call of the op, or of its reference.

    Attributes:
        name2end: The results that the backward pass starts from. None if their shapes are unknown.
        returned: The results that the function returns, each with the expression that gives it.
        copied: The arguments that it also returns as they were before the call.
        name2gap: What lies around each argument, as source text. Nothing if it is left out.
        moved: An argument whose values the function takes as its parameter.
    """

    layouts: Sequence[Dense]
    mode: Mode
    name2end: Mapping[str, Result] | None
    returned: Mapping[str, str] = field(default_factory=dict)
    copied: Collection[str] = ()
    name2gap: Mapping[str, str] = field(default_factory=dict)
    moved: str | None = None


class _Code(str):
    """Text that `repr` shows as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def can_call(function: object) -> bool:
    """Whether a script can import the function."""
    return importing.find(getattr(function, "func", function)) is not None


class CallWriter:
    """Writes the calls of one script. After a fault it reads nothing from the GPU."""

    def __init__(self, script: Script, runner: Runner) -> None:
        self._script, self._runner, self._example = script, runner, runner.example
        self._toolkit = next(
            (each for each in self._example.toolkits if each.has_streams), self._example.toolkit
        )

    def function(self, name: str, plan: Plan) -> str:
        script, mode = self._script, plan.mode
        lines, variable2given = list[str](), dict[str, str]()
        for layout in plan.layouts:
            lines += self._array(layout, plan.name2gap.get(layout.argument.name), variable2given)
        arrays = dict(variable2given)
        ends = self._upstream(plan, lines, variable2given)
        name2source = {BEFORE.format(e): script.variable(BEFORE.format(e)) for e in plan.copied}
        for copied in plan.copied:
            copy = self._toolkit.copy_source(script.variable(copied))
            lines.append(f"{name2source[BEFORE.format(copied)]} = {copy}")

        passes = self._forward(plan)
        if ends and mode.stream in ("idle", "busy"):
            late = {key: given for key, given in variable2given.items() if key not in arrays}
            passes += self._arriving_late(late)
        passes += self._backward(ends)
        if mode.stream == "graph":
            lines += self._replayed(passes, arrays)
        else:
            lines += [*(self._arriving_late(arrays) if mode.stream else []), *passes]

        for each in self._example.arguments:
            has_alias = each in self._tracked(plan) and not each.is_leaf
            name2source[each.name] = script.variable(
                f"{each.name} given" if has_alias else each.name
            )
            name2source[f"{each.name}.grad"] = f"{script.variable(each.name)}.grad"
        returned = {**plan.returned, **{BEFORE.format(e): BEFORE.format(e) for e in plan.copied}}
        items = [f"{key!r}: {name2source.get(e, e)}" for key, e in returned.items()]
        lines += [self._toolkit.wait_source, f"return {{{', '.join(items)}}}" if items else ""]
        moved = [self.values(e.argument) for e in plan.layouts if e.argument.name == plan.moved]
        body = [f"    {line}" for line in lines if line]
        return "\n".join([f"def {name}({', '.join(moved)}):", *body])

    # The arrays.

    def values(self, argument: Argument) -> str:
        """Return the variable of the NumPy array that has an argument's values."""
        return self._script.values(f"{argument.name} values", self._on_host(argument))

    def _on_host(self, argument: Argument) -> NDArray[Any]:
        """After a fault the example's first values stand in, until a new process reports it."""
        if self._runner.lost:
            return np.resize(self._example.name2sample[argument.name], argument.shape)
        values: NDArray[Any] = to_host(argument.values)
        return values

    def _array(self, layout: Dense, gap: str | None, variable2given: dict[str, str]) -> list[str]:
        """Return the lines that build an array. Note an expression for its values, if floats."""
        argument, script = layout.argument, self._script
        toolkit, new = argument.toolkit, script.variable(argument.name)
        script.imports(toolkit.imports)
        if "ml_dtypes" in str(getattr(argument.values.dtype, "type", "")):
            script.imports("import ml_dtypes")
        values = toolkit.values_source(self.values(argument), dtype_name(argument.values.dtype))
        if argument.kind == "f":
            variable2given[new] = values
        if isinstance(layout, Tiled) and layout.shape == argument.shape:
            layout = Dense(argument)
        has_own_source = isinstance(layout, _WITH_OWN_SOURCE)
        is_guarded = gap is not None and argument.size and argument.framework.is_mutable
        if layout.is_plain and not (has_own_source or is_guarded):
            return [f"{new} = {values}"]
        given = script.variable(f"{argument.name} dense")
        if has_own_source or not is_guarded:
            return [f"{given} = {values}", *layout.source(given, new)]
        self.define_guarded()
        flat = f"guarded({given}, {layout.reach}, {gap})"
        return [f"{given} = {values}", *layout.source_in(flat, given, new)]

    def define_guarded(self) -> None:
        full = self._toolkit.full_source("like", "size + 2 * gap", "value")
        self._script.define(helpers.GUARDED.format(full=full))

    def _upstream(
        self, plan: Plan, lines: list[str], variable2given: dict[str, str]
    ) -> dict[str, str]:
        """Add the lines that build the gradients to start from. Return them, by their results."""
        upstream, name2upstream = plan.mode.upstream, self._runner.caller.name2upstream
        if upstream is None or not self._tracked(plan):
            return {}
        if plan.name2end is None or self._runner.lost:
            return {name: f"torch.ones_like({self._end(name)})" for name in name2upstream}
        ends = {}
        for name, end in plan.name2end.items():
            if name in name2upstream:
                example = dataclasses.replace(name2upstream[name], name=f"d {name}")
                layout = upstream.lay_out(name, example.cast(end.dtype), end.shape)
                lines += self._array(layout, None, variable2given)
                ends[end.expression or name] = self._script.variable(example.name)
        return ends

    def _end(self, name: str) -> str:
        """A backward pass starts from what the op returns, or from an argument that it changes."""
        return name if re.match(rf"{RESULT}\b", name) else self._script.variable(f"{name} given")

    # The two passes.

    def _tracked(self, plan: Plan) -> list[Argument]:
        frozen = plan.mode.frozen
        return [e for e in self._example.arguments if e.needs_gradient and e.name not in frozen]

    def _forward(self, plan: Plan) -> list[str]:
        example, script, mode, lines = self._example, self._script, plan.mode, []
        given = [script.variable(each.name) for each in example.arguments]
        for each in self._tracked(plan):
            name = script.variable(each.name)
            lines.append(f"{name} = {name}.detach().requires_grad_()")
            if not each.is_leaf:
                script.define(helpers.ALIAS)
                alias = given[example.arguments.index(each)] = script.variable(f"{each.name} given")
                lines.append(f"{alias} = Alias.apply({name})")
        if mode.reference_gives is None:
            function = self._function(example.call.op, "op")
        else:
            function = self._function(example.call.reference, "reference")
        for name, number in example.state2number.items():
            assert example.modules is not None
            lines += example.modules.source(name, given[number], self._module)
        call = f"result = {function}({self._arguments(given, dict(mode.integers))})"
        if mode.context is None:
            return [*lines, call]
        return [*lines, f"with {self._toolkit.context_source(mode.context)}:", f"    {call}"]

    def _backward(self, ends: Mapping[str, str]) -> list[str]:
        if not ends:
            return []
        pairs = ", ".join(f"({self._end(name)}, {gradient})" for name, gradient in ends.items())
        return [
            f"ends = [(y, dy) for y, dy in [{pairs}] if y.requires_grad]",
            "torch.autograd.backward([y for y, _ in ends], [dy for _, dy in ends])",
        ]

    def _function(self, function: object, name: str) -> str:
        if isinstance(function, functools.partial) and can_call(function):
            self._script.imports("import functools")
            bound = self._written(function.args, function.keywords, self._literal)
            return f"functools.partial({self._script.name_of(function.func, name)}, {bound})"
        return self._script.name_of(function, name)

    def _module(self, module: object) -> str:
        is_owner = module is getattr(self._example.call.op, "__self__", None)
        return "op.__self__" if is_owner else self._script.name_of(module)

    def _arguments(self, variables: Sequence[str], name2integer: Mapping[str, int]) -> str:
        call = self._example.call
        names = (name for name, _ in call.leaves())

        def write(leaf: object) -> object:
            name, number = next(names), self._example.number_of(leaf)
            if number is not None:
                return _Code(variables[number])
            return name2integer[name] if name in name2integer else self._literal(leaf, name)

        return self._written(call.args, call.kwargs, write)

    def _written(self, args: Sequence[object], kwargs: Mapping[str, object], write: Any) -> str:
        args, kwargs = nesting.replaced([args, dict(kwargs)], write, self._object)
        self._import_containers([*args, *kwargs.values()])
        words = list(map(repr, args))
        if all(key.isidentifier() for key in kwargs):
            return ", ".join([*words, *(f"{key}={value!r}" for key, value in kwargs.items())])
        return ", ".join([*words, f"**{kwargs!r}"])

    def _import_containers(self, values: Iterable[object]) -> None:
        """The text of a named tuple, or of another subclass of a container, names its class."""
        for each in values:
            if isinstance(each, tuple | list | dict):
                if type(each) not in (tuple, list, dict):
                    self._script.name_of(type(each))
                self._import_containers(each.values() if isinstance(each, dict) else each)

    def _literal(self, leaf: Any, name: str = "bound") -> object:
        """Return what `repr` turns into source for something that the check does not vary."""
        if isinstance(leaf, np.number | np.bool_):
            leaf = leaf.item()
        if isinstance(leaf, enum.Enum):
            return _Code(f"{self._script.name_of(type(leaf))}.{leaf.name}")
        if isinstance(leaf, float | complex):
            return leaf if math.isfinite(abs(leaf)) else _Code(f"{type(leaf).__name__}('{leaf}')")
        if isinstance(leaf, _LITERALS):
            return leaf
        if isinstance(leaf, np.dtype):
            return _Code(f"numpy.dtype({leaf.name!r})")
        framework = framework_of(leaf)
        if framework is None and repr(leaf).startswith("torch."):  # As a dtype is.
            return leaf
        if framework is not None and framework.on_host and not self._runner.lost:
            values = self._script.values(f"{name} values", to_host(leaf))
            if framework.name == "torch":
                return _Code(f"torch.tensor({values}, dtype={leaf.dtype})")
            return _Code(f"numpy.array({values}, {dtype_name(leaf.dtype)!r})")
        return _Code(self._script.name_of(leaf))

    def _object(self, value: object, fields: Mapping[str, Any]) -> _Code:
        if dataclasses.is_dataclass(value):
            fields = {
                each.name: fields[each.name] for each in dataclasses.fields(value) if each.init
            }
        words = ", ".join(f"{key}={item!r}" for key, item in fields.items())
        return _Code(f"{self._script.name_of(type(value))}({words})")

    # Streams.

    def _spoiling(self, variable2given: Mapping[str, str]) -> tuple[list[str], list[str]]:
        """Return lines that put NaN in the arrays, and lines that then queue their repair."""
        data = [self._toolkit.data_source(each) for each in variable2given]
        spoil = [
            f"late = [{', '.join(variable2given.values())}]",
            *(f"{each}[...] = numpy.nan" for each in data),
            self._toolkit.wait_source,
        ]
        return spoil, [f"{each}[...] = late[{number}]" for number, each in enumerate(data)]

    def _arriving_late(self, variable2given: Mapping[str, str]) -> list[str]:
        spoil, repair = self._spoiling(variable2given)
        return [self._toolkit.wait_source, *spoil, *self._toolkit.busy_stream_source(), *repair]

    def _replayed(self, passes: Sequence[str], variable2given: Mapping[str, str]) -> list[str]:
        spoil, repair = self._spoiling(variable2given)
        capture, replay = self._toolkit.graph_source(passes)
        return [*spoil, *capture, "for _ in range(2):", *(f"    {e}" for e in [*repair, replay])]
