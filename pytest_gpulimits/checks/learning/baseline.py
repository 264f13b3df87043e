"""Run the example itself, to learn what every other run is compared with."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from ...exceptions import InputError, is_explained
from ..call.axis_sets import listed
from ..call.example import Example
from ..oracles.closeness import is_telling
from ..oracles.oracle import Oracle
from ..oracles.same import Same
from ..run.layouts import AsGiven, Dense
from ..run.memory.kinds import GuardedMemory, PoisonedMemory
from ..run.outcome import Outcome, Status
from ..run.variation import Mode, Variation
from ..steps import Observation, Steps
from .rounding import ExpectedValues, expected_values
from .subject import CheckSettings, Subject

__tracebackhide__ = is_explained

_REPEATS = 3
_HANG_SECONDS = 30  # How long a small run may take, beyond ten times the example's own time.

_SAME_VALUES = "its arguments have the example's values"
_RANDOM = "the op is random, and may draw otherwise for another layout"
_STRAYS = "even the example's values are unreliable: see what the probe bounds finds"


def study(example: Example, settings: CheckSettings) -> Steps[Subject | None]:
    """Return the op as a subject for the probes. None if even the example cannot be run."""
    first = yield from _first_call(example, settings)
    if not first.is_clean:
        yield replace(first.variation, reported=True)
        return None
    # autograd forbids a change to a leaf, so an op that makes one uses it as scratch space.
    scratch = {each.name for each in example.arguments if each.needs_gradient and each.is_leaf}
    in_place = tuple(name for name in first.outcome.changed if name not in scratch)
    plain = first.variation.in_mode(in_place=in_place, raises=False)
    again = yield replace(plain.in_mode(forks=False), keeps_values=True)
    if again.outcome.status in (Status.REFUSED, Status.NO_MEMORY):
        raise InputError(f"the op cannot be called twice on its example: {again.outcome.text}")
    if not again.is_clean:
        yield replace(again.variation, reported=True)
        return None
    outcome = again.outcome
    if not (outcome.results or settings.is_dry):
        raise InputError(
            "the op returns no array and changes no argument, so there is nothing to check; "
            "return its result, or if it should write in place, see that it does for this layout"
        )
    time_limit = min(settings.time_limit, _HANG_SECONDS + 10 * outcome.seconds)
    may_change = {*first.outcome.changed, *outcome.changed}
    subject = yield from _learn(
        example, settings, replace(plain, time_limit=time_limit), outcome, may_change
    )
    yield from _what_is_not_compared(subject)
    given = _as_given(example)
    if given and not any(isinstance(each, AsGiven) for each in plain.layouts):
        yield subject.vary(
            "the call as given, in its own layout",
            given,
            need=sum(each.reach * each.argument.itemsize for each in given.values()),
            notes=("the expected values are those for contiguous copies of the arguments",),
        )
    return subject


def _as_given(example: Example) -> dict[int, Dense]:
    return {n: AsGiven(each) for n, each in enumerate(example.arguments) if each.is_view}


def _ways_to_call(example: Example, settings: CheckSettings) -> Iterator[Variation]:
    """Yield the ways to make the example's call, in the order in which to try them.

    The first has dense arguments, and zeros around them and in all that the op allocates. So even
    an op that reads outside an array gives the same result each time. The others are for an op that
    raises an error then: they leave its allocations alone, or keep the user's own layouts. The last
    lets its error through.
    """
    dense = tuple(Dense(each) for each in example.arguments)
    number2view = _as_given(example)
    given = tuple(number2view.get(number, each) for number, each in enumerate(dense))
    mode = Mode(evaluated=settings.is_dry, near_misses=False)
    for layouts in dict.fromkeys([dense, given]):
        for allocations in True, False:
            call = Variation(
                "the call as given",
                layouts,
                GuardedMemory(poisons=False, allocations=allocations),
                mode,
                time_limit=settings.time_limit,
                valid_because=_SAME_VALUES,
                reported=False,
            )
            yield call
    yield call.in_mode(raises=True)


def _first_call(example: Example, settings: CheckSettings) -> Steps[Observation]:
    """Find a way to call the op that it takes. If there is none, its own error is raised."""
    for call in _ways_to_call(example, settings):
        seen = yield call
        if seen.outcome.status is Status.NO_BACKWARD:
            reason = f"it raises {seen.outcome.text}, so only the forward pass is checked"
            yield Variation("the backward pass", obstacle=reason)
            seen = yield call.in_mode(upstream=None)
        if seen.outcome.status not in (Status.REFUSED, Status.BROKEN, Status.NO_MEMORY):
            break
    return seen


def _differing(variations: Iterable[Variation]) -> Steps[frozenset[str]]:
    """Run these as experiments, and return the results that are not the example's in any."""
    names = set[str]()
    for each in variations:
        seen = yield each.as_experiment()
        names.update(found.name for found in seen.evidence.comparison.differences)
        names.update(seen.evidence.comparison.reordered)
    return frozenset(names)


