"""`gpulimits rules`: write a rule file from run records: vram sizes, and known failures."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..exceptions import InputError
from ..hardware.specs.sizes import parse_size
from ..report.escaping import counted, visible
from ..report.files import read_record
from ..report.record import RunRecord
from ..report.writing import write_whole
from ..rulefile.accepting.accepted import ACCEPTED, edits_for
from ..rulefile.accepting.planning import Acceptance, plan_acceptance
from ..rulefile.document import KEY2VERSION, read_file, rule_tables
from ..rulefile.editing import edit
from ..rulefile.vram.claims import MEASURED, Claims
from ..rulefile.vram.peaks import gather_peaks
from ..rulefile.vram.placing import place
from ..rulefile.vram.sizing import DEFAULT_SMALLEST, Plan, plan

_NEW_FILE = f"""\
# `gpulimits rules RECORD... --update FILE` keeps the rules whose reason is "{MEASURED}"
# up to date, and with --accept those whose reason starts with "{ACCEPTED}".
# It leaves every other rule, and all comments, as they are.
version = {KEY2VERSION["ids"]}
"""
_MAX_NAMED = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Print a rule file that gives each test a vram size, from its peak to twice its peak."
    )
    add = parser.add_argument
    add("records", nargs="+", type=Path, metavar="RECORD", help="a file from pytest --gpu-report")
    add(
        "--update",
        type=Path,
        metavar="FILE",
        help="create or update this rule file instead, keeping your own rules and comments",
    )
    add(
        "--accept",
        action="store_true",
        help="also list gpu_check's findings as known, and expect a test to fail on the kinds of "
        "card where it does, if it passes on another; remove those that no longer hold",
    )
    add(
        "--min",
        default=DEFAULT_SMALLEST,
        metavar="SIZE",
        help="a test with a lower peak gets no rule (default: %(default)s)",
    )


def run(options: argparse.Namespace) -> int:
    """Print or update the rule file. Notes on it go to the standard error."""
    try:
        smallest = 0 if options.min == "0" else parse_size(options.min)
    except InputError as error:
        raise InputError(f"--min: {error}") from None
    runs = list(map(_read, options.records))
    if options.accept and not any(each.tests for each in runs):
        raise InputError(
            "the records hold no GPU test, so there is nothing to accept; "
            "look at the output of the pytest run that wrote them"
        )
    id2peak = gather_peaks(runs)
    if not options.accept and all(peak.nbytes is None for peak in id2peak.values()):
        raise InputError(
            "no test in the records has a measured peak; "
            "run `pytest --gpu-all-tests --gpu-report=FILE` where there is a GPU"
        )
    path = options.update
    name = str(path or "the rule file")
    old, encoding = read_file(path, name) if path and path.exists() else ("", "utf-8")
    text = old if old.strip() else _NEW_FILE
    tables = rule_tables(text, name)
    try:
        claims = Claims(tables)
        acceptance = plan_acceptance(tables, runs) if options.accept else Acceptance()
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    changes = plan(claims, id2peak, smallest)
    text = edit(text, place(tables, claims, changes), name)
    text = edit(text, edits_for(rule_tables(text, name), acceptance.id2rules), name)
    if not path:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())  # TOML is UTF-8, whatever the console's encoding.
    elif text == old:
        print(f"{visible(name)} is up to date")
    else:
        rules = counted(len(rule_tables(text, name)), "rule")
        write_whole(path, text, encoding)
        print(f"wrote {visible(name)}, with {rules}")
    _note_sizes(changes, runs)
    _note_acceptance(acceptance)
    if options.accept and not path:
        print("no file was changed; to save these, add --update gpulimits.toml", file=sys.stderr)
    return 0


def _read(path: Path) -> RunRecord:
    if path.suffix == ".toml":
        raise InputError(f"{path} is not a run's record; to update it, say --update {path}")
    record = read_record(path)
    # An id with a lone surrogate, from a file name that is not UTF-8, cannot be written in TOML.
    return replace(record, tests=[test for test in record.tests if _is_unicode(test.id)])


def _note_sizes(changes: Plan, runs: Sequence[RunRecord]) -> None:
    _note(changes.raised, "used more than your own rule claims, so a later rule now raises it")
    _note(changes.generous, "used under half of what your own rule claims, which was kept")
    _note(changes.unconfirmed, "kept a larger size, which only a pass that uses a GPU can lower")
    tests = [test for each in runs for test in each.tests]
    over = [t.id for t in tests if t.need_from == "marker" and (t.peak or 0) > (t.need or 2**128)]
    _note(over, "used more than the vram marker claims, and no rule beats a marker")
    faulted = [test.id for test in tests if test.fault]
    _note(faulted, "faulted, so the peak of that run was ignored")


def _note_acceptance(acceptance: Acceptance) -> None:
    _note(acceptance.added, "accepted", "failure")
    _note(acceptance.removed, "removed, as no longer seen", "failure")
    _note(
        acceptance.gone_by_hand,
        "no longer seen; take each out of your own marker or rule",
        "known finding",
    )
    _note(
        acceptance.still_failing,
        "will still fail, with no new finding in the records and no pass on another kind of card",
    )


def _is_unicode(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


def _note(test_ids: Sequence[str], what: str, noun: str = "test") -> None:
    if distinct := sorted(set(test_ids)):
        print(f"{counted(len(distinct), noun)} {what}:", file=sys.stderr)
        for test_id in distinct[:_MAX_NAMED]:
            print(f"  {visible(test_id)}", file=sys.stderr)
        if len(distinct) > _MAX_NAMED:
            print(f"  and {len(distinct) - _MAX_NAMED:,} more", file=sys.stderr)
