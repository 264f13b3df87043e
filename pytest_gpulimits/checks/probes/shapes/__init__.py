"""Give each set of axes the lengths near the example's at which kernels go wrong.

They are 1, 2 and 3, one more and one less than a tile, a ragged multiple of 8, and several tiles.
"""

from collections.abc import Hashable
from dataclasses import replace

from ...learning import differences, reference
from ...learning.resized import NAME_THE_AXES
from ...learning.subject import Subject
from ...learning.ties import Fit, Tie, shortest, ties
from ...learning.unrolling import Unrolling, grown_since
from ...oracles.same import Same
from ...run.outcome import Status
from ...run.variation import Variation
from ...steps import Observation, Steps
from . import broadcast, laws
from .calls import Calls
from .laws import Laws
from .lengths import lengths_to_try, tile_for

# A guessed set's lengths end once they have made Triton compile this many kernels.
_MOST_COMPILED = 24
_TWO_CURES = (
    "if the op is not meant for this length, raise an error for it, or give the lengths that it "
    "promises in sizes="
)


def probe(subject: Subject) -> Steps[None]:
    """A set's first failure ends its trials, and a fault ends them all."""
    for tie in (yield from ties(subject)):
        if tie.axes.is_segmented:
            continue  # The probe `offsets` varies these.
        if tie.can_change or (tie.axes.named and tie.fit is not Fit.IGNORED):
            calls = Calls(subject, tie, (yield from shortest(subject, tie)))
            last = yield from _along(calls)
            if last and last.outcome.fatal:
                return
        elif tie.axes.size > 1:
            yield _not_varied(subject, tie)


def _not_varied(subject: Subject, tie: Tie) -> Variation:
    if tie.fit <= Fit.REFUSED:
        return replace(tie.call, reported=True)
    reason = f"the op takes this length from elsewhere; pass it as an argument, or {NAME_THE_AXES}"
    if tie.fit is Fit.UNSURE:
        reason = f"some integers may have to agree with its length; {NAME_THE_AXES}"
    return Variation(tie.axes.describe(subject.example.arguments), obstacle=reason)


def _along(calls: Calls) -> Steps[Observation | None]:
    """Try each length, and return the run that has ended the trials early, if one has."""
    subject, axes = calls.subject, calls.tie.axes
    learnt = yield from laws.learn(calls)
    kernels, compiled = subject.outcome.triton, set[Hashable]()
    unrolling = Unrolling.starting_from(kernels.name2size, evaluated=subject.settings.is_dry)
    longest, longest_sizes, may_unroll = axes.size, kernels.name2size, True
    wanted, tried = lengths_to_try(axes.size, axes.promised), set[int]()
    waiting = [each for each in wanted if calls.is_possible(each) and calls.is_small(each)]
    while waiting:
        if len(compiled) > _MOST_COMPILED and not axes.named:
            left = ", ".join(f"{each:,}" for each in waiting)
            reason = f"the op compiles anew for each length; to wait for that, {NAME_THE_AXES}"
            yield Variation(f"{calls.what} at lengths {left}", obstacle=reason)
            break
        # A kernel that grows with the axis may take hours to compile, so it goes step by step.
        step = 2 * tile_for(longest - 1) + 1
        if (
            compiled
            and may_unroll
            and waiting[0] > step
            and step not in tried
            and calls.is_possible(step)
        ):
            waiting.insert(0, step)
        length = waiting.pop(0)
        tried.add(length)
        seen = yield from at_length(learnt, length)
        if seen.has_failed or seen.outcome.fatal:
            return seen
        compiled |= seen.outcome.triton.variants - kernels.variants
        sizes = seen.outcome.triton.name2size
        if length > longest and seen.outcome.is_ok:
            may_unroll = length < 2 * longest - 1 or bool(grown_since(longest_sizes, sizes))
            longest, longest_sizes = length, sizes
        if (reason_to_stop := unrolling.obstacle(sizes)) and max(waiting, default=0) > length:
            yield Variation(f"{calls.what} past length {length:,}", obstacle=reason_to_stop)
            waiting = [each for each in waiting if each < length]
    for seen in (yield from laws.three_repeats(calls, learnt)):
        if not seen.is_clean:
            return (yield _failing(seen.variation, "1, 2 and 4 repeats agree"))
    yield from broadcast.probe(learnt)
    return None


