"""Read the arguments of skip_hardware, only_hardware and xfail_hardware."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...exceptions import InputError
from ...hardware.specs.matching import HardwareQuery
from .marks import Marker, check_keywords, finding_ids
from .spelling import spell_example, spell_keyword

_TEXT2EXAMPLE = {"reason": "why", "driver": "<12.5", "runtime": "<7.2", "memory": ">=16GiB"}

# The keywords that all three markers take.
KEYWORDS = (*_TEXT2EXAMPLE, "platform", "packages")


@dataclass(frozen=True)
class HardwareRule:
    """A skip_hardware, only_hardware or xfail_hardware marker. `origin` is as in `Marker`.

    If it lists `findings`, those are known on its hardware, and no other failure is expected.
    """

    marker: str
    query: HardwareQuery
    reason: str | None
    xfail_options: Mapping[str, Any]
    origin: str | None = None
    findings: tuple[str, ...] = ()


def read_hardware_rule(mark: Marker) -> HardwareRule:
    """Return the marker as a rule, or raise InputError."""
    xfail = {"strict": True, "run": True, "raises": None} if mark.name == "xfail_hardware" else {}
    check_keywords(mark, *KEYWORDS, *xfail, *(["findings"] if xfail else []))
    for key, example in _TEXT2EXAMPLE.items():
        if not isinstance(mark.kwargs.get(key), str | None):
            raise InputError(f"{key} must be a string, such as {spell_keyword(mark, key, example)}")
    for key in ("strict", "run"):
        if not isinstance(mark.kwargs.get(key, True), bool):
            raise InputError(
                f"write {spell_keyword(mark, key, True)} or {spell_keyword(mark, key, False)}"
            )
    if not _is_expectation(mark.kwargs.get("raises")):
        raise InputError("give an exception class or a tuple of them, as in raises=RuntimeError")
    names_example, platform = spell_example(mark, "gfx1151", "gfx942"), mark.kwargs.get("platform")
    platform_example = spell_keyword(mark, "platform", "windows")
    query = HardwareQuery(
        [word for argument in mark.args for word in _words(argument, names_example)],
        driver=mark.kwargs.get("driver"),
        runtime=mark.kwargs.get("runtime"),
        memory=mark.kwargs.get("memory"),
        platforms=[] if platform is None else _words(platform, platform_example),
        packages=_packages(mark),
    )
    if not str(query):
        raise InputError(
            f"it names no hardware; write {names_example}, or a keyword such as {platform_example}"
        )
    options = {key: mark.kwargs.get(key, default) for key, default in xfail.items()}
    reason = mark.kwargs.get("reason")
    return HardwareRule(mark.name, query, reason, options, mark.origin, _findings(mark))


def _findings(mark: Marker) -> tuple[str, ...]:
    if (given := mark.kwargs.get("findings")) is None:
        return ()
    if others := [key for key in ("strict", "run", "raises") if key in mark.kwargs]:
        raise InputError(f"{others[0]} has no effect beside findings; leave one of them out")
    listed = given if isinstance(given, list | tuple) else [given]
    return finding_ids(listed, spell_keyword(mark, "findings", ["softmax_kernel@3fa2c1"]))


def _words(value: Any, example: str) -> list[str]:
    """Return the names in a collection of strings, or in one string such as "gfx90a;gfx942"."""
    texts = list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise InputError(f"give one or more names, each as a string, as in {example}")
    if isinstance(value, set | frozenset):
        texts.sort()  # So that every xdist worker gives the same skip reason.
    return [word.strip() for text in texts for word in re.split("[,;]", text)]


def _packages(mark: Marker) -> Mapping[str, str] | None:
    packages = mark.kwargs.get("packages")
    if packages is None or (
        isinstance(packages, Mapping)
        and packages
        and all(isinstance(text, str) for pair in packages.items() for text in pair)
    ):
        return packages
    example = spell_keyword(mark, "packages", {"torch": "==2.11.*"})
    raise InputError(f"give each package's name with a range of versions, as in {example}")


def _is_expectation(raises: object) -> bool:
    """True if pytest's xfail takes this as `raises`. RaisesExc and RaisesGroup have `matches`."""
    if raises is None or hasattr(raises, "matches"):
        return True
    classes = raises if isinstance(raises, tuple) else (raises,)
    return all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes)
