"""Which axes of the arguments might grow together: as the user names them, or by their sizes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...exceptions import ArgumentTypeError, InputError, is_explained
from ...frameworks.toolkits.numpy import Sizes
from . import promises
from .argument import Argument
from .promises import Lengths

__tracebackhide__ = is_explained

_MOST_SINGLES = 4  # A larger set that the op refuses is not tried one axis at a time.


@dataclass(frozen=True)
class AxisSet:
    """Axes whose lengths change together, with the other arguments that must follow them.

    Attributes:
        members: An argument's number and an axis of it, for each.
        size: The set's length in the example. A member of another length keeps its ratio to this,
            as query heads do to key heads.
        named: Whether the user has vouched for it.
        integers: The names of the integer arguments that keep their ratio to the length.
        offsets: The arguments that hold cumulative offsets along the axes.
        counts: The members' arguments that hold the lengths of the segments instead.
        promised: The lengths that the user has given in `sizes`. None means any.
    """

    members: tuple[tuple[int, int], ...]
    size: int
    named: bool = False
    integers: tuple[str, ...] = ()
    offsets: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()
    promised: Lengths | None = None

    @property
    def is_segmented(self) -> bool:
        return bool(self.offsets or self.counts)

    def allows(self, length: int) -> bool:
        return self.promised is None or length in self.promised

    def is_simple(self, arguments: Sequence[Argument]) -> bool:
        """Whether all of the axes have one length, and nothing else follows them."""
        is_even = all(arguments[number].shape[axis] == self.size for number, axis in self.members)
        return is_even and not (self.integers or self.is_segmented)

    def overlaps(self, other: "AxisSet") -> bool:
        return not set(self.members).isdisjoint(other.members)

    def axes_of(self, number: int) -> list[int]:
        return [axis for member, axis in self.members if member == number]

    @property
    def numbers(self) -> list[int]:
        """The arguments that have one of the axes."""
        return list(dict.fromkeys(number for number, _ in self.members))

    def scaled(self, number: int, shape: Sizes, new: int, old: int) -> Sizes:
        """Return the shape of that argument, once the set's length has gone from `old` to `new`."""
        return tuple(
            n * new // old if (number, axis) in self.members else n for axis, n in enumerate(shape)
        )

    def describe(self, arguments: Sequence[Argument]) -> str:
        """Name the axes, as in "axis 1 of x and g, axis 0 of w"."""
        axis2names: dict[int, list[str]] = {}
        for number, axis in self.members:
            axis2names.setdefault(axis, []).append(arguments[number].name)
        text = ", ".join(f"axis {axis} of {listed(names)}" for axis, names in axis2names.items())
        following = [*self.integers, *(arguments[number].name for number in self.offsets)]
        return f"{text} (with {listed(following)})" if following else text


def listed(names: Iterable[str]) -> str:
    """Join names, as in "q, k and v"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def named(arguments: Sequence[Argument], axes: object, sizes: object) -> list[AxisSet] | None:
    """Read the arguments `axes` and `sizes` of `gpu_check.limits`. None if neither is given."""
    if axes is None:
        promises.read(sizes, {})
        return None
    form = 'one string for each array, such as ["b t _", "b t"]'
    texts = [axes] if isinstance(axes, str) else axes
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise ArgumentTypeError(f"axes is {axes!r}; give {form}")
    if len(texts) != len(arguments):
        names = listed(each.name for each in arguments)
        raise InputError(f"axes has {len(texts)} strings, and the arrays are {names}; give {form}")
    name2members: dict[str, list[tuple[int, int]]] = {}
    for number, (argument, text) in enumerate(zip(arguments, texts, strict=True)):
        words = text.replace(",", " ").split()
        if len(words) != len(argument.shape):
            raise InputError(
                f"axes gives {text!r} for {argument.name}, whose shape is {argument.shape}; "
                "give a name for each axis, and _ for one that never grows"
            )
        for axis, word in enumerate(words):
            name2members.setdefault(word, []).append((number, axis))
    name2members.pop("_", None)
    name2size = {}
    for name, members in name2members.items():
        found = sorted({arguments[number].shape[axis] for number, axis in members})
        if len(found) > 1 or not found[0]:
            raise InputError(
                f"axes gives the name {name!r} to axes of size {listed(map(str, found))}; axes "
                "that grow together must have one size, which is not 0"
            )
        name2size[name] = found[0]
    name2lengths = promises.read(sizes, name2size)
    return [
        AxisSet(tuple(members), name2size[name], named=True, promised=name2lengths.get(name))
        for name, members in name2members.items()
    ]


def guesses(shapes: Sequence[Sizes]) -> list[AxisSet]:
    """Return sets that take one axis from each argument that has their size, largest sets first."""
    sets = []
    for size in dict.fromkeys(size for shape in shapes for size in shape if size):
        having = [
            (number, [axis for axis, n in enumerate(shape) if n == size])
            for number, shape in enumerate(shapes)
            if size in shape and 0 not in shape
        ]
        for rank in range(max((len(axes) for _, axes in having), default=0)):
            members = tuple((number, axes[min(rank, len(axes) - 1)]) for number, axes in having)
            sets.append(AxisSet(members, size))
    return sorted(sets, key=lambda each: (-len(each.members), each.members[0]))


def alternatives(shapes: Sequence[Sizes], guess: AxisSet, *, refused: bool) -> Iterator[AxisSet]:
    """Yield other sets with the guess's first axis, for when the sizes match only by chance.

    If the op has `refused` the guess, it checks shapes, so that riskier sets are safe to try.
    """
    number, axis = guess.members[0]
    from_end = axis - len(shapes[number])
    equal = [(n, a) for n, s in enumerate(shapes) for a, size in enumerate(s) if size == guess.size]
    choices = [
        [(n, a) for n, a in equal if a - len(shapes[n]) == from_end],  # As they would broadcast.
        [(n, a) for n, a in equal if a == axis],
    ]
    if refused:
        choices.append(equal)
        if len(guess.members) <= _MOST_SINGLES:
            choices += [[member] for member in guess.members]
    for members in dict.fromkeys(map(tuple, choices)):
        if members != guess.members:
            yield AxisSet(members, guess.size)
