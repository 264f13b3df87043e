"""Ask a probe for its variations, run and judge each, and keep the trials."""

import hashlib
import math
from dataclasses import replace

from ..exceptions import is_explained
from ..launch import current
from ..launch.device import machine_of
from .findings import failures, locating, reproducer
from .judge import Evidence, judge
from .oracles.difference import Difference, Wrong
from .oracles.oracle import Comparison
from .run.inspection import under_memcheck, with_memcheck
from .run.outcome import Outcome, Status
from .run.runner import GpuLost, Runner
from .run.variation import PastRun, Variation
from .steps import Observation, Steps, T
from .trials import FAILED, NOT_CHECKED, Trial

__tracebackhide__ = is_explained

_MOST_KEPT_BYTES = 2**28


class Engine:
    """Drives the probes of one check.

    A variation that fails always becomes a trial, whatever its probe asks for. A variation is run
    once, so a probe may yield it again at no cost, with a control or to have it reported.

    Attributes:
        _key2trial: The trials so far. A failure's key is its probe and its series.
        _key2done: The latest runs whose values a probe needs. The journal has all, without values.
        _probe: The name of the probe that is being driven.
    """

    def __init__(self, runner: Runner) -> None:
        self.runner, self._journal = runner, runner.journal
        self._key2trial: dict[tuple[str, str | int], Trial] = {}
        self._key2done: dict[str, tuple[Outcome, Comparison]] = {}
        self._kept_bytes = 0
        self._probe = ""

    @property
    def trials(self) -> list[Trial]:
        """The trials so far, with any failure that only an earlier process has seen."""
        earlier = self._journal.failures.items()
        return [*self._key2trial.values(), *(t for key, t in earlier if key not in self._key2trial)]

    def drive(self, probe: str, steps: Steps[T], *, failures_only: bool = False) -> T | None:
        """Run a probe to its end, and return what it returns. None if the GPU is lost first."""
        self._probe = probe
        returned = self._run_probe(probe, steps, failures_only)
        self.runner.upcoming.clear()
        for trial in self._key2trial.values():
            if trial.verdict == FAILED and trial.probe == probe:
                self._show(trial)
        return returned

    def _run_probe(self, probe: str, steps: Steps[T], failures_only: bool) -> T | None:
        try:
            if self.runner.lost:
                raise GpuLost(self.runner.lost)
            variation = next(steps)
            while True:
                observation = self._observe(variation)
                if observation.has_failed or (variation.reported and not failures_only):
                    self._report(probe, observation)
                self.runner.recover()
                if self.runner.lost:
                    if not observation.has_failed:
                        raise GpuLost(self.runner.lost)
                    return None
                variation = steps.send(observation)
        except StopIteration as end:
            returned: T = end.value
            return returned
        except GpuLost as error:
            reason = f"{error}, and the test cannot go on in a new process; fix that first"
            self._add(self._new_trial(probe, "the rest", NOT_CHECKED, reason))
            return None

    def _observe(self, variation: Variation) -> Observation:
        evidence = self._evidence(variation)
        if evidence.symptom is not None and variation.control is not None:
            evidence = replace(evidence, control=self._control(evidence, variation.control))
        return Observation(evidence, judge(evidence))

    def _control(self, evidence: Evidence, control: Variation) -> Evidence | None:
        """Return the control's evidence. It is not run for a call that fails without it."""
        if self._done(control) is None and judge(evidence).name == FAILED:
            return None
        return self._evidence(control)

    def _done(self, variation: Variation) -> tuple[Outcome, Comparison] | None:
        if variation.keeps_values:
            return self._key2done.get(variation.key)
        return self._journal.done(variation.key)

    def _keep(self, key: str, outcome: Outcome, comparison: Comparison) -> None:
        """Keep a run's values. A run whose values have been dropped is made again if need be."""
        self._key2done[key] = outcome, comparison
        self._kept_bytes += _host_bytes(outcome)
        while self._kept_bytes > _MOST_KEPT_BYTES and len(self._key2done) > 1:
            oldest, _ = self._key2done.pop(next(iter(self._key2done)))
            self._kept_bytes -= _host_bytes(oldest)

    def _evidence(self, variation: Variation) -> Evidence:
        self.runner.upcoming.extend(variation.upcoming)
        if variation.obstacle:
            return Evidence(variation, Outcome(Status.OBSTACLE, variation.obstacle), Comparison())
        if done := self._done(variation):
            return Evidence(variation, _with_its_run(variation, done[0]), done[1])
        current.check_log().show(f"running {variation.what}", 2)
        with current.check_log().running(self._probe, variation.what):
            outcome = self.runner.run(variation)
        comparison = self._compare(variation, outcome)
        self._journal.note(variation.key, outcome, comparison)
        if variation.keeps_values:
            self._keep(variation.key, outcome, comparison)
        return Evidence(variation, _with_its_run(variation, outcome), comparison)

    def _compare(self, variation: Variation, outcome: Outcome) -> Comparison:
        """Ask the oracle. If poison may be behind a NaN or an error, run the call without it."""
        oracle, contrast = variation.oracle, variation.contrast
        if outcome.status is Status.REFUSED and contrast and self.runner.run(contrast).is_ok:
            text = f"the op reads poison: it raises {outcome.text}, and with zeros there does not"
            return Comparison((Difference("result", Wrong.POISON, text),))
        if not outcome.is_ok or outcome.evaluated:
            return Comparison()
        comparison = oracle.compare(outcome.results, outcome.changed)
        if comparison.needs_contrast and contrast:
            without_poison = self.runner.run(contrast).results
            return oracle.compare(outcome.results, outcome.changed, without_poison)
        return comparison

    def _report(self, probe: str, observation: Observation) -> None:
        evidence, verdict = observation.evidence, observation.verdict
        variation, outcome = evidence.variation, evidence.outcome
        trial = replace(
            self._new_trial(probe, variation.what, verdict.name, verdict.reason),
            elements=_elements(observation),
            evaluated=outcome.evaluated,
            variation_id=failures.variation_id(self.runner.example, probe, variation),
        )
        if not observation.has_failed:
            self._add(trial)
            return
        key = probe, variation.series or variation.what
        self._keep_failure(key, trial, observation)
        located = locating.with_line(self.runner, probe, observation)
        if located is not observation:
            self._keep_failure(key, trial, located)
        elif outcome.can_trace and not self.runner.lost:
            traced = self.runner.run(variation.in_mode(traced=True))
            if traced.fatal and traced.notes:
                outcome = replace(outcome, notes=traced.notes)
                self._keep_failure(
                    key, trial, Observation(replace(evidence, outcome=outcome), verdict)
                )
        checked = under_memcheck(variation, outcome)
        if checked and located is observation and not self.runner.lost:
            outcome = with_memcheck(outcome, self._evidence(checked).outcome)
            self._keep_failure(key, trial, Observation(replace(evidence, outcome=outcome), verdict))

    def _keep_failure(self, key: tuple[str, str], trial: Trial, failed: Observation) -> None:
        variation, outcome = failed.variation, failed.outcome
        script = reproducer.write(self.runner, trial.probe, failed, self._file_name(key))
        smallest = f"smallest seen to fail: {', '.join(map(str, variation.layouts))}"
        self._key2trial[key] = self._journal.failures[key] = replace(
            trial,
            details=(*outcome.notes, smallest, *variation.notes, *script.notes),
            reproducer=script.text,
            bad_launch=outcome.status is Status.BAD_LAUNCH,
            failure=failures.failure_of(self.runner.example, trial.probe, failed),
        )

    def _file_name(self, key: tuple[str, str]) -> str:
        """A smaller failure of the same series, or the next run of the test, replaces the file."""
        card = machine_of(self.runner.device).device.name
        digest = hashlib.sha256(repr([self._journal.number, key, card]).encode()).hexdigest()
        return f"{key[0]}_{digest[:6]}"

    def _new_trial(self, probe: str, what: str, verdict: str, reason: str | None) -> Trial:
        op = self.runner.example.call.name
        return Trial(probe, what, verdict, reason, check=self._journal.number, op=op)

    def _add(self, trial: Trial) -> None:
        self._key2trial[trial.probe, len(self._key2trial)] = trial
        self._show(trial)

    def _show(self, trial: Trial) -> None:
        """Print a trial under -v, once, though each new process after a fault replays it."""
        if str(trial) not in self._journal.shown:
            self._journal.shown.add(str(trial))
            current.check_log().show(str(trial), 1)


def _with_its_run(variation: Variation, outcome: Outcome) -> Outcome:
    """Results that may become expected values say where they come from, for a reproducer."""
    if not variation.keeps_values:
        return outcome
    run = PastRun(
        variation.key, variation.layouts, variation.mode, outcome.name2end, outcome.triton.chosen
    )
    results = {name: replace(each, run=run) for name, each in outcome.results.items()}
    return replace(outcome, results=results)


def _host_bytes(outcome: Outcome) -> int:
    """Return about what the values of a run take. They are read back as float64."""
    return sum(8 * math.prod(each.values.shape) for each in outcome.results.values())


def _elements(observation: Observation) -> int | None:
    """Return the size of the largest array that the op was run on, if it was and went that far."""
    variation, outcome = observation.variation, observation.outcome
    if variation.obstacle:
        return variation.elements
    if outcome.status in (Status.OBSTACLE, Status.NO_MEMORY, Status.TIMEOUT):
        return None
    may_be_invalid = observation.evidence.symptom is not None and not observation.has_failed
    if may_be_invalid or not observation.has_reached:
        return None
    given = [math.prod(each.shape) for each in variation.layouts]
    return max(variation.elements or 0, *given, *(each.size for each in outcome.results.values()))