def at_length(learnt: Laws, length: int) -> Steps[Observation]:
    """Report one trial: the first run at that length that goes wrong, or else one that passes."""
    calls, subject = learnt.calls, learnt.calls.subject
    call = calls.at(length)
    if subject.settings.is_dry:
        call = call.in_mode(every_access=True)
    seen = yield call.as_experiment(keeps_values=True)
    if not seen.is_clean:
        if seen.evidence.symptom is None:
            return (yield call)  # It was refused, or could not be run.
        return (yield (yield from _with_validity(calls, call, length)))
    if judged := (yield from _by_reference(calls, seen, length)):
        return (yield _failing(judged, judged.valid_because))
    # An op may take another form at a short length, as `squeeze` and a QR decomposition do.
    shapes = {name: each.shape for name, each in seen.outcome.results.items()}
    lawful = learnt.prefix | learnt.symmetric
    keeps_its_form = all(shapes.get(name) == calls.shape_of(name, length) for name in lawful)
    judged_runs = (yield from laws.check(learnt, length)) if keeps_its_form else []
    is_clean = all(each.is_clean for each in judged_runs)
    # Differences need float32, and so more kernels: they judge only the likeliest lengths.
    is_likely = length in (1, 2, tile_for(calls.size) + 1)
    if is_clean and is_likely and subject.has_backward and not learnt.covers_gradients:
        judged_runs += yield from _by_differences(calls, length)
    for each in judged_runs:
        if not each.is_clean:
            return (yield _failing(each.variation, "round lengths keep the same law"))
    telling = [each for each in judged_runs if each.evidence.comparison.compared]
    return (yield replace(telling[0].variation if telling else call, reported=True))


def _reference_takes(calls: Calls, length: int) -> Steps[bool]:
    """It must take the next round length too, as at length 1 it may only be broadcasting."""
    for each in length, *calls.neighbours(length)[-1:]:
        if not (yield from reference.takes(calls.subject, calls.at(each))):
            return False
    return True


def _by_reference(calls: Calls, seen: Observation, length: int) -> Steps[Variation | None]:
    """A reference whose shapes do not follow the axes, where the op's do, cannot take the call."""
    if not (yield from _reference_takes(calls, length)):
        return None
    judged = yield from reference.judged(calls.subject, calls.at(length))
    for name, expected in judged.oracle.name2expected.items() if judged else ():
        got = seen.outcome.results.get(name)
        follows = (
            got and calls.tie.name2axes.get(name) and got.shape == calls.shape_of(name, length)
        )
        if got and follows and isinstance(expected, Same) and expected.reference.shape != got.shape:
            return None
    return judged


def _by_differences(calls: Calls, length: int) -> Steps[list[Observation]]:
    """Its control is the next round length, whose data are as far from the example's."""
    subject = calls.subject
    call = (
        None
        if subject.settings.is_dry
        else (yield from differences.judged(subject, calls.at(length)))
    )
    if call is None:
        return []
    seen = yield call.as_experiment()
    if not seen.is_clean:
        control = yield from differences.judged(
            subject, calls.at(calls.rounds(length)[1] or calls.size)
        )
        if control is None or not (yield control.as_experiment()).is_clean:
            return []
    return [seen]


def _failing(call: Variation, valid_because: str | None) -> Variation:
    notes = *call.notes, _TWO_CURES
    return replace(call, valid_because=valid_because, reported=True, notes=notes)


def _with_validity(calls: Calls, call: Variation, length: int) -> Steps[Variation]:
    """Return a call that has gone wrong, with the reason that it is valid if there is one.

    A confirmed set may take any length, unless integers may refer to what is cut off. Any other
    needs the round lengths on both sides to pass, or else a reference that takes the call.
    """
    subject, why = calls.subject, calls.tie.valid_because
    has_integers = any(each.kind in "iu" for each in subject.example.arguments)
    if length < calls.size and has_integers and not calls.tie.axes.named:
        why = None
    if why is None and (yield from _reference_takes(calls, length)):
        why = "the reference takes this call"
    passing, refusals = [], []
    for other in calls.neighbours(length):
        seen = yield calls.at(other).as_experiment(keeps_values=True)
        if seen.is_clean:
            passing.append(other)
        refusals.append(seen.outcome.status is Status.REFUSED)
    if refusals and all(refusals) and not calls.tie.axes.named:
        why = None  # As when only its backward pass is made for one length.
    if calls.rounds(length)[1] and passing == calls.neighbours(length):
        why = why or "the round lengths on each side pass"
    passes = " and ".join(f"{each:,}" for each in passing or [calls.size])
    note = f"lengths {passes} pass" if len(passing) > 1 else f"length {passes} passes"
    return _failing(replace(call, notes=(note,)), why)
