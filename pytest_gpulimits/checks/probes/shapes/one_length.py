"""Try one length of a set of axes: for poison, and then against the reference or the laws."""

from dataclasses import replace

from ...learning import differences, reference
from ...oracles.same import Same
from ...run.outcome import Status
from ...run.variation import Variation
from ...steps import Observation, Steps
from . import laws
from .calls import Calls
from .laws import Laws
from .lengths import tile_for

_TWO_CURES = (
    "if the op is not meant for this length, raise an error for it, or give the lengths that it "
    "promises in sizes="
)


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
        return (yield with_cures(judged, judged.valid_because))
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
            return (yield with_cures(each.variation, "round lengths keep the same law"))
    telling = [each for each in judged_runs if each.evidence.comparison.compared]
    return (yield replace(telling[0].variation if telling else call, reported=True))


def _reference_takes(calls: Calls, length: int) -> Steps[bool]:
    """At a short length it may only be broadcasting, so it must take longer ones too."""
    is_short_and_odd = length < calls.size and length in (1, 3)
    odd = [tile_for(calls.size) - 1] if is_short_and_odd else []
    for each in length, *calls.neighbours(length)[-1:], *filter(calls.is_possible, odd):
        if not (yield from reference.results(calls.subject, calls.at(each))):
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
    call = yield from differences.judged(subject, calls.at(length))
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


def with_cures(call: Variation, valid_because: str | None) -> Variation:
    """Return the call as one to report, with what the user can do if it fails."""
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
    return with_cures(replace(call, notes=(note,)), why)
