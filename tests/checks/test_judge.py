"""The rules of a verdict, on made-up evidence. No op is run."""

import math
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.checks.judge import Evidence, judge
from pytest_gpulimits.checks.oracles.closeness import Tolerance
from pytest_gpulimits.checks.oracles.difference import GROSS, Difference, Wrong
from pytest_gpulimits.checks.oracles.oracle import Comparison, Oracle
from pytest_gpulimits.checks.oracles.results import Result
from pytest_gpulimits.checks.oracles.same import Same
from pytest_gpulimits.checks.run.outcome import Outcome, Status, TritonKernels
from pytest_gpulimits.checks.run.variation import Variation

names = st.sampled_from(["result", "x.grad"])
maybe_text = st.none() | st.just("a reason")
variations = st.builds(
    Variation,
    what=st.just("a call"),
    oracle=st.builds(Oracle, is_extrapolated=st.booleans()),
    valid_because=maybe_text,
    blind_spot=maybe_text,
    remark=maybe_text,
    least_reach=st.sampled_from([0, 2**31]),
    **dict.fromkeys(["is_large", "is_empty", "goes_far", "reported"], st.booleans()),
)
outcomes = st.builds(
    Outcome,
    status=st.just(Status.OK) | st.sampled_from(Status),
    text=st.just("what happened"),
    fatal=st.booleans(),
    evaluated=st.booleans(),
    seconds=st.floats(0, 1000),
    triton=st.builds(TritonKernels, farthest=st.sampled_from([0, 2**32])),
)
gross_errors = st.floats(GROSS, exclude_min=True)
differences = st.builds(Difference, names, st.sampled_from(Wrong), st.just("wrong"), gross_errors)
comparisons = st.builds(
    Comparison,
    differences=st.lists(differences, max_size=2).map(tuple),
    compared=st.lists(names).map(tuple),
    doubts=st.sampled_from([(), ("a doubt",)]),
    name2error=st.dictionaries(names, st.floats(0)),
)
controls = st.none() | st.builds(Evidence, variations, outcomes, comparisons)
records = st.builds(Evidence, variations, outcomes, comparisons, controls)

EXACT = Comparison(name2error={"result": 0, "x.grad": 0})
PASSING = Evidence(Variation("the control"), Outcome(), EXACT)


def having(evidence, difference):
    found = (*evidence.comparison.differences, difference)
    return replace(evidence, comparison=replace(evidence.comparison, differences=found))


def valid(evidence):
    return replace(evidence, variation=replace(evidence.variation, valid_because="it is"))


@given(records, differences)
def test_a_difference_never_passes_and_is_no_refusal(evidence, difference):
    assert judge(having(evidence, difference)).name in ("failed", "not checked")


@given(records, differences)
def test_a_valid_call_with_a_difference_fails(evidence, difference):
    """The one exception is a law that was learnt, and that fails slowly."""
    verdict = judge(having(valid(evidence), difference))
    may_drift = difference.kind is Wrong.VALUES and evidence.variation.oracle.is_extrapolated
    assert verdict.name == "failed" or (may_drift and difference.name in verdict.drifting)


@given(records, differences)
def test_any_difference_beside_a_control_that_is_right_fails(evidence, difference):
    assert judge(replace(having(evidence, difference), control=PASSING)).name == "failed"


@given(records, st.sampled_from([Status.FAULT, Status.OVERFLOW, Status.BAD_LAUNCH, Status.BROKEN]))
def test_a_valid_call_that_ends_in_a_bug_fails(evidence, status):
    ended = replace(evidence, outcome=replace(evidence.outcome, status=status), comparison=EXACT)
    assert judge(valid(ended)).name == judge(replace(ended, control=PASSING)).name == "failed"


@given(records)
def test_a_failure_needs_a_valid_call(evidence):
    if judge(evidence).name == "failed":
        assert evidence.variation.valid_because or evidence.control.is_clean


@given(records)
def test_a_pass_means_checked(evidence):
    variation, outcome, comparison = evidence.variation, evidence.outcome, evidence.comparison
    if judge(evidence).name == "passed":
        assert outcome.status is Status.OK
        assert not any([comparison.differences, comparison.doubts, variation.blind_spot])
        assert comparison.compared or outcome.evaluated or variation.is_empty
        assert variation.goes_far
        assert not outcome.evaluated or outcome.triton.farthest >= variation.least_reach


@given(records, st.floats(0, 1000))
def test_time_counts_only_for_a_run_that_has_timed_out(evidence, seconds):
    slower = replace(evidence, outcome=replace(evidence.outcome, seconds=seconds))
    assert evidence.outcome.status is Status.TIMEOUT or judge(slower) == judge(evidence)
    assert evidence.outcome.status is not Status.TIMEOUT or judge(slower).name != "passed"


def result(values, poisoned=None):
    values = np.array(values, float)
    return Result("result", "returned", values.shape, "float64", 8, (1,), values, poisoned)


@given(st.lists(st.floats(0.5, 2), min_size=1, max_size=9), st.data())
def test_from_values_to_a_verdict(values, data):
    """Poison, a missing result and a gross error each fail. The right values pass."""
    expected = Same(result(values), Tolerance(1e-3, 1e-3), GROSS)
    oracle = Oracle({"result": expected}, required=["result"], nan_free=["result"])
    at = np.arange(len(values)) == data.draw(st.integers(0, len(values) - 1))

    def verdict(*results):
        name2result = {each.name: each for each in results}
        variation = Variation("a call", oracle=oracle, valid_because="it is")
        evidence = Evidence(variation, Outcome(results=name2result), oracle.compare(name2result))
        return judge(evidence).name

    assert verdict(result(values)) == verdict(result(values + at * 1e-3)) == "passed"
    assert verdict() == "failed"
    assert verdict(result(np.where(at, math.nan, values), poisoned=at)) == "failed"
    assert verdict(result(values + at * data.draw(st.floats(0.1, 1e30)))) == "failed"
