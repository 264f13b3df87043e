"""Turn a check's trials into its test's outcome."""

import textwrap
from collections.abc import Sequence

from ...exceptions import UnsupportedError, explains_fault, is_explained
from ...launch import current
from ..learning.growth import NAME_THE_AXES
from ..oracles.results import Outcome
from ..run.in_process import Run, Runner
from ..trials import FAILED, NOT_CHECKED, PASSED, Trial
from . import reproducer

__tracebackhide__ = is_explained


def of_example(runner: Runner, outcome: Outcome) -> Trial:
    """Return the trial of an op that faults on the example itself, or cannot be run on it."""
    if not outcome.failure:
        return Trial("example", "the call as given", NOT_CHECKED, outcome.obstacle)
    layouts = runner.layouts(Run("example"))
    details = *outcome.notes, f"smallest seen to fail: {', '.join(map(str, layouts))}"
    elements, script = max(each.reach for each in layouts), reproducer.script(runner, layouts)
    return Trial("example", "the call as given", FAILED, outcome.failure, elements, details, script)


def describe(trial: Trial, *, with_script: bool = True) -> str:
    """Return the paragraph for a failure."""
    lines = [f"{trial.probe}: {trial.what}"]
    lines += [textwrap.indent(line, "  ") for line in (trial.reason or "", *trial.details)]
    if with_script:
        lines += ["  to reproduce:", textwrap.indent(trial.reproducer, "    ")]
    return "\n".join(lines)


def raise_failures(
    trials: Sequence[Trial], skipped: Sequence[str], *, lost: bool, guessed: bool
) -> None:
    """Raise one AssertionError for all the failures.

    `lost` says that the GPU has faulted, and `guessed` that the user has not named the axes.
    """
    failures = [trial for trial in trials if trial.verdict == FAILED]
    if not failures:
        return
    probes = list(dict.fromkeys(trial.probe for trial in failures))
    firsts = [next(trial for trial in failures if trial.probe == probe) for probe in probes]
    paragraphs = [describe(trial, with_script=trial in firsts) for trial in failures]
    if len(failures) > 1:
        paragraphs.insert(0, f"{len(failures)} trials fail, of {', '.join(probes)}")
    if guessed and "axes" in probes:
        paragraphs.append(f"If that axis cannot grow by repeating it, {NAME_THE_AXES}.")
    if probes != ["example"]:
        names = ", ".join(f'"{name}"' for name in [*skipped, *probes])
        paragraphs.append(f"If the op does not promise this, give skip=[{names}].")
    error = AssertionError("\n\n".join(paragraphs))
    vars(error)["trials"] = tuple(trials)
    raise explains_fault(error) if lost else error


def raise_unchecked(trials: Sequence[Trial], probes: Sequence[str]) -> None:
    """Fail under --gpu-strict if a trial was not checked. Skip if none has passed."""
    unchecked = [trial for trial in trials if trial.verdict == NOT_CHECKED]
    if any(trial.verdict == PASSED for trial in trials):
        if unchecked and current.check_log().strict:
            lines = [f"{t.probe}: {t.what}: {t.reason}" for t in unchecked]
            raise AssertionError("\n  ".join(["--gpu-strict: these were not checked", *lines]))
        return
    shown = (unchecked or trials)[:1]
    why = str(shown[0]) if shown else f"no probe applies to this call, of {', '.join(probes)}"
    raise cannot_check(f"nothing could be checked: {why}")


def cannot_check(message: str) -> Exception:
    """Return the error that skips the test, or under --gpu-strict fails it."""
    if current.check_log().strict:
        return AssertionError(f"--gpu-strict: {message}")
    return UnsupportedError(message)
