"""Look for races between the programs of each Triton launch that is evaluated."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...sources import Site
from ..analyses.bugs import source_of
from ..analyses.evaluator import BoundKernel
from ..analyses.races import find_races
from .binding import KernelCall
from .launches import evaluation_observers


@dataclass
class TritonRaces:
    """The messages for some launches, each by its kernel's name. See `ProgramRaces`.

    `site` is the line of the first race's store.
    """

    races: dict[str, str] = field(default_factory=dict)
    suspects: dict[str, str] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)
    site: Site | None = None


@contextmanager
def finding_races(*, with_stores: bool) -> Iterator[TritonRaces]:
    """Look at each launch that is evaluated within the block."""
    found = TritonRaces()

    def observe(call: KernelCall, kernel: BoundKernel) -> None:
        if call.name in found.races:
            return
        title = f"{call.name} with {call.configuration}" if call.configuration else call.name
        race, suspect, gap = find_races(kernel, with_stores=with_stores)
        if race:
            found.races[call.name] = race.describe(title)
            store = source_of(race.store.operation.places)
            found.site = found.site or Site.in_python(call.name, *store)
        if suspect:
            found.suspects.setdefault(call.name, suspect.describe(title))
        if gap:
            found.gaps.setdefault(call.name, f"in {title}, {gap}")

    evaluation_observers.append(observe)
    try:
        yield found
    finally:
        evaluation_observers.remove(observe)
