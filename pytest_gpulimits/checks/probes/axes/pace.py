"""Predict how long an op will take at a greater length, from the runs so far."""

import math
from dataclasses import dataclass, field

_NOISE_SECONDS = 0.02  # A shorter run is mostly overhead, and shows nothing of how the time grows.
_CERTAIN_SECONDS = 0.25  # A longer one is a sound base for predicting much larger sizes.


def is_surprise(seconds: float, expected: float, *, small: bool) -> bool:
    """Whether a run took so much longer than expected that it should be timed again.

    The time of a `small` one is multiplied most in predictions, and it is cheap to repeat.
    """
    return seconds > (_NOISE_SECONDS if small else _CERTAIN_SECONDS) + 2 * expected


@dataclass
class Pace:
    """`runs` holds the length and the seconds of each run so far, in order."""

    runs: list[tuple[int, float]] = field(default_factory=list)

    @property
    def last_seconds(self) -> float:
        return self.runs[-1][1] if self.runs else 0

    def factor(self) -> int:
        """Return how many times larger the next run may be. Its time may grow by the cube."""
        return 16 if self.last_seconds < 0.004 else 4 if self.last_seconds < 0.1 else 2

    def seconds(self, length: int, power: int) -> float:
        """Return the time at `length`, if it grows by at least that power of the length."""
        if not self.runs:
            return 0
        last, seconds = self.runs[-1]
        apart = [run for run in self.runs if 1.5 * run[0] <= last]
        exponent = float(power)
        if apart and seconds > _NOISE_SECONDS:
            seen = math.log(seconds / max(apart[-1][1], 1e-6)) / math.log(last / apart[-1][0])
            exponent = max(exponent, min(seen, 3))
        return float(seconds * (length / last) ** exponent)

    def too_slow(self, length: int, goal: int, power: int, budget: float) -> float | None:
        """Return the time at `goal`, if it or the next run at `length` would be over the budget."""
        ahead = goal if self.last_seconds > _CERTAIN_SECONDS else length
        return self.seconds(goal, power) if self.seconds(ahead, power) > budget else None
