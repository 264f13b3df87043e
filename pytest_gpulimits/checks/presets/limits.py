"""`gpu_check.limits`: study one example call, and run the probes on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...exceptions import ArgumentTypeError, InputError, did_you_mean, is_explained
from ..engine import Engine
from ..learning import reference
from ..learning.baseline import study
from ..learning.subject import CheckSettings
from ..probes import IN_A_DRY_RUN, NAME2PROBE, races
from ..run.variation import Variation
from ..shrinking import shrinking
from ..steps import Steps

__tracebackhide__ = is_explained

Probes = str | Sequence[str] | None


@dataclass(frozen=True)
class ProbeChoice:
    """The arguments `only` and `skip`. `only` is None if it was not given."""

    only: list[str] | None
    skipped: list[str]

    @classmethod
    def read(cls, only: Probes, skip: Probes, *, has_reference: bool) -> "ProbeChoice":
        choice = cls(None if only is None else _names("only", only), _names("skip", skip))
        if not choice.names:
            raise InputError("only and skip leave no probe to run")
        if choice.only == ["values"] and not has_reference:
            raise InputError(
                "the probe values needs a reference, as nothing else says what is right for "
                "extreme values; give reference=f, a plain function of the same arguments"
            )
        return choice

    @property
    def names(self) -> list[str]:
        wanted = NAME2PROBE if self.only is None else self.only
        return [name for name in NAME2PROBE if name in wanted and name not in self.skipped]


def _names(what: str, given: Probes) -> list[str]:
    names = given.replace(",", " ").split() if isinstance(given, str) else given or []
    if not isinstance(names, list | tuple | set | frozenset) or not all(
        isinstance(name, str) for name in names
    ):
        raise ArgumentTypeError(f'{what} is {given!r}; give names of probes, such as ["strides"]')
    for name in names:
        if name not in NAME2PROBE:
            raise InputError(
                f"{what} names {name!r}, which is no probe{did_you_mean(name, NAME2PROBE)}; "
                f"the probes are {', '.join(NAME2PROBE)}"
            )
    return list(names)


def run(engine: Engine, settings: CheckSettings, choice: ProbeChoice) -> None:
    settings = replace(settings, probes=tuple(choice.names), skipped=tuple(choice.skipped))
    subject = engine.drive("example", study(engine.runner.example, settings))
    if subject and subject.example.call.reference:
        subject = engine.drive("example", reference.study(subject))
    if subject is None:
        return
    for name, probe in NAME2PROBE.items():
        if name in choice.names and (not settings.is_dry or name in IN_A_DRY_RUN):
            engine.drive(name, shrinking(subject, name, probe(subject)))
        elif name in choice.names and choice.only is not None:
            engine.drive(name, _needs_a_gpu())
        elif name == "races" and name not in choice.skipped:
            # Values that vary blind every other probe, so they fail unless the user expects them.
            engine.drive(name, races.repeats(subject), failures_only=True)


def _needs_a_gpu() -> Steps[None]:
    yield Variation("any call", obstacle="a dry run cannot show this; use a GPU")
