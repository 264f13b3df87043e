"""Describe a kernel's bad access: its source line, its address, and the overflow behind it."""

import ctypes
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from ..diagnostics import source_lines
from ..frameworks import framework_of
from .compiler import own_sources

# An address further than this from every array is not described by its distance from one.
_NEAR_ELEMENTS = 2**33


class SignedOverflow(ctypes.Structure):
    """Mirrors `Overflow` in abi.h."""

    _fields_ = (
        ("file", ctypes.c_char_p),
        ("line", ctypes.c_uint),
        ("column", ctypes.c_uint),
        ("operation", ctypes.c_char),
        ("left", ctypes.c_int),
        ("right", ctypes.c_int),
    )

    @property
    def exact(self) -> int:
        left, right = int(self.left), int(self.right)
        return {b"+": left + right, b"-": left - right, b"*": left * right}[self.operation]

    @property
    def wrapped(self) -> int:
        return ctypes.c_int32(self.exact).value

    def __str__(self) -> str:
        operands = [self.left, self.right]
        if self.operation != b"-":  # The compiler may have swapped them, so fix an order.
            operands.sort(reverse=True)
        text = f" {self.operation.decode()} ".join(map(str, operands))
        return f"{text} = {self.exact} wraps to {self.wrapped} in int32"


class Fault(ctypes.Structure):
    """Mirrors `Fault` in faults.h."""

    _fields_ = (
        ("happened", ctypes.c_bool),
        ("has_address", ctypes.c_bool),
        ("address", ctypes.c_uint64),
        ("block", ctypes.c_uint * 3),
        ("frames", ctypes.c_uint64 * 16),
        ("thread", ctypes.c_uint),
        ("overflows", SignedOverflow * 8),
    )


class _Array(NamedTuple):
    """An array argument: its position from 1, its addresses, and the bytes of one element."""

    number: int
    addresses: range
    itemsize: int


def describe(
    fault: Fault,
    replay: Callable[[bool], Fault | None],
    library: str,
    source: str,
    args: Sequence[Any],
) -> str:
    """Return the message for `fault`, which a kernel in the file `library` made.

    `replay(signed)` makes the fault again in an instrumented build, if it can.
    """
    texts = source_lines(source)

    def quoted(place: str) -> list[str]:
        return [f"    {texts[place]}"] if place in texts else []

    what = (
        f"illegal address {fault.address:#x}"
        if fault.has_address
        else "an address that is misaligned or far out of range"
    )
    again = replay(False)
    who = f"thread {again.thread} of block" if again else "block"
    places = places_of(library, filter(None, fault.frames))
    lines = [f"{what}{f' at {places[0]}' if places else ''}, in {who} {tuple(fault.block)}"]
    lines += quoted(places[0]) if places else ["  (addr2line, from binutils, gave no line for it)"]
    lines += [f"  called from {place}" for place in places[1:]]

    arrays = list(_arrays(args)) if fault.has_address else []
    overflows = _overflows(again)
    causes = [each for each in overflows if _explains(each, fault.address, arrays)]
    if not causes and any(_wrapped(fault.address, array) for array in arrays):
        # Signed indices also report products that fit an unsigned, so only a cause counts.
        signed = _overflows(replay(True))
        causes = [each for each in signed if _explains(each, fault.address, arrays)]
    lines += _distance(fault.address, arrays)
    for each in causes or overflows:
        place = f"{PurePath(each.file.decode(errors='replace'))}:{each.line}"
        lines += [f"  {place}: {each}", *quoted(place)]
    if causes:
        lines.append("  Without the wrap it would be in bounds. Cast an operand to long long.")
    elif overflows:
        lines.append("  The thread computed this before the access, but it may be unrelated.")
    return "\n".join(lines)


def access_line(fault: Fault, library: str, source: str) -> tuple[str, str] | None:
    """Return the "file:line" of the fault's access, and that line's text."""
    places = places_of(library, filter(None, fault.frames))
    return (places[0], source_lines(source).get(places[0], "")) if places else None


def binutils(*command: str) -> str:
    """Return what one of the programs of binutils prints, which is nothing if it is missing."""
    try:
        return subprocess.run(
            command, input="", capture_output=True, text=True, errors="replace", check=False
        ).stdout
    except OSError:
        return ""


def places_of(library: str, offsets: Iterable[int]) -> list[str]:
    """Return the "file:line" in the user's source of code in a library, innermost first."""
    output = binutils("addr2line", "--inlines", "-e", library, *map(hex, offsets))
    # A relative name comes back under the directory of the build.
    found = re.findall(r"^(?:.*/gpulimits-\w+/)?(?:\./)*(.+):([1-9]\d*)", output, re.M)
    ours = {*own_sources(), "main.cpp", "??"}
    return list(dict.fromkeys(f"{file}:{line}" for file, line in found if file not in ours))


def element_at(address: int, args: Sequence[Any]) -> str | None:
    """Name the element of an array argument that lies at the address, if one does."""
    for array in _arrays(args):
        if address in array.addresses:
            index = (address - array.addresses.start) // array.itemsize
            return f"element {index:,} of argument {array.number}"
    return None


def _arrays(args: Sequence[Any]) -> Iterator[_Array]:
    for number, argument in enumerate(args, 1):
        if (framework := framework_of(argument)) and argument.ndim:
            start = framework.address(argument)
            yield _Array(number, range(start, start + argument.nbytes), argument.itemsize)


def _overflows(fault: Fault | None) -> list[SignedOverflow]:
    return [each for each in fault.overflows if each.operation != b"\0"] if fault else []


def _wrapped(address: int, array: _Array) -> bool:
    """Whether the address would lie in the array, but for an index that wrapped in 32 bits."""
    return address + 2**32 * array.itemsize in array.addresses


def _explains(overflow: SignedOverflow, address: int, arrays: Sequence[_Array]) -> bool:
    """Whether the exact result, as a count of elements or bytes, puts the address in an array."""
    lost = overflow.exact - overflow.wrapped
    return any(
        address + lost * unit in array.addresses for array in arrays for unit in (1, array.itemsize)
    )


def _distance(address: int, arrays: Sequence[_Array]) -> list[str]:
    """Return a line that gives the address as an index of the array that it likeliest belongs to.

    That is one in which it would lie but for a 32-bit wrap, or else the nearest.
    """
    for array in arrays:
        if _wrapped(address, array):
            index = (address - array.addresses.start) // array.itemsize
            return [
                f"  that is element {index:,} of argument {array.number}, "
                f"which is {index + 2**32:,} as an int32"
            ]

    def gap(array: _Array) -> int:
        return max(array.addresses.start - address, address - array.addresses.stop)

    nearest = min(arrays, key=gap, default=None)
    if nearest is None or gap(nearest) > _NEAR_ELEMENTS * nearest.itemsize:
        return []
    index = (address - nearest.addresses.start) // nearest.itemsize
    size = len(nearest.addresses) // nearest.itemsize
    return [f"  that is element {index:,} of argument {nearest.number}, whose size is {size:,}"]
