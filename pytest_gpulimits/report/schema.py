"""Check the fields of a run record's JSON, and build the record from them."""

import json
import reprlib
from collections.abc import Callable
from dataclasses import MISSING, fields
from typing import Any, NamedTuple, TypeVar, get_args

from .record import (
    FailureRecord,
    FindingRecord,
    MachineRecord,
    MissedRecord,
    MissKind,
    NeedSource,
    Outcome,
    ReservationRecord,
    RunRecord,
    SkipKind,
    TestRecord,
    TrialRecord,
    Verdict,
)

_MAX_SECONDS = 10**11  # About the year 5000. Any earlier timestamp can be formatted as a date.
_MAX_NUMBER = 2**128  # Far above any size, and within the range of a float.

_Record = TypeVar(
    "_Record",
    MachineRecord,
    TestRecord,
    TrialRecord,
    FindingRecord,
    ReservationRecord,
    MissedRecord,
    FailureRecord,
)


class DamageError(Exception):
    """A run record has a missing or invalid field. The caller adds the file's name."""


class _FieldType(NamedTuple):
    """The values that a field `accepts`, and how an error message says what is `expected`."""

    expected: str
    accepts: Callable[[Any], bool]


def _one_of(*choices: str | None) -> _FieldType:
    return _FieldType(f"one of {', '.join(map(json.dumps, choices))}", choices.__contains__)


_LIST = _FieldType("a list", lambda value: type(value) in (list, tuple))
_FLAG = _FieldType("true or false", lambda value: type(value) is bool)
_TEXT = _FieldType("a string", lambda value: type(value) is str)
_TEXTS = _FieldType(
    "a list of strings", lambda value: _LIST.accepts(value) and all(map(_TEXT.accepts, value))
)
_OPTIONAL_TEXT = _FieldType("a string or null", lambda value: value is None or type(value) is str)
_SIZE = _FieldType(
    "a number of bytes or null",
    lambda value: value is None or (type(value) is int and 0 <= value < _MAX_NUMBER),
)
_COUNT = _FieldType("a whole number", lambda value: type(value) is int and 0 <= value < _MAX_NUMBER)
_TIME = _FieldType(
    "a number of seconds", lambda value: type(value) in (float, int) and 0 <= value < _MAX_SECONDS
)

_RUN_KEY2KIND = {
    "started": _TIME,
    "complete": _FLAG,
    "other_failures": _COUNT,
    "superseded": _FieldType(
        "a number of seconds or null", lambda value: value is None or _TIME.accepts(value)
    ),
    **dict.fromkeys(("machines", "tests", "missed", "failed_outside"), _LIST),
}
_MACHINE_KEY2KIND = {
    **dict.fromkeys(("host", "name"), _TEXT),
    **dict.fromkeys(("arch", "vendor", "driver", "runtime", "launch_limits"), _OPTIONAL_TEXT),
    "uuid": _OPTIONAL_TEXT,
    **dict.fromkeys(("total_memory", "usable_memory"), _SIZE),
    **dict.fromkeys(("emulated", "dry_run", "fenced"), _FLAG),
}
_TEST_KEY2KIND = {
    "id": _TEXT,
    "outcome": _one_of(*get_args(Outcome)),
    "skip": _one_of(*get_args(SkipKind), None),
    **dict.fromkeys(("reason", "fault", "message"), _OPTIONAL_TEXT),
    **dict.fromkeys(("need", "peak", "left"), _SIZE),
    **dict.fromkeys(("wait", "start", "stop"), _TIME),
    "ran": _FieldType("true, false or null", lambda value: value is None or type(value) is bool),
    "case": _COUNT,
    "need_from": _one_of(*get_args(NeedSource), None),
    **dict.fromkeys(("whole", "uses_gpu_check"), _FLAG),
    **dict.fromkeys(("trials", "reservations", "findings"), _LIST),
    "gone": _TEXTS,
}
_TRIAL_KEY2KIND = {
    **dict.fromkeys(("probe", "what", "op"), _TEXT),
    "verdict": _one_of(*get_args(Verdict)),
    **dict.fromkeys(("reason", "message", "reproducer"), _OPTIONAL_TEXT),
    "elements": _SIZE._replace(expected="a whole number or null"),
    "check": _COUNT,
    "evaluated": _FLAG,
}
_FINDING_KEY2KIND = {
    **dict.fromkeys(("id", "reason", "op", "scope"), _TEXT),
    "nbytes": _COUNT,
    "everyday": _FLAG,
    "known": _one_of(*get_args(NeedSource), None),
    "other_ids": _TEXTS,
    **dict.fromkeys(("message", "reproducer"), _OPTIONAL_TEXT),
}
_RESERVATION_KEY2KIND = {"need": _COUNT, **dict.fromkeys(("wait", "start", "stop"), _TIME)}
_MISSED_KEY2KIND = {
    "id": _TEXT,
    "kind": _one_of(*get_args(MissKind)),
    **dict.fromkeys(("reason", "message"), _OPTIONAL_TEXT),
    "case": _COUNT,
    "uses_gpu_check": _FLAG,
}
_FAILURE_KEY2KIND = {"id": _TEXT, **dict.fromkeys(("reason", "message"), _OPTIONAL_TEXT)}
# The lists within a test, with the class and the fields of their entries.
_KEY2NESTED: dict[str, tuple[Any, dict[str, _FieldType]]] = {
    "trials": (TrialRecord, _TRIAL_KEY2KIND),
    "findings": (FindingRecord, _FINDING_KEY2KIND),
    "reservations": (ReservationRecord, _RESERVATION_KEY2KIND),
}


