"""Turn a check's trials into the error that ends its test, if there is one."""

import textwrap
from collections.abc import Sequence

from ...exceptions import SizeRefusedError, UnsupportedError
from ..learning.resized import NAME_THE_AXES
from ..trials import FAILED, NOT_CHECKED, PASSED, REFUSED, Trial

LIMIT = 2**31


def describe(trial: Trial, *, with_script: bool = True) -> str:
    """Return the paragraph for a failure."""
    lines = [f"{trial.probe}: {trial.what}", textwrap.indent(trial.message, "  ")]
    if with_script:
        lines += ["  to reproduce:", textwrap.indent(trial.reproducer, "    ")]
    return "\n".join(lines)


def of_limits(
    trials: Sequence[Trial],
    probes: Sequence[str],
    skipped: Sequence[str],
    *,
    guessed: bool,
    strict: bool,
) -> Exception | None:
    """Return one error for all of the failures, or else the one that skips an unchecked test.

    `probes` were run and `skipped` were not. `guessed` says that the user has not named the axes.
    """
    if failures := _with(trials, FAILED):
        return AssertionError(_all_failures(failures, skipped, guessed))
    unchecked = _with(trials, NOT_CHECKED)
    if not _with(trials, PASSED):
        shown = (unchecked or trials)[:1]
        why = str(shown[0]) if shown else f"no probe applies to this call, of {', '.join(probes)}"
        return _cannot_check(f"nothing could be checked: {why}", strict)
    if unchecked and strict:
        lines = [f"{each.probe}: {each.what}: {each.reason}" for each in unchecked]
        return AssertionError("\n  ".join(["--gpu-strict: these were not checked", *lines]))
    # An op that has itself refused every size that it was not run on leaves no gap.
    along_axes = [each for each in trials if each.probe == "axes"]
    gaps = [each for each in _with(along_axes, NOT_CHECKED) if each.elements is None]
    if gaps and not any((each.elements or 0) > LIMIT for each in along_axes):
        gap = next((each for each in gaps if "2^31 elements" in each.what), gaps[0])
        why = f"{gap.what}: {gap.reason}"
        return UnsupportedError(f"no axis got past 2^31 elements, and no probe found a bug: {why}")
    return None


def _all_failures(failures: Sequence[Trial], skipped: Sequence[str], guessed: bool) -> str:
    probes = list(dict.fromkeys(trial.probe for trial in failures))
    firsts = [next(trial for trial in failures if trial.probe == probe) for probe in probes]
    paragraphs = [describe(trial, with_script=trial in firsts) for trial in failures]
    if len(failures) > 1:
        paragraphs.insert(0, f"{len(failures)} trials fail, of {', '.join(probes)}")
    if guessed and "axes" in probes:
        paragraphs.append(f"If that axis cannot grow by repeating it, {NAME_THE_AXES}.")
    if can_skip := [name for name in probes if name != "example"]:
        names = ", ".join(f'"{name}"' for name in [*skipped, *can_skip])
        paragraphs.append(f"If the op does not promise this, give skip=[{names}].")
    return "\n\n".join(paragraphs)


def of_rows(trials: Sequence[Trial], *, strict: bool) -> Exception | None:
    """Return the error for a failure, or else for a refusal, or else for what was not checked."""
    for trial in _with(trials, FAILED):
        return (SizeRefusedError if trial.bad_launch else AssertionError)(describe(trial))
    for trial in _with(trials, REFUSED):
        return SizeRefusedError(f"the op itself refuses {trial.what}:\n  {trial.reason}")
    for trial in _with(trials, NOT_CHECKED):
        return _cannot_check(f"{trial.what} was not checked: {trial.reason}", strict)
    return None


def of_overwrites(trials: Sequence[Trial], *, strict: bool) -> Exception | None:
    if failures := _with(trials, FAILED):
        return AssertionError("\n".join(str(each.reason) for each in failures))
    return of_rows(trials, strict=strict)


def _with(trials: Sequence[Trial], verdict: str) -> list[Trial]:
    return [each for each in trials if each.verdict == verdict]


def _cannot_check(message: str, strict: bool) -> Exception:
    """Return the error that skips the test, or under --gpu-strict fails it."""
    return AssertionError(f"--gpu-strict: {message}") if strict else UnsupportedError(message)
