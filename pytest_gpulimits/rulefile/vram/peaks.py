"""Gather each test's peak memory from run records, and choose the claim that suits a peak."""

from collections.abc import Iterable
from dataclasses import dataclass

from ...hardware.specs.sizes import GIB
from ...report.record import RunRecord
from ...report.results import PASSES

# Above this, claims are spaced closely, so that few tests are skipped on a card that they fit.
LARGE = 8 * GIB


@dataclass
class Peak:
    """What the records say of one test's memory.

    - `nbytes`: its highest peak. None if it has none that can be used.
    - `finished`: whether it passed with a peak. Otherwise it may need more than `nbytes`.
    - `room`: the usable memory of the device on which it reached that peak.
    - `marked`: whether it has a vram marker of its own, which beats any rule.
    """

    nbytes: int | None = None
    finished: bool = False
    room: int | None = None
    marked: bool = False

    def suits(self, claim: int) -> bool:
        """Return whether `claim` is at least the peak and, if it finished, at most twice that."""
        if self.nbytes is None or self.marked:
            return True
        return self.nbytes <= claim and (claim <= 2 * self.nbytes or not self.finished)

    @property
    def claim(self) -> int:
        """The peak plus a tenth for the allocators' rounding, raised to a round size.

        It stays within the device on which the test ran, where a larger claim would skip it.
        """
        peak = self.nbytes or 0
        roomy = peak + peak // 10
        # Two leading bits give the sizes 2, 3, 4, 6, 8 and so on, and four give 9, 10, 11...
        claim = _round_up(roomy, bits=4 if roomy > LARGE else 2)
        if self.room and peak <= self.room < claim:
            # The workers' contexts take some of the room, so ask for little more than the peak.
            return min(_round_up(peak, bits=7), self.room)
        return claim


def _round_up(nbytes: int, *, bits: int) -> int:
    """Round up to a number in which only this many leading bits may be set."""
    step = 1 << max(nbytes.bit_length() - bits, 0)
    return -(-nbytes // step) * step


def gather_peaks(runs: Iterable[RunRecord]) -> dict[str, Peak]:
    """Return a Peak for every test that the records name, by id.

    A peak is not used if its test faulted, as the count stops there, or if no kernel could run.
    """
    id2peak: dict[str, Peak] = {}
    for run in sorted(runs, key=lambda run: run.started):
        for miss in run.missed:
            id2peak.setdefault(miss.id, Peak())
        for test in run.tests:
            peak, machine = id2peak.setdefault(test.id, Peak()), run.machines[test.machine]
            peak.marked = test.need_from == "marker"
            if test.peak is None or test.fault or machine.dry_run or machine.name == "no GPU":
                continue
            if test.trials:  # A check reserves its own memory, and a claim would be its ceiling.
                continue
            finished = test.outcome in PASSES
            if not (finished or test.peak):  # It ended before it allocated anything.
                continue
            peak.finished |= finished
            if peak.nbytes is None or test.peak > peak.nbytes:
                peak.nbytes, peak.room = test.peak, machine.usable_memory
    return id2peak
