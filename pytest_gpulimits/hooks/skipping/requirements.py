"""What a test asks of the hardware: its markers, checked and turned into one frozen record."""

import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pytest

from ...exceptions import InputError, did_you_mean
from ...hardware.specs.sizes import GIB, parse_size
from ...ledger.shares import MemoryRequest
from .hardware_rules import HardwareRule, read_hardware_rule
from .marks import Marker, check_keywords, finding_ids
from .spelling import spell_example, spell_keyword, spell_marker


@dataclass(frozen=True)
class Requirements:
    """One field for each kind of marker. `marker2origin` names the file's rule that gave one."""

    vram: MemoryRequest | None = None
    host_memory: MemoryRequest | None = None
    rules: tuple[HardwareRule, ...] = ()
    needs_real_gpu: int = 0
    emulate_without_gpu: bool = False
    clear_last_error: bool = False
    fence: bool | None = None  # None leaves it to --gpu-fence.
    known2origin: Mapping[str, str | None] = field(default_factory=dict)  # By a finding's id.
    known2reason: Mapping[str, str] = field(default_factory=dict)  # If only this hardware has it.
    marker2origin: Mapping[str, str | None] = field(default_factory=dict)


def read_requirements(markers: Iterable[Marker], params: Mapping[str, object]) -> Requirements:
    """Read markers, nearest first.

    Every hardware rule applies, and every known finding. Of each other kind, the nearest does.
    """
    fields: dict[str, Any] = {}
    rules, origins = [], {}
    known2origin: dict[str, str | None] = {}
    for mark in markers:
        try:
            if mark.name.endswith("_hardware"):
                rules.append(read_hardware_rule(mark))
            elif mark.name == "known_findings":
                for each in _finding_ids(mark):
                    known2origin.setdefault(each, mark.origin)
            elif mark.name not in fields:
                fields[mark.name], origins[mark.name] = _value(mark, params), mark.origin
        except InputError as error:
            raise InputError(f"{spell_marker(mark)}: {error}") from None
    return Requirements(
        rules=tuple(rules), marker2origin=origins, known2origin=known2origin, **fields
    )


def _finding_ids(mark: Marker) -> tuple[str, ...]:
    check_keywords(mark, "reason")
    example = spell_example(mark, "softmax:strided-x", "softmax_kernel@3fa2c1")
    return finding_ids(mark.args, example)


def _value(mark: Marker, params: Mapping[str, object]) -> MemoryRequest | int | None:
    if mark.name == "vram":
        check_keywords(mark, "gib", "bytes", "oom")
        return _request(mark, params)
    if mark.name == "host_memory":
        check_keywords(mark, "gib", "bytes")
        return _request(mark, params)
    if mark.name == "needs_real_gpu":
        check_keywords(mark, "count")
        counts = [*mark.args, *mark.kwargs.values()] or [1]
        if len(counts) != 1 or type(counts[0]) is not int or counts[0] < 1:
            one, two = ("", "(count=2)") if mark.origin is None else (" = true", " = 2")
            raise InputError(f"write {mark.name}{one}, or {mark.name}{two} with 1 or more")
        return counts[0]
    if mark.name == "fence":
        check_keywords(mark, "on")
        choices = [*mark.args, *mark.kwargs.values()] or [True]
        if len(choices) != 1 or type(choices[0]) is not bool:
            on = spell_example(mark) if mark.origin else mark.name
            raise InputError(f"write {on}, or {spell_example(mark, False)} to opt out")
        return choices[0]
    if mark.args or mark.kwargs:
        bare = spell_example(mark) if mark.origin else f"@pytest.mark.{mark.name}"
        raise InputError(f"it takes no arguments; write {bare}")
    return True


def _request(mark: Marker, params: Mapping[str, object]) -> MemoryRequest | None:
    forms = f"write {spell_example(mark, '16 GiB')}"
    if mark.origin is None:
        forms += f", {mark.name}(gib=16) or {mark.name}(bytes=n)"
    oom = mark.kwargs.get("oom")
    if oom not in (None, "fail", "skip"):
        choices = (spell_keyword(mark, "oom", value) for value in ("skip", "fail"))
        raise InputError(f"write {' or '.join(choices)}")
    units = [unit for unit in ("gib", "bytes") if unit in mark.kwargs]
    given = len(mark.args) + len(units)
    if given == 0 and oom == "skip":
        return MemoryRequest(oom=oom)
    if given != 1:
        raise InputError(f"it needs exactly one size; {forms}")
    if mark.args:
        (text,) = mark.args
        if not isinstance(text, str):
            is_number = isinstance(text, numbers.Real)
            problem = "a bare number is ambiguous" if is_number else "that is not a size"
            raise InputError(f"{problem}; {forms}")
        whole = text.strip().lower() == "all"
        return MemoryRequest(None if whole else parse_size(text), whole, oom)
    amount = mark.kwargs[units[0]]
    if computed := callable(amount):
        amount = _call_with_params(amount, params)
    if amount is None:
        return None
    if (
        isinstance(amount, bool)
        or not isinstance(amount, numbers.Real)
        or amount < 0
        or amount != amount  # NaN. math.isnan overflows on a large integer.
    ):
        raise InputError(f"{units[0]} is {amount!r}, not a number of 0 or more; {forms}")
    if not amount < 2.0**64:
        raise InputError(f"{units[0]} is {amount!r}, more than any machine has; {forms}")
    # Through float, since NumPy's 32-bit integers would overflow.
    return MemoryRequest(
        math.ceil(float(amount) * (GIB if units[0] == "gib" else 1)), oom=oom, computed=computed
    )


def _call_with_params(function: Callable[..., object], params: Mapping[str, object]) -> object:
    """Pass the parameters that `function` names, or all of them if it takes **keywords."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        raise InputError("the function does not name its parameters; wrap it in a lambda") from None
    wanted: dict[str, object] = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            wanted.update(params)
        elif name in params:
            wanted[name] = params[name]
        elif (
            parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL
        ):
            raise InputError(
                f"the function takes {name!r}, which the test is not parametrized with"
                f"{did_you_mean(name, params)}; its parameters are: {', '.join(params) or 'none'}"
            )
    try:
        return function(**wanted)
    except (Exception, pytest.fail.Exception) as error:
        raise InputError(f"the function raised {error!r} for {wanted}") from None
