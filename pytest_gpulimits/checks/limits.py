"""`gpu_check.limits`: run the probes on one example call, and give their verdicts together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..exceptions import ArgumentTypeError, InputError, did_you_mean, is_explained
from ..launch import current
from ..launch.device import Device
from .call import axis_sets
from .call.example import Example
from .findings import message as verdicts
from .learning.baseline import Baseline, ExampleFails
from .learning.subject import Check
from .probes import NAME2PROBE
from .run.in_process import GpuLost, Runner
from .run.journal import Journal
from .trials import NOT_CHECKED, LimitsResult, Trial

__tracebackhide__ = is_explained

Probes = str | Sequence[str] | None


def _probe_names(what: str, given: Probes) -> list[str]:
    """Read the argument `only` or `skip`."""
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


def check_limits(
    device: Device,
    op: Callable[..., Any],
    args: Sequence[object],
    axes: Sequence[str] | None,
    only: Probes,
    skip: Probes,
    rtol: float | None,
    atol: float | None,
) -> LimitsResult:
    """See `Checks.limits`."""
    wanted, skipped = _probe_names("only", only), _probe_names("skip", skip)
    names = [
        name for name in NAME2PROBE if (only is None or name in wanted) and name not in skipped
    ]
    if not names:
        raise InputError("only and skip leave no probe to run")
    example = Example(op, args, on_host=device.emulated)
    named = None if axes is None else axis_sets.named(example.arguments, axes)
    journal = Journal.open(repr([each.shape for each in example.arguments]))
    runner, probes = Runner(device, example, journal), NAME2PROBE
    if current.dry_runs and all(each.framework.name == "torch" for each in example.toolkits):
        from .run import dry as dry_run

        runner = dry_run.DryRunner(
            device, example, journal, current.dry_runs[-1].watching, bool(named)
        )
        probes = dry_run.probes(wanted)
    trials = []
    for trial in _trials(runner, {name: probes[name] for name in names}, named, rtol, atol):
        trials.append(trial)
        current.check_log().trials.append(trial)
        current.check_log().show(str(trial), 1)
    verdicts.raise_failures(trials, skipped, lost=bool(runner.lost), guessed=axes is None)
    verdicts.raise_unchecked(trials, names)
    return LimitsResult(tuple(trials))


def _trials(
    runner: Runner,
    probes: Mapping[str, Callable[[Check], Iterator[Trial]]],
    named: list[axis_sets.AxisSet] | None,
    rtol: float | None,
    atol: float | None,
) -> Iterator[Trial]:
    """Yield each probe's trials. A probe that an earlier process finished is not run again."""
    finished: dict[str, list[Trial]] = runner.journal.progress.setdefault("probes", {})
    check = None
    for name, probe in probes.items():
        if name in finished:
            yield from finished[name]
            continue
        trials = []
        try:
            check = check or Check(runner, Baseline(runner, rtol, atol), named)
            for trial in probe(check):
                trials.append(trial)
                yield trial
        except ExampleFails as error:
            yield verdicts.of_example(runner, error.args[0])
            return
        except GpuLost as error:
            reason = f"{error}, and the test cannot go on in a new process; fix that first"
            yield Trial(name, "the rest", NOT_CHECKED, reason)
        else:
            finished[name] = trials
