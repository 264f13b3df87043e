"""Grow one set of axes step by step, past each limit, until the op fails or the sizes run out."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ....hardware.specs.sizes import GIB
from ....launch import current
from ...call.axis_sets import listed
from ...learning.growth import COMPILE_SECONDS, NAME_THE_AXES, Growth
from ...learning.subject import Check, memory_advice
from ...run import launches
from ...trials import NOT_CHECKED, PASSED, REFUSED, Trial
from . import causes as findings
from .pace import Pace, is_surprise
from .size_model import GRID_LIMIT, Model, Size, sizes_to_try
from .variations import GrowingRuns, Sighting

# Runs are measured, on real memory, until the largest array has this many bytes.
_GPU_MEASURE_BYTES, _HOST_MEASURE_BYTES = 2**26, 2**24
NAMED_SECONDS = 60  # The longest that a run along a named axis may be expected to take.
_CONTROL_SHARE = 0.9  # A failure just below a limit is compared with a run of this share of it.
_NARROW_RATIO = 1.01  # A search for the smallest failing length stops when it is this near.
_NARROW_SECONDS = 3  # Or when its runs have taken this long.


class Terms(NamedTuple):
    """How a ladder is climbed.

    Attributes:
        probe: The name to give its trials.
        seconds: The longest that one run may be expected to take.
        hollow_first: Whether to use real memory only to settle a failure or a doubt.
        rows: Whether the op is known to treat rows independently. Then any difference is a
            failure, and every argument and result is taken past the limits, not just the largest.
    """

    probe: str
    seconds: float
    hollow_first: bool
    rows: bool = False


@dataclass
class Progress:
    """How far a ladder has got. It is kept in the journal, so it outlasts a fault.

    Attributes:
        passed: The greatest length that has passed.
        passed_hollow: Whether that run was on hollow memory.
        doubt: How hollow memory has misled, after which it is not used.
        ignored: The results that are no longer compared.
        compiles: How many of the last sizes in a row made the op compile for long.
        safe_factor: How many times longer the next run may be, before compiling takes too long.
        bad_launch: Whether it ended in a launch that the driver refused.
        fatal: Whether it ended in a failure that left the GPU unusable.
    """

    model: Model = field(default_factory=Model)
    pace: Pace = field(default_factory=Pace)
    trials: list[Trial] = field(default_factory=list)
    passed: int = 0
    passed_hollow: bool = False
    doubt: str | None = None
    ignored: set[str] = field(default_factory=set)
    compiles: int = 0
    safe_factor: float = math.inf
    bad_launch: bool = False
    fatal: bool = False
    done: bool = False


class Ladder:
    """The runs of one set of axes. `progress.trials` holds their verdicts."""

    def __init__(self, check: Check, growth: Growth, terms: Terms) -> None:
        self._check, self._growth, self._terms = check, growth, terms
        self.progress: Progress = check.runner.journal.progress.setdefault(
            f"ladder {growth.axes.members}", Progress(compiles=growth.compiles)
        )
        self._runs = GrowingRuns(check, growth, self.progress.model)
        on_host = check.runner.device.emulated
        self._measure_bytes = _HOST_MEASURE_BYTES if on_host else _GPU_MEASURE_BYTES

    def climb(self) -> Iterator[Trial]:
        """Yield each trial as it ends, starting with those of an earlier process."""
        progress, growth, told = self.progress, self._growth, 0
        while not progress.done:
            yield from progress.trials[told:]
            told = len(progress.trials)
            if len(progress.model.points) < 2:
                self._step(Size(growth.lengths[len(progress.model.points)]))
            elif not (ahead := self._ahead()):
                progress.done = True
            elif obstacle := self._lack_of_memory(ahead[0]):
                self._stop_for_memory(f"hollow memory cannot serve, as {obstacle}")
            elif self._is_quick_enough(size := self._next(ahead[0]), ahead[0]):
                self._step(size)
        yield from progress.trials[told:]

    def _sizes(self) -> list[Size]:
        growth, model = self._growth, self.progress.model
        if len(model.points) < 2:
            return []
        return sizes_to_try(
            model.arrays(), growth.round_up, growth.step, each_array=self._terms.rows
        )

    def _ahead(self) -> list[Size]:
        return [size for size in self._sizes() if size.length > self.progress.passed]

    def _is_measuring(self) -> bool:
        model = self.progress.model
        return len(model.points) < 2 or model.nbytes(self.progress.passed) < self._measure_bytes

    def _hollow_obstacle(self, size: Size) -> str | None:
        return self.progress.doubt or self._runs.hollow_obstacle(size.twin or size.length)

    def _lack_of_memory(self, goal: Size) -> str | None:
        """If `goal` does not fit in real memory, return why hollow memory cannot serve either."""
        return None if self._is_measuring() or self._fits(goal) else self._hollow_obstacle(goal)

    def _next(self, goal: Size) -> Size:
        """Return `goal` if it is within one step, and otherwise a size on the way to it."""
        progress, model = self.progress, self.progress.model
        factor = min(progress.pace.factor() ** (1 / model.power()), progress.safe_factor)
        length = progress.passed * factor
        if self._is_measuring():
            length = min(length, model.length_for(self._measure_bytes) + 1)
        length = self._growth.round_up(max(length, progress.passed + 1))
        return goal if goal.length <= 1.25 * length else Size(length)

    def _is_quick_enough(self, size: Size, goal: Size) -> bool:
        """Whether to go on to `size`. If not, this ends the ladder."""
        progress, named = self.progress, self._growth.axes.named
        power = progress.model.power()
        seconds = progress.pace.too_slow(size.length, goal.length, power, self._terms.seconds)
        if progress.compiles >= 2 and not named:
            self._stop(f"the op compiles anew for each length; to wait for that, {NAME_THE_AXES}")
        elif seconds is not None and not self._is_at_twin(goal):
            can_wait = not named and seconds <= NAMED_SECONDS
            cure = f"to wait longer, {NAME_THE_AXES}" if can_wait else "give a narrower example"
            self._evaluate_the_rest(f"a run would take about {seconds:,.0f} s", lambda size: cure)
        return not progress.done

    def _is_at_twin(self, goal: Size) -> bool:
        """Whether the last run was just below `goal`'s limit, so that `goal` takes no longer."""
        return goal.has_twin_below and self.progress.passed >= _CONTROL_SHARE * goal.length

    def _timed(self, length: int, *, hollow: bool, measured: bool) -> Sighting:
        """Make a run, and make it again if it was slower than expected.

        The first may have compiled or tuned a kernel, which takes time and memory of its own.
        """
        progress, pause = self.progress, 0.0
        seen = self._sight(length, hollow=hollow, measured=measured)
        if seen.is_clean and is_surprise(seen.outcome.seconds, seen.run.seconds, small=measured):
            first, seen = seen, self._sight(length, hollow=hollow, measured=measured)
            pause = first.outcome.seconds - seen.outcome.seconds
            seen.outcome.seconds = min(first.outcome.seconds, seen.outcome.seconds)
        if length > self._growth.lengths[1]:
            progress.compiles = progress.compiles + 1 if pause > COMPILE_SECONDS else 0
        return seen

    def _sight(self, length: int, *, hollow: bool, measured: bool = False) -> Sighting:
        progress = self.progress
        what = f"{self._terms.probe}: {self._growth.what} at length {length:,}"
        current.check_log().show(what + ", on hollow memory" * hollow, 2)
        power = progress.model.power() if len(progress.model.points) > 1 else 1
        return self._runs.sight(
            length,
            [size.row for size in self._sizes() if size.is_past],
            progress.ignored,
            hollow=hollow,
            measured=measured,
            seconds=progress.pace.seconds(length, power),
            # `rows` has no other probe to go on with, so a new process serves only to confirm.
            resume=not self._terms.rows or hollow,
        )

    def _step(self, size: Size) -> None:
        """Run at `size`, choosing the memory, and act on what is seen."""
        measured, fits = self._is_measuring(), self._fits(size)
        obstacle = "the run is too small for it" if measured else self._hollow_obstacle(size)
        if obstacle and not fits:
            self._stop_for_memory(f"hollow memory cannot serve, as {obstacle}")
            return
        hollow = not obstacle and (self._terms.hollow_first or not fits)
        seen = self._timed(size.length, hollow=hollow, measured=measured)
        if seen.outcome.shortage and not hollow and not obstacle:
            seen, fits = self._sight(size.length, hollow=True), False
        if seen.hollow and not seen.is_clean and not seen.outcome.bad_launch and fits:
            seen = self._settle(seen)
        if size.twin and seen.is_wrong and not seen.outcome.bad_launch:
            self._run_control(seen)
        doubtful = seen.hollow and not (seen.is_clean or seen.outcome.bad_launch)
        has_reason = seen.outcome.refusal or seen.outcome.shortage
        if doubtful and not has_reason and not self._shows_limit(size, seen):
            self._stop_for_memory(f"hollow memory cannot judge this op ({findings.symptom(seen)})")
        else:
            self._judge(size, seen, measured)

    def _settle(self, seen: Sighting) -> Sighting:
        """Make a run that went wrong on hollow memory again on real memory, if that can be had."""
        if self._check.runner.lost:
            return seen
        real = self._sight(seen.length, hollow=False)
        if real.is_clean:
            differs = f"at length {seen.length:,} real memory passes and it does not"
            self.progress.doubt = seen.outcome.obstacle or f"{differs} ({findings.symptom(seen)})"
        return seen if real.outcome.shortage else real

    def _run_control(self, seen: Sighting) -> None:
        """A counter may overflow just below a limit. Then a slightly shorter run passes."""
        progress, length = self.progress, self._growth.round_up(_CONTROL_SHARE * seen.length)
        if (
            progress.passed < length < seen.length
            and not self._check.runner.lost
            and self._sight(length, hollow=seen.hollow).is_clean
        ):
            progress.passed, progress.passed_hollow = length, seen.hollow

    def _shows_limit(self, size: Size, seen: Sighting) -> bool:
        """Whether the run is wrong at a limit, and one like it passed just before."""
        progress = self.progress
        has_control = size.twin and progress.passed >= _CONTROL_SHARE * size.length
        alike = progress.passed_hollow or not seen.hollow
        return bool(seen.is_wrong and alike and (size.has_twin_below or has_control))

    def _is_far_from_limits(self, size: Size) -> bool:
        """Whether no counter can have overflowed. A library may just have chosen a slow method."""
        model = self.progress.model
        return not size.limits and len(model.points) > 1 and model.nbytes(size.length) < GIB

    def _judge(self, size: Size, seen: Sighting, measured: bool) -> None:
        progress, outcome = self.progress, seen.outcome
        if outcome.refusal:
            self._end(self._trial(size, REFUSED, outcome.refusal))
        elif outcome.shortage:
            self._stop_for_memory(f"it ran out of memory ({outcome.shortage[:80]})")
        elif outcome.obstacle:
            self._stop(outcome.obstacle)
        elif outcome.bad_launch:
            progress.bad_launch = True
            self._fail(size, *self._narrow(seen))
        elif outcome.timed_out and not self._terms.rows and self._is_far_from_limits(size):
            self._stop(
                f"a run at length {size.length:,}, far from any limit, took too long "
                f"({findings.symptom(seen)}); allow more time, or {NAME_THE_AXES}"
            )
        elif outcome.fault and not (
            outcome.overflow or self._growth.is_trusted or self._shows_limit(size, seen)
        ):
            self._stop(
                f"the axis may be tied to another size, as {findings.symptom(seen)} at length "
                f"{size.length:,}, where no limit explains that; {NAME_THE_AXES}"
            )
        elif (
            outcome.fault
            or (seen.differences and self._terms.rows)
            or self._shows_limit(size, seen)
        ):
            self._fail(size, progress.passed, seen)
        elif not seen.differences or not self._find_abrupt_change(size, seen):
            self._pass(size, seen, measured)

    def _find_abrupt_change(self, size: Size, seen: Sighting) -> bool:
        """Judge wrong values away from a limit. Return whether they are a failure.

        They are if they set in abruptly at a large size, and either begin at the limit of a grid,
        or spare the first row of a valid call. A reduction counts only at a grid's limit, and not
        in half precision, whose range ends just there. Otherwise the result only drifts with the
        size, and is ignored from now on.
        """
        progress, relations = self.progress, self._growth.relations
        gross = [each for each in seen.differences if each.gross]
        related = {each.name for each in gross if each.name in relations}
        local = {name for name in related if relations[name].is_local}
        local |= {each.name for each in gross if each.unwritten}
        suspects = local | {name for name in related if relations[name].is_precise}
        if (
            suspects
            and len(progress.model.points) > 1
            and progress.model.elements(seen.length) > GRID_LIMIT
        ):
            passed, least = self._narrow(seen)
            at_grid = findings.grid_product(self._growth, passed, least.length)
            abrupt = [e for e in least.differences if e.name in suspects and e.gross]
            trusted = self._growth.is_trusted
            least.differences = [
                e for e in abrupt if at_grid or (trusted and e.name in local and not e.at_start)
            ]
            if least.differences and progress.model.elements(passed) >= GRID_LIMIT // 2:
                self._fail(size, passed, least)
                return True
        for each in seen.differences:
            progress.ignored.add(each.name)
            what = f"the values of {each.name} along {self._growth.what}"
            reason = (
                f"they drift with the length: at {size.length:,}, {each.text}; compare them with "
                "a reference there, and if that is only rounding, loosen rtol or atol"
            )
            progress.trials.append(Trial(self._terms.probe, what, NOT_CHECKED, reason))
        return False

    def _narrow(self, failing: Sighting) -> tuple[int, Sighting]:
        """Bisect a failure that is no fault. Return a length that passes, and a failing run."""
        passed, spent = self.progress.passed, 0.0
        while passed and failing.length > _NARROW_RATIO * passed and spent < _NARROW_SECONDS:
            length = self._growth.round_up(math.sqrt(passed * failing.length))
            if not passed < length < failing.length:
                break
            seen = self._sight(length, hollow=failing.hollow)
            spent += seen.outcome.seconds
            if seen.is_clean or (failing.outcome.bad_launch and not seen.outcome.problem):
                passed = length
            elif seen.outcome.problem == failing.outcome.problem or seen.outcome.bad_launch:
                failing = seen
            else:
                break
        return passed, failing

    def _pass(self, size: Size, seen: Sighting, measured: bool) -> None:
        progress = self.progress
        if measured:
            progress.model.points.append(self._runs.point(seen))
        progress.pace.runs.append((size.length, seen.outcome.seconds))
        progress.passed, progress.passed_hollow = size.length, seen.hollow
        progress.safe_factor = seen.outcome.safe_factor
        if not size.is_past:
            return
        unseen = self._runs.unseen(seen.hollow)
        if unseen and not self._fits(size):
            reason = f"hollow memory cannot judge {', '.join(unseen)}; {self._memory_advice(size)}"
            self._record(self._trial(size, NOT_CHECKED, reason))
        else:
            ignored = f"apart from {listed(sorted(progress.ignored))}" if progress.ignored else ""
            notes = [self._check.baseline.caveat, ignored, "on hollow memory" * seen.hollow]
            self._record(self._trial(size, PASSED, "; ".join(filter(None, notes)) or None))

    def _fits(self, size: Size) -> bool:
        """The two sizes around a limit use one kind of memory, so that they can be compared."""
        return self._runs.need(size.twin or size.length) <= self._check.runner.room()

    def _trial(self, size: Size, verdict: str, reason: str | None) -> Trial:
        model = self.progress.model
        elements = model.elements(size.length) if len(model.points) > 1 else None
        return Trial(self._terms.probe, f"{self._growth.what}, {size}", verdict, reason, elements)

    def _record(self, trial: Trial) -> None:
        self.progress.trials.append(trial)

    def _end(self, trial: Trial) -> None:
        self._record(trial)
        self.progress.done = True

    def _fail(self, size: Size, passed: int, seen: Sighting) -> None:
        self.progress.fatal = seen.outcome.fatal
        size = size if seen.length == size.length else Size(seen.length)
        confirm = self._memory_advice(size, "confirm") if seen.hollow else None
        trial = self._trial(size, "", None)
        self._end(findings.of_growth(self._check, self._growth, trial, size, passed, seen, confirm))

    def _stop(self, reason: str) -> None:
        """End the ladder, with every limit that is left not checked."""
        for size in self._limits_left():
            self._record(self._trial(size, NOT_CHECKED, reason))
        self.progress.done = True

    def _stop_for_memory(self, why: str) -> None:
        self._evaluate_the_rest(why, self._memory_advice)

    def _evaluate_the_rest(self, why: str, cure: Callable[[Size], str]) -> None:
        """End the ladder. At the limits that are left, only evaluate the op's Triton launches."""
        passed = self.progress.passed
        for size in self._limits_left():
            seen = launches.evaluate_only(self._check, self._growth, passed, size.length)
            if seen and seen.outcome.failure:
                self._fail(size, 0, seen)
                return
            sound = "; its Triton launches show no overflow" * bool(seen and seen.is_clean)
            self._record(self._trial(size, NOT_CHECKED, f"{why}{sound}; {cure(size)}"))
        self.progress.done = True

    def _limits_left(self) -> list[Size]:
        return [size for size in self._ahead() if size.is_past] or [Size(self._growth.lengths[1])]

    def _memory_advice(self, size: Size, purpose: str = "check") -> str:
        return memory_advice(self._runs.need(size.length), self._check.runner.room(), purpose)