def _without(name2expected: Mapping[str, Same], names: Collection[str]) -> dict[str, Same]:
    return {name: each for name, each in name2expected.items() if name not in names}


def _learn(
    example: Example,
    settings: CheckSettings,
    plain: Variation,
    outcome: Outcome,
    may_change: set[str],
) -> Steps[Subject]:
    """Find which results can be relied on. `plain` is the call that gave `outcome`."""
    results = {} if settings.is_dry else outcome.results
    values, measured = ExpectedValues({}, {}, set()), outcome
    if not settings.is_dry:
        experiment = plain.as_experiment(keeps_values=True)
        values = yield from expected_values(example, settings, experiment, results)
        measured = (yield plain.as_experiment().in_mode(measured=True)).outcome
    nan_free = {name for name, each in results.items() if each.is_finite}
    expected = values.in_any_layout
    oracle = Oracle(values.in_a_repeat, tuple(results), nan_free, may_change=may_change)
    call = replace(plain, oracle=oracle, reported=True)

    again = replace(
        call, what="the example, called again", oracle=replace(oracle, may_reorder=True)
    )
    repeats = tuple(
        again.in_mode(repeat=number, forks=False)
        for number in range(1, 1 + _REPEATS)
        if not settings.is_dry
    )
    varying = yield from _differing(repeats)
    oracle = replace(oracle, name2expected=_without(expected, varying))
    call = replace(call, oracle=oracle)
    random = yield from _differing([] if settings.is_dry else [call.in_mode(seed=1)])

    poisoned = _with_poison(example, settings, call)
    unreliable, strays = frozenset[str](), False
    for each in poisoned:
        seen = yield each.as_experiment()
        if seen.evidence.symptom is not None:
            names = {found.name for found in seen.evidence.comparison.differences}
            unreliable |= names or results.keys()
            strays |= isinstance(each.memory, GuardedMemory)

    # An op that seeds itself is random too, though no result changes with our seed.
    drawn = results.keys() if measured.measurement.drew and not random else random
    name2doubt = dict.fromkeys(drawn, _RANDOM) | dict.fromkeys(unreliable, _STRAYS)
    assert isinstance(call.memory, GuardedMemory)
    base = replace(
        call.in_mode(near_misses=not strays),
        memory=replace(call.memory, poisons=not strays),
        oracle=replace(oracle, nan_free=nan_free - unreliable, name2doubt=name2doubt),
        blind_spot=None if settings.is_dry else _blind_spot(expected, varying),
    )
    return Subject(
        example,
        settings,
        base,
        outcome,
        {name: each.tolerance for name, each in expected.items()},
        varying,
        random,
        unreliable,
        frozenset(values.at_a_jump),
        measurable=measured.is_ok,
        peak=measured.measurement.peak,
        repeats=repeats,
        poisoned=poisoned,
    )


def _with_poison(
    example: Example, settings: CheckSettings, call: Variation
) -> tuple[Variation, ...]:
    if settings.is_dry:  # Each access is held to its tensor's storage, so this needs no poison.
        strict = call.in_mode(near_misses=True, every_access=True)
        return (replace(strict, what="every access of the example"),)
    if not example.is_mutable:
        return ()
    assert isinstance(call.memory, GuardedMemory)
    zones = replace(call.memory, poisons=True)
    return (
        replace(call, what="every array between guard zones", memory=zones),
        replace(call, what="poison in all that the op allocates", memory=PoisonedMemory()),
    )


def _blind_spot(expected: Mapping[str, Same], varying: Collection[str]) -> str | None:
    """Say why agreement with the example would show nothing, if it would not."""
    steady = _without(expected, varying).values()
    if any(is_telling(each.reference.values, each.tolerance.atol) for each in steady):
        return None
    if varying:
        return "the op's values change from run to run, so only faults and poison were looked for"
    return (
        "the example cannot tell right from wrong, as each of its results is NaN, infinite, or 0 "
        "to within the tolerance; give it other values"
    )


def _what_is_not_compared(subject: Subject) -> Steps[None]:
    """Report the results whose values no probe will see, and the arrays that none will vary."""
    results = {} if subject.settings.is_dry else subject.results
    all_nan = [name for name, each in results.items() if each.size and each.nans.all()]
    for names, reason in (
        (all_nan, "on the example they are all NaN; give it other values"),
        (sorted(subject.varying), "they change from run to run"),
        (subject.outcome.unread, "they are not in a dense array, container or dataclass"),
    ):
        if names:
            yield Variation(f"the values of {listed(names)}", obstacle=reason)
    if hidden := subject.example.hidden:
        reason = "only those in tuples, lists, dicts, dataclasses and modules can be varied"
        yield Variation(f"the arrays in {listed(hidden)}", obstacle=reason)
