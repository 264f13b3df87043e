"""Parse the text of TTIR, the first form that Triton compiles a kernel to.

The text is parsed because Triton's bindings cannot read an operation's integer attributes. MLIR
prints one operation on each line, and opens a region at the end of one.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from ...sources import short_path

_NAME = r"%[\w$.\-]+"
_USE = re.compile(_NAME + r"(?:#\d+)?")
_RESULT = re.compile(rf"({_NAME})(?::(\d+))?")
_DECLARATION = re.compile(f"({_NAME}) = ")
_TARGET = re.compile(r"(\^\w+)(\([^:]*)?")
_TYPE = re.compile(r"(?:tensor<((?:\d+x)*))?(!tt\.ptr<)?(?<![a-wyz_])(i\d+|b?f\d+|tensordesc)")
_OPERATION = re.compile(r'(?:(%[^=]*?) = )?"?([a-z_]+\.[\w.]+)"?(.*)')
_LOCATION = re.compile(r" loc\((#loc\d*|unknown)\)$")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_ATTRIBUTES = re.compile(r" <?\{[^{}]*\}>?")
_INTEGER = re.compile(r" (?:dense<)?(true|false|-?\d+)>?(?: |$)")


class ParseError(ValueError):
    """The text is not TTIR as this module knows it."""


@dataclass(frozen=True)
class Type:
    """A scalar or tensor type. For a pointer, `element` is the type that it points to."""

    shape: tuple[int, ...]
    element: str
    pointer: bool

    @cached_property
    def bits(self) -> int:
        """The width of an integer or an address, or 0 for any other type."""
        return 64 if self.pointer else int(self.element[1:]) if self.element[0] == "i" else 0

    @cached_property
    def itemsize(self) -> int:
        """The bytes of one element in memory."""
        return max(1, int(self.element.lstrip("ibf")) // 8)


class Place(NamedTuple):
    """A line of Python source."""

    file: str
    line: int

    @property
    def is_in_triton(self) -> bool:
        """Whether the line is in Triton's own library, as those of `tl.sum` are."""
        return "/triton/language/" in self.file.replace("\\", "/")

    def __str__(self) -> str:
        return f"{short_path(self.file)}:{self.line}"


@dataclass(eq=False)
class Block:
    """A list of operations, and the values that it takes. Values are numbered through a module."""

    label: str = ""
    arguments: list[int] = field(default_factory=list)
    operations: list["Operation"] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Operation:
    """One operation.

    - `text`: the rest of its line, from which attributes are read.
    - `types`: those that its line ends with, in order.
    - `value`: for an integer or boolean constant, its value in every lane.
    - `constants`: that value of each operand, or None if the operand is no such constant.
    - `regions`: its bodies, each a list of blocks.
    - `targets`: for a branch, the label of each block that it may go to, and the values to pass.
    - `places`: its source line, then those of the calls that it was inlined from.
    - `last_uses`: its operands and results that nothing later uses, so that they can be dropped.
    """

    name: str
    # Tuples, as a run keeps some 100,000 operations, and the garbage collector walks each list.
    results: tuple[int, ...]
    operands: tuple[int, ...]
    text: str
    types: Sequence[Type]
    value: int | None = None
    constants: tuple[int | None, ...] = ()
    regions: tuple[list[Block], ...] = ()
    targets: tuple[tuple[str, tuple[int, ...]], ...] = ()
    places: tuple[Place, ...] = ()
    last_uses: tuple[int, ...] = ()

    def attribute(self, name: str) -> int:
        """Return an integer attribute."""
        return int(self.word(rf"\b{name} = (-?\d+)"))

    def word(self, pattern: str) -> str:
        """Return the first group of `pattern` in the operation's text."""
        if match := re.search(pattern, self.text):
            return match[1]
        raise ParseError(f"{self.name}{self.text} does not match {pattern}")

    @property
    def callee(self) -> str:
        """The name of the function that this defines or calls."""
        return self.word(r'@("[^"]*"|[^(]+)')

    def inside(self) -> Iterator["Operation"]:
        """Yield the operations in this one's regions, at any depth."""
        for region in self.regions:
            for block in region:
                for operation in block.operations:
                    yield operation
                    yield from operation.inside()


