"""Try smaller calls without reporting them, within a count of runs."""

from dataclasses import dataclass, field, replace

from ..judge import judge
from ..run.variation import Variation
from ..steps import Observation, Steps, T

_MOST_RUNS = 150
_MOST_FATAL = 2  # Each costs a new process.


@dataclass
class Search:
    """One search for a smaller failure. Its course depends only on what its runs have shown.

    Attributes:
        smallest: The smallest run so far that fails as the first did.
        _keys, _fatal: The runs that it has asked for, and those of them that were fatal.
    """

    smallest: Observation
    _keys: set[str] = field(default_factory=set)
    _fatal: set[str] = field(default_factory=set)

    @property
    def is_spent(self) -> bool:
        return len(self._keys) >= _MOST_RUNS or len(self._fatal) >= _MOST_FATAL

    def fails_alike(self, seen: Observation) -> bool:
        """A failure at another line, or at another limit of a launch, is another bug."""
        first, other = self.smallest.outcome, seen.outcome
        return seen.has_failed and (first.site, first.limit) == (other.site, other.limit)

    def quietly(self, steps: Steps[T]) -> Steps[T | None]:
        """Make the runs that `steps` asks for, and report none. None if they run out first."""
        seen = None
        while True:
            try:
                call = next(steps) if seen is None else steps.send(seen)
            except StopIteration as end:
                returned: T = end.value
                return returned
            if self.is_spent:
                return None
            seen = yield from self._judged(call)

    def _judged(self, call: Variation) -> Steps[Observation]:
        """The engine reports any failure, so the call is run as an experiment and judged here."""
        evidence = replace((yield from self._run(call)).evidence, variation=call)
        if evidence.symptom is not None and call.control and not call.valid_because:
            evidence = replace(evidence, control=(yield from self._run(call.control)).evidence)
        return Observation(evidence, judge(evidence))

    def _run(self, call: Variation) -> Steps[Observation]:
        seen = yield call.as_experiment(keeps_values=call.keeps_values)
        self._keys.add(call.key)
        if seen.outcome.fatal:
            self._fatal.add(call.key)
        return seen
