"""The bugs that the evaluator finds, and their messages."""

import linecache
from collections.abc import Sequence
from dataclasses import dataclass

from ...hardware.specs.records import Dim3
from ...sources import Site
from ..ir.integers import Wraparound
from ..ir.ttir import Operation, Place
from .accesses import Buffer


@dataclass(eq=False)
class KernelBug(Exception):
    """A bug, which ends the evaluation: the access, loop or branch that goes wrong, and where."""

    operation: Operation
    program: Dim3

    def describe(self, kernel: str, where: str) -> str:
        """Return the message. `where` names the program."""
        raise NotImplementedError

    def site(self, kernel: str) -> Site:
        """Return the line to mend."""
        return Site.in_python(kernel, *source_of(self.operation.places))


@dataclass(eq=False)
class UsedOverflow(KernelBug):
    """An overflow has changed the operation, or the `part` of it that is named, such as "mask"."""

    overflow: Wraparound
    part: str = ""

    def site(self, kernel: str) -> Site:
        return Site.in_python(kernel, *source_of(self.overflow.places))._replace(overflows=True)

    def describe(self, kernel: str, where: str) -> str:
        used, cause = source_of(self.operation.places), source_of(self.overflow.places)
        at = f"line {used.line}" if used.file == cause.file else str(used)
        user = f"{self.part} of the {noun(self.operation)}" if self.part else noun(self.operation)
        return (
            f"{cause}, in {kernel}: {self.overflow.text}\n{quote(cause)}"
            f"  which the {user} at {at} uses, {where}. Cast an operand with .to(tl.int64)."
        )


@dataclass(eq=False)
class StrayAccess(KernelBug):
    """An access of `size` bytes lies outside the storage of `buffer`."""

    address: int
    size: int
    buffer: Buffer

    def describe(self, kernel: str, where: str) -> str:
        used, storage = source_of(self.operation.places), self.buffer.storage
        element, first, end = (
            (at - self.buffer.address) // self.size
            for at in (self.address, storage.start, storage.stop)
        )
        return (
            f"{used}, in {kernel}: the {noun(self.operation)} reaches element {element:,} of "
            f"{self.buffer.name}, whose storage has elements {first:,} to {end - 1:,}\n"
            f"{quote(used)}  {where}."
        )


def noun(operation: Operation) -> str:
    """Return what a Triton user calls the operation."""
    words = {"scf.for": "loop", "scf.while": "loop", "scf.if": "branch", "cf.cond_br": "branch"}
    return words.get(operation.name, operation.name.partition(".")[2].replace("_", " "))


def source_of(places: Sequence[Place]) -> Place:
    """Return the innermost place that is not in Triton's own library."""
    own = (place for place in places if not place.is_in_triton)
    return next(own, Place("<no line information>", 0))


def quote(place: Place) -> str:
    """Return the text of the line, as a line of a message."""
    text = linecache.getline(*place).strip()
    return f"    {text}\n" if text else ""
