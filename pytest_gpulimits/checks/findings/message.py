"""Turn a check's trials into the error that ends its test, if there is one."""

import textwrap
from collections.abc import Collection, Sequence

from ...exceptions import SizeRefusedError, UnsupportedError
from ...hardware.specs.sizes import format_size
from ..learning.resized import NAME_THE_AXES
from ..trials import NOT_CHECKED, PASSED, REFUSED, Trial
from .finding import Finding, findings_of
from .reproducer.saving import SAVED_AS

LIMIT = 2**31
_MOST_SCRIPT_LINES = (
    40  # A longer reproducer would bury the next finding, so only its file is named.
)


def title(finding: Finding) -> str:
    """Return what goes wrong, where, and for which call, on one line."""
    failure = finding.failure
    where = f" at {failure.site.place}" if failure.site else ""
    call = f"for {failure.cause}" if failure.cause else f"found by {way(finding.trial)}"
    return f"{failure.harm}{where}, {call}"


def way(trial: Trial) -> str:
    return f"{trial.probe}: {trial.what}"


def details(finding: Finding) -> str:
    """Return all that is known of a finding, but for its reproducer."""
    lines = [finding.trial.message]
    lines += [f"also reached by {way(each)}" for each in finding.ways[1:]]
    if finding.failure.cause:
        lines.append(f"the cause: {finding.failure.cause}")
    if finding.trial.evaluated and finding.id.endswith("/layout"):
        lines.append("other strides may give wrong values too, which only a GPU can show")
    if finding.failure.fix:
        lines.append(f"to fix it, {finding.failure.fix}")
    lines.append(f"finding {finding.id}; the arrays of that call take {_memory(finding)}")
    return "\n".join(lines)


def describe(finding: Finding) -> str:
    """Return the paragraph for a finding."""
    lines = [way(finding.trial), textwrap.indent(details(finding), "  ")]
    script = finding.trial.reproducer or ""
    is_saved = any(each.startswith(SAVED_AS) for each in finding.trial.details)
    if script and not (is_saved and script.count("\n") >= _MOST_SCRIPT_LINES):
        lines += ["  to reproduce:", textwrap.indent(script, "    ")]
    return "\n".join(lines)


def _memory(finding: Finding) -> str:
    return format_size(finding.failure.nbytes, round_up=True)


def of_limits(
    trials: Sequence[Trial],
    probes: Sequence[str],
    skipped: Sequence[str],
    *,
    guessed: bool,
    strict: bool,
    known: Collection[str] = (),
) -> Exception | None:
    """Return one error for all of the findings, or else the one that skips an unchecked test.

    `probes` were run and `skipped` were not. `guessed` says that the user has not named the axes.
    Findings that are all `known` give no error, so that the rest of the test runs.
    """
    findings = findings_of(trials, known)
    if new := _new(findings):
        advice = [_how_to_accept(new), *_how_to_skip(new, skipped)]
        unexplained = [each for each in new if not each.failure.is_at_limit]
        if guessed and any(way.probe == "axes" for each in unexplained for way in each.ways):
            advice.insert(0, f"If that axis cannot grow by repeating it, {NAME_THE_AXES}.")
        return AssertionError("\n\n".join([*_paragraphs(findings), "\n".join(advice)]))
    unchecked = _with(trials, NOT_CHECKED)
    if not (findings or _with(trials, PASSED)):
        shown = (unchecked or trials)[:1]
        why = str(shown[0]) if shown else f"no probe applies to this call, of {', '.join(probes)}"
        return _cannot_check(f"nothing could be checked: {why}", strict)
    if unchecked and strict:
        lines = [f"{each.probe}: {each.what}: {each.reason}" for each in unchecked]
        return AssertionError("\n  ".join(["--gpu-strict: these were not checked", *lines]))
    if findings:
        return None
    # An op that has itself refused every size that it was not run on leaves no gap.
    along_axes = [each for each in trials if each.probe == "axes"]
    gaps = [each for each in _with(along_axes, NOT_CHECKED) if each.elements is None]
    if gaps and not any((each.elements or 0) > LIMIT for each in along_axes):
        gap = next((each for each in gaps if "2^31 elements" in each.what), gaps[0])
        why = f"{gap.what}: {gap.reason}"
        return UnsupportedError(f"no axis got past 2^31 elements, and no probe found a bug: {why}")
    return None


def _new(findings: Sequence[Finding]) -> list[Finding]:
    return [each for each in findings if not each.is_known]


def _paragraphs(findings: Sequence[Finding]) -> list[str]:
    """Return a line for each finding, if there are several, and then the details of the new."""
    new = _new(findings)
    paragraphs = list(map(describe, new))
    if len(findings) == 1:
        return paragraphs
    count = f"{len(findings)} findings"
    lines = [f"{count}:" if len(new) == len(findings) else f"{count}, {len(new)} of them new:"]
    for each in findings:
        remark = " (known)" if each.is_known else ""
        lines.append(f"  {each.id}{remark}: {title(each)} ({_memory(each)})")
    return ["\n".join(lines), *paragraphs]


def _how_to_accept(new: Sequence[Finding]) -> str:
    listed = _quoted([each for finding in new for each in finding.ids])
    return (
        f"Until there is a fix, mark the test known_findings({listed}), "
        "or run with --gpu-report=run.json and then "
        "`gpulimits rules run.json --accept --update gpulimits.toml`."
    )


def _how_to_skip(new: Sequence[Finding], skipped: Sequence[str]) -> list[str]:
    """No op may leave a stray access out of its promise, so a probe that finds one is not named."""
    kept = {"example", *(way.probe for each in new if each.is_stray for way in each.ways)}
    probes = dict.fromkeys(way.probe for each in new for way in each.ways if way.probe not in kept)
    if not probes:
        return []
    return [f"If the op does not promise this, give skip=[{_quoted([*skipped, *probes])}]."]


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def of_rows(
    trials: Sequence[Trial], *, strict: bool, known: Collection[str] = ()
) -> Exception | None:
    """Return the error for a finding, or else for a refusal, or else for what was not checked."""
    findings = findings_of(trials, known)
    if new := _new(findings):
        kind = SizeRefusedError if new[0].trial.bad_launch else AssertionError
        return kind("\n\n".join(_paragraphs(findings)))
    for trial in _with(trials, REFUSED):
        return SizeRefusedError(f"the op itself refuses {trial.what}:\n  {trial.reason}")
    for trial in _with(trials, NOT_CHECKED):
        return _cannot_check(f"{trial.what} was not checked: {trial.reason}", strict)
    return None


def of_overwrites(
    trials: Sequence[Trial], *, strict: bool, known: Collection[str] = ()
) -> Exception | None:
    if new := _new(findings_of(trials, known)):
        lines = [f"{each.trial.reason}\nfinding {each.id}" for each in new]
        return AssertionError("\n".join(lines))
    return of_rows(trials, strict=strict, known=known)


def _with(trials: Sequence[Trial], verdict: str) -> list[Trial]:
    return [each for each in trials if each.verdict == verdict]


def _cannot_check(message: str, strict: bool) -> Exception:
    """Return the error that skips the test, or under --gpu-strict fails it."""
    return AssertionError(f"--gpu-strict: {message}") if strict else UnsupportedError(message)
