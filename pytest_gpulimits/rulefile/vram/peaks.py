"""Gather each test's peak memory from run records, and choose the claim that suits a peak."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ...hardware.specs.sizes import GIB
from ...report.record import MachineRecord, RunRecord, TestRecord
from ...report.results import PASSES

# Above this, claims are spaced closely, so that few tests are skipped on a card that they fit.
LARGE = 8 * GIB


@dataclass
class Peak:
    """What the records say of one test's memory.

    - `nbytes`: its highest peak. None if it has none that can be used.
    - `finished`: whether it passed on a GPU, with a peak. If not, it may need more than `nbytes`.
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
    """Return a Peak for every test that the records name, by id."""
    id2peak: dict[str, Peak] = defaultdict(Peak)
    # pytest may give several tests one id. Each has a `case`, and all of them must finish.
    named: set[tuple[str, int]] = set()
    finished: set[tuple[str, int]] = set()
    for run in sorted(runs, key=lambda run: run.started):
        named.update((miss.id, miss.case) for miss in run.missed)
        trusted = _machines_that_measured(run)
        for test in run.tests:
            named.add((test.id, test.case))
            peak, machine = id2peak[test.id], run.machines[test.machine]
            peak.marked = test.need_from == "marker"
            if test.peak is None or not _has_usable_peak(test, machine):
                continue
            if test.outcome in PASSES and test.machine in trusted:
                finished.add((test.id, test.case))
                peak.finished = True
            if peak.nbytes is None or test.peak > peak.nbytes:
                peak.nbytes, peak.room = test.peak, machine.usable_memory
    for test_id, _ in sorted(named - finished):
        id2peak[test_id].finished = False
    return dict(id2peak)


def _machines_that_measured(run: RunRecord) -> set[int]:
    """Return the run's machines on which a peak is all that its test needs.

    On the emulator, a test's NumPy arrays and CPU tensors are not counted. A GPU on which no test
    allocated anything was not in use, as with a build of torch for the CPU.
    """
    used = {test.machine for test in run.tests if test.peak}
    return {index for index in used if not run.machines[index].emulated}


def _has_usable_peak(test: TestRecord, machine: MachineRecord) -> bool:
    if test.fault:  # The count stops there.
        return False
    if machine.dry_run or machine.name == "no GPU":
        return False
    if test.trials:  # A check reserves its own memory, and a claim would be its ceiling.
        return False
    return bool(test.peak) or test.outcome in PASSES
