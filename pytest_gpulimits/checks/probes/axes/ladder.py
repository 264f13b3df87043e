"""Grow one set of axes step by step, past each limit, until the op fails or the rungs run out."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from enum import Enum

from ...call.axis_sets import listed
from ...learning.growth import Growth
from ...learning.resized import NAME_THE_AXES
from ...learning.subject import Subject
from ...learning.unrolling import Unrolling, grown_since
from ...run.outcome import Status
from ...run.variation import Variation
from ...steps import Observation, Steps
from ...trials import one_line
from ..powers import GRID_LIMIT, POWERS
from . import pace, search
from .rungs import Rung
from .size_model import Point
from .variations import Backing, GrowingCalls

# Runs are measured, on real memory, until the largest array has this many bytes.
_GPU_MEASURE_BYTES, _HOST_MEASURE_BYTES = 2**26, 2**24
_STEP_FACTOR = 4  # Each step makes the largest array this many times larger.
# Once another axis is past the limits, a guessed one is given up after this many Triton kernels.
_MOST_COMPILED = 48


class End(Enum):
    """Why a ladder has ended."""

    TOP = "it has passed its last rung"
    FAILURE = "the op has failed"
    FAULT = "the op has failed, and that has cost a process"
    REFUSAL = "the op has refused a length, or does not promise it"
    COST = "the rest would take too much memory or time"
    DOUBT = "the rest cannot be judged"


class Ladder:
    """The runs of one set of axes. Its lengths follow from counts and bytes alone.

    Attributes:
        passed: The greatest length that has passed.
        refused: The length that the op has refused, if it has refused one.
        _to_grid: Whether to stop once past 65,535.
        _is_spare: Whether another axis has taken the op past the limits already.
        _recent: The last two runs that have passed.
        _hollow_doubt: Why hollow memory is no longer used: a run failed on it and passed on real
            memory.
        _may_stride: The guesses that are left at whether the blocks stride, from which the emulator
            samples them. One is dropped when its run goes wrong. With none left, all blocks run.
        _compiled: The Triton kernels that its lengths have needed, beyond the example's.
    """

    def __init__(
        self, subject: Subject, growth: Growth, *, to_grid: bool = False, is_spare: bool = False
    ) -> None:
        self.growth, self.calls = growth, GrowingCalls(subject, growth)
        self.passed, self.refused = 0, 0
        self._subject, self._to_grid, self._is_spare = subject, to_grid, is_spare
        self._recent: list[Observation] = []
        self._hollow_doubt: str | None = None
        self._may_stride = [False, True]
        self._compiled, self._has_announced = set[Hashable](), False
        kernels, is_dry = subject.outcome.triton.name2size, subject.settings.is_dry
        self._unrolling = Unrolling.starting_from(kernels, evaluated=is_dry)

    @property
    def _largest(self) -> int | None:
        """The size of the largest array that has passed, if the op's accesses went that far."""
        model = self.calls.model
        has_reached = model.is_fitted and self._recent[-1].has_reached
        return model.elements(self.passed) if has_reached else None

    @property
    def is_past_limit(self) -> bool:
        return (self._largest or 0) > 1 << POWERS[0]

    def climb(self) -> Steps[End]:
        end = None
        while end is None:
            if not self.calls.model.is_fitted:
                end = yield from self._step(Rung(self.growth.lengths[len(self.calls.model.points)]))
            elif ahead := self._ahead():
                end = yield from self._towards(ahead[0])
            else:
                end = End.TOP
        if any(each.is_past and each.length <= self.passed for each in self.calls.rungs()):
            yield from self._what_is_not_compared()
        return end

    # Choosing the next run.

    def _ahead(self) -> list[Rung]:
        if self._to_grid and self.passed > GRID_LIMIT:
            return []
        ahead = [each for each in self.calls.rungs() if each.length > self.passed]
        return [each for each in ahead if each.is_around_grid] if self._to_grid else ahead

    @property
    def _measure_bytes(self) -> int:
        return _HOST_MEASURE_BYTES if self._subject.settings.on_host else _GPU_MEASURE_BYTES

    @property
    def _is_measuring(self) -> bool:
        model = self.calls.model
        return not model.is_fitted or model.nbytes(self.passed) < self._measure_bytes

    def _hollow_obstacle(self, rung: Rung) -> str | None:
        if self._is_measuring:
            return "the run is too small for it"
        return self._hollow_doubt or self.calls.hollow_obstacle(rung.upper)

    def _towards(self, goal: Rung) -> Steps[End | None]:
        """Take one step towards the next limit, or end the ladder if that is out of reach."""
        last = self._recent[-1]
        if goal.length > self.growth.longest:
            goal = Rung(self.growth.round_down(self.growth.longest))
            if goal.length <= self.passed:
                return (yield from self._end_at_bound())
        if unrolled := self._unrolling.obstacle(last.outcome.triton.name2size):
            return (yield from self._stop(unrolled))
        is_costly = len(self._compiled) > _MOST_COMPILED and self.passed > GRID_LIMIT
        if is_costly and self._is_spare and not self.growth.axes.named:
            why = f"the op compiles anew for each length; to wait for that, {NAME_THE_AXES}"
            return (yield from self._stop(why))
        is_too_large = not (self._is_measuring or self.calls.fits(goal))
        if is_too_large and (obstacle := self._hollow_obstacle(goal)):
            return (yield from self._lack_memory(f"hollow memory cannot serve, as {obstacle}"))
        if seconds := (yield from pace.seconds_over_limit(self.calls, last, self.passed, goal)):
            limit = self._subject.settings.time_limit
            why = f"a run would take over {seconds:,.0f} s, and the limit is {limit:,.0f} s"
            cure = "raise it with --gpu-timeout, or give a narrower example"
            return (yield from self._evaluate_the_rest(why, lambda rung: cure))
        if not (self._is_measuring or self._has_announced) and self._can_evaluate():
            self._has_announced = True
            yield from self._subject.announce(self._calls_left())
        return (yield from self._step(self._next(goal, self.passed)))

    def _calls_left(self) -> Iterator[Variation]:
        """Yield the runs that will follow if all pass, as far as they fit on real memory."""
        length = self.passed
        for goal in self._ahead():
            while length < goal.length <= self.growth.longest and self.calls.fits(goal):
                rung = self._next(goal, length)
                length = rung.length
                yield self.calls.at(rung, Backing.REAL)

    def _next(self, goal: Rung, passed: int) -> Rung:
        """Return `goal` if it is one step from `passed`, and otherwise a rung on the way to it."""
        model, kernels = self.calls.model, self._recent[-1].outcome.triton.name2size
        factor = min(_STEP_FACTOR ** (1 / model.power()), self._unrolling.safe_factor(kernels))
        length = passed * factor
        if self._is_measuring:
            length = min(length, model.length_for(self._measure_bytes) + 1)
        length = self.growth.round_up(max(length, passed + 1))
        return goal if goal.length <= 1.25 * length else Rung(length)

    def _prefers_hollow(self) -> bool:
        """Real memory is slow to fill on the host. `rows` is meant to be cheap on a GPU too."""
        settings, growth = self._subject.settings, self.growth
        is_local = all(each.is_local for each in growth.relations.values())
        return growth.is_row_wise or (settings.on_host and is_local and not settings.is_dry)

    # Making it.

    def _call(self, rung: Rung, backing: Backing) -> Variation:
        """Return the run at a rung. Away from a limit it gets a control only if it goes wrong."""
        if rung.limits:
            return search.with_control(self.calls, rung, backing, self.passed)
        call = self.calls.at(rung, backing)
        return search.with_notes(self.calls, call, rung, backing, self.passed)

    def _step(self, rung: Rung) -> Steps[End | None]:
        """Run at a rung, choosing the memory. Return None if the ladder can go on."""
        obstacle, fits = self._hollow_obstacle(rung), self.calls.fits(rung)
        if obstacle and not fits:
            return (yield from self._lack_memory(f"hollow memory cannot serve, as {obstacle}"))
        while not obstacle and self._may_stride and self.calls.can_sample:
            seconds = self._recent[-1].outcome.seconds
            sampled = yield self.calls.sampled(rung, seconds, strides=self._may_stride[0])
            if sampled.is_clean:
                return (yield from self._after(rung, Backing.HOLLOW, sampled))
            del self._may_stride[0]
        if fits and not obstacle and self._prefers_hollow():
            hollow = yield self.calls.at(rung, Backing.HOLLOW)
            if hollow.is_clean or hollow.outcome.status in search.IN_THE_LAUNCH:
                fits = False
            elif (yield self._call(rung, Backing.REAL)).is_clean:
                symptom = hollow.evidence.symptom or hollow.outcome.text
                self._hollow_doubt = (
                    f"at length {rung.length:,} real memory passes and it does not "
                    f"({one_line(symptom, 120)})"
                )
        if fits:
            call = self._call(rung, Backing.REAL)
            seen = yield call.in_mode(measured=self._is_measuring and self._subject.measurable)
            if obstacle or seen.outcome.status is not Status.NO_MEMORY:
                return (yield from self._after(rung, Backing.REAL, seen))
        seen = yield self._call(rung, Backing.HOLLOW)
        return (yield from self._after(rung, Backing.HOLLOW, seen))

    def _after(self, rung: Rung, backing: Backing, seen: Observation) -> Steps[End | None]:
        if seen.is_clean:
            yield from self._pass(rung, seen)
            return None
        status = seen.outcome.status
        if seen.evidence.symptom is not None:
            seen = yield from search.pin_down(self.calls, rung, backing, self.passed, seen)
        if seen.has_failed:
            return End.FAULT if seen.outcome.fatal else End.FAILURE
        if drifting := seen.verdict.drifting:  # The same rung is tried again without them.
            self.calls.drifted.update(drifting)
            what = f"the values of {listed(drifting)} along {self.growth.what}"
            yield Variation(what, obstacle=seen.verdict.reason, elements=self._largest)
            return None
        if status in (Status.REFUSED, Status.NO_BACKWARD) and seen.evidence.symptom is None:
            self.refused = rung.length
            yield replace(seen.variation, reported=True)
            return End.REFUSAL
        if status is Status.NO_MEMORY:
            why = f"it ran out of memory ({seen.outcome.text[:80]})"
            return (yield from self._lack_memory(why))
        if backing is Backing.HOLLOW and status is not Status.OBSTACLE:
            symptom = one_line(str(seen.evidence.symptom), 120)
            return (yield from self._lack_memory(f"{seen.variation.doubt} ({symptom})"))
        return (yield from self._stop(str(seen.verdict.reason)))

    def _pass(self, rung: Rung, seen: Observation) -> Steps[None]:
        model, kernels = self.calls.model, seen.outcome.triton
        if self._is_measuring:
            model.points.append(Point.of(rung.length, seen.variation, seen.outcome))
            is_last = model.is_fitted and model.nbytes(rung.length) >= self._measure_bytes
            if is_last and not seen.outcome.evaluated:
                # Sizes are predicted from this run, which may have taken memory to tune a kernel.
                again = yield seen.variation.in_mode(repeat=1)
                if again.is_clean:
                    model.points[-1] = Point.of(rung.length, again.variation, again.outcome)
        self.passed, self._recent = rung.length, [*self._recent[-1:], seen]
        self._compiled |= kernels.variants - self._subject.outcome.triton.variants
        self._unrolling = self._unrolling.having_seen(kernels.name2size)
        if rung.is_past:
            apart = (
                f"apart from {listed(sorted(drifted))}" if (drifted := self.calls.drifted) else ""
            )
            remark = "; ".join(filter(None, [apart, seen.variation.remark])) or None
            yield replace(seen.variation, reported=True, remark=remark)

    # Reporting what is left.

    def _limits_left(self) -> list[Rung]:
        left = [each for each in self._ahead() if each.is_past]
        return left or [Rung(self.growth.lengths[1])]

    def _end_at_bound(self) -> Steps[End]:
        """The user's `sizes`, or the dtype of some offsets, allow no greater length."""
        self.refused = self.passed + 1
        what = f"{self.growth.what}, at length {self.passed:,}, near the most that it may have"
        yield replace(self._recent[-1].variation, what=what, reported=True)
        return End.REFUSAL

    def _stop(self, reason: str) -> Steps[End]:
        for rung in self._limits_left():
            yield Variation(self.calls.title(rung), obstacle=reason)
        return End.DOUBT

    def _lack_memory(self, why: str) -> Steps[End]:
        return self._evaluate_the_rest(why, self.calls.memory_advice)

    def _can_evaluate(self) -> bool:
        """Whether the op launches Triton kernels on a GPU, and they have stopped growing."""
        if self._subject.settings.on_host or len(self._recent) < 2:
            return False
        before, now = (each.outcome.triton.name2size for each in self._recent)
        return self._subject.example.is_torch and bool(now) and not grown_since(before, now)

    def _evaluate_the_rest(self, why: str, cure: Callable[[Rung], str]) -> Steps[End]:
        """At the limits that are left, only evaluate the op's Triton launches."""
        can_evaluate = self._can_evaluate()
        for rung in self._limits_left():
            if can_evaluate:
                seen = yield self._call(rung, Backing.NOTHING)
                if seen.evidence.symptom is not None:
                    seen = yield from search.pin_down(
                        self.calls, rung, Backing.NOTHING, self.passed, seen
                    )
                if seen.has_failed:
                    return End.FAILURE
                if can_evaluate := seen.is_clean:
                    reason = f"{why}; its Triton launches show no overflow; {cure(rung)}"
                    yield replace(seen.variation, reported=True, blind_spot=reason)
                    continue
            yield Variation(self.calls.title(rung), obstacle=f"{why}; {cure(rung)}")
        return End.COST

    def _what_is_not_compared(self) -> Steps[None]:
        """Report the results that have got past a limit without their values being compared."""
        subject, growth = self._subject, self.growth
        if subject.settings.is_dry:
            return
        known = growth.relations.keys() | subject.varying | subject.random
        unrelated = [name for name in growth.reference if name not in known]
        out_of_range = [
            name
            for name, relation in growth.relations.items()
            if name not in self.calls.drifted
            and not relation.fits_dtype(self.passed / growth.period)
        ]
        for names, why, cure in (
            (
                sorted(subject.random),
                "the op is random, and draws other values at each length",
                "check it with its randomness turned off too",
            ),
            (
                unrelated,
                "they neither repeat nor scale with the axis",
                "compare them with a reference, or leave the axis out with axes=",
            ),
            (
                out_of_range,
                "they leave their dtype's range as the axis grows",
                "give an example in a dtype of wider range, such as bfloat16",
            ),
        ):
            if names:
                reason = f"{why}, so only faults and unwritten values were looked for; {cure}"
                what = f"the values of {listed(names)} along {growth.what}"
                yield Variation(what, obstacle=reason, elements=self._largest)