@dataclass(eq=False)
class Module:
    """A kernel's `tt.func`, whose `types` are its parameters', and all else in its text.

    - `functions`: every function, by name.
    - `operations`: those inside the functions, at any depth.
    """

    kernel: Operation
    functions: dict[str, Operation]
    operations: list[Operation]

    @cached_property
    def most_elements(self) -> int:
        """The size of its largest tensor."""
        shapes = {kind.shape for each in self.operations for kind in each.types}
        return max(map(math.prod, shapes), default=1)


def parse(text: str) -> Module:
    """Return the module that `text` holds, or raise ParseError."""
    return _Parser(text).module()


class _Parser:
    """Reads a module line by line.

    Attributes:
        _lines, _locations: The lines of the module, and the text of each `#loc` by name.
        _location2places: The source lines of each `#loc` that has been looked up.
        _numbers, _count: The number of the latest value of each name, and how many there are.
        _constants: The value of each integer constant, by its number.
        _open: The operations whose regions are being read, innermost last.
    """

    def __init__(self, text: str) -> None:
        lines = [line.strip() for line in text.split("\n")]
        self._lines = [line for line in lines if line and not line.startswith("#")]
        self._locations = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", text, re.M))
        self._location2places: dict[str, tuple[Place, ...]] = {}
        self._numbers: dict[str, int] = {}
        self._count = 0
        self._constants: dict[int, int] = {}
        self._open: list[Operation] = []

    def module(self) -> Module:
        top = Operation("module", (), (), "", (), regions=([Block()],))
        if not self._lines or not self._lines[0].startswith("module"):
            raise ParseError("it does not start with a module")
        self._open.append(top)
        for line in self._lines[1:]:
            if not self._open:
                raise ParseError(f"{line!r} follows the module")
            self._read(line)
        functions = [each for each in top.regions[0][0].operations if each.name == "tt.func"]
        kernels = [each for each in functions if each.text.startswith(" public")]
        if self._open or len(kernels) != 1:
            raise ParseError("it does not hold one whole kernel")
        operations = [each for function in functions for each in function.inside()]
        _note_last_uses([*functions, *operations])
        return Module(kernels[0], {each.callee: each for each in functions}, operations)

    def _read(self, line: str) -> None:
        places: tuple[Place, ...] = ()
        if location := _LOCATION.match(line, max(0, line.rfind(" loc("))):
            line, places = line[: location.start()], self._places(location[1])
        owner = self._open[-1]
        if line.startswith("^"):
            region = owner.regions[-1]
            if not region[-1].operations:  # The label is that of the region's first block.
                region.pop()
            names = re.findall(f"({_NAME}):", line)
            region.append(Block(re.split(r"[(:]", line)[0], [self._define(n) for n in names]))
        elif line.startswith("}") and line.endswith("{"):
            owner.regions += ([Block()],)
        elif line.startswith("}"):
            owner.places = places
            owner.types = _types(_ATTRIBUTES.sub("", line)) or owner.types
            self._open.pop()
        else:
            operation = self._operation(line)
            operation.places = places
            owner.regions[-1][-1].operations.append(operation)
            if operation.regions:
                self._open.append(operation)

    def _operation(self, text: str) -> Operation:
        line = _split(text)
        operands = self._uses(line.operands)
        results = tuple(map(self._define, line.results))
        constants = tuple(map(self._constants.get, operands))
        operation = Operation(
            line.name, results, operands, line.text, line.types, line.value, constants
        )
        if line.targets:
            operation.targets = tuple((label, self._uses(passed)) for label, passed in line.targets)
        if line.value is not None:
            self._constants[results[0]] = line.value
        if text.endswith("{"):
            operation.regions = ([Block(arguments=[self._define(e) for e in line.declared])],)
        return operation

    def _define(self, name: str) -> int:
        self._numbers[name] = self._count = self._count + 1
        return self._count

    def _uses(self, names: Sequence[str]) -> tuple[int, ...]:
        try:
            return tuple([self._numbers[name] for name in names])
        except KeyError as error:
            raise ParseError(f"{error} is used before it is defined") from None

    def _places(self, location: str) -> tuple[Place, ...]:
        if location not in self._location2places:
            places: tuple[Place, ...] = ()
            for part in _location_parts(self._locations.get(location, "")):
                places += self._places(part) if isinstance(part, str) else (part,)
            self._location2places[location] = places
        return self._location2places[location]


