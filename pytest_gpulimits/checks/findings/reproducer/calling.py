"""Write a function of a reproducer: it builds one call's arrays, and makes the call."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....frameworks import dtype_name, to_host
from ...call import nesting
from ...call.argument import Argument
from ...call.example import RESULT
from ...oracles.results import Result
from ...run.layouts import Continued, Dense, Raised, Shifted, Tiled
from ...run.runner import Runner
from ...run.variation import Mode
from . import helpers, importing
from .rebuilding import Code, Rebuilder, keywords
from .script import Script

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
        is_fenced: Whether each array lies between unmapped addresses.
    """

    layouts: Sequence[Dense]
    mode: Mode
    name2end: Mapping[str, Result] | None
    returned: Mapping[str, str] = field(default_factory=dict)
    copied: Collection[str] = ()
    name2gap: Mapping[str, str] = field(default_factory=dict)
    moved: str | None = None
    is_fenced: bool = False


def can_call(function: object) -> bool:
    """Whether a script can import the function."""
    return importing.find(getattr(function, "func", function)) is not None


class CallWriter:
    """Writes the calls of one script. After a fault it reads nothing from the GPU."""

    def __init__(self, script: Script, runner: Runner) -> None:
        self._script, self._runner, self._example = script, runner, runner.example
        self._objects = Rebuilder(script, runner)
        self._toolkit = next(
            (each for each in self._example.toolkits if each.has_streams), self._example.toolkit
        )

    def function(self, name: str, plan: Plan) -> str:
        script, mode = self._script, plan.mode
        lines, variable2given = list[str](), dict[str, str]()
        for layout in plan.layouts:
            lines += self._array(layout, plan, variable2given)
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
        if plan.is_fenced:
            passes = ["with Fence():", *(f"    {line}" for line in passes)]
        lines += self._toolkit.seed_source(mode.seed)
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
        return "\n".join(
            [*self._toolkit.context_decorators(), f"def {name}({', '.join(moved)}):", *body]
        )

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

    def _array(self, layout: Dense, plan: Plan, variable2given: dict[str, str]) -> list[str]:
        """Return the lines that build an array. Note an expression for its values, if floats."""
        lines = self._laid_out(layout, plan.name2gap.get(layout.argument.name), variable2given)
        new = self._script.variable(layout.argument.name)
        return [*lines, f"{new} = fenced({new})"] if plan.is_fenced else lines

    def _laid_out(
        self, layout: Dense, gap: str | None, variable2given: dict[str, str]
    ) -> list[str]:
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
        is_guarded = gap is not None and layout.reach and argument.framework.is_mutable
        if layout.is_plain and not (has_own_source or is_guarded):
            return [f"{new} = {values}"]
        given = script.variable(f"{argument.name} dense")
        if not is_guarded:
            return [f"{given} = {values}", *layout.source(given, new)]
        self.define_guarded()
        lines = [f"{given} = {values}"]
        if has_own_source:
            whole = script.variable(f"{argument.name} whole")
            lines, given = [*lines, *layout.source(given, whole)], whole
        return [*lines, *layout.source_in(f"guarded({given}, {layout.reach}, {gap})", given, new)]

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
        if plan.name2gap:
            plan = replace(plan, name2gap={f"d {name}": "numpy.nan" for name in plan.name2end})
        assert plan.name2end is not None
        for name, end in plan.name2end.items():
            if name in name2upstream:
                example = replace(name2upstream[name], name=f"d {name}")
                layout = upstream.lay_out(name, example.cast(end.dtype), end.shape)
                lines += self._array(layout, plan, variable2given)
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
            function = self._objects.variable(example.call.op, "op")
        else:
            function = self._objects.variable(example.call.reference, "reference")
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

    def _module(self, module: object) -> str:
        if module is getattr(self._example.call.op, "__self__", None):
            return f"{self._objects.variable(self._example.call.op, 'op')}.__self__"
        return self._objects.source(module, type(module).__name__.lower())

    def _arguments(self, variables: Sequence[str], name2integer: Mapping[str, int]) -> str:
        call, objects = self._example.call, self._objects
        names = (name for name, _ in call.leaves())

        def write(leaf: object) -> object:
            name, number = next(names), self._example.number_of(leaf)
            if number is not None:
                return Code(variables[number])
            return name2integer[name] if name in name2integer else Code(objects.source(leaf, name))

        def write_fields(value: object, fields: Mapping[str, object]) -> Code:
            return Code(objects.with_fields(value, {k: repr(v) for k, v in fields.items()}))

        args, kwargs = nesting.replaced([call.args, dict(call.kwargs)], write, write_fields)
        self._import_containers([*args, *kwargs.values()])
        return ", ".join([*map(repr, args), *keywords({k: repr(v) for k, v in kwargs.items()})])

    def _import_containers(self, values: Iterable[object]) -> None:
        """The text of a named tuple, or of another subclass of a container, names its class."""
        for each in values:
            if isinstance(each, tuple | list | dict):
                if type(each) not in (tuple, list, dict):
                    self._objects.class_name(type(each))
                self._import_containers(each.values() if isinstance(each, dict) else each)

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
