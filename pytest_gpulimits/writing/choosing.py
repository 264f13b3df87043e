"""Choose the cases of a test function to run, and the calls of an op to keep.

Both choices are made in one way: the best candidate first, and then each time the one that adds
the most options which no chosen one has.
"""

import enum
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from .records import ExampleCall

MOST_CASES = 4  # Of one test function.
MOST_EXAMPLES = 6  # Of one op.
MOST_INNER_EXAMPLES = 2  # Of an op that its package does not export.
_SMALL_ELEMENTS = 2**23  # A larger example is slow to check, so it serves only as an op's first.
_LEAST_CASES = 2  # The first may skip itself.
# An axis of length 1 hides strides and ties, so it counts as this long. An empty one shows nothing.
_LENGTH2COST = {1: 16, 0: 2**20}


def size_of(lengths: Iterable[int]) -> int:
    """Return the product of these lengths, as it counts in the choice of a small example."""
    return math.prod(_LENGTH2COST.get(length, length) for length in lengths)


def _covering(
    candidates: Sequence[Collection[str]], known: Sequence[Collection[str]] = ()
) -> Iterator[int]:
    """Yield the places of sets of options, given best first, while they add any to `known`."""
    covered = {option for each in known for option in each}
    if candidates and not known:
        covered.update(candidates[0])
        yield 0
    while any(gains := [len(set(each) - covered) for each in candidates]):
        covered.update(candidates[best := gains.index(max(gains))])
        yield best


def choose_cases(cases: Sequence[Mapping[str, object]]) -> list[int]:
    """Return the places of the cases to run, given each one's parameters.

    Positive integers are taken for sizes, and all else for options.
    """
    leaves = [list(_leaves(each, "")) for each in cases]
    order = sorted(range(len(cases)), key=lambda place: _case_size(leaves[place]))
    options = [{f"{name}={_option(value)}" for name, value in leaves[place]} for place in order]
    chosen = dict.fromkeys([*_covering(options), *range(min(_LEAST_CASES, len(cases)))])
    return [order[place] for place in chosen][:MOST_CASES]


def _leaves(value: object, name: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, f"{name}.{key}")
    elif isinstance(value, list) and value and all(type(each) is int for each in value):
        yield name, max(value) if value == sorted(value) else math.prod(value)  # Offsets, or sizes.
    elif isinstance(value, tuple | list):
        for number, item in enumerate(value):
            yield from _leaves(item, f"{name}.{number}")
    else:
        yield name, value


def _case_size(leaves: Iterable[tuple[str, object]]) -> int:
    return size_of(value for _, value in leaves if type(value) is int and value > 0)


def _option(value: object) -> str:
    """Return text that is the same for two parameters unless they may choose other kernels.

    It holds no address, as each of xdist's workers must make the same choice.
    """
    if isinstance(value, bool | str | enum.Enum | None) or type(value).__name__ == "dtype":
        return str(value)
    if isinstance(value, int | float):
        return "negative" if value < 0 else "zero" if value == 0 else "positive"
    return str(getattr(value, "__name__", type(value).__name__))


def option_of(value: object) -> str:
    """Return the same for an argument of an op. A small integer may be an axis or a mode."""
    return str(value) if type(value) is int and abs(value) <= 2 else _option(value)


def choose_examples(
    calls: Iterable[ExampleCall], op2written: Mapping[str, Sequence[Collection[str]]]
) -> list[ExampleCall]:
    """Return the calls to add, given the options of each op's checks so far."""
    op2calls = defaultdict(list)
    for each in sorted(calls, key=lambda each: (each.op.id, each.rank, each.test, each.options)):
        op2calls[each.op.id].append(each)
    exporting = exporting_packages(each[0] for each in op2calls.values())
    chosen = []
    for op, ranked in op2calls.items():
        written = op2written.get(op, [])
        most = MOST_INNER_EXAMPLES if is_inner(ranked[0], exporting) else MOST_EXAMPLES
        first = None if written else ranked[0]
        usable = [each for each in ranked if each is first or each.elements <= _SMALL_ELEMENTS]
        places = _covering([each.options for each in usable], written)
        chosen += [usable[place] for place in places][: max(0, most - len(written))]
    return chosen


def exporting_packages(calls: Iterable[ExampleCall]) -> set[str]:
    return {_package(each) for each in calls if each.op.is_exported}


def is_inner(call: ExampleCall, exporting: Collection[str]) -> bool:
    """Whether the op is not exported, in a package that does export others."""
    return not call.op.is_exported and _package(call) in exporting


def with_kernels(calls: Collection[ExampleCall]) -> list[ExampleCall]:
    """Leave out the calls that only use a framework, unless their package has no others.

    In a library of kernels those are references and helpers, whose bugs would be the framework's.
    An exported class is neither, so it stays.
    """
    packages = {_package(each) for each in calls if each.has_kernels}
    having = {each.op.id for each in calls if each.has_kernels}
    classes = {each.op.id for each in calls if each.op.is_class and each.op.is_exported} - having
    return [
        each
        for each in calls
        if each.has_kernels or each.op.id in classes or _package(each) not in packages
    ]


def _package(call: ExampleCall) -> str:
    return call.op.module.partition(".")[0]
