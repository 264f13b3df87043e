"""Act on skipping/decide.py's decision: add a test's xfail marks, and skip or fail it at set-up."""

from dataclasses import replace

import pytest

from ...exceptions import InputError
from .. import compat, outcomes
from ..skipping import marks
from ..skipping.decide import Skip, doubts, expected_failures, find_skip
from ..skipping.requirements import Requirements, read_requirements
from ..state import RunState, run_key
from .running import Decision, GpuTest


def decide(run: RunState, item: pytest.Item, *, uses_device: bool) -> Decision:
    """Read the test's markers and compare them with this machine."""
    run.follow_visible_devices()
    try:
        requirements = read_requirements(marks.gpu_markers(item), marks.parameters(item))
    except InputError as error:
        return Decision(Requirements(), error=f"{item.nodeid}: {error}")
    except pytest.skip.Exception as skipped:  # From a size function, by importorskip perhaps.
        return Decision(
            Requirements(), Skip("other", skipped.msg or "skipped by its size function")
        )
    if missing := run.missing_gpu():
        return Decision(requirements, error=missing)
    skip = find_skip(requirements, run.machine, uses_device)
    if skip:
        return Decision(requirements, skip)
    known2origin, known2reason = dict(requirements.known2origin), dict[str, str]()
    for rule, reason in expected_failures(requirements, run.machine):
        if not rule.findings:
            item.add_marker(pytest.mark.xfail(reason=reason, **rule.xfail_options))
        for each in rule.findings:
            known2origin.setdefault(each, rule.origin)
            known2reason.setdefault(each, reason)
    if known2reason:
        requirements = replace(requirements, known2origin=known2origin, known2reason=known2reason)
    return Decision(requirements)


def enforce(test: GpuTest) -> None:
    """Warn of doubtful hardware rules, then raise if the test must not run."""
    __tracebackhide__ = True
    test.advice += doubts(test.requirements, test.item.config.stash[run_key].machine)
    outcomes.show_advice(test.item, test.advice)
    if test.decision.error:
        raise outcomes.CannotRun(test.decision.error)
    if test.skip:
        raise compat.skip_at_test(test.skip.reason)
