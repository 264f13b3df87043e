"""Advise `gpulimits rules --update`, where that would change a test's claim."""

import shlex
from collections.abc import Collection
from pathlib import Path

from ...exceptions import InputError
from ...hardware.specs.sizes import parse_size
from ...report.record import RunRecord
from ...rulefile.document import read_file, rule_tables
from ...rulefile.vram.claims import Claims
from ...rulefile.vram.peaks import gather_peaks
from ...rulefile.vram.sizing import DEFAULT_SMALLEST, plan
from ..state import RunState


def rules_advice(run: RunState, record: RunRecord, test_ids: Collection[str]) -> str | None:
    """Return a line with the command that turns the record's peaks into rules.

    Return None if it would leave the claims of all these tests as they are. It never lowers a rule
    of the user's own, for one, nor any rule by a peak from the emulator.
    """
    settings, here = run.settings, run.config.invocation_params.dir
    rule_file = settings.rules or run.config.rootpath / "gpulimits.toml"
    if not _would_change(rule_file, record, test_ids):
        return None
    source, target = (
        shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))
        for path in (settings.report or Path("run.json"), rule_file)
    )
    first = "" if settings.report else "run with --gpu-report=run.json, and then "
    return f"to write these sizes as rules, {first}run: gpulimits rules {source} --update {target}"


def _would_change(path: Path, record: RunRecord, test_ids: Collection[str]) -> bool:
    try:
        text = read_file(path, path.name)[0] if path.is_file() else ""
        claims = Claims(rule_tables(text, path.name) if text.strip() else [])
    except InputError:  # The command would refuse this file too.
        return False
    id2peak = {key: peak for key, peak in gather_peaks([record]).items() if key in test_ids}
    changes = plan(claims, id2peak, parse_size(DEFAULT_SMALLEST))
    return bool(changes.additions or changes.removals)
