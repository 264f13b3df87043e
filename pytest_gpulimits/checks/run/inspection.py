"""Look inside the kernels of a run: for races, and for the line of a fault.

What looks depends on the device. The emulator has its detector, Triton's launches are evaluated,
and on an NVIDIA GPU compute-sanitizer checks the user's own CUDA kernels.
"""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...exceptions import is_explained
from ...launch import current
from ...launch.device import Device, wave_size_of
from ...launch.emulator_backend import finding_races, sampling
from ...launch.origins import noting_origins
from ...sanitizer import job, running
from ...sources import Site
from .journal import Journal
from .launches import can_evaluate
from .outcome import Inspection, Outcome, Status
from .variation import Backend, Mode, Variation

if TYPE_CHECKING:
    from ...triton.capture.races import TritonRaces

__tracebackhide__ = is_explained


@dataclass(frozen=True)
class Inspected:
    """Makes each run of `inner` with the inspection, wave size and blocks of its mode."""

    inner: Backend
    device: Device
    journal: Journal

    def run(self, variation: Variation) -> Outcome:
        if job.here:
            return self._run_for(job.here[0], variation)
        if variation.mode.sanitizer:
            return self._sanitized(variation)
        waves = wave_size_of(self.device)
        with waves.changed(variation.mode.wave_size or waves.lanes):
            if variation.mode.evaluated:
                return self._evaluated(variation)
            return self._emulated(variation) if self.device.emulated else self._on_gpu(variation)

    def _emulated(self, variation: Variation) -> Outcome:
        if variation.mode.blocks:
            with sampling(variation.mode.blocks):
                return self.inner.run(variation)
        if not variation.mode.inspected:
            return self.inner.run(variation)
        with finding_races() as launches:
            outcome = self.inner.run(variation)
        waves = wave_size_of(self.device)
        inspection = Inspection(
            is_clean=bool(launches),
            gap=next(filter(None, (each.gap for each in launches)), None),
            wave_size=waves.lanes if launches else None,
            wave_size_asked_at=waves.asked_at(),
            crossings=tuple(dict.fromkeys(line for each in launches for line in each.crossings())),
        )
        kernel2race: dict[str, str] = {}
        for each in launches:
            if each.text:
                kernel2race.setdefault(each.kernel, each.text)
        site = next(filter(None, (each.site for each in launches)), None)
        return _with_races(outcome, list(kernel2race.values()), site, inspection)

    def _evaluated(self, variation: Variation) -> Outcome:
        if not variation.mode.inspected:
            return self.inner.run(variation)
        with _finding_triton_races(with_stores=False) as found:
            outcome = self.inner.run(variation)
        inspection = Inspection(gap=next(iter(found.gaps.values()), None))
        return _with_races(outcome, list(found.races.values()), found.site, inspection)

    def _on_gpu(self, variation: Variation) -> Outcome:
        """Here only results that vary show a race, so what the evaluator finds is a suspect."""
        mode, found = variation.mode, None
        with ExitStack() as stack:
            origins = stack.enter_context(noting_origins())
            if mode.inspected and mode.previewed and can_evaluate():
                found = stack.enter_context(_finding_triton_races(with_stores=True))
            outcome = self.inner.run(variation)
        kernels = origins.own() if mode.inspected or outcome.fatal else []
        if not outcome.fatal:
            kernels = list(filter(origins.uses_shared_memory, kernels))
        inspection = Inspection(
            suspects=tuple((found.races or found.suspects).values()) if found else (),
            kernels=tuple(kernels) if kernels and running.is_available() else (),
        )
        return replace(outcome, inspection=inspection)

    def _sanitized(self, variation: Variation) -> Outcome:
        """Have the test run again up to this call. racecheck and synccheck take the example's."""
        mode = variation.mode
        assert mode.sanitizer is not None
        key = _plain(variation).key if mode.sanitizer == "memcheck" else None
        journals = copy.deepcopy(current.check_log().journals)
        for each in journals.values():
            if each.number == self.journal.number and key:
                each.key2death.pop(key, None)
                each.key2done.pop(key, None)
            elif each.number == self.journal.number:
                each.key2done.clear()
        finding, obstacle = running.sanitize(
            mode.sanitizer, mode.kernels, check=self.journal.number, key=key, journals=journals
        )
        if obstacle:
            return Outcome(Status.OBSTACLE, obstacle)
        return (
            Outcome(Status.RACE, finding)
            if finding
            else Outcome(inspection=Inspection(is_clean=True))
        )

    def _run_for(self, asked: job.SanitizerJob, variation: Variation) -> Outcome:
        """Make a run under the sanitizer, and exit if it is the one that was asked for."""
        if asked.check != self.journal.number:
            return self.inner.run(variation)
        asked.begin()
        outcome = self.inner.run(variation)
        if outcome.fatal or variation.key == asked.key or (asked.key is None and outcome.is_ok):
            asked.finish()
        return outcome


def under_memcheck(variation: Variation, outcome: Outcome) -> Variation | None:
    """Return the run that would give the line of this run's fault, if there may be one."""
    if not (outcome.status is Status.FAULT and outcome.inspection.kernels):
        return None
    checked = variation.in_mode(sanitizer="memcheck", kernels=outcome.inspection.kernels)
    return replace(checked, keeps_values=False)


def with_memcheck(fault: Outcome, checked: Outcome) -> Outcome:
    """Return the outcome of a run that has faulted, with what memcheck said of the same run."""
    return replace(fault, notes=(*fault.notes, checked.text or running.NOTHING_FOUND))


def how_to_see(mode: Mode) -> list[str]:
    """Return a comment for a reproducer, if the call alone does not show what the mode has."""
    if mode.wave_size:
        return ["# Run this in a test with --gpu-emulate=gfx942 and with sm_90, and compare."]
    if mode.sanitizer:
        return [f"# To see it, run this under compute-sanitizer --tool={mode.sanitizer}."]
    if mode.inspected and not mode.evaluated:
        return ["# To see it, run this in a test on the emulator, with --gpu-fence."]
    return []


def _plain(variation: Variation) -> Variation:
    return variation.in_mode(sanitizer=None, kernels=())


@contextmanager
def _finding_triton_races(*, with_stores: bool) -> Iterator["TritonRaces"]:
    from ...triton.capture.races import finding_races  # Imports torch and Triton.

    with finding_races(with_stores=with_stores) as found:
        yield found


def _with_races(
    outcome: Outcome, races: list[str], site: Site | None, inspection: Inspection
) -> Outcome:
    if races and outcome.status in (Status.OK, Status.OBSTACLE):
        outcome = replace(outcome, status=Status.RACE, text="\n".join(races), site=site)
    return replace(outcome, inspection=inspection)