def parse_run(document: dict[str, Any]) -> RunRecord:
    """Return the record in a JSON object. Fields that an earlier version lacks get defaults."""
    defaults = {"missed": [], "other_failures": 0, "failed_outside": [], "superseded": None}
    document = {**defaults, **document}
    for key, kind in _RUN_KEY2KIND.items():
        if key not in document:
            raise DamageError(f'it has no "{key}"')
        if not kind.accepts(document[key]):
            raise DamageError(f"{key} is {reprlib.repr(document[key])}, not {kind.expected}")
    machines = _parse_list(MachineRecord, document["machines"], "machines", _MACHINE_KEY2KIND)
    index = _FieldType(
        f"an index into the {len(machines)} machines",
        lambda value: type(value) is int and 0 <= value < len(machines),
    )
    tests = _parse_list(
        TestRecord, document["tests"], "tests", {**_TEST_KEY2KIND, "machine": index}
    )
    missed = _parse_list(MissedRecord, document["missed"], "missed", _MISSED_KEY2KIND)
    outside = _parse_list(
        FailureRecord, document["failed_outside"], "failed_outside", _FAILURE_KEY2KIND
    )
    return RunRecord(
        *(document["started"], document["complete"], machines, tests, missed),
        other_failures=document["other_failures"],
        failed_outside=outside,
        superseded=document["superseded"],
    )


def _parse_list(
    cls: type[_Record], entries: list[Any], where: str, key2kind: dict[str, _FieldType]
) -> list[_Record]:
    """Validate the JSON objects in `entries`, and return a `cls` for each.

    It checks one field of all the entries at a time, which is faster on a long list.
    """
    for number, entry in enumerate(entries):
        if type(entry) is not dict:
            raise DamageError(f"{where}[{number}] is {reprlib.repr(entry)}, not an object")
    columns = []
    for field in fields(cls):
        key, default, kind = field.name, field.default, key2kind[field.name]
        values = [entry.get(key, default) for entry in entries]
        if not all(map(kind.accepts, values)):
            number, value = next(pair for pair in enumerate(values) if not kind.accepts(pair[1]))
            if value is MISSING:
                raise DamageError(f'{where}[{number}] has no "{key}"')
            raise DamageError(
                f"{where}[{number}].{key} is {reprlib.repr(value)}, not {kind.expected}"
            )
        if key in _KEY2NESTED:
            nested_cls, nested_key2kind = _KEY2NESTED[key]
            values = [
                tuple(_parse_list(nested_cls, each, f"{where}[{n}].{key}", nested_key2kind))
                if each
                else ()
                for n, each in enumerate(values)
            ]
        elif kind is _TEXTS:
            values = list(map(tuple, values))
        columns.append(values)
    return list(map(cls, *columns))
