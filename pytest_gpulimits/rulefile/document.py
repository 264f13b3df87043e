"""Read a rule file as far as its [[rule]] tables. hooks/rulefile/parse.py checks what they say."""

import json
import sys
from pathlib import Path
from typing import Any

from ..exceptions import InputError, did_you_mean

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# Version 2 added the keys `ids`, `platform` and `packages`, and version 3 `known_findings` and
# `findings`. Each works in a file of any version: the number is there so that an older release asks
# for an upgrade.
VERSION = 3
# The least version for each key that `gpulimits rules` writes.
KEY2VERSION = {"ids": 2, "known_findings": 3, "findings": 3}

# Room for about 200,000 rules that name one test each.
MAX_MIB = 32

# A valid file nests four deep: the document, its rules, one rule, and a list or table in that.
_MAX_DEPTH = 8


def read_file(path: Path, name: str) -> tuple[str, str]:
    """Return the file's text and encoding, or raise InputError. `name` is what messages call it."""
    limit = MAX_MIB * 2**20
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)  # A pipe or a device has no size to ask for.
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({error.strerror}); give the path of a rule file"
        ) from None
    if len(raw) > limit:
        raise InputError(
            f"{name} is larger than {MAX_MIB} MiB, the limit for a rule file; "
            "check the path, or name many tests with one pattern"
        )
    encoding = json.detect_encoding(raw)
    try:
        return raw.decode(encoding), encoding
    except UnicodeError:
        raise InputError(f"{name} is not Unicode text; save it as UTF-8") from None


def rule_tables(text: str, name: str) -> list[dict[str, Any]]:
    """Return the [[rule]] tables of a file's text, or raise InputError."""
    document = _parse_toml(text, name)
    version, tables = document.pop("version", None), document.pop("rule", [])
    if type(version) is int and version > VERSION:
        raise InputError(
            f"{name} is version {version}, newer than {VERSION}; upgrade pytest-gpulimits"
        )
    for key in document:
        hint = did_you_mean(key, ["version", "rule"])
        raise InputError(f"{name} has a key {key!r}{hint}; start each rule with a line [[rule]]")
    if type(version) is not int or version < 1:
        raise InputError(f"{name} must start with the line `version = {VERSION}`")
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{name}: start each rule with a line [[rule]], in double brackets")
    return tables


def _parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        document: dict[str, Any] = tomllib.loads(text)
        _check_printable(document, depth=1)
    except tomllib.TOMLDecodeError as error:
        unquoted = str(error).startswith(("Invalid value", "Expected newline"))
        hint = '; text and sizes need quotes, as in vram = "16 GiB"' if unquoted else ""
        raise InputError(f"{name} is not valid TOML: {error}{hint}") from None
    except RecursionError:
        raise InputError(
            f"{name} nests lists or tables too deeply; a rule's values need one level at most"
        ) from None
    except ValueError:  # Python refuses to convert a number of over 4,300 digits.
        raise InputError(
            f'{name} has a number of over 64 bits; write a size with a unit, as in "16 GiB"'
        ) from None
    return document


def _check_printable(value: object, depth: int) -> None:
    """Raise as the parser does for `a.a.a...` and `0xfff...`, which it accepts at any length.

    A later message could not print such a value.
    """
    if isinstance(value, int) and value.bit_length() > 64:
        raise ValueError
    if isinstance(value, dict | list):
        if depth > _MAX_DEPTH:
            raise RecursionError
        for each in value.values() if isinstance(value, dict) else value:
            _check_printable(each, depth + 1)