class _Line(NamedTuple):
    """The parts of an operation's line, as in `Operation`, but with values by their names.

    `declared` has the arguments of its first region, as a loop declares with `%i = %start`.
    """

    name: str
    text: str
    results: tuple[str, ...]
    operands: tuple[str, ...]
    declared: tuple[str, ...]
    targets: tuple[tuple[str, list[str]], ...]
    types: Sequence[Type]
    value: int | None


@lru_cache(maxsize=2**15)  # The variants of a kernel have most lines in common.
def _split(line: str) -> _Line:
    match = _OPERATION.fullmatch(line)
    if match is None:
        raise ParseError(f"{line!r} is not an operation")
    defined, name, text = match.groups("")
    bare = _STRING.sub("", text)
    if name == "tt.func":
        parameters = re.findall(rf"({_NAME}): (\S+)", bare)
        types = [_types(f": {kind}") for _, kind in parameters]
        if not all(types):
            raise ParseError(f"{line!r} has a parameter of an unknown type")
        declared = tuple(each for each, _ in parameters)
        return _Line(name, text, (), (), declared, (), [first for first, *_ in types], None)
    bare = _ATTRIBUTES.sub("", bare)  # An attribute has a type too, as in `{n = 3 : i32}`.
    results = []
    for result, count in _RESULT.findall(defined):
        results += [f"{result}#{n}" for n in range(int(count))] if count else [result]
    operands = tuple(_USE.findall(_DECLARATION.sub("", bare)))
    declared = tuple(_DECLARATION.findall(bare))
    targets = tuple((label, _USE.findall(passed)) for label, passed in _TARGET.findall(bare))
    value = None
    if name == "arith.constant" and (literal := _INTEGER.match(bare)):
        value = int({"true": "1", "false": "0"}.get(literal[1], literal[1]))
    return _Line(name, text, tuple(results), operands, declared, targets, _types(bare), value)


@lru_cache(maxsize=2**15)
def _location_parts(text: str) -> list[Place | str]:
    """Return a location's source lines, and the names of the locations that it refers to."""
    parts: list[Place | str] = []
    for file, line, other in re.findall(r'"([^"]*)":(\d+)|(#loc\d*)', text):
        # MLIR writes a quote, and each byte that is not ASCII, as \ and two hex digits.
        raw = re.sub(rb"\\(\\|[0-9A-F]{2})", _unescaped, file.encode())
        parts.append(other or Place(raw.decode(errors="replace"), int(line)))
    return parts


def _note_last_uses(operations: list[Operation]) -> None:
    """A value that another block uses has no last use, as that block may run again."""
    uses = Counter(value for each in operations for value in each.operands)
    for block in (block for each in operations for region in each.regions for block in region):
        left = {value: uses[value] for each in block.operations for value in each.results}
        for each in block.operations:
            for value in each.operands:
                if value in left:
                    left[value] -= 1
            each.last_uses = tuple([n for n in each.operands + each.results if left.get(n) == 0])


def _unescaped(match: re.Match[bytes]) -> bytes:
    return b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)])


def _types(text: str) -> tuple[Type, ...]:
    """Return the types after the last colon of `text`."""
    _, colon, tail = text.rpartition(": ")
    return _types_in(tail if colon else "")


@lru_cache(maxsize=2**12)
def _types_in(text: str) -> tuple[Type, ...]:
    return tuple(
        Type(tuple(map(int, shape.split("x")[:-1])), element, bool(pointer))
        for shape, pointer, element in _TYPE.findall(text)
    )
